//! Frozen workspaces, reserved bookkeeping, and the effort of packing.

use std::time::Duration;
use std::{hint, mem, thread};

use allocator_api2::vec::Vec as RecordVec;
use ndspace_arena::pack::Effort;
use ndspace_arena::raw::{Home, NodeAllocator, SharedBuffer};
use ndspace_arena::{Config, DebugMode, ErrorKind, Learning, Scope, Spill, Workspace};

use crate::steady::allocations;
use crate::support::*;

fn random(state: &mut u64, below: usize) -> usize {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
    (*state >> 33) as usize % below
}

/// Takes `steps` buffers into the first `slots`, and gives the number refused.
fn churn(scope: &Scope, mut seed: u64, steps: usize, slots: usize, most: usize) -> usize {
    let mut held = [const { None::<(SharedBuffer<'_>, u8)> }; 400];
    let mut refused = 0;
    for step in 0..steps {
        let (slot, bytes) = (random(&mut seed, slots), random(&mut seed, most));
        if let Some((old, stamp)) = held[slot].take() {
            assert_stamp(&old, stamp);
        }
        match try_take(Home::of(scope), bytes) {
            Ok(new) => {
                // SAFETY: the buffer is new, and the host's.
                #[allow(unsafe_code)]
                unsafe {
                    new.as_ptr().write_bytes(step as u8, bytes)
                };
                held[slot] = Some((new, step as u8));
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::WorkspaceFull);
                refused += 1;
            }
        }
    }
    refused
}

fn usual(scope: &Scope) -> usize {
    churn(scope, 0, 60, 12, 8000)
}

fn frozen(config: Config) -> Workspace {
    let workspace = workspace(config);
    usual(&workspace.enter());
    workspace.freeze().unwrap();
    assert!(workspace.is_frozen());
    workspace
}

#[test]
fn whatever_its_cycles_do_it_takes_no_memory_and_keeps_buffers_apart() {
    for config in [
        Config::learning(),
        Config::learning().shrink_after(1).limit(MIB),
        Config::learning().learn(Learning::OnDemand),
        Config::planned(),
        Config::planned().debug(DebugMode::Poison),
        Config::strict(MIB / 8),
        Config::circular(MIB / 8).spill(Spill::Wait(Duration::MAX)),
    ] {
        let workspace = frozen(config.clone());
        let (before, mut refused) = (workspace.stats(), [0; 4]);
        let cycle = |seed: u64| {
            let scope = workspace.enter();
            let kind = seed as usize % 4;
            refused[kind] += match kind {
                0 => usual(&scope),
                // It leaves its plan midway, and runs on for far longer.
                1 => usual(&scope) + churn(&scope, seed, 500, 3, 500),
                2 => churn(&scope, seed, 40, 20, 40_000),
                _ => churn(&scope, seed, 600, 400, 64),
            };
        };
        assert_eq!(allocations(|| (0..40).for_each(cycle)), 0, "{config:?}");
        let was_refused = refused.map(|count| count > 0);
        assert_eq!(was_refused, [false, false, true, true], "{config:?}");
        let sizes = |it: ndspace_arena::Stats| (it.held_bytes, it.bookkeeping_bytes, it.spills);
        assert_eq!(sizes(workspace.stats()), sizes(before), "{config:?}");
    }
}

#[test]
fn it_follows_its_plan_past_a_hopeless_request_and_makes_no_other() {
    let workspace = frozen(Config::planned());
    for bytes in [MIB, usize::MAX] {
        let scope = workspace.enter();
        assert!(try_take(Home::of(&scope), bytes).is_err());
        assert_eq!(usual(&scope), 0);
    }
    churn(&workspace.enter(), 1, 200, 20, 8000);
    let plans = workspace.plans().unwrap();
    assert_eq!((plans.plans, plans.replayed_cycles), (1, 2));
}

#[test]
fn forgotten_buffers_and_growing_records_take_no_memory() {
    let workspace = workspace(Config::strict(MIB));
    let record = |scope: &Scope, bytes| {
        let mut record = RecordVec::<u8, _>::new_in(NodeAllocator::of(scope));
        record.try_reserve_exact(bytes).is_ok_and(|()| {
            mem::forget(hint::black_box(record));
            true
        })
    };
    assert!(record(&workspace.enter(), 50_000));
    workspace.freeze().unwrap();
    let cycle = |_| {
        let scope = workspace.enter();
        (0..50).for_each(|_| mem::forget(take(&scope, 64)));
        assert!(!record(&scope, 60_000) && record(&scope, 50_000) && !record(&scope, 50_000));
        assert!((1..1000).contains(&(0..1000).filter(|_| record(&scope, 1000)).count()));
    };
    assert_eq!(allocations(|| (0..5).for_each(cycle)), 0);
}

#[test]
fn a_refusal_has_its_facts_and_keeps_them() {
    let workspace = named("AUDIO", &Config::strict(4096)).unwrap();
    workspace.freeze().unwrap();
    let scope = workspace.enter();
    let _held = take(&scope, 1024);
    let mut errors = Vec::with_capacity(21);
    let refuse = |more: usize| errors.push(try_take(Home::of(&scope), 4000 + more).unwrap_err());
    assert_eq!(allocations(|| (0..20).for_each(refuse)), 0);
    for (more, error) in errors.iter().enumerate() {
        let bytes = format!("needs {} bytes", 4000 + more);
        let facts = [
            "AUDIO",
            "frozen",
            &bytes,
            "[7, 9]",
            "3072 of its 4096",
            file!(),
        ];
        let facts = if more < 8 { &facts[..] } else { &facts[..2] };
        assert_error(error, ErrorKind::WorkspaceFull, facts);
    }
    let changed = errors.pop().unwrap().context("mixer");
    assert_error(&changed, ErrorKind::WorkspaceFull, &["mixer: ", "AUDIO"]);
    assert!(!errors[18].to_string().contains("mixer"));

    thread::spawn(|| drop(errors)).join().unwrap();
    let mut error = None;
    assert_eq!(allocations(|| error = try_take(Home::HEAP, 77).err()), 0);
    assert_error(&error.unwrap(), ErrorKind::HeapFallback, &["77 bytes"]);
}

#[test]
fn reserved_bookkeeping_serves_the_first_cycle_and_outlasts_a_trim() {
    for config in [Config::strict(MIB), Config::circular(MIB)] {
        let many = |workspace: &Workspace| {
            let scope = workspace.enter();
            allocations(|| assert_eq!(churn(&scope, 1, 2000, 400, 200), 0))
        };
        assert!(many(&workspace(config.clone())) > 0);
        let workspace = workspace(config.reserve_buffers(400));
        assert_eq!(many(&workspace), 0);
        workspace.trim().unwrap();
        assert_eq!(many(&workspace), 0);
    }
    let workspace = workspace(Config::strict(MIB).reserve_buffers(400));
    workspace.freeze().unwrap();
    let scope = workspace.enter();
    let _all = Vec::from_iter((0..400).map(|_| take(&scope, 64)));
    let error = try_take(Home::of(&scope), 64).unwrap_err();
    assert_error(&error, ErrorKind::WorkspaceFull, &["reserve_buffers"]);

    let error = Workspace::new(&Config::strict(64).reserve_buffers(usize::MAX / 4)).unwrap_err();
    assert_error(&error, ErrorKind::OutOfMemory, &["reserve_buffers"]);
}

#[test]
fn what_cannot_be_frozen_says_why_and_stays_usable() {
    let refused = |workspace: &Workspace, kind, fact| {
        assert_error(&workspace.freeze().unwrap_err(), kind, &[fact]);
        assert!(!workspace.is_frozen());
        assert_eq!(usual(&workspace.enter()), 0);
    };
    let file = Config::strict(MIB).map_temp_file(std::env::temp_dir());
    for (config, fact) in [
        (Config::learning(), "no block"),
        (Config::bypass(), "bypass"),
        (Config::planned().budget(MIB), "budget"),
        (file, "file"),
    ] {
        refused(&workspace(config), ErrorKind::Argument, fact);
    }
    let small = workspace(Config::strict(64));
    drop(take(&small.enter(), 640));
    refused(&small, ErrorKind::WorkspaceFull, "required 640 bytes");

    let ring = workspace(Config::circular(MIB));
    let scope = ring.enter();
    refused(&ring, ErrorKind::Argument, "open");
    drop(scope);
    let lease = lease(&ring, 64, 7);
    refused(&ring, ErrorKind::Argument, "alive");
    assert_stamp(&lease, 7);
    drop(lease);
    ring.record();
    refused(&ring, ErrorKind::Argument, "recorded");
    ring.freeze().unwrap();
}

#[test]
fn it_is_neither_resized_nor_recorded() {
    let workspace = frozen(Config::learning());
    workspace.record();
    assert_eq!(allocations(|| drop(take(&workspace.enter(), 64))), 0);
    let recording = workspace.take_recording().map(drop);
    for outcome in [workspace.trim(), workspace.learn(), recording] {
        assert_error(&outcome.unwrap_err(), ErrorKind::Argument, &["frozen"]);
    }
    workspace.freeze().unwrap();
}

#[test]
fn a_debug_mode_without_a_block_leaves_it_unfrozen() {
    for mode in [DebugMode::SpillEverything, DebugMode::Bypass] {
        let workspace = workspace(Config::learning().debug(mode));
        workspace.freeze().unwrap();
        assert!(!workspace.is_frozen() && usual(&workspace.enter()) == 0);
    }
}

#[test]
fn less_effort_gives_a_plan_that_is_higher_but_whole() {
    let capacity = |effort| {
        let workspace = workspace(Config::planned().packing_effort(effort));
        for seed in [5, 5, 6, 6, 5] {
            churn(&workspace.enter(), seed, 150, 30, 16_000);
        }
        assert_eq!(workspace.stats().spilled_bytes, 0);
        workspace.stats().capacity
    };
    let none = capacity(Effort::Steps(0));
    assert!(capacity(Effort::Steps(1_000_000)) < none);
    assert_eq!(capacity(Effort::Time(Duration::ZERO)), none);

    let error = Workspace::new(&Config::learning().packing_effort(Effort::Steps(0))).unwrap_err();
    assert_error(&error, ErrorKind::Config, &["Config::planned"]);
}
