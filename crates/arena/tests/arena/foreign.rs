//! Scopes for other people's code: collections, scratch slices and borrowed buffers.

use std::hash::RandomState;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use allocator_api2::{boxed::Box, vec::Vec};
use hashbrown::HashMap;
use ndspace_arena::raw::{Home, SharedBuffer};
use ndspace_arena::{Config, DebugMode, ErrorKind, Spill};

use crate::source::TestSource;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(4096))]
struct Page([u8; 4096]);

fn host_configs() -> [Config; 5] {
    [
        Config::learning(),
        Config::strict(MIB).debug(DebugMode::Poison),
        Config::strict(MIB).debug(DebugMode::SpillEverything),
        Config::circular(MIB),
        Config::bypass(),
    ]
}

#[test]
fn collections_live_in_any_workspace_and_give_their_bytes_back() {
    let on_device = Config::strict(256).on(TestSource::device(0));
    for config in host_configs().into_iter().chain([on_device]) {
        let scope = workspace(config).enter();
        let mut numbers = Vec::new_in(&scope);
        let mut squares = HashMap::with_hasher_in(RandomState::new(), &scope);
        let page = Box::new_in(Page([7; 4096]), &scope);
        let small = (Box::new_in(1u8, &scope), Box::new_in((), &scope));
        for n in 0..2000u64 {
            numbers.push(n);
            squares.insert(n, n * n);
        }
        numbers.shrink_to_fit();
        assert!(numbers.iter().all(|n| squares[n] == n * n) && numbers.len() == 2000);
        assert_eq!(
            ((&raw const *page).addr() % 4096, page.0[4095], *small.0),
            (0, 7, 1)
        );
        drop((numbers, squares, page, small));
        assert_eq!(scope.workspace().stats().live_bytes, 0);
    }
}

#[test]
fn collections_count_in_what_is_learned_and_leaks_end_with_the_cycle() {
    let workspace = workspace(Config::learning());
    for _ in 0..3 {
        let scope = workspace.enter();
        Vec::<u8, _>::with_capacity_in(1000, &scope).leak();
    }
    let stats = workspace.stats();
    assert_eq!(
        (stats.capacity, stats.spills, stats.live_bytes),
        (1024, 1, 0)
    );
}

#[test]
fn a_full_workspace_refuses_a_collection_and_keeps_its_content() {
    let scope = workspace(Config::strict(256).spill(Spill::Fail)).enter();
    let mut bytes = Vec::new_in(&scope);
    bytes.extend([1u8, 2, 3]);
    assert!(bytes.try_reserve(1000).is_err());
    bytes.try_reserve(100).unwrap();
    assert_eq!(*bytes, [1, 2, 3]);
}

#[test]
fn scratch_is_aligned_filled_and_reused() {
    for config in host_configs() {
        let scope = workspace(config).enter();
        let mut words = scope.scratch_with(100, |i| i as u32).unwrap();
        let pages = scope.scratch(2, Page([7; 4096])).unwrap();
        thread::scope(|threads| drop(threads.spawn(|| words.reverse())));
        assert_eq!(
            (words[0], words[99], words.as_ptr().addr() % 64),
            (99, 0, 0)
        );
        assert_eq!((pages[1].0[4095], pages.as_ptr().addr() % 4096), (7, 0));
        assert_eq!(scope.scratch(5, ()).unwrap().len(), 5);
        assert!(scope.scratch(0, pages[0]).unwrap().is_empty());
        drop((words, pages));
        assert_eq!(scope.workspace().stats().live_bytes, 0);
    }
}

#[test]
fn scratch_fails_cleanly() {
    let scope = workspace(Config::strict(64).spill(Spill::Fail)).enter();
    assert_error(
        &scope.scratch(17, 0f32).unwrap_err(),
        ErrorKind::WorkspaceFull,
        &["[17]"],
    );
    assert_error(
        &scope.scratch(usize::MAX, 0f32).unwrap_err(),
        ErrorKind::OutOfMemory,
        &["4 bytes"],
    );
    let cut_short = || scope.scratch_with(16, |i| 1u32.checked_sub(i as u32).unwrap());
    assert!(catch_unwind(AssertUnwindSafe(cut_short)).is_err());
    assert_eq!(*scope.scratch(16, 1f32).unwrap(), [1.0; 16]);

    let scope = workspace(Config::strict(256).on(TestSource::device(0))).enter();
    assert_error(
        &scope.scratch(1, 0u8).unwrap_err(),
        ErrorKind::Device,
        &["test memory"],
    );
}

#[test]
fn a_borrowed_buffer_is_never_written_kept_or_counted() {
    let on_device = Config::bypass().on(TestSource::device(0));
    for config in host_configs().into_iter().chain([on_device]) {
        let values = vec![5u8; 100];
        let scope = workspace(config).enter();
        let home = Home::of(&scope);
        let buffer = SharedBuffer::borrow(&values, home, "test").unwrap();
        assert!(!buffer.is_unique() && !buffer.is_attached() && buffer.device().is_none());
        assert!(buffer.share_in(home).is_none() && buffer.share_in(Home::HEAP).is_none());
        assert_error(
            &buffer.lease().unwrap_err(),
            ErrorKind::Argument,
            &["detach"],
        );
        assert_stamp(&buffer.clone(), 5);
        drop(buffer);
        assert_eq!(values, [5; 100]);
        assert_eq!(scope.workspace().stats().peak_live_bytes, 0);
    }
}
