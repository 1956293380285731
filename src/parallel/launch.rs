//! Starts replicas, and turns the first failure among them into the job's error.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    thread,
};

use ndspace_array::{bail, raw::SingleThreaded};

use super::{
    Replica,
    link::{Link, Port, Workers},
};
use crate::{Error, ErrorKind, Result};

const MAX_WORKERS: usize = 1024;
/// What the main thread usually has, since worker 0 runs the same code there.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work` once on each of `count` threads, and gives their results in the order of ranks.
/// Rank 0 is the calling thread.
///
/// Put the whole training loop in `work`: each thread makes its own model, gradients and workspace.
/// If there are several, none of them uses the [pool of threads](crate::set_threads).
///
/// # Errors
/// If `count` is not from 1 to 1,024. If a worker fails or panics, the others fail at their next
/// joint call, and the error is the first one's, with its rank.
pub fn threads<R: Send>(
    count: usize,
    work: impl Fn(&Replica) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if !(1..=MAX_WORKERS).contains(&count) {
        bail!(
            Argument,
            "cannot start {count} workers; ask for 1 to {MAX_WORKERS}"
        );
    }
    let workers = Arc::new(Workers::new(count));
    let worker = |rank| {
        let _single_threaded = (count > 1).then(SingleThreaded::begin);
        let port = Port::new(Link::Workers(workers.clone()), rank, count);
        run(Replica::new(port, rank), &work).inspect_err(|_| workers.fail(rank))
    };
    let mut results = thread::scope(|scope| {
        let spawn = |rank| {
            thread::Builder::new()
                .name(format!("worker {rank}"))
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, move || worker(rank))
                .map_err(|error| {
                    workers.fail(rank);
                    let message = format!("cannot start worker {rank} of {count}; use fewer");
                    Error::new(ErrorKind::Io, message).with_source(error)
                })
        };
        let others = (1..count).map(spawn).collect::<Result<Vec<_>>>()?;
        let mut results = vec![worker(0)];
        for other in others {
            results.push(other.join().unwrap_or_else(|e| panic::resume_unwind(e)));
        }
        Ok::<_, Error>(results)
    })?;
    if let Some(rank) = workers.failed() {
        results.swap(0, rank);
    }
    results.into_iter().collect()
}

/// Runs `work` as this process's rank of an MPI job, such as one that `mpirun` started.
///
/// Ranks that share a machine compute on one thread each, unless `NDSPACE_THREADS` is set or `work`
/// calls [`set_threads`](crate::set_threads).
///
/// # Errors
/// Without the `mpi` feature, or if the process has started MPI before. If `work` fails or panics,
/// the error names the rank. Let it end the process: on its way out that calls `MPI_Abort` with
/// status 1, so that the other ranks end under any launcher.
pub fn mpi<R>(work: impl FnOnce(&Replica) -> Result<R>) -> Result<R> {
    #[cfg(feature = "mpi")]
    {
        let (universe, ranks) = super::link::Ranks::join()?;
        let ((rank, count), (local_rank, neighbours)) = (ranks.place(), ranks.local_place());
        if neighbours > 1 && std::env::var_os("NDSPACE_THREADS").is_none() {
            crate::set_threads(1);
        }
        let port = Port::new(Link::Ranks(ranks), rank, count);
        let result = run(Replica::new(port, local_rank), work);
        if result.is_err() && count > 1 {
            super::link::Ranks::abandon(universe);
        }
        result
    }
    #[cfg(not(feature = "mpi"))]
    {
        drop(work);
        bail!(
            Replica,
            "this program was built without MPI; install it (Debian: libopenmpi-dev, openmpi-bin \
             and libclang-dev) and build with ndspace's `mpi` feature: `--features mpi`"
        )
    }
}

fn run<R>(replica: Replica, work: impl FnOnce(&Replica) -> Result<R>) -> Result<R> {
    let name = replica.to_string();
    let work = AssertUnwindSafe(|| {
        let result = work(&replica)?;
        replica.finish().map(|()| result)
    });
    match panic::catch_unwind(work) {
        Ok(result) if replica.count() == 1 => result,
        Ok(result) => result.map_err(|error| error.context(name)),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            bail!(Replica, "{name} panicked: {}", text.unwrap_or("no message"))
        }
    }
}
