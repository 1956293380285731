//! The check that a loop does not use the heap.
#![forbid(unsafe_code)]

use std::backtrace::Backtrace;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;

use super::place::{self, Tracer};
use super::this_thread::Watching;
use super::{Routed, not_installed};
use crate::{Error, ErrorKind, Result};

/// Runs `step` for `warm_up` turns, and then for `turns` more, in which it must not allocate on the
/// heap. It is for tests, and needs [`Routed`] as the global allocator.
///
/// It sees every allocation of this thread, of any size and by any crate, and none of other
/// threads. One that a workspace serves from memory which it already has is steady, also in a
/// [`route`](crate::Workspace::route).
///
/// ```
/// # use ndspace_arena as ndspace;
/// use ndspace::{Config, Routed, Workspace, check_steady};
///
/// #[global_allocator]
/// static HEAP: Routed = Routed::new(std::alloc::System);
///
/// let workspace = Workspace::new(&Config::learning())?;
/// check_steady(2, 10, || workspace.enter().scratch(1000, 0u8).map(drop))?;
///
/// let step = || {
///     std::hint::black_box(vec![0u8; 1000]);
///     Ok(())
/// };
/// let error = check_steady(2, 10, step).unwrap_err();
/// assert!(error.to_string().contains("1000 bytes"));
/// # Ok::<(), ndspace::Error>(())
/// ```
///
/// # Errors
///
/// [`HeapFallback`](ErrorKind::HeapFallback) after the first turn that allocates, with the calls
/// that led to its first allocation. They have files and lines if the program has debug information.
/// [`Config`](ErrorKind::Config) without `Routed`, [`Argument`](ErrorKind::Argument) if `turns` is
/// zero, and any error of `step`.
pub fn check_steady(warm_up: u64, turns: u64, mut step: impl FnMut() -> Result<()>) -> Result<()> {
    check(warm_up, turns, &mut step)
}

fn check(warm_up: u64, turns: u64, step: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    if !Routed::is_installed() {
        return Err(Error::new(ErrorKind::Config, not_installed("check_steady")));
    } else if turns == 0 {
        let message = "check_steady with 0 turns would check nothing; give at least 1";
        return Err(Error::new(ErrorKind::Argument, message));
    }
    (0..warm_up).try_for_each(|_| step())?;
    Tracer::with(|tracer| {
        let watch = Arc::new(Watch {
            tracer: Some(tracer),
            ..Watch::default()
        });
        (1..=turns).try_for_each(|turn| {
            watched_turn(&watch, step)?;
            watch.verdict(turn, warm_up)
        })
    })
}

/// The report of a place ends at this function's name.
#[inline(never)]
fn watched_turn(watch: &Arc<Watch>, step: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    let _watching = Watching::begin(watch);
    step()
}

/// Counts a thread's allocations on the heap, and keeps the first.
#[derive(Default)]
pub(super) struct Watch {
    count: AtomicUsize,
    first: OnceLock<(usize, Option<Backtrace>)>,
    tracer: Option<Arc<Tracer>>,
}

impl Watch {
    pub(super) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// The allocator calls it, while its own allocations go unseen.
    pub(super) fn note(&self, bytes: usize) {
        self.count.fetch_add(1, Relaxed);
        self.first.get_or_init(|| {
            let tracer = self.tracer.as_ref().filter(|_| !thread::panicking());
            (bytes, tracer.and_then(|tracer| tracer.capture()))
        });
    }

    fn verdict(&self, turn: u64, warm_up: u64) -> Result<()> {
        let Some((bytes, trace)) = self.first.get() else {
            return Ok(());
        };
        let what = match self.count() {
            1 => format!("allocated {bytes} bytes on the heap"),
            count => format!("allocated on the heap {count} times, first {bytes} bytes"),
        };
        let place = match trace {
            Some(trace) => place::describe(&trace.to_string(), "watched_turn"),
            None => "while it panicked or took a backtrace".to_owned(),
        };
        let message = format!(
            "the loop is not steady: turn {turn} after a warm-up of {warm_up} {what}, {place}\n\
             Make it in a scope or before the loop, or warm up for longer if it happens only once. \
             A route leaves to the heap what is under 16 KiB, and what its workspace refuses, which \
             `stats().heap_fallbacks` counts."
        );
        Err(Error::new(ErrorKind::HeapFallback, message))
    }
}
