//! Reductions, softmax and indexing.

use ndspace::{Float, Number, prelude::*};
use ndspace_array::raw;

use super::Run;

pub fn reductions(run: &mut Run) -> Result<()> {
    fn of<T: Number>(run: &mut Run) -> Result<()> {
        for shape in [[3, 70, 5], [1, 1, 1], [40, 3, 37], [2, 1300, 1]] {
            // Whole numbers, so that sums are exact and extremes are tied.
            let x = run.random::<i32>(shape, 50.0)?.cast::<T>()?;
            for axis in [0, 1, 2] {
                run.exact("sum_axis", &x.sum_axis(axis)?)?;
                run.exact("max_axis", &x.max_axis(axis)?)?;
                run.exact("argmax", &x.argmax(axis)?)?;
                run.exact("argmin", &x.argmin(axis)?)?;
            }
            run.exact("min_axis", &x.t().min_axis([0, 2])?)?;
            let view = x.t().slice_step(1, .., -2)?;
            run.exact(
                "folds",
                &run.vector(&[view.sum()?, view.max()?, view.min()?])?,
            )?;
        }
        let empty = run.random::<T>([3, 0], 1.0)?;
        run.exact("sums of nothing", &empty.sum_axis(1)?)?;
        run.exact("no sums", &empty.sum_axis(0)?)?;
        run.number("the sum of nothing", empty.sum()?, 0.0)
    }
    [
        of::<u8>, of::<i32>, of::<u32>, of::<i64>, of::<f32>, of::<f64>,
    ]
    .iter()
    .try_for_each(|case| case(run))?;

    let mut x = run.random::<f32>([4, 100], 1.0)?;
    run.close("var_axis", &x.var_axis(1, 1)?, 16.0)?;
    x.set([1, 70], f32::NAN)?;
    x.set([1, 33], f32::NAN)?;
    run.exact(
        "extremes with NaN",
        &Array::stack(0, &[x.max_axis(1)?, x.min_axis(1)?])?,
    )?;
    run.exact(
        "indices of NaN",
        &Array::stack(0, &[x.argmax(1)?, x.argmin(1)?])?,
    )?;
    run.number("max with NaN", x.max()?, 0.0)
}

/// Long enough for two passes.
pub fn long(run: &mut Run) -> Result<()> {
    let x = run.random::<f32>([3, 10_007, 3], 1.0)?.abs()?;
    run.close("sum_axis", &x.sum_axis(1)?, 16.0)?;
    run.close("mean_axis", &x.mean_axis([1, 2])?, 16.0)?;
    run.exact("min_axis", &x.min_axis(1)?)?;
    run.number("sum", x.t().sum()?, 16.0)?;
    run.number("max", (-&x).max()?, 0.0)?;
    run.number("dot", x.dot(&x.sqrt()?)?, 16.0)
}

pub fn softmax<T: Float>(run: &mut Run) -> Result<()> {
    for shape @ [rows, classes] in [[1, 1], [130, 10], [5, 77], [3, 1500], [0, 4]] {
        let (x, labels) = (run.random::<T>(shape, 20.0)?, run.indices([rows], classes)?);
        run.close("softmax", &x.softmax(1)?, 16.0)?;
        run.close("softmax", &x.softmax(0)?, 16.0)?;
        run.close("log_softmax", &x.log_softmax(1)?, 16.0)?;
        let (loss, gradient) = raw::cross_entropy(&x, &labels, true)?;
        run.close("cross_entropy", &loss, 32.0)?;
        run.close("its gradient", &gradient.expect("it was asked for"), 16.0)?;
        run.close(
            "cross_entropy",
            &raw::cross_entropy(&x, &labels, false)?.0,
            32.0,
        )?;
    }
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let rows = [1e4, 1e4, -inf, 0.0, -inf, -inf, inf, 0.0, 0.0, nan].map(T::from_f64);
    run.close(
        "softmax of extremes",
        &run.vector(&rows)?.reshape([5, 2])?.softmax(1)?,
        16.0,
    )
}

pub fn indexing(run: &mut Run) -> Result<()> {
    fn of<T: Number>(run: &mut Run) -> Result<()> {
        let mut x = run.random::<T>([3, 90, 7], 100.0)?;
        for (axis, picks) in [(0, [1, 5]), (1, [20, 10]), (2, [2, 2]), (1, [0, 3])] {
            let indices = run.indices(picks, x.shape()[axis])?.t();
            let taken = x.take(axis, &indices)?;
            run.exact("take", &taken)?;
            raw::scatter_add(&mut x, axis, &indices, &taken)?;
            run.exact("scatter_add", &x)?;
        }
        Ok(())
    }
    [
        of::<u8>, of::<i32>, of::<u32>, of::<i64>, of::<f32>, of::<f64>,
    ]
    .iter()
    .try_for_each(|case| case(run))
}
