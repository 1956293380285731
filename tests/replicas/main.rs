//! Replicas on threads. `tests/mpi` runs the same cases on ranks.

mod cases;
#[path = "../common/epoch.rs"]
mod epoch;
mod faults;

use ndspace::prelude::*;

macro_rules! on_threads {
    ($($case:ident),*) => {$(
        #[test]
        fn $case() -> Result<()> {
            [2, 3].into_iter().try_for_each(|count| parallel::threads(count, cases::$case).map(drop))
        }
    )*};
}
cases::for_all!(on_threads);

#[test]
fn results_come_in_the_order_of_ranks() -> Result<()> {
    for count in [1, 2, 7, 40] {
        let results = parallel::threads(count, |replica| {
            Ok((replica.rank(), replica.sum([1.0, replica.rank() as f64])?))
        })?;
        let sums = [count as f64, (count * (count - 1) / 2) as f64];
        assert_eq!(results, Vec::from_iter((0..count).map(|rank| (rank, sums))));
    }
    Ok(())
}

#[test]
fn several_workers_leave_the_pool_alone() -> Result<()> {
    ndspace::set_threads(2);
    // No other test here has an op that is large enough to share, outside of its workers.
    let (x, before) = (
        Array::<f32>::ones([300, 300])?,
        ndspace_array::raw::helped_parts(),
    );
    parallel::threads(2, |replica| {
        (0..200 * replica.rank()).try_for_each(|_| x.matmul(&x).map(drop))
    })?;
    assert_eq!(ndspace_array::raw::helped_parts(), before);
    Ok(())
}
