//! Each op by its name. `calls.py` chooses the inputs and the settings.

use ndspace::prelude::*;

pub fn compute<'s, T: Float>(
    op: &str,
    inputs: &[Var<'s, T>],
    settings: &[f64],
    tape: Tape<'s>,
) -> Result<Var<'s, T>> {
    let all: Vec<usize> = settings.iter().map(|&x| x as usize).collect();
    let (size, number) = (|at: usize| all[at], |at: usize| T::from_f64(settings[at]));
    let scope = tape.scope();
    let Some(x) = inputs.first() else {
        return Ok(tape.input(&match op {
            "eye" => Array::eye_in(size(0), scope)?,
            "arange" => Array::arange_in(number(0), number(1), number(2), scope)?,
            "linspace" => Array::linspace_in(number(0), number(1), size(2), scope)?,
            "full" => Array::full_in(&all[1..], number(0), scope)?,
            _ => panic!("{op} needs an input"),
        }));
    };
    let indices = |at: usize| inputs[at].value().cast::<u32>();
    let order = || {
        if size(1) == 1 {
            SortOrder::Descending
        } else {
            SortOrder::Ascending
        }
    };

    macro_rules! by_name {
        ($arguments:tt: $($method:ident)*) => {
            $(if op == stringify!($method) {
                return x.$method $arguments;
            })*
        };
        (constant $arguments:tt: $($method:ident)*) => {
            $(if op == stringify!($method) {
                return Ok(tape.input(&x.value().$method $arguments?.cast()?));
            })*
        };
    }
    by_name!((): abs ceil cos erf exp expm1 floor gelu gelu_tanh ln log1p negative recip relu rsqrt);
    by_name!((): sigmoid sign sin softplus sqrt square swish tanh);
    by_name!((&inputs[1]): add sub mul div maximum minimum matmul);
    by_name!((&all[..]): sum_axis mean_axis max_axis min_axis logsumexp reshape permute broadcast_to);
    by_name!((size(0)): softmax log_softmax cumsum insert_axis);
    by_name!((size(0), size(1)): swap_axes index);
    by_name!((number(0)): pow leaky_relu);
    by_name!((size(0), &indices(1)?): take gather);
    by_name!((inputs[1].value()): mse binary_cross_entropy_with_logits);
    by_name!(constant (inputs[1].value()): equal not_equal less less_equal greater greater_equal);
    by_name!(constant (&all[..]): argmax argmin);
    by_name!(constant (size(0), order()): argsort);

    match op {
        "clamp" => x.clamp(number(0), number(1)),
        "var_axis" => x.var_axis(&all[1..], size(0)),
        "t" => Ok(x.t()),
        "slice" => x.slice(size(0), size(1)..size(2)),
        "flip" => (all.iter()).try_fold(x.clone(), |x, &axis| x.slice_step(axis, .., -1)),
        "squeeze" => (all.iter()).try_fold(x.clone(), |x, &axis| x.squeeze(axis)),
        "roll" => {
            (settings.chunks(2)).try_fold(x.clone(), |x, by| x.roll(by[0] as usize, by[1] as isize))
        }
        "pad" => x.pad(all[1..].as_chunks::<2>().0, number(0)),
        "concat" => Var::concat(size(0), inputs),
        "stack" => Var::stack(size(0), inputs),
        "select" => Var::select(&inputs[2].value().cast()?, x, &inputs[1]),
        "scatter_add" => x.scatter_add(size(0), &indices(1)?, &inputs[2]),
        "sort" => x.sort(size(0), order()),
        "topk" => Ok(x.topk(size(0), size(2), order())?.0),
        "dot" => Ok(tape.input(&Array::full([], x.value().dot(inputs[1].value())?)?)),
        _ => crate::layers::compute(op, inputs, settings),
    }
}
