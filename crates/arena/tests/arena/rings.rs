//! Circular workspaces and their leases.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ndspace_arena::raw::{Home, SharedBuffer};
use ndspace_arena::{Config, ErrorKind, Learning, Spill};

use crate::source::TestSource;
use crate::support::*;

#[test]
fn equal_slots_hold_as_many_buffers_whichever_comes_back() {
    let ring = workspace(Config::circular(5 * 448).spill(Spill::Fail));
    let mut held: Vec<_> = (0..5)
        .map(|stamp| (lease(&ring, 400, stamp), stamp))
        .collect();
    for stamp in 5..100 {
        let error = try_take(Home::of(&ring.enter()), 400).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::WorkspaceFull);
        held.remove(usize::from(stamp).pow(2) / 3 % 5);
        held.push((lease(&ring, 400, stamp), stamp));
        held.iter()
            .for_each(|(buffer, stamp)| assert_stamp(buffer, *stamp));
    }
}

#[test]
fn a_short_batch_never_costs_the_ring_a_slot() {
    for (slots, epoch, short) in [(2, 3, 1), (3, 5, 63), (4, 7, 20), (6, 4, 33)] {
        let ring = workspace(Config::circular(slots * 64 * (100 + 8)).spill(Spill::Fail));
        let mut queue = VecDeque::new();
        for step in 1..300usize {
            // The reader sometimes catches up, and otherwise leaves just one slot free.
            while queue.len()
                >= if step % 37 < 3 {
                    1 + step % slots
                } else {
                    slots
                }
            {
                let (batch, stamp): ([SharedBuffer<'_>; 2], _) = queue.pop_front().unwrap();
                batch.iter().for_each(|buffer| assert_stamp(buffer, stamp));
            }
            let _scope = ring.enter();
            let rows = if step % epoch == 0 { short } else { 64 };
            let stamp = step as u8;
            queue.push_back((
                [100, 8].map(|width| lease(&ring, rows * width, stamp)),
                stamp,
            ));
        }
    }
}

#[test]
fn a_full_ring_waits_for_its_reader() {
    let (sender, receiver) = mpsc::channel();
    let producer = thread::spawn(move || {
        let ring = workspace(Config::circular(4 * 448).spill(Spill::Wait(Duration::MAX)));
        (0..2000).for_each(|step| sender.send(lease(&ring, 400, step as u8)).unwrap());
        ring.stats().spills
    });
    let check = |(step, buffer): (usize, SharedBuffer<'_>)| assert_stamp(&buffer, step as u8);
    assert_eq!(receiver.into_iter().enumerate().map(check).count(), 2000);
    assert_eq!(producer.join().unwrap(), 0);
}

#[test]
fn a_wait_times_out_and_a_hopeless_one_does_not_begin() {
    let ring = workspace(Config::circular(256).spill(Spill::Wait(Duration::from_millis(5))));
    let held = lease(&ring, 192, 1);
    let scope = ring.enter();
    let error = try_take(Home::of(&scope), 128).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert!(error.to_string().contains("hold 192 of the 256 bytes"));
    assert_stamp(&held, 1);
    drop(held);
    drop(take(&scope, 256));

    let ring = workspace(Config::circular(256).spill(Spill::Wait(Duration::MAX)));
    let error = try_take(Home::of(&ring.enter()), 257).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WorkspaceFull);
}

#[test]
fn leases_keep_their_bytes_through_growth_and_thread_exit() {
    let source = TestSource::pinned();
    let produce = move || {
        let config = Config::circular(64).spill(Spill::Reallocate).on(source);
        let ring = named("RING", &config).unwrap();
        let leases = [(64, 1), (128, 2), (128, 3), (0, 4)];
        let leases = leases.map(|(bytes, stamp)| lease(&ring, bytes, stamp));
        assert_eq!((ring.stats().capacity, ring.stats().spills), (192, 1));
        leases
    };
    let leases = thread::spawn(produce).join().unwrap();
    let later = workspace(Config::circular(64)).enter();
    // The first block, the spill, and the second block.
    let held = [64 + 128 + 192, 128 + 192, 192, 0];
    for ((lease, stamp), held) in leases.into_iter().zip(1..).zip(held) {
        assert_eq!(source.held(), held);
        assert_eq!(lease.workspace_id(), Some("RING"));
        assert!(!lease.lies_in(Home::of(&later)));
        assert_stamp(&lease, stamp);
    }
}

#[test]
fn a_ring_stops_spilling_once_its_readers_catch_up() {
    let ring = workspace(Config::circular(256));
    let mut held: VecDeque<_> = (0..6).map(|_| lease(&ring, 128, 0)).collect();
    held.drain(..5);
    for _ in 0..10 {
        held.push_back(lease(&ring, 128, 0));
        held.pop_front();
    }
    let stats = ring.stats();
    assert_eq!((stats.spills, stats.live_bytes), (4, 128));
}

#[test]
fn a_ring_learns_its_size_and_regrows_without_multiplying_its_leases() {
    let config = Config::circular(0).learn(Learning::FirstLoop);
    let ring = workspace(config.overallocate(3.0).spill(Spill::Reallocate));
    let mut held = Vec::new();
    let capacities = [1, 2, 3, 4, 5, 6].map(|stamp| {
        held.push((lease(&ring, 640, stamp), stamp));
        ring.stats().capacity
    });
    assert_eq!(capacities, [2560, 2560, 2560, 2560, 2560, 3840]);
    held.iter()
        .for_each(|(lease, stamp)| assert_stamp(lease, *stamp));
}
