//! Fused expressions, and the functions that are made of them.

use ndspace::{Term, prelude::*};

use super::Run;

/// An expression's value, and its gradient for each input.
fn with_gradients<T: Float, const N: usize>(
    run: &mut Run,
    (name, epsilons): (&str, f64),
    inputs: [&Array<'static, T>; N],
    expression: impl for<'e> FnOnce([Term<'e, T>; N]) -> Term<'e, T>,
) -> Result<()> {
    let scope = Workspace::new(&Config::learning().on(&run.device))?.enter();
    let inputs = inputs.map(|x| Tape::eval(&scope).watch(x));
    let y = Var::fuse(inputs.each_ref(), expression)?;
    run.close(name, y.value(), epsilons)?;
    for gradient in y.sum()?.gradients(inputs.each_ref())? {
        run.close(&format!("a gradient of {name}"), &gradient, epsilons)?;
    }
    Ok(())
}

pub fn expressions<T: Float>(run: &mut Run) -> Result<()> {
    let number = T::from_f64;
    let (a, b) = (
        run.random::<T>([9, 40], 1.0)?,
        run.random([40, 9], 1.0)?.t(),
    );
    let (row, column) = (
        run.random([80], 1.0)?.slice_step(0, .., -2)?,
        run.random([9, 1], 1.0)?,
    );
    let (one, rest) = (run.random([], 1.0)?, run.random([3, 9, 40], 1.0)?);
    let [c, d, e] = [rest.index(0, 0)?, rest.index(0, 1)?, rest.index(0, 2)?];
    let eight = [&a, &b, &row, &column, &one, &c, &d, &e];
    with_gradients(
        run,
        ("eight inputs", 256.0),
        eight,
        |[a, b, c, d, e, f, g, h]| {
            (a * b - c).mul_add(d, e) / (f.exp() + g * h * number(0.1)).maximum(T::ONE)
        },
    )?;
    with_gradients(run, ("conditions", 16.0), [&a, &b], |[a, b]| {
        let is_chosen = a.less(b) & b.greater_equal(T::ZERO) | a.floor().equal(b.ceil());
        is_chosen.select(a.abs().pow(number(1.5)), b.pow(number(3.0)))
    })?;
    with_gradients(run, ("a copy", 0.0), [&a, &row], |[a, _]| a)?;
    with_gradients(run, ("nothing", 0.0), [&a.slice(0, ..0)?], |[a]| a.exp())?;
    // The gradient of the first has too many values for a thread, and the second too many instructions.
    with_gradients(run, ("many values", 256.0), [&a, &b], |[a, b]| {
        (0..40).fold(a, |x, _| (x * b).sin() + a)
    })?;
    with_gradients(run, ("many instructions", 0.0), [&a], |[a]| {
        (0..120).fold(a, |x, _| x.maximum(a) * number(0.5))
    })?;
    with_gradients(run, ("the losses", 64.0), [&a, &b], |[a, b]| {
        let logits = a.leaky_relu(number(0.2)) * number(4.0);
        logits.binary_cross_entropy_with_logits(b.abs()) + a.huber(b, number(0.5))
    })?;
    run.number("huber", a.huber(&b, number(0.5))?, 16.0)?;
    run.exact("abs", &run.vector(&[i32::MIN, -7, 0, i32::MAX])?.abs()?)?;
    run.exact("abs", &run.vector(&[i64::MIN, -7, 0, i64::MAX])?.abs()?)
}
