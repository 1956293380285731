//! Who owns a buffer, and what may share it.

use std::alloc::Layout;
use std::thread;

use allocator_api2::alloc::Allocator;
use ndspace_arena::raw::{Home, NodeAllocator, Request, SharedBuffer};
use ndspace_arena::{Config, Error, ErrorKind, Memory, Result, Spill};

use crate::source::TestSource;
use crate::support::*;

const _: () = {
    const fn is_a_word_for_any_thread<T: Send + Sync>() -> bool {
        size_of::<T>() == size_of::<usize>()
    }
    assert!(is_a_word_for_any_thread::<SharedBuffer<'_>>());
    assert!(is_a_word_for_any_thread::<Home<'_>>());
    assert!(is_a_word_for_any_thread::<Error>());
    assert!(size_of::<Result<()>>() == size_of::<usize>());
};

#[test]
fn only_the_owner_shares_without_a_copy() {
    let scopes = [Config::strict(64), Config::circular(64), Config::bypass()]
        .map(|config| workspace(config).enter());
    let [strict, ring, bypass] = scopes.each_ref().map(Home::of);
    let homes = [strict, ring, bypass, Home::HEAP];
    for (origin, expected) in [
        (strict, [true, false, false, false]),
        (ring, [false, true, false, false]),
        (bypass, [false, false, true, true]),
        (Home::HEAP, [false, false, true, true]),
    ] {
        // Empty, in the block, and spilled.
        for bytes in [0, 64, 1000] {
            let buffer = try_take(origin, bytes).unwrap();
            assert_eq!(
                (buffer.len(), buffer.as_ptr().addr().get() % 64),
                (bytes, 0)
            );
            assert_eq!(buffer.is_attached(), !expected[3]);
            assert_eq!(homes.map(|home| buffer.lies_in(home)), expected);
            let shares = homes.map(|home| buffer.share_in(home));
            assert_eq!(shares.each_ref().map(Option::is_some), expected);
            assert!(!buffer.is_unique());
            drop(shares);
            assert!(buffer.is_unique());
            let lease = buffer.lease().map(drop).map_err(|error| error.kind());
            assert_eq!(lease.err(), expected[0].then_some(ErrorKind::Argument));
        }
    }
}

#[test]
fn a_shared_buffer_outlives_the_guard_that_made_it() {
    let workspace = workspace(Config::strict(128));
    let (first, second) = (workspace.enter(), workspace.enter());
    let shared = stamped(&first, 64, 1).share_in(Home::of(&second)).unwrap();
    drop(first);
    drop(stamped(&second, 64, 2));
    assert_stamp(&shared, 1);
}

#[test]
fn another_threads_home_counts_as_the_heap() {
    let outer = named("OUTER", &Config::strict(MIB)).unwrap().enter();
    let (home, buffer) = (Home::of(&outer), take(&outer, 64));
    let before = outer.workspace().stats();
    thread::scope(|threads| {
        threads.spawn(|| {
            assert_eq!(buffer.workspace_id(), Some("OUTER"));
            assert_eq!(home.memory(), None);
            assert!(buffer.share_in(home).is_none());
            assert!(!try_take(home, 64).unwrap().is_attached());
            let own = workspace(Config::strict(64)).enter();
            assert!(home.newest(Home::of(&own)).memory().is_some());
            assert!(Home::of(&own).newest(home).memory().is_some());
        });
    });
    assert_eq!(outer.workspace().stats(), before);
}

#[test]
fn a_drop_on_another_thread_is_collected_before_a_failure() {
    let scope = workspace(Config::strict(64).spill(Spill::Fail)).enter();
    for _ in 0..20 {
        let buffer = take(&scope, 64);
        thread::scope(|threads| {
            for clone in [buffer.clone(), buffer] {
                threads.spawn(|| drop(clone));
            }
        });
    }
}

#[test]
fn a_drop_on_another_thread_is_collected_before_the_cycle_ends() {
    let workspace = workspace(Config::strict(128));
    for _ in 0..3 {
        let scope = workspace.enter();
        let buffers = [1, 2].map(|stamp| stamped(&scope, 64, stamp));
        assert_stamp(&buffers[0], 1);
        assert_eq!(workspace.stats().live_bytes, 128);
        thread::scope(|threads| drop(threads.spawn(|| drop(buffers))));
    }
}

#[test]
fn heap_fallbacks_count_in_the_newest_open_cycle() {
    let [old, new] = [(); 2].map(|()| workspace(Config::strict(MIB)));
    let fall_back = || {
        drop(try_take(Home::HEAP, 8));
        (old.stats().heap_fallbacks, new.stats().heap_fallbacks)
    };
    assert_eq!(fall_back(), (0, 0));
    let (outer, inner) = (old.enter(), new.enter());
    let again = old.enter();
    let asked = Request {
        heap_is_asked_for: true,
        ..request(8)
    };
    drop(SharedBuffer::allocate(Home::HEAP, Memory::host(), &asked));
    assert_eq!(fall_back(), (0, 1));
    let bypass = workspace(Config::bypass()).enter();
    drop(take(&bypass, 8));
    assert_eq!(fall_back(), (0, 1));
    assert_eq!(bypass.workspace().stats(), Default::default());
    drop((inner, bypass, outer));
    assert_eq!(fall_back(), (1, 1));
    drop(again);
    assert_eq!(fall_back(), (1, 1));
}

#[test]
fn device_buffers_know_their_memory() {
    let source = TestSource::device(3);
    let memory = Memory::from(source);
    assert_ne!(memory, Memory::host());
    assert_ne!(memory, TestSource::device(3).into());
    {
        let scope = workspace(Config::strict(512).on(source)).enter();
        assert_eq!(Home::of(&scope).memory(), Some(memory));
        let buffers = [Home::of(&scope), Home::HEAP].map(|home| {
            [0, 1, 1, 1].map(|bytes| SharedBuffer::allocate(home, memory, &request(bytes)).unwrap())
        });
        for buffer in buffers.iter().flatten() {
            assert_eq!((buffer.memory(), buffer.device()), (memory, Some(3)));
            assert_eq!(buffer.as_ptr().addr().get() % 256, 0);
        }
        assert_eq!(source.held(), 512 + 256 + 3);
        source.refuse(true);
        let error = SharedBuffer::allocate(Home::HEAP, memory, &request(5)).unwrap_err();
        assert_eq!(
            format!("{error:?}"),
            "test: an array of shape [7, 9] needs 5 bytes, which cannot be had on test memory; \
             use smaller arrays or keep fewer: refused by the test"
        );
    }
    assert_eq!(source.held(), 0);
}

#[test]
#[allow(unsafe_code)]
fn records_serve_any_layout_without_overlap() {
    let scope = workspace(Config::bypass()).enter();
    let records = NodeAllocator::of(&scope);
    let layouts = [0, 1, 16, 17, 100, 5000]
        .map(|size| [1, 16, 32, 4096].map(|align| Layout::from_size_align(size, align).unwrap()));
    for _ in 0..3 {
        let take = |&layout| (records.allocate(layout).unwrap().cast::<u8>(), layout);
        let mut taken: Vec<_> = layouts.iter().flatten().map(take).collect();
        taken.sort_by_key(|(start, _)| *start);
        let mut end = 0;
        for (start, layout) in taken {
            assert!(start.addr().get() >= end && start.addr().get() % layout.align() == 0);
            end = start.addr().get() + layout.size();
            // SAFETY: it was allocated with this layout just above.
            unsafe { records.deallocate(start, layout) };
        }
    }
    let huge = Layout::from_size_align(isize::MAX as usize, 1).unwrap();
    assert!(records.allocate(huge).is_err());
    let stats = scope.workspace().stats();
    assert_eq!((stats.held_bytes, stats.peak_live_bytes), (0, 0));
}
