//! Lanes so few and long that a GPU cuts each into parts, or sorts it in several passes.

use ndspace::{Number, prelude::*};
use ndspace_array::raw;

use super::Run;

/// A little more than the shortest row that is cut.
const LONG: usize = 16_501;

pub fn folds<T: Number>(run: &mut Run) -> Result<()> {
    // Rows, columns that fill a warp, and columns that share one.
    for shape in [[2, LONG, 1], [2, 530, 33], [1, 4200, 3]] {
        // Whole numbers, so that sums are exact and extremes are tied.
        let x = run.random::<i32>(shape, 500.0)?.cast::<T>()?;
        run.exact("sum_axis", &x.sum_axis(1)?)?;
        run.exact("max_axis", &x.max_axis(1)?)?;
        run.exact("argmin", &x.argmin(1)?)?;
        run.exact("cumsum", &raw::cumsum(&x, 1, shape[2] == 3)?)?;
    }
    Ok(())
}

/// Three rows: an ordinary one, one whose first parts are all -inf, and one with a NaN near its end.
fn logits<T: Float>(run: &mut Run) -> Result<Array<'static, T>> {
    let mut x = run.random::<T>([3, LONG], 9.0)?;
    let mut masked = x.slice_mut(0, 1..2)?.slice(1, ..5000)?;
    masked -= T::from_f64(f64::INFINITY);
    x.set([2, LONG - 9], T::from_f64(f64::NAN))?;
    Ok(x)
}

pub fn softmax<T: Float>(run: &mut Run) -> Result<()> {
    let x = logits::<T>(run)?;
    run.exact("argmax", &x.argmax(1)?)?;
    run.close("log_softmax", &x.log_softmax(1)?, 16.0)?;
    let (x, labels) = (x.slice(0, ..2)?, run.vector(&[7, LONG as u32 - 1])?);
    // Tolerances are relative to at least 1, and these are far smaller.
    let scaled = |y: &Array<'_, T>| y.mul(T::from_f64(LONG as f64))?.detach();
    run.close("softmax", &scaled(&x.softmax(1)?)?, 64.0)?;
    let (loss, gradient) = raw::cross_entropy(&x, &labels, true)?;
    run.close("cross_entropy", &loss, 32.0)?;
    let gradient = gradient.expect("it was asked for");
    run.close("its gradient", &scaled(&gradient)?, 64.0)?;

    let scope = Workspace::new(&Config::learning().on(&run.device))?.enter();
    let x = Tape::train(&scope).watch(&x.maximum(T::from_f64(-9.0))?);
    let loss = x.cross_entropy_with(&labels, &CrossEntropyOptions::new().label_smoothing(0.1))?;
    run.close("a smoothed loss", loss.value(), 64.0)?;
    let [dx] = loss.gradients([&x])?;
    run.close("its gradient", &scaled(&dx)?, 256.0)
}

pub fn norms<T: Float>(run: &mut Run) -> Result<()> {
    // The parts of the first have different means. In the second, the columns are cut.
    for shape @ [_, width] in [[2, LONG], [530, 33]] {
        let ramp = Array::linspace(T::ZERO, T::from_f64(5.0), width)?.to_device(&run.device)?;
        let x = run.random::<T>(shape, 3.0)?.add(&ramp)?;
        let (weight, dy) = (run.random([width], 1.0)?, run.random(shape, 1.0)?);
        run.close("layer_norm", &x.layer_norm(&weight, &ramp, 1e-5)?, 32.0)?;
        for grad in raw::layer_norm_grad([&x, &weight, &dy], 1e-5)? {
            run.close("its gradients", &grad, 512.0)?;
        }
    }
    let (x, centres) = (run.random::<T>([1, 2, LONG], 1.0)?, run.random([2], 1.0)?);
    run.close("centred_dot", &raw::centred_dot(&x, &centres, None)?, 32.0)?;
    let constant = run.vector(&[T::from_f64(3.3e20)])?.broadcast_to([LONG])?;
    let normalised = constant.layer_norm(&constant, &constant.zeros_like()?, 0.0)?;
    run.exact("a constant row", &normalised)
}

pub fn sorts<T: Number>(run: &mut Run) -> Result<()> {
    // Five runs, so that one has no partner twice. It is shorter than the larger `k`.
    let x = run.random::<i32>([2, 4100], 300.0)?.cast::<T>()?;
    for (k, order) in [(3, SortOrder::Descending), (21, SortOrder::Ascending)] {
        run.exact("topk", &x.topk(1, k, order)?.1)?;
    }
    Ok(())
}

pub fn draws(run: &mut Run) -> Result<()> {
    let mut weights = run.random::<f32>([2, LONG], 1.0)?.relu()?;
    let drawn = weights.multinomial(9, Replacement::With, &mut Rng::seed(0))?;
    run.exact("multinomial", &drawn)?;
    weights.slice_mut(0, 1..)?.assign(0.0)?;
    let drawn = weights.multinomial(1, Replacement::With, &mut Rng::seed(0));
    run.refused(drawn, "row 1 has 0 positive weights")
}

/// The values are not whole, so only the CPU's order gives its sums.
pub fn scatters<T: Number>(run: &mut Run) -> Result<()> {
    // Many picks for each sum, more than a block fetches at once; some; and mostly one.
    for (len, picks) in [(2, 2300), (9, 200), (700, 90)] {
        let mut sums = run.random::<T>([2, len, 2], 100.0)?;
        let x = run.random::<T>([2, picks, 2], 100.0)?;
        let mut shared = run.indices([picks], len)?;
        raw::scatter_add(&mut sums, 1, &shared, &x)?;
        run.exact("the gradient of take", &sums)?;
        let mut own = run.indices(x.shape(), len)?;
        run.exact("scatter_add", &sums.scatter_add(1, &own, &x)?)?;

        shared.set([50], len as u32)?;
        let added = raw::scatter_add(&mut sums, 1, &shared, &x).map(|()| sums.clone());
        run.refused(added, &format!("take: index {len} at position 50 "))?;
        own.set([0, 50, 1], u32::MAX)?;
        let facts = "scatter_add: index 4294967295 at position 101 ";
        run.refused(sums.scatter_add(1, &own, &x), facts)?;
    }
    Ok(())
}
