//! Blocks that are resident, or locked, before a cycle uses them.
#![allow(unsafe_code)]

use ndspace_arena::{Config, ErrorKind, Workspace};

use crate::support::*;

/// The share of the block's pages that are in memory.
fn resident_share(workspace: &Workspace) -> f64 {
    let (scope, bytes) = (workspace.enter(), workspace.stats().capacity);
    // SAFETY: the call only reads a constant of the system.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let (block, mut pages) = (take(&scope, bytes), vec![0u8; bytes.div_ceil(page)]);
    // SAFETY: the block is a mapping, and the vector has a byte for each of its pages.
    let code = unsafe { libc::mincore(block.as_ptr().as_ptr().cast(), bytes, pages.as_mut_ptr()) };
    assert_eq!(code, 0);
    pages.iter().filter(|&&page| page & 1 == 1).count() as f64 / pages.len() as f64
}

#[test]
fn prefault_and_freeze_make_the_whole_block_resident() {
    let plain = workspace(Config::strict(8 * MIB + 64));
    assert_eq!(resident_share(&plain), 0.0);
    plain.freeze().unwrap();
    assert_eq!(resident_share(&plain), 1.0);

    let learning = workspace(Config::learning().prefault());
    for bytes in [5 * MIB, 9 * MIB + 64] {
        drop(take(&learning.enter(), bytes));
        assert_eq!(resident_share(&learning), 1.0);
    }
}

fn locked_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmLck"));
    let kib = line.unwrap().split_whitespace().nth(1).unwrap();
    kib.parse::<usize>().unwrap() << 10
}

#[test]
fn a_lock_lasts_as_long_as_its_block_and_a_refusal_names_the_limit() {
    const LIMIT: usize = 64 << 10;
    // The sanitizers turn `mlock` into nothing, and cannot check a process that changed its user.
    if option_env!("RUSTFLAGS").is_some_and(|flags| flags.contains("sanitizer")) {
        return;
    }
    if !is_rerun() {
        return rerun_alone(&[]);
    }
    let limit = libc::rlimit {
        rlim_cur: LIMIT as _,
        rlim_max: LIMIT as _,
    };
    // SAFETY: both calls only lower what this process may do. Root would be exempt from the limit.
    unsafe {
        assert_eq!(libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit), 0);
        libc::seteuid(65534);
    }
    let small = Config::strict(LIMIT).lock_in_memory();
    let held = workspace(small.clone());
    assert_eq!(locked_bytes(), LIMIT);
    let facts = ["RLIMIT_MEMLOCK", "now 65536 bytes"];
    let error = Workspace::new(&small).unwrap_err();
    assert_error(&error, ErrorKind::OutOfMemory, &facts);
    drop(held);
    assert_eq!(locked_bytes(), 0);

    // A learned block is taken as a cycle ends, where there is no caller to tell.
    let learning = workspace(Config::learning().lock_in_memory());
    drop(take(&learning.enter(), MIB));
    let error = learning.freeze().unwrap_err();
    assert_error(&error, ErrorKind::OutOfMemory, &facts);
    assert_eq!(learning.stats().held_bytes, 0);
}

#[test]
fn memory_that_cannot_stay_resident_is_refused() {
    let file = Config::strict(MIB).map_temp_file(std::env::temp_dir());
    for (config, facts) in [
        (file.prefault(), ["prefault", "file"]),
        (
            Config::planned().budget(MIB).lock_in_memory(),
            ["lock_in_memory", "budget"],
        ),
    ] {
        let error = Workspace::new(&config).unwrap_err();
        assert_error(&error, ErrorKind::Config, &facts);
    }
}
