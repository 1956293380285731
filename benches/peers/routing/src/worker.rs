//! One loop on one side, in a process of its own. It answers each line with a line of numbers.

use std::ffi::CStr;
use std::time::Instant;
use std::{fs, io, mem};

use ndspace_arena::{Config, Workspace};

use crate::Outcome;
use crate::loops::LOOPS;

/// The turns before any is measured.
const WARM_UP: usize = 10;

fn resident() -> Outcome<f64> {
    let text = fs::read_to_string("/proc/self/smaps_rollup")?;
    let line = text
        .lines()
        .find_map(|line| line.strip_prefix("Anonymous:"));
    let kib = line.and_then(|line| line.split_whitespace().next());
    Ok(kib.ok_or("no resident size")?.parse::<f64>()? * 1024.0)
}

fn faults() -> f64 {
    // SAFETY: zeros are a valid `rusage`, and the call only writes to it.
    let usage = unsafe {
        let mut usage = mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    (usage.ru_minflt + usage.ru_majflt) as f64
}

/// A library can be loaded and still leave `malloc` to glibc.
fn library_of_malloc() -> String {
    // SAFETY: zeros are a valid `Dl_info`, whose name is a C string once `dladdr` has succeeded.
    unsafe {
        let mut info = mem::zeroed::<libc::Dl_info>();
        match libc::dladdr(
            libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr()),
            &mut info,
        ) {
            0 => String::new(),
            _ => CStr::from_ptr(info.dli_fname)
                .to_string_lossy()
                .into_owned(),
        }
    }
}

/// `library` is the allocator that must have been preloaded, or `routed`, or `libc`.
pub fn serve(name: &str, library: &str) -> Outcome<()> {
    let is_routed = library == "routed";
    if !is_routed && !library_of_malloc().contains(library) {
        let remedy = "put a build that overrides it on LD_LIBRARY_PATH";
        return Err(format!("`malloc` is not that of {library}; {remedy}").into());
    }
    let (_, make) = LOOPS.iter().find(|it| it.0 == name).ok_or("no such loop")?;
    let (workspace, before) = (Workspace::new(&Config::learning())?, resident()?);
    let mut work = if is_routed {
        workspace.route(make)
    } else {
        make()
    }?;
    let mut turn = || {
        if is_routed {
            workspace.route(&mut work)
        } else {
            work()
        }
    };

    (1..WARM_UP).try_for_each(|_| turn().map(drop))?;
    println!("{}", turn()?);
    for line in io::stdin().lines() {
        let Ok(turns) = line?.parse::<u32>() else {
            break;
        };
        let (start, earlier) = (Instant::now(), faults());
        (0..turns).try_for_each(|_| turn().map(drop))?;
        let (faults, seconds) = (faults() - earlier, start.elapsed().as_secs_f64());
        println!("{} {faults}", seconds / f64::from(turns));
    }
    let (stats, steady) = (workspace.stats(), resident()? - before);
    drop(work);
    workspace.trim()?;
    let (peak, held, trimmed) = (
        stats.peak_live_bytes,
        stats.held_bytes,
        resident()? - before,
    );
    println!("{steady} {peak} {held} {trimmed}");
    Ok(())
}
