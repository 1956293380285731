//! A pool of workspaces under tokio.

use std::future::pending;
use std::time::Duration;

use ndspace::WorkspacePool;
use ndspace::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{LocalSet, spawn_blocking, spawn_local, yield_now};
use tokio::time::timeout;

use crate::support::MIB;

fn runtime() -> Runtime {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(3).enable_time().build().unwrap()
}

fn total(len: usize, scope: &Scope) -> Result<usize> {
    Ok((Array::full_in([len], 1.0f32, scope)? * 2.0).sum()? as usize)
}

#[track_caller]
fn assert_whole(pool: &WorkspacePool) {
    let stats = pool.stats();
    assert!(stats.peak_held_bytes <= MIB && stats.waits > 0, "{stats}");
    assert_eq!((stats.lent_bytes, stats.waiting), (0, 0));
    drop(pool.try_acquire(MIB).unwrap());
}

async fn until_waiting(pool: &WorkspacePool, requests: usize) {
    while pool.stats().waiting < requests {
        yield_now().await;
    }
}

#[test]
fn tasks_hold_workspaces_across_awaits_and_threads() -> Result<()> {
    async fn serve(pool: WorkspacePool, len: usize) -> Result<usize> {
        let mut workspace = pool.acquire_async(4 * len).await?;
        let first = workspace.scoped(|scope| total(len, scope))?;
        yield_now().await;
        let second = spawn_blocking(move || workspace.scoped(|scope| total(len, scope)));
        Ok(first + second.await.unwrap()?)
    }
    let pool = WorkspacePool::new(MIB);
    runtime().block_on(async {
        let all = pool.acquire_async(MIB).await?;
        let lens = (0..100).map(|task| 1 << (task * 7 % 19));
        let tasks: Vec<_> = lens
            .map(|len| (len, tokio::spawn(serve(pool.clone(), len))))
            .collect();
        until_waiting(&pool, tasks.len()).await;
        drop(all);
        for (len, task) in tasks {
            assert_eq!(task.await.unwrap()?, 4 * len);
        }
        assert_whole(&pool);
        Ok(())
    })
}

#[test]
fn time_outs_aborts_and_panics_lose_no_bytes() {
    let pool = WorkspacePool::new(MIB);
    let hold_for_ever = || {
        let pool = pool.clone();
        tokio::spawn(async move {
            let _workspace = pool.acquire_async(MIB).await;
            pending::<()>().await;
        })
    };
    runtime().block_on(async {
        let tasks = [hold_for_ever(), hold_for_ever()];
        until_waiting(&pool, 1).await;
        let late = timeout(Duration::from_millis(5), pool.acquire_async(1)).await;
        assert!(late.is_err() && pool.stats().timeouts == 1);
        for task in tasks {
            task.abort();
            assert!(task.await.unwrap_err().is_cancelled());
        }
        let mut workspace = pool.acquire_async(MIB).await.unwrap();
        let task = tokio::spawn(async move { workspace.scoped::<()>(|_| panic!("in a handler")) });
        assert!(task.await.unwrap_err().is_panic());
    });
    assert_whole(&pool);
}

#[test]
fn local_tasks_keep_arrays_across_awaits() -> Result<()> {
    async fn serve(pool: WorkspacePool, stamp: i32) -> Result<Vec<i32>> {
        let mut workspace = pool.acquire_async(MIB / 3).await?;
        let scope = workspace.enter()?;
        let mut x = Array::full_in([2], 0, &scope)?;
        for _ in 0..stamp {
            yield_now().await;
            x = &x + 1;
        }
        x.to_vec()
    }
    let (pool, stamps) = (WorkspacePool::new(MIB), [5, 1, 4, 2, 3, 6]);
    LocalSet::new().block_on(&runtime(), async {
        let tasks = stamps.map(|stamp| (stamp, spawn_local(serve(pool.clone(), stamp))));
        for (stamp, task) in tasks {
            assert_eq!(task.await.unwrap()?, [stamp; 2]);
        }
        assert_whole(&pool);
        Ok(())
    })
}
