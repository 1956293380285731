//! One op of the sweep, on operands that `peers/harness/sweep.py` describes.

use std::hint::black_box;

use ndspace::{Element, Number, bf16, f16, prelude::*};

use crate::job::{Job, Outcome, boxed, time};

/// The operands of a step. `b` has the shape of `a`, or broadcasts to it.
struct Case<'s, T: Element> {
    a: Array<'s, T>,
    b: Array<'s, T>,
    /// Where to choose, in the shape of `a`.
    mask: Array<'s, bool>,
    axis: usize,
    /// As many positions along `axis` as it has.
    indices: Array<'s, u32>,
    /// A position along `axis` for each element, for the ops that take those.
    picks: Array<'s, u32>,
    scope: &'s Scope,
}

/// The ops of all numbers. `peers/python/sweep_ops.py` has the same names.
fn number_op<T: Number>(op: &str, case: &Case<'_, T>, out: &mut Sink) -> Result<()> {
    let Case { a, b, axis, .. } = case;
    match op {
        "add" => out.put(a.add(b)?),
        "maximum" => out.put(a.maximum(b)?),
        "less" => out.put(a.less(b)?),
        "select" => out.put(case.mask.select(a, b)?),
        "copy" => out.put(a.copy()?),
        "concat" => out.put(Array::concat(*axis, &[a, b])?),
        "take" => out.put(a.take(*axis, &case.indices)?),
        "to_f32" => out.put(a.cast::<f32>()?),
        "sum_axis" => out.put(a.sum_axis(*axis)?),
        "max_axis" => out.put(a.max_axis(*axis)?),
        "argmax" => out.put(a.argmax(*axis)?),
        "gather" => out.put(a.gather(*axis, &case.picks)?),
        "scatter_add" => out.put(a.scatter_add(*axis, &case.picks, b)?),
        "sort" => out.put(a.sort(*axis, SortOrder::Ascending)?),
        "argsort" => out.put(a.argsort(*axis, SortOrder::Ascending)?),
        "topk" => out.put(
            a.topk(*axis, a.shape()[*axis].isqrt(), SortOrder::Descending)?
                .0,
        ),
        "cumsum" => out.put(a.cumsum(*axis)?),
        "pad" => out.put(a.pad(&[[1, 2]; 4][..a.ndim()], T::ZERO)?),
        "roll" => out.put(a.roll(*axis, 1)?),
        "eye" => out.put(Array::<T>::eye_in(a.len().isqrt(), case.scope)?),
        _ => panic!("the sweep has no op named {op} for {}", T::DTYPE),
    }
}

/// The ops of signed integers.
fn signed_op<T: Number>(op: &str, case: &Case<'_, T>, out: &mut Sink) -> Result<()>
where
    for<'s> Array<'s, T>: IntegerAbs,
{
    match op {
        "abs" => out.put(IntegerAbs::abs(&case.a)?),
        _ => number_op(op, case, out),
    }
}

/// The ops of floats alone.
fn float_op<T: Float>(op: &str, case: &Case<'_, T>, out: &mut Sink) -> Result<()> {
    let Case { a, b, axis, .. } = case;
    match op {
        "div" => out.put(a.div(b)?),
        "scale" => out.put(a.mul(T::from_f64(0.5))?),
        "exp" => out.put(a.exp()?),
        "tanh" => out.put(a.tanh()?),
        "to_i32" => out.put(a.cast::<i32>()?),
        "to_f16" => out.put(a.cast::<f16>()?),
        "to_bf16" => out.put(a.cast::<bf16>()?),
        "sum" => out.number(a.sum()?.to_f64()),
        "mean_axis" => out.put(a.mean_axis(*axis)?),
        "var_axis" => out.put(a.var_axis(*axis, 0)?),
        "softmax" => out.put(a.softmax(*axis)?),
        "rms_norm" => out.put(a.rms_norm(b, 1e-5)?),
        "group_norm" => out.put(a.group_norm(4, b, b, 1e-5)?),
        "rotary" => out.put(a.rotary(b, b)?),
        "conv1d" | "conv_transpose2d" | "upsample" => out.put(layer(op, case)?.value().clone()),
        "normal" => out.number(normal(case)?),
        "logsumexp" => out.put(a.logsumexp(*axis)?),
        "log1p" => out.put(a.log1p()?),
        "expm1" => out.put(a.expm1()?),
        "softplus" => out.put(a.softplus()?),
        "rsqrt" => out.put(a.rsqrt()?),
        "leaky_relu" => out.put(a.leaky_relu(T::from_f64(0.01))?),
        "huber" => out.number(a.huber(b, T::ONE)?.to_f64()),
        "bce_with_logits" => out.number(a.binary_cross_entropy_with_logits(b)?.to_f64()),
        "arange" => out.put(Array::arange_in(
            T::ZERO,
            T::from_f64(a.len() as f64),
            T::ONE,
            case.scope,
        )?),
        "linspace" => out.put(Array::linspace_in(T::ZERO, T::ONE, a.len(), case.scope)?),
        "multinomial" => out.number(multinomial(a, Replacement::With)?),
        "multinomial_distinct" => out.number(multinomial(a, Replacement::Without)?),
        _ => number_op(op, case, out),
    }
}

/// The ops that only a `Var` has. `b` is the weight.
fn layer<'s, T: Float>(op: &str, case: &Case<'s, T>) -> Result<Var<'s, T>> {
    let [x, weight] = [&case.a, &case.b].map(|array| Tape::eval(case.scope).input(array));
    let options = ConvOptions::new().padding(1);
    match op {
        "conv1d" => x.conv1d(&weight, None, options),
        "conv_transpose2d" => x.conv_transpose2d(&weight, None, options.stride(2), 0),
        _ => x.upsample_nearest2d(2),
    }
}

/// The libraries draw different numbers, so they agree on the count.
fn normal<T: Float>(case: &Case<'_, T>) -> Result<f64> {
    let drawn = Array::<T>::standard_normal_in(case.a.shape(), &mut Rng::seed(0), case.scope)?;
    Ok(black_box(&drawn).len() as f64)
}

/// As with [`normal`], the result is the count.
fn multinomial<T: Float>(weights: &Array<'_, T>, replacement: Replacement) -> Result<f64> {
    let count = weights.shape()[weights.ndim() - 1].isqrt();
    let drawn = weights.multinomial(count, replacement, &mut Rng::seed(0))?;
    Ok(black_box(&drawn).len() as f64)
}

/// Takes a step's result, and keeps the checksum of the first.
struct Sink(Option<f64>);

impl Sink {
    fn put<U: Element>(&mut self, result: Array<'_, U>) -> Result<()> {
        black_box(&result);
        if self.0.is_none() {
            let weighted = result
                .to_vec()?
                .into_iter()
                .zip((1..=7).cycle().map(f64::from));
            self.0 = Some(weighted.map(|(x, weight)| x.to_f64() * weight).sum());
        }
        Ok(())
    }

    fn number(&mut self, result: f64) -> Result<()> {
        self.0 = Some(black_box(result));
        Ok(())
    }
}

/// A number below 2¹⁶ that looks random, as in `sweep_ops.py`.
fn scrambled(i: usize) -> u32 {
    let mixed = (i as u32).wrapping_mul(0x9e37_79b1);
    (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) >> 16
}

/// The view that `STORED_SHAPE;ORDER;AXIS,START,STEP` describes. The values repeat after 65,521.
fn operand<T: Element>(text: &str, salt: usize, device: &Device) -> Outcome<Array<'static, T>> {
    let list = |list: &str| list.split(',').map(str::parse).collect();
    let lists: Result<Vec<Vec<usize>>, _> = text.split(';').map(list).collect();
    let [stored, order, cut] = &lists?[..] else {
        return Err(format!("unknown operand {text}").into());
    };
    let is_float = matches!(T::DTYPE, DType::F32 | DType::F64);
    let unit = if is_float { 1.0 / 32.0 } else { 1.0 };
    let value = |i| T::from_f64(f64::from(scrambled(i % 65_521 + salt) % 100 + 1) * unit);
    let whole = Array::from_fn(stored, value)?
        .to_device(device)?
        .permute(order)?;
    Ok(whole.slice_step(cut[0], cut[1].., cut[2] as isize)?)
}

type Op<T> = fn(&str, &Case<'_, T>, &mut Sink) -> Result<()>;

/// One cycle a step.
fn job<T: Number>(
    config: &Config,
    device: &Device,
    run: Op<T>,
    words: [&str; 4],
) -> Outcome<Box<dyn Job>> {
    let [op, axis, a, b] = words;
    let (op, axis) = (op.to_owned(), axis.parse::<usize>()?);
    let (a, b) = (operand::<T>(a, 0, device)?, operand::<T>(b, 1, device)?);
    let (mask, len) = (a.greater(T::ONE)?, a.shape()[axis]);
    let indices = Array::from_fn([len], |i| (scrambled(i) as usize * 31 % len) as u32)?;
    let picks = match op.as_str() {
        "gather" | "scatter_add" => {
            Array::from_fn(a.shape(), |i| (scrambled(i) as usize * 31 % len) as u32)?
        }
        _ => indices.clone(),
    };
    let (indices, picks) = (indices.to_device(device)?, picks.to_device(device)?);
    let (workspace, mut sink) = (Workspace::new(config)?, Sink(None));
    let mut run = move |steps| {
        let time = time(steps, || {
            workspace.scoped(|scope| {
                let case = Case {
                    a: a.within(scope),
                    b: b.within(scope),
                    mask: mask.within(scope),
                    axis,
                    indices: indices.within(scope),
                    picks: picks.within(scope),
                    scope,
                };
                run(&op, &case, &mut sink)
            })
        })?;
        Ok((time, sink.0.unwrap_or_default()))
    };
    // The workspace learns its size.
    run(3)?;
    boxed(run)
}

/// `words` are the op, its axis and its two operands.
pub fn case(
    config: &Config,
    device: &Device,
    dtype: &str,
    words: [&str; 4],
) -> Outcome<Box<dyn Job>> {
    match dtype {
        "f32" => job(config, device, float_op::<f32>, words),
        "f64" => job(config, device, float_op::<f64>, words),
        "u8" => job(config, device, number_op::<u8>, words),
        "i32" => job(config, device, signed_op::<i32>, words),
        "i64" => job(config, device, signed_op::<i64>, words),
        _ => Err(format!("unknown element type {dtype}").into()),
    }
}
