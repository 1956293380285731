//! Random programs against a plain model.

use std::{mem, thread};

use ndspace_arena::raw::SharedBuffer;
use ndspace_arena::{Config, Spill, Stats};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

type Cycle = Vec<(u8, usize)>;

/// Runs the cycles, checking contents, alignment and the counters at every step.
fn run(config: Config, is_ring: bool, cycles: &[Cycle]) -> Stats {
    let workspace = workspace(config);
    let (mut live, mut peak, mut largest_sum, mut stamp) = (0, 0, 0, 0u8);
    let mut leases: Vec<(SharedBuffer<'static>, u8)> = Vec::new();
    for cycle in cycles {
        let scope = workspace.enter();
        let mut held: Vec<(SharedBuffer<'_>, u8)> = mem::take(&mut leases);
        let mut sum = 0;
        for &(action, number) in cycle {
            if action < 55 || held.is_empty() {
                stamp = stamp.wrapping_add(1);
                let buffer = stamped(&scope, number, stamp);
                assert_eq!(buffer.as_ptr().addr().get() % 64, 0);
                held.push((buffer, stamp));
                live += number.next_multiple_of(64);
                sum += number.next_multiple_of(64);
                peak = peak.max(live);
            } else {
                let (buffer, stamp) = held.swap_remove(number % held.len());
                assert_stamp(&buffer, stamp);
                let size = buffer.len().next_multiple_of(64);
                match action {
                    55..65 if is_ring => leases.push((buffer.lease().unwrap(), stamp)),
                    55..58 => mem::forget(buffer),
                    65..67 => {
                        thread::scope(|threads| drop(threads.spawn(|| drop(buffer))));
                        live -= size;
                    }
                    _ => live -= size,
                }
            }
            let stats = workspace.stats();
            assert_eq!((stats.live_bytes, stats.peak_live_bytes), (live, peak));
        }
        held.into_iter()
            .for_each(|(buffer, stamp)| assert_stamp(&buffer, stamp));
        live = leases
            .iter()
            .map(|(lease, _)| lease.len().next_multiple_of(64))
            .sum();
        largest_sum = largest_sum.max(sum);
    }
    let stats = workspace.stats();
    assert_eq!((stats.live_bytes, stats.cycle_bytes), (live, largest_sum));
    stats
}

fn cycles() -> impl Strategy<Value = Vec<Cycle>> {
    let bytes = prop_oneof![Just(0), 0..300usize, 0..3000usize];
    prop::collection::vec(prop::collection::vec((0..100u8, bytes), 0..40), 1..6)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_required_bytes_are_exactly_enough(cycles in cycles(), capacity in 0..8000usize) {
        let required = run(Config::learning(), false, &cycles).required_bytes;
        let other = run(Config::strict(capacity), false, &cycles);
        prop_assert_eq!(other.required_bytes, required);
        prop_assert_eq!(other.spills > 0, capacity < required);
        prop_assert_eq!(run(Config::strict(required), false, &cycles).spills, 0);
    }

    #[test]
    fn a_ring_never_overwrites(cycles in cycles(), capacity in 0..30_000usize) {
        for spill in [Spill::External, Spill::Reallocate] {
            let stats = run(Config::circular(capacity).spill(spill), true, &cycles);
            prop_assert!(stats.required_bytes >= stats.peak_live_bytes);
        }
    }
}
