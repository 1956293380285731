//! Finds out where an allocation was made, from inside the allocator.
#![forbid(unsafe_code)]

use std::backtrace::Backtrace;
use std::fmt::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::Result;

/// Long enough for another thread to print a backtrace of its own.
const PATIENCE: Duration = Duration::from_secs(5);

/// Takes a backtrace without a deadlock.
///
/// `std` allocates while it holds its lock for backtraces, so the allocator may be running under
/// that lock. A second thread therefore takes a backtrace first, which shows that it is not.
#[derive(Default)]
pub(super) struct Tracer {
    stage: Mutex<Stage>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Idle,
    Asked,
    Done,
}

impl Tracer {
    /// Runs `body` with a tracer, which serves once.
    pub(super) fn with(body: impl FnOnce(Arc<Self>) -> Result<()>) -> Result<()> {
        struct Finish<'a>(&'a Tracer);
        impl Drop for Finish<'_> {
            fn drop(&mut self) {
                self.0.set(Stage::Done);
            }
        }
        let tracer = Arc::new(Self::default());
        thread::scope(|threads| {
            let _finish = Finish(&tracer);
            thread::Builder::new().spawn_scoped(threads, || tracer.go_first())?;
            body(Arc::clone(&tracer))
        })
    }

    pub(super) fn capture(&self) -> Option<Backtrace> {
        self.set(Stage::Asked);
        let is_asked = |stage: &mut Stage| *stage == Stage::Asked;
        let waited = (self.changed).wait_timeout_while(self.lock(), PATIENCE, is_asked);
        let is_free = waited.is_ok_and(|(stage, _)| *stage == Stage::Done);
        is_free.then(Backtrace::force_capture)
    }

    fn go_first(&self) {
        let waited = (self.changed).wait_while(self.lock(), |stage| *stage == Stage::Idle);
        if waited.is_ok_and(|stage| *stage == Stage::Asked) {
            drop(Backtrace::force_capture());
            self.set(Stage::Done);
        }
    }

    fn set(&self, stage: Stage) {
        *self.lock() = stage;
        self.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, Stage> {
        self.stage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct CallFrame<'a> {
    function: &'a str,
    /// With its line and column.
    file: Option<&'a str>,
}

impl CallFrame<'_> {
    fn is_in(&self, crates: &[&str]) -> bool {
        let path = self.function.trim_start_matches(['<', '&']);
        crates.iter().any(|name| path.starts_with(name))
    }

    /// An inlined function may have no path, but then it has a file.
    fn is_std(&self) -> bool {
        let is_its_file = |file: &str| file.contains("rustc") && file.contains("library");
        self.is_in(&["alloc::", "core::", "std::", "__rust"])
            || self.function.contains(" as alloc::")
            || self
                .file
                .is_some_and(|file| is_its_file(file) || file.contains("rustlib"))
    }

    fn is_the_allocator(&self) -> bool {
        let entries = ["__rust_alloc", "__rust_realloc", "routing::allocator::"];
        entries.iter().any(|name| self.function.contains(name))
    }
}

impl fmt::Display for CallFrame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.function)?;
        self.file.map_or(Ok(()), |file| write!(f, " at {file}"))
    }
}

/// The calls of a printed backtrace between the allocator and the function `outermost`, without
/// those of `std`. Stable Rust gives the frames only as text.
pub(super) fn describe(trace: &str, outermost: &str) -> String {
    let mut frames: Vec<CallFrame<'_>> = Vec::new();
    for line in trace.lines().map(str::trim) {
        let numbered = line
            .split_once(": ")
            .filter(|it| it.0.parse::<u32>().is_ok());
        match (line.strip_prefix("at "), frames.last_mut()) {
            (Some(file), Some(frame)) => frame.file = Some(file),
            _ => frames.push(CallFrame {
                function: numbered.map_or(line, |it| it.1),
                file: None,
            }),
        }
    }
    let end = frames.iter().position(|it| it.function.contains(outermost));
    let frames = &frames[..end.unwrap_or(frames.len())];
    let start = frames.iter().rposition(CallFrame::is_the_allocator);
    let calls = frames[start.map_or(0, |index| index + 1)..].iter();
    let mut text = "in these calls, the innermost first:".to_owned();
    for frame in calls.filter(|frame| !frame.is_std()) {
        let _ = write!(text, "\n    {frame}");
    }
    text
}
