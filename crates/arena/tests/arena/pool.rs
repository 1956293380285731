//! The pool's bound, order and accounts. Futures are polled by hand, so the order is exact.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use ndspace_arena::raw::attachment;
use ndspace_arena::{ErrorKind, PooledWorkspace, Result, Workspace, WorkspacePool};

use crate::support::*;

const KIB: usize = 1 << 10;

fn pool(limit: usize) -> WorkspacePool {
    crate::callbacks::subscribe();
    WorkspacePool::new(limit)
}

/// Checks that nothing is lent or lost: the whole limit can be had at once.
#[track_caller]
fn assert_whole(pool: &WorkspacePool) {
    let stats = pool.stats();
    assert_eq!((stats.lent_bytes, stats.waiting), (0, 0));
    assert!(stats.peak_held_bytes.max(stats.peak_lent_bytes) <= stats.limit);
    drop(pool.try_acquire(stats.limit).unwrap());
    pool.trim();
    assert_eq!(pool.stats().held_bytes, 0);
}

/// Counts its wake-ups. It uses the pool, as an executor that runs a task in place would.
struct Wakes(AtomicUsize, WorkspacePool);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.1.stats();
        self.0.fetch_add(1, SeqCst);
    }
}

impl Drop for Wakes {
    fn drop(&mut self) {
        self.1.stats();
    }
}

struct Task<'p> {
    future: Pin<Box<dyn Future<Output = Result<PooledWorkspace>> + Send + 'p>>,
    wakes: Arc<Wakes>,
}

impl<'p> Task<'p> {
    #[track_caller]
    fn waiting(pool: &'p WorkspacePool, bytes: usize) -> Self {
        let wakes = || Arc::new(Wakes(AtomicUsize::new(0), pool.clone()));
        let future = Box::pin(pool.acquire_async(bytes));
        let mut task = Self {
            future,
            wakes: wakes(),
        };
        assert!(task.poll().is_pending());
        // Only the latest waker counts.
        task.wakes = wakes();
        assert!(task.poll().is_pending());
        task
    }

    fn poll(&mut self) -> Poll<Result<PooledWorkspace>> {
        let waker = Waker::from(Arc::clone(&self.wakes));
        self.future.as_mut().poll(&mut Context::from_waker(&waker))
    }

    fn is_woken(&self) -> bool {
        self.wakes.0.load(SeqCst) > 0
    }

    #[track_caller]
    fn finish(mut self) -> PooledWorkspace {
        assert!(self.is_woken());
        match self.poll() {
            Poll::Ready(workspace) => workspace.unwrap(),
            Poll::Pending => panic!("still waiting"),
        }
    }
}

#[test]
fn a_request_larger_than_the_pool_fails_at_once_with_both_sizes() {
    let pool = pool(MIB);
    let _all = pool.acquire(MIB).unwrap();
    for bytes in [MIB + 1, usize::MAX] {
        let mut future = Box::pin(pool.acquire_async(bytes));
        let Poll::Ready(polled) = future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        else {
            panic!("it waits");
        };
        let timed = pool.acquire_timeout(bytes, Duration::MAX);
        for outcome in [pool.acquire(bytes), pool.try_acquire(bytes), timed, polled] {
            let facts = [&*bytes.to_string(), "1048576"];
            assert_error(&outcome.unwrap_err(), ErrorKind::Argument, &facts);
        }
    }
    assert_eq!((pool.stats().refusals, pool.stats().waits), (8, 0));
}

#[test]
fn odd_sizes_and_memory_that_cannot_be_had_lose_nothing() {
    for limit in [0, 1, 100] {
        let pool = pool(limit);
        assert_eq!(pool.acquire(0).unwrap().capacity(), 0);
        assert_whole(&pool);
    }
    let pool = pool(usize::MAX);
    for bytes in [usize::MAX, 1 << 60] {
        assert_eq!(
            pool.acquire(bytes).unwrap_err().kind(),
            ErrorKind::OutOfMemory
        );
        assert_eq!((pool.stats().lent_bytes, pool.stats().held_bytes), (0, 0));
    }
}

#[test]
fn a_full_pool_refuses_or_times_out_and_counts_it() {
    let pool = pool(4 * KIB);
    let mut held = pool.acquire(3 * KIB).unwrap();
    let facts = ["2048", "3072", "4096", "0 waiting"];
    assert_error(
        &pool.try_acquire(2 * KIB).unwrap_err(),
        ErrorKind::PoolFull,
        &facts,
    );
    for timeout in [0, 3].map(Duration::from_millis) {
        let error = pool.acquire_timeout(2 * KIB, timeout).unwrap_err();
        assert_error(&error, ErrorKind::Timeout, &facts);
    }
    let error = held.scoped(|scope| scope.scratch(3 * KIB + 1, 0u8).map(drop));
    assert_error(
        &error.unwrap_err(),
        ErrorKind::WorkspaceFull,
        &["3072", "ask the pool"],
    );
    assert_eq!(
        pool.stats().to_string(),
        "limit 4.0 KiB, held 3.0 KiB (peak 3.0 KiB), lent 3.0 KiB (peak 3.0 KiB), waiting 0; \
         loans 1, reuses 0, resizes 0, refusals 1, waits 2, time-outs 2"
    );
    drop(held);
    assert_whole(&pool);
    pool.reset_peaks();
    assert_eq!(
        (pool.stats().peak_held_bytes, pool.stats().peak_lent_bytes),
        (0, 0)
    );
}

#[test]
fn idle_workspaces_are_reused_until_another_size_needs_their_memory() {
    let pool = pool(10 * KIB);
    drop([5, 4].map(|kib| pool.acquire(kib * KIB).unwrap()));
    let [first, second] = [4, 4].map(|kib| pool.acquire(kib * KIB).unwrap());
    assert_eq!((first.capacity(), second.capacity()), (4 * KIB, 5 * KIB));
    assert_eq!((pool.stats().reuses, pool.stats().lent_bytes), (2, 9 * KIB));
    drop((first, second));

    let small = pool.acquire(2 * KIB).unwrap();
    let stats = pool.stats();
    assert_eq!(
        (small.capacity(), stats.held_bytes, stats.resizes),
        (2 * KIB, 7 * KIB, 1)
    );
    drop(small);
    assert_whole(&pool);
}

#[test]
fn a_larger_idle_workspace_is_not_lent_past_the_limit() {
    let pool = pool(10 * KIB);
    let all = [5, 5].map(|kib| pool.acquire(kib * KIB).unwrap());
    let [first, second] = [4, 6].map(|kib| Task::waiting(&pool, kib * KIB));
    drop(all);
    let both = [first.finish(), second.finish()];
    assert_eq!(both.map(|it| it.capacity()), [4 * KIB, 6 * KIB]);
    assert_whole(&pool);
}

#[test]
fn small_idle_workspaces_do_not_pile_up() {
    let pool = pool(1 << 30);
    (1..=200).for_each(|size| drop(pool.acquire(64 * size).unwrap()));
    assert_eq!(pool.stats().held_bytes, (136..=200).sum::<usize>() * 64);
}

#[test]
fn small_requests_do_not_pass_a_large_one() {
    let pool = pool(4 * KIB);
    let held = pool.acquire(KIB).unwrap();
    let [large, second, third] = [4, 1, 1].map(|kib| Task::waiting(&pool, kib * KIB));
    assert_error(
        &pool.try_acquire(KIB).unwrap_err(),
        ErrorKind::PoolFull,
        &["3 waiting"],
    );
    drop(held);
    let large = large.finish();
    assert!(!second.is_woken());
    drop(large);
    drop([second.finish(), third.finish()]);
    assert_whole(&pool);
}

#[test]
fn a_dropped_future_makes_way_whether_it_was_admitted_or_not() {
    let pool = pool(4 * KIB);
    let held = pool.acquire(KIB).unwrap();
    let [first, second, third, fourth] = [4, 1, 4, 4].map(|kib| Task::waiting(&pool, kib * KIB));
    drop(first);
    drop((second.finish(), held));
    assert!(third.is_woken() && !fourth.is_woken());
    drop(third);
    drop(fourth.finish());
    drop(pool.acquire_async(KIB));
    assert_eq!((pool.stats().waits, pool.stats().timeouts), (4, 2));
    assert_whole(&pool);
}

#[test]
fn a_panic_gives_the_workspace_back_clean() {
    let pool = pool(4 * KIB);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        pool.acquire(4 * KIB)?.scoped::<()>(|scope| {
            scope.workspace().record();
            std::mem::forget(take(scope, 4 * KIB));
            panic!("in a handler");
        })
    }));
    assert!(outcome.is_err());
    let mut next = pool.try_acquire(4 * KIB).unwrap();
    assert_eq!(pool.stats().reuses, 1);
    drop(take(&next.enter().unwrap(), KIB));
    let scope = next.enter().unwrap();
    assert_eq!(scope.workspace().stats().required_bytes, KIB);
    assert!(scope.workspace().take_recording().is_err());
}

#[test]
fn a_handle_that_outlives_the_scope_keeps_the_bytes_lent() {
    let pool = pool(4 * KIB);
    let mut pooled = pool.acquire(4 * KIB).unwrap();
    let inner = pooled
        .scoped(|scope| Ok(scope.workspace().enter()))
        .unwrap();
    let kept = stamped(&inner, 4 * KIB, 1);
    assert_error(
        &pooled.enter().unwrap_err(),
        ErrorKind::Argument,
        &["outlived"],
    );
    thread::spawn(|| drop(pooled)).join().unwrap();
    assert_eq!(pool.try_acquire(1).unwrap_err().kind(), ErrorKind::PoolFull);
    assert_stamp(&kept, 1);
    drop(kept);
    drop(inner);
    // Another test's report may be the last to let go, so this waits.
    drop(pool.acquire(4 * KIB).unwrap());
    assert_whole(&pool);
}

#[test]
fn a_moved_workspace_belongs_to_its_new_thread_and_leaves_attachments_behind() {
    let mut pooled = pool(MIB).acquire(KIB).unwrap();
    let visit = |pooled: &mut PooledWorkspace| {
        let scope = pooled.enter().unwrap();
        assert!(take(&scope, KIB).is_attached());
        assert_eq!(Workspace::current().unwrap().id(), Some("pool"));
        let visits = attachment::<Rc<Cell<u32>>>(&scope);
        visits.replace(visits.get() + 1)
    };
    assert_eq!([visit(&mut pooled), visit(&mut pooled)], [0, 1]);
    let elsewhere = thread::scope(|threads| threads.spawn(|| visit(&mut pooled)).join());
    assert_eq!((elsewhere.unwrap(), visit(&mut pooled)), (0, 2));
}

#[test]
fn sixteen_threads_share_the_bound() {
    let (pool, in_use) = (pool(256 * KIB), AtomicUsize::new(0));
    let serve = |stamp: u8, turn: usize| {
        let bytes = 64 << ((usize::from(stamp) * 7 + turn * 5) % 13);
        let outcome = match turn % 4 {
            0 => pool.try_acquire(bytes),
            1 => pool.acquire_timeout(bytes, Duration::from_micros(50)),
            _ => Ok(pool.acquire(bytes).unwrap()),
        };
        let Ok(mut pooled) = outcome else { return };
        let capacity = pooled.capacity();
        assert!(in_use.fetch_add(capacity, SeqCst) + capacity <= 256 * KIB);
        let scope = pooled.enter().unwrap();
        let buffer = stamped(&scope, bytes, stamp);
        thread::yield_now();
        assert_stamp(&buffer, stamp);
        in_use.fetch_sub(capacity, SeqCst);
    };
    thread::scope(|threads| {
        for stamp in 0..16 {
            threads.spawn(move || (0..40).for_each(|turn| serve(stamp, turn)));
        }
    });
    let stats = pool.stats();
    assert_eq!(stats.loans + stats.refusals + stats.timeouts, 16 * 40);
    assert_whole(&pool);
}
