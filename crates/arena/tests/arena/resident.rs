//! What the system says that the process holds. Each test runs in a process of its own.
#![allow(unsafe_code)]

use std::hint::black_box;

use ndspace_arena::raw::Home;
use ndspace_arena::{Config, ErrorKind, Scope};

use crate::support::*;

fn status_bytes(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    let kib: usize = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    kib << 10
}

fn resident() -> usize {
    status_bytes("VmRSS")
}

/// Whether this process should run the test's body. A sanitizer has an allocator and shadow
/// memory of its own, so there the figures mean nothing.
fn is_measuring() -> bool {
    if !is_rerun() {
        if std::env::var_os("ASAN_OPTIONS").is_none() {
            rerun_alone(&[]);
        }
        return false;
    }
    // Once it has freed a large allocation, glibc serves smaller ones from its heap.
    drop(black_box(vec![0u8; 24 * MIB]));
    true
}

fn minor_faults() -> i64 {
    // SAFETY: all zeros are a valid `rusage`, which the call fills.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_minflt as _
    }
}

/// Three large buffers, and a small allocation of the program that stays.
fn large_cycle(scope: &Scope, bytes: usize, kept: &mut Vec<Vec<u8>>) -> usize {
    let _buffers = [1, 2, 3].map(|stamp| stamped(scope, bytes, stamp));
    kept.push(vec![1; 1000]);
    resident()
}

#[test]
fn spills_stay_within_the_limit() {
    if !is_measuring() {
        return;
    }
    let (before, mut kept) = (resident(), Vec::new());
    let workspace = workspace(Config::strict(MIB).limit(48 * MIB));
    for cycle in 0..120 {
        let bytes = 8 * MIB + [0, cycle % 9 * 900_000][cycle / 60];
        let growth = large_cycle(&workspace.enter(), bytes, &mut kept) - before;
        assert!(growth <= 52 * MIB, "{growth} in cycle {cycle}");
        let stats = workspace.stats();
        assert!(stats.held_bytes + stats.cached_bytes <= 48 * MIB);
    }
    drop(workspace.enter());
    assert_eq!(workspace.stats().cached_bytes, 0);
    assert!(resident() <= before + 4 * MIB);
}

#[test]
fn the_unused_ends_of_reused_spills_give_way_to_the_limit() {
    if !is_measuring() {
        return;
    }
    let before = resident();
    let scope = workspace(Config::strict(0).limit(48 * MIB)).enter();
    drop([1, 2, 3].map(|stamp| stamped(&scope, 16 * MIB, stamp)));
    let buffers = [1, 2, 3, 4, 5].map(|stamp| (stamped(&scope, 9 * MIB, stamp), stamp));
    assert!(resident() <= before + 50 * MIB);
    (buffers.iter()).for_each(|(buffer, stamp)| assert_stamp(buffer, *stamp));
}

#[test]
fn large_heap_buffers_stay_near_their_size() {
    if !is_measuring() {
        return;
    }
    let (before, mut kept) = (resident(), Vec::new());
    let workspace = workspace(Config::bypass());
    for cycle in 0..60 {
        let growth = large_cycle(&workspace.enter(), 8 * MIB, &mut kept) - before;
        assert!(growth <= 36 * MIB, "{growth} in cycle {cycle}");
    }
}

#[test]
fn repeated_spills_fault_no_pages_in() {
    if !is_measuring() {
        return;
    }
    let workspace = workspace(Config::strict(0).limit(48 * MIB));
    let cycle = |_| {
        let scope = workspace.enter();
        drop([MIB / 4, MIB, 3 * MIB].map(|bytes| stamped(&scope, bytes, 1)));
    };
    cycle(0);
    let before = minor_faults();
    (0..20).for_each(cycle);
    assert!(minor_faults() - before < 20);
    assert_eq!(workspace.stats().cached_bytes, 17 * MIB / 4);
}

#[test]
fn learning_takes_no_more_than_its_block_will() {
    if !is_measuring() {
        return;
    }
    let (before, workspace) = (resident(), workspace(Config::learning()));
    for _ in 0..2 {
        let scope = workspace.enter();
        for mib in 8..=16 {
            let _buffer = stamped(&scope, mib * MIB, 1);
            assert!(resident() <= before + 18 * MIB);
        }
    }
}

#[test]
fn trim_returns_our_pages_and_leaves_the_programs_heap_alone() {
    if !is_measuring() {
        return;
    }
    let workspace = workspace(Config::learning());
    for _ in 0..2 {
        let scope = workspace.enter();
        drop(stamped(&scope, 24 * MIB, 1));
    }
    let scope = workspace.enter();
    drop(Vec::from_iter((0..200_000).map(|_| take(&scope, 64))));
    drop(scope);
    drop(take(&workspace.enter(), 64));
    // The free memory of a program, which `malloc_trim` would return.
    let mut own: Vec<_> = (0..1000).map(|_| Some(vec![1u8; 100_000])).collect();
    own.iter_mut().step_by(2).for_each(|one| *one = None);

    let before = resident();
    workspace.trim().unwrap();
    let returned = before - resident();
    assert!((30 * MIB..48 * MIB).contains(&returned), "{returned}");
    black_box(own);
}

#[test]
fn running_out_of_address_space_is_an_error_every_time() {
    if !is_measuring() {
        return;
    }
    let configs = [
        Config::learning(),
        Config::planned(),
        Config::strict(64 * MIB),
    ];
    let workspaces = configs.map(workspace);
    let scopes = workspaces.each_ref().map(|workspace| workspace.enter());
    let mut buffers = Vec::with_capacity(4_000_000);
    let limit = (status_bytes("VmSize") + 8 * MIB) as _;
    let limit = libc::rlimit {
        rlim_cur: limit,
        rlim_max: limit,
    };
    // SAFETY: the call only reads the struct.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    for scope in scopes.iter().cycle().take(6) {
        let error = loop {
            match try_take(Home::of(scope), 16) {
                Ok(buffer) => buffers.push(buffer),
                Err(error) => break error,
            }
        };
        buffers.clear();
        assert_error(
            &error,
            ErrorKind::OutOfMemory,
            &["workspace", "bookkeeping"],
        );
    }
}
