//! Copies, formulas, casts and views.

use ndspace::{Element, Float, Number, bf16, f16, prelude::*};
use ndspace_array::raw::{self, Binary, Keeps, Unary};

use super::Run;

const SPECIAL: [f64; 8] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    1e30,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// The ends of every integer range, and values that wrap or saturate in a narrower type.
fn edges<T: Element>(run: &Run) -> Result<Array<'static, T>> {
    let integers = [
        i64::MIN,
        i64::MAX,
        i32::MIN.into(),
        i32::MAX.into(),
        u32::MAX.into(),
        -7,
        -1,
        2,
        255,
        300,
    ];
    let floats = SPECIAL.into_iter().chain([2.75, -2.75]).map(T::from_f64);
    run.vector(
        &integers
            .into_iter()
            .map(Element::cast)
            .chain(floats)
            .collect::<Vec<T>>(),
    )
}

pub fn transfers(run: &mut Run) -> Result<()> {
    // Past the staging ring's size and the largest grid, in one piece and generated in many.
    let counting = Array::from_fn([1100, 1000], |i| i as u32)?;
    let large = counting.to_device(&run.device)?;
    run.exact("a large upload", &(&large + 1))?;
    let scope = Workspace::new(&Config::learning().on(&run.device))?.enter();
    run.exact(
        "from_fn_in",
        &Array::from_fn_in([1_200_000], |i| i as u32, &scope)?,
    )?;
    let corner = counting.slice(0, 5..30)?.slice_step(1, ..40, -3)?.t();
    run.exact("a strided upload", &corner.to_device_in(&scope)?)?;
    let column = large.index(1, 7)?.to_device(&Device::cpu())?;
    run.exact("a strided download", &column.to_device(&run.device)?)?;
    run.number("get", large.t().get([3, 5])?, 0.0)?;
    run.exact("full_in", &Array::full_in([3, 5], true, &scope)?)?;
    run.exact(
        "randn_in",
        &Array::<f64>::randn_in([9], &mut Rng::seed(1), &scope)?.detach()?,
    )?;
    run.exact("an empty array", &run.vector::<f32>(&[])?.exp()?)
}

pub fn unary<T: Float>(run: &mut Run) -> Result<()> {
    let parts = [
        run.random([300], 6.0)?,
        run.vector(&SPECIAL.map(T::from_f64))?,
    ];
    let (x, dy) = (Array::concat(0, &parts)?, run.random::<T>([308], 1.0)?);
    for &op in Unary::ALL {
        let y = raw::unary(op, &x)?;
        let kept = if op.keeps() == Keeps::Input { &x } else { &y };
        run.close(op.name(), &y, 16.0)?;
        let gradient = raw::unary_grad(op, kept.clone(), dy.clone())?;
        run.close(&format!("the gradient of {}", op.name()), &gradient, 64.0)?;
    }
    run.close("mul_add", &x.mul_add(&dy, T::ONE)?, 8.0)
}

pub fn arithmetic(run: &mut Run) -> Result<()> {
    fn of<T: Number>(run: &mut Run) -> Result<()> {
        let x = edges::<T>(run)?;
        for &op in Binary::ALL {
            run.exact(op.name(), &raw::binary(op, x.insert_axis(1)?, &x)?)?;
            run.exact(op.name(), &raw::binary(op, T::ONE, &x)?)?;
        }
        Ok(())
    }
    [
        of::<u8>, of::<i32>, of::<u32>, of::<i64>, of::<f32>, of::<f64>,
    ]
    .iter()
    .try_for_each(|case| case(run))
}

pub fn logic(run: &mut Run) -> Result<()> {
    fn of<T: Element>(run: &mut Run) -> Result<()> {
        let x = edges::<T>(run)?.slice_step(0, .., -1)?;
        run.exact("cast", &x.cast::<bool>()?)?;
        run.exact("cast", &x.cast::<u8>()?)?;
        run.exact("cast", &x.cast::<i32>()?)?;
        run.exact("cast", &x.cast::<u32>()?)?;
        run.exact("cast", &x.cast::<i64>()?)?;
        run.exact("cast", &x.cast::<f32>()?)?;
        run.exact("cast", &x.cast::<f64>()?)?;
        run.exact("cast", &x.cast::<f16>()?)?;
        run.exact("cast", &x.cast::<bf16>()?)?;
        let column = x.insert_axis(1)?;
        run.exact("equal", &x.equal(&column)?)?;
        run.exact("not_equal", &x.not_equal(&column)?)?;
        run.exact("less", &x.less(&column)?)?;
        run.exact("greater_equal", &x.greater_equal(T::ONE)?)?;
        run.exact("select", &x.less_equal(&column)?.select(&x, &column)?)?;
        run.exact("select", &x.greater(T::ZERO)?.select(T::ONE, &x)?)?;
        let (low, high) = (x.less(T::ONE)?, x.greater_equal(T::ONE)?);
        for mask in [&low & &high, &low | !&low, high, low.slice(0, ..0)?] {
            run.number("any", mask.any()?, 0.0)?;
            run.number("all", mask.all()?, 0.0)?;
        }
        run.number("==", x == x.copy()?, 0.0)?;
        let picks = run.indices([5], x.len())?;
        run.exact("take", &x.take(0, &picks)?)
    }
    let cases = [
        of::<bool>, of::<u8>, of::<i32>, of::<u32>, of::<i64>, of::<f32>, of::<f64>, of::<f16>,
        of::<bf16>,
    ];
    cases.iter().try_for_each(|case| case(run))
}

pub fn views(run: &mut Run) -> Result<()> {
    let x = run.random::<f32>([2, 3, 4, 3, 2, 5], 1.0)?;
    let turned = x.permute([5, 1, 3, 0, 2, 4])?.slice_step(4, 1.., -1)?;
    run.exact("six strided axes", &(&turned * turned.index(0, 2)?))?;
    run.exact("reshape", &turned.reshape([5, 108])?)?;
    let mut written = x.clone();
    written
        .view_mut()?
        .slice_step(2, .., -2)?
        .assign(x.slice(2, 1..3)?)?;
    let mut part = written.slice_mut(5, 1..4)?;
    part *= run.random::<f32>([2, 1], 3.0)?;
    written.set([1, 2, 3, 0, 1, 4], 9.0)?;
    written -= 0.5;
    run.exact("writes", &written)?;
    run.exact("the original of a copy", &x)?;
    run.exact(
        "concat",
        &Array::concat(3, &[&x, &written, &x.slice(3, 0..0)?])?,
    )?;
    run.exact(
        "stack",
        &Array::stack(1, &[x.index(0, 0)?, x.index(0, 1)?.clamp(-0.2, 0.3)?])?,
    )
}

pub fn bit_masks<T: Float>(run: &mut Run) -> Result<()> {
    let special = run.vector(&SPECIAL.map(T::from_f64))?;
    let (empty, ragged) = (run.random([0, 3], 1.0)?, run.random([67, 41], 1.0)?);
    for x in [special, empty, ragged.t(), ragged.slice(0, 3..)?, ragged] {
        let dy = run.random::<T>(x.shape(), 1.0)?;
        // An array that nothing shares is overwritten.
        for (x, dy) in [(x.clone(), dy.clone()), (x.copy()?, dy.copy()?)] {
            let (y, mask) = raw::relu_with_mask(x)?;
            run.exact("relu_with_mask", &y)?;
            run.exact("its mask", &mask)?;
            run.exact("relu_grad", &raw::relu_grad(&mask, dy)?)?;
        }
        let mask = raw::pack_mask(&x.greater(T::ZERO)?)?;
        run.exact("pack_mask", &mask)?;
        run.exact("unpack_mask", &raw::unpack_mask(&mask, x.shape())?)?;
    }
    Ok(())
}

/// Rows that start at every distance from a multiple of 16 bytes, and end in a short pack.
pub fn alignments<T: Number>(run: &mut Run) -> Result<()> {
    let x = run.random::<T>([5, 23], 100.0)?;
    for first in 0..4 {
        let (part, row) = (x.slice(1, first..)?, x.index(0, 0)?.slice(0, first..)?);
        run.exact("a broadcast row", &part.mul(&row)?)?;
        run.exact("select", &part.less(&row)?.select(&part, &row)?)?;
        run.exact("cast", &part.cast::<bf16>()?)?;
        run.number("max", part.max()?, 0.0)?;
        let mut written = x.copy()?;
        let mut inner = written.slice_mut(1, first..20)?;
        inner += T::ONE;
        run.exact("a write and its neighbours", &written)?;
    }
    Ok(())
}
