//! Learning on demand, shrinking and trimming.

use std::collections::VecDeque;

use ndspace_arena::{Config, ErrorKind, Learning, Spill};

use crate::source::TestSource;
use crate::support::*;

#[test]
fn learning_on_demand_waits_for_the_call_and_for_the_cycle() {
    let workspace = workspace(Config::learning().learn(Learning::OnDemand));
    workspace.learn().unwrap();
    for bytes in [640, 64, 128] {
        drop(take(&workspace.enter(), bytes));
    }
    assert_eq!(workspace.stats().capacity, 0);
    workspace.learn().unwrap();
    assert_eq!(workspace.stats().capacity, 640);

    let workspace = crate::support::workspace(Config::strict(64));
    let scope = workspace.enter();
    let buffers = [(64, 1), (128, 2)].map(|(bytes, stamp)| stamped(&scope, bytes, stamp));
    workspace.learn().unwrap();
    assert_eq!(workspace.stats().capacity, 64);
    assert_stamp(&buffers[0], 1);
    drop(buffers);
    drop(scope);
    assert_eq!(workspace.stats().capacity, 192);
}

#[test]
fn a_failed_resize_is_an_error_that_keeps_the_block() {
    let source = TestSource::pinned();
    let workspace = workspace(Config::strict(64).on(source));
    drop(take(&workspace.enter(), 640));
    source.refuse(true);
    assert_error(
        &workspace.learn().unwrap_err(),
        ErrorKind::OutOfMemory,
        &["640"],
    );
    assert_stamp(&stamped(&workspace.enter(), 64, 1), 1);
    source.refuse(false);
    workspace.learn().unwrap();
    assert_eq!((workspace.stats().capacity, source.held()), (640, 640));
}

#[test]
fn the_block_shrinks_after_a_lull_and_forgets_the_spike() {
    let config = Config::learning().shrink_after(3);
    let cycles = [64_000, 64, 64, 40_000, 128, 640, 64, 1280];
    let expected = [64_000, 64_000, 64_000, 64_000, 64_000, 64_000, 640, 1280];
    assert_eq!(capacities(config.clone(), &cycles), expected);
    assert_eq!(capacities(config.min_size(4096), &cycles)[6], 4096);
    let strict = Config::strict(8192).spill(Spill::Reallocate);
    assert_eq!(capacities(strict.shrink_after(3), &cycles)[6], 8192);
}

#[test]
fn an_overallocated_block_does_not_mistake_its_margin_for_a_lull() {
    let config = Config::learning().overallocate(3.0).shrink_after(1);
    assert_eq!(
        capacities(config, &[640, 576, 512, 64]),
        [2560, 2560, 2560, 256]
    );
}

#[test]
fn a_ring_shrinks_under_live_leases() {
    let source = TestSource::pinned();
    let config = Config::circular(256).spill(Spill::Reallocate);
    let ring = workspace(config.shrink_after(5).on(source));
    let mut held = VecDeque::new();
    for stamp in 0..40 {
        let bytes = if stamp < 8 { 64_000 } else { 64 };
        held.push_back((lease(&ring, bytes, stamp), stamp));
        if held.len() > 3 {
            let (oldest, stamp) = held.pop_front().unwrap();
            assert_stamp(&oldest, stamp);
        }
    }
    assert!(source.most_held() > 256_000);
    assert_eq!((ring.stats().capacity, source.held()), (256, 256));
}

#[test]
fn trim_keeps_the_latest_cycles_need_and_never_acts_under_a_cycle() {
    let source = TestSource::pinned();
    let workspace = workspace(Config::learning().on(source));
    drop(take(&workspace.enter(), 64_000));
    drop(take(&workspace.enter(), 640));
    workspace.trim().unwrap();
    assert_eq!(source.held(), 640);

    let scope = workspace.enter();
    let kept = stamped(&scope, 64, 1);
    workspace.trim().unwrap();
    assert_eq!(source.held(), 640);
    assert_stamp(&kept, 1);
    drop(kept);
    drop(scope);
    assert_eq!(source.held(), 64);

    drop(workspace.enter());
    workspace.trim().unwrap();
    assert_eq!(
        (source.held(), workspace.stats().required_bytes),
        (0, 64_000)
    );
}

#[test]
fn random_lengths_end_near_the_largest_need_after_few_regrowths() {
    let mut state = 1u64;
    let lengths = (0..10_000).map(|_| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        1 + (state >> 55) as usize
    });
    let creeping = (1..=512).collect();
    for lengths in [lengths.collect::<Vec<_>>(), creeping] {
        let cycles: Vec<_> = lengths.iter().map(|length| length * 256).collect();
        let mut sizes = capacities(Config::learning(), &cycles);
        sizes.dedup();
        assert!(sizes.len() < 30, "{sizes:?}");
        assert!((512 * 256..=768 * 256).contains(sizes.last().unwrap()));
    }
}
