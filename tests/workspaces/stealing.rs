//! A workspace per rayon worker, under work stealing.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndspace::prelude::*;
use rayon::prelude::*;

const LEN: usize = 50;

/// Sums a tree of tasks. Each keeps an array in its worker's workspace while it waits for its
/// children, and the worker runs other tasks meanwhile, on top of that open scope.
fn task(stamp: i64, depth: u32, reentries: &AtomicUsize) -> Result<i64> {
    let workspace = Workspace::named("WORKER", &Config::learning().debug(DebugMode::Poison))?;
    reentries.fetch_add(usize::from(workspace.is_open()), Relaxed);
    let scope = workspace.enter();
    let own = Array::full_in([LEN], stamp, &scope)?;
    let children = (0..if depth > 0 { 4 } else { 0 }).map(|child| Ok((child, own.add(child)?)));
    let below = (children.collect::<Result<Vec<_>>>()?.into_par_iter())
        .map(|(child, gift)| {
            // Whichever worker runs this computes on the parent's array, and drops it.
            assert_eq!(gift.sub(&own)?.as_slice()?, [child; LEN]);
            drop(gift);
            task(stamp * 4 + child, depth - 1, reentries)
        })
        .sum::<Result<i64>>()?;
    assert_eq!(own.as_slice()?, [stamp; LEN]);
    Ok(below + stamp)
}

fn plain_sum(stamp: i64, depth: u32) -> i64 {
    let children = (0..4).filter(|_| depth > 0);
    stamp
        + children
            .map(|child| plain_sum(stamp * 4 + child, depth - 1))
            .sum::<i64>()
}

fn pool(workers: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new()
        .num_threads(workers)
        .build()
        .unwrap()
}

#[test]
fn tasks_reenter_their_workers_workspace() -> Result<()> {
    let (pool, reentries) = (pool(4), AtomicUsize::new(0));
    for _ in 0..5 {
        assert_eq!(pool.install(|| task(1, 5, &reentries))?, plain_sum(1, 5));
    }
    assert!(reentries.into_inner() > 0);
    let leftovers = pool.broadcast(|_| {
        Workspace::find("WORKER").is_some_and(|own| own.is_open() || own.stats().live_bytes > 0)
    });
    assert_eq!(leftovers, [false; 4]);
    Ok(())
}

/// The same without luck: the only worker picks up an unrelated task in the middle of a scope.
#[test]
fn an_unrelated_task_runs_on_top_of_an_open_scope() -> Result<()> {
    let reentries = AtomicUsize::new(0);
    pool(1).scope(|tasks| {
        let workspace = Workspace::named("WORKER", &Config::learning().debug(DebugMode::Poison))?;
        workspace.scoped(|scope| scope.scratch(4096, 0u8).map(drop))?;
        let scope = workspace.enter();
        let own = Array::full_in([LEN], 7i64, &scope)?;
        tasks.spawn(|_| assert_eq!(task(9, 0, &reentries).unwrap(), 9));
        rayon::yield_now();
        assert_eq!((reentries.load(Relaxed), workspace.stats().cycles), (1, 1));
        assert_eq!(
            Array::full_in([LEN], 1i64, &scope)?.add(&own)?.as_slice()?,
            [8; LEN]
        );
        Ok(())
    })
}
