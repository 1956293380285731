//! A parked header and an exact replay change nothing that a program can see.

use std::{mem, thread};

use ndspace_arena::raw::SharedBuffer;
use ndspace_arena::{Config, PlanStats, Stats};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::*;

/// A slot, what becomes of its buffer, and the bytes of the next one there.
type Step = (usize, u8, Option<usize>);

const SLOTS: usize = 6;

/// Where each buffer lay, from the first of its cycle, and the counters after each cycle.
type Trace = Vec<(Vec<usize>, Stats, Option<PlanStats>)>;

/// A cycle that is recorded takes no shortcut.
fn trace(config: Config, cycles: &[&[Step]], is_recorded: bool) -> Trace {
    let workspace = workspace(config);
    let run = |steps: &&[Step]| {
        if is_recorded {
            workspace.record();
        }
        let (scope, mut places) = (workspace.enter(), Vec::new());
        let mut held: [Option<SharedBuffer<'_>>; SLOTS] = Default::default();
        for &(slot, fate, bytes) in *steps {
            match held[slot].take() {
                Some(old) if fate == 0 => mem::forget(old),
                Some(old) if fate == 1 => thread::scope(|all| drop(all.spawn(|| drop(old)))),
                // The count of a shared buffer ends at zero, and not at one.
                Some(old) if fate < 10 => drop([old.clone(), old]),
                old => old.iter().for_each(|old| assert_stamp(old, slot as u8)),
            }
            held[slot] = bytes.map(|bytes| stamped(&scope, bytes, slot as u8));
            if let Some(new) = held[slot].as_ref().filter(|new| !new.is_empty()) {
                assert_eq!((Some(new.len()), new.is_unique()), (bytes, true));
                places.push(new.as_ptr().addr().get());
            }
        }
        drop(held);
        drop(scope);
        let stats = workspace.stats();
        let first = places.first().copied().unwrap_or(0);
        let from_first = places.iter().map(|place| place.wrapping_sub(first));
        let places = from_first.filter(|_| stats.spilled_bytes == 0).collect();
        (places, stats, workspace.plans())
    };
    cycles.iter().map(run).collect()
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let bytes = prop::option::weighted(0.8, select(&[0, 1, 64, 64, 100, 128, 128, 500]));
    prop::collection::vec((0..SLOTS, 0..60u8, bytes), 1..30)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 256,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn offsets_and_counters_are_those_of_the_slow_path(
        usual in steps(),
        tail in steps(),
        fork in 0..30usize,
        config in select(vec![Config::strict(640), Config::learning(), Config::planned()]),
    ) {
        let short = &usual[..fork.min(usual.len())];
        let other = [short, &tail].concat();
        let cycles = [&usual, &usual, &usual, short, &usual, &other, &other, &other, &usual];
        prop_assert_eq!(trace(config.clone(), &cycles, false), trace(config, &cycles, true));
    }
}
