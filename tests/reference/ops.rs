use ndspace::{Element, Float, prelude::*};

use crate::harness::{Fixture, compare};

/// The result of an op that has no gradient.
fn constant<'s, T: Float, U: Element>(
    like: &Var<'s, T>,
    value: Array<'s, U>,
) -> Result<Var<'s, T>> {
    Ok(like.tape().input(&value.cast()?))
}

fn indices(shape: &[usize], values: &[f64]) -> Result<Array<'static, u32>> {
    Array::from_fn(shape, |i| values[i] as u32)
}

#[test]
fn elementwise() {
    let mut fixture = Fixture::open("ops");
    macro_rules! each {
        ($($op:ident)*: |$x:ident| $args:tt) => {$(compare!(fixture, stringify!($op), |$x, _| $x[0].$op $args);)*};
    }
    each!(relu negative abs sign floor ceil sqrt square recip exp ln sin cos tanh sigmoid erf gelu gelu_tanh swish: |x| ());
    each!(add sub mul div maximum minimum: |x| (&x[1]));
    each!(clamp: |x| (-0.5, 0.25));
    compare!(fixture, "pow", |x, args| x[0]
        .pow(Element::from_f64(args.0[0])));
    compare!(fixture, "mul_add", |x, _| constant(
        &x[0],
        x[0].value().mul_add(x[1].value(), x[0].value())?
    ));
    compare!(fixture, "cast", |x, _| constant(
        &x[0],
        (x[0].value() * 4.0).cast::<i32>()?
    ));
    compare!(fixture, "select", |x, _| Var::select(
        &x[0].value().greater(x[1].value())?,
        &x[0],
        &x[1]
    ));
    macro_rules! comparisons {
        ($($op:ident)*) => {$(
            compare!(fixture, stringify!($op), |x, _| constant(&x[0], x[0].value().floor()?.$op(x[1].value().floor()?)?));
        )*};
    }
    comparisons!(equal not_equal less less_equal greater greater_equal);
}

#[test]
fn reductions() {
    let mut fixture = Fixture::open("ops");
    compare!(fixture, "sum_axis", |x, args| x[0]
        .sum_axis(&args.all()[..]));
    compare!(fixture, "mean_axis", |x, args| x[0]
        .mean_axis(&args.all()[..]));
    compare!(fixture, "var_axis", |x, args| x[0]
        .var_axis(&args.all()[..], 0));
    compare!(fixture, "max_axis", |x, args| x[0]
        .max_axis(&args.all()[..]));
    compare!(fixture, "min_axis", |x, args| x[0]
        .min_axis(&args.all()[..]));
    compare!(fixture, "argmax", |x, args| constant(
        &x[0],
        x[0].value().argmax(args.at(0))?
    ));
    compare!(fixture, "argmin", |x, args| constant(
        &x[0],
        x[0].value().argmin(args.at(0))?
    ));
    compare!(fixture, "softmax", |x, args| x[0].softmax(args.at(0)));
    compare!(fixture, "log_softmax", |x, args| x[0]
        .log_softmax(args.at(0)));
}

#[test]
fn products_and_losses() {
    let mut fixture = Fixture::open("ops");
    compare!(fixture, "matmul", |x, _| x[0].matmul(&x[1]));
    compare!(fixture, "linear", |x, _| x[0].linear(&x[1], Some(&x[2])));
    compare!(fixture, "dot", |x, _| constant(
        &x[0],
        Array::full([], x[0].value().dot(x[1].value())?)?
    ));
    compare!(fixture, "add_scaled", |x, _| {
        let mut sum = x[0].value().clone();
        sum.add_scaled(0.5, x[1].value())?;
        constant(&x[0], sum)
    });
    compare!(fixture, "mse", |x, _| x[0].mse(x[1].value()));
    compare!(fixture, "cross_entropy", |x, args| x[0].cross_entropy(
        &indices(x[0].shape().split_last().unwrap().1, &args.0)?
    ));
}

#[test]
fn views() {
    let mut fixture = Fixture::open("ops");
    compare!(fixture, "t", |x, _| Ok(x[0].t()));
    compare!(fixture, "slice_step", |x, args| x[0].slice_step(
        args.at(0),
        args.at(1)..,
        args.0[2] as isize
    ));
    compare!(fixture, "index", |x, args| x[0]
        .index(args.at(0), args.at(1)));
    compare!(fixture, "take", |x, args| x[0]
        .take(args.at(0), &indices(&[5], &args.0[1..])?));
    compare!(fixture, "permute", |x, args| x[0].permute(args.all()));
    compare!(fixture, "reshape", |x, args| x[0].reshape(args.all()));
    compare!(fixture, "broadcast_to", |x, args| x[0]
        .broadcast_to(args.all()));
    compare!(fixture, "concat", |x, args| Var::concat(args.at(0), x));
    compare!(fixture, "stack", |x, args| Var::stack(args.at(0), x));
}
