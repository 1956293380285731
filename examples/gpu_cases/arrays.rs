//! Indexing, sorting, running sums and sampling.

use ndspace::{Number, prelude::*};

use super::Run;

pub fn along_an_axis<T: Number>(run: &mut Run) -> Result<()> {
    // The last row is too long for one block to sort.
    for (shape, axis) in [
        ([3, 37, 5], 1),
        ([2, 3, 70], 2),
        ([1, 4, 2], 0),
        ([2, 0, 2], 0),
        ([2, 1, 2500], 2),
    ] {
        let x = run.random::<i32>(shape, 50.0)?.cast::<T>()?;
        let mut picks = shape;
        picks[axis] = 9;
        let indices = run.indices(picks, shape[axis])?;
        let picked = x.gather(axis, &indices)?;
        run.exact("gather", &picked)?;
        run.exact("scatter_add", &x.scatter_add(axis, &indices, &picked)?)?;
        run.exact("cumsum", &x.cumsum(axis)?)?;
        run.exact("roll", &x.roll(axis, -3)?)?;
        run.exact("pad", &x.pad([[1, 0], [0, 0], [2, 1]], T::ONE)?)?;
        run.exact("argsort", &x.argsort(axis, SortOrder::Ascending)?)?;
        let (_, best) = x.topk(axis, shape[axis].div_ceil(2), SortOrder::Descending)?;
        run.exact("topk", &best)?;
    }
    Ok(())
}

pub fn floats<T: Float>(run: &mut Run) -> Result<()> {
    let odd =
        run.vector(&[0.0, f64::NAN, -0.0, f64::INFINITY, -1.0, -f64::NAN].map(T::from_f64))?;
    for order in [SortOrder::Ascending, SortOrder::Descending] {
        run.exact("argsort", &odd.argsort(0, order)?)?;
    }
    let scope = Workspace::new(&Config::learning().on(&run.device))?.enter();
    let x = Tape::eval(&scope).watch(&run.random::<T>([6, 40], 1.0)?);
    let y = x
        .sort(1, SortOrder::Ascending)?
        .cumsum(1)?
        .cumsum(0)?
        .logsumexp(1)?;
    run.close("logsumexp", y.value(), 64.0)?;
    let [dx] = y.sum()?.gradients([&x])?;
    run.close("its gradient", &dx, 4096.0)?;
    let weights = x.value().relu()?;
    for replacement in [Replacement::With, Replacement::Without] {
        run.exact(
            "multinomial",
            &weights.multinomial(5, replacement, &mut Rng::seed(0))?,
        )?;
    }
    let ramp = Array::linspace_in(T::ZERO, T::ONE, 5, &scope)?;
    run.exact("constructors", &Array::eye_in(5, &scope)?.add(&ramp)?)
}

/// A GPU reports bad data at the next read, in the CPU's words.
pub fn bad_input(run: &mut Run) -> Result<()> {
    let (x, at) = (run.vector(&[0.0f32, 2.0])?, run.vector(&[1, 2])?);
    run.refused(x.gather(0, &at), "gather: index 2 at position 1")?;
    run.refused(
        x.scatter_add(0, &at, &x),
        "scatter_add: index 2 at position 1",
    )?;
    let draw =
        |x: &Array<'static>, count| x.multinomial(count, Replacement::Without, &mut Rng::seed(0));
    run.refused(
        draw(&x, 2),
        "row 0 has 1 positive weights, and the draws need 2",
    )?;
    run.refused(draw(&x.sub(0.5)?, 1), "class 0 in row 0 has weight -0.5")
}
