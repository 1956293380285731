//! Arithmetic and maths functions, element by element.

use std::mem;

use ndspace_arena::Result;
use ndspace_ops::{
    Binary, Element, Float, Formula, MulAdd, Number, Unary, UnaryGrad, for_each_unary,
};

use super::{
    flat::Flat,
    operand::{Arg, Operand, broadcast},
    operators::or_panic,
};
use crate::{
    Array, ViewMut,
    backend::{
        Input,
        elementwise::{AnyFormula, FormulaCall},
    },
    context::OpContext,
};

/// Applies `formula`, over an owned operand if one can hold the result. Some operand is an array.
#[inline(always)]
#[track_caller]
pub(crate) fn apply<'s, T: Element, const N: usize>(
    formula: impl Formula<T, N> + Into<AnyFormula>,
    mut args: [Arg<'_, 's, T>; N],
) -> Result<Array<'s, T>> {
    match Flat::of(&args) {
        Some(flat) => flat.apply(formula, &mut args),
        None => apply_slow(formula, args),
    }
}

/// [`apply`] for an operator. Each path has its own check, so that the fast one builds its array
/// in place instead of copying it out of a `Result`.
#[inline(always)]
#[track_caller]
pub(crate) fn apply_or_panic<'s, T: Element, const N: usize>(
    formula: impl Formula<T, N> + Into<AnyFormula>,
    mut args: [Arg<'_, 's, T>; N],
) -> Array<'s, T> {
    match Flat::of(&args) {
        Some(flat) => or_panic(flat.apply(formula, &mut args)),
        None => or_panic(apply_slow(formula, args)),
    }
}

#[inline(never)]
#[track_caller]
fn apply_slow<'s, T: Element, const N: usize>(
    formula: impl Formula<T, N> + Into<AnyFormula>,
    mut args: [Arg<'_, 's, T>; N],
) -> Result<Array<'s, T>> {
    let mut arrays = args.iter().filter_map(Arg::array);
    let (context, shape) = broadcast(
        formula.name(),
        arrays.next().expect("an operand is an array"),
        arrays,
    )?;
    let can_hold_result =
        |array: &Array<'s, T>| *array.dims() == shape && array.can_be_reused(context.home);
    let Some(reused) = args
        .iter()
        .position(|arg| matches!(arg, Arg::Owned(array) if can_hold_result(array)))
    else {
        return context.compute(&shape, |out| {
            let (formula, inputs) = (formula.into(), &args.each_ref().map(Arg::input));
            context.run(FormulaCall {
                formula,
                inputs,
                out,
            })
        });
    };
    let Arg::Owned(mut result) = mem::replace(&mut args[reused], Arg::Scalar(T::ZERO)) else {
        unreachable!()
    };
    let mut inputs = args.each_ref().map(Arg::input);
    inputs[reused] = Input::Output;
    context.run(FormulaCall {
        formula: formula.into(),
        inputs: &inputs,
        out: result.output(context.op)?,
    })?;
    result.home = context.home;
    Ok(result)
}

/// `op(x)` of an array, over `x` if it is owned alone.
#[track_caller]
pub fn unary<'s, T: Float>(op: Unary, x: impl Operand<'s, T>) -> Result<Array<'s, T>> {
    apply(op, [x.into_arg()])
}

/// The gradient of `op`'s input, from what [`Unary::keeps`] names and the gradient of its output.
#[track_caller]
pub fn unary_grad<'s, T: Float>(
    op: Unary,
    kept: Array<'s, T>,
    dy: Array<'s, T>,
) -> Result<Array<'s, T>> {
    apply(UnaryGrad(op), [Arg::Owned(kept), Arg::Owned(dy)])
}

/// `op(a, b)`, over either if it is owned alone. One of the two is an array.
#[track_caller]
pub fn binary<'s, T: Number>(
    op: Binary,
    a: impl Operand<'s, T>,
    b: impl Operand<'s, T>,
) -> Result<Array<'s, T>> {
    apply(op, [a.into_arg(), b.into_arg()])
}

/// `x *= factor`, without the operator's panic.
#[track_caller]
pub fn scale<T: Number>(x: &mut Array<'_, T>, factor: T) -> Result<()> {
    x.update("scale", Binary::Mul, Arg::Scalar(factor))
}

/// `sum += x`, without the operator's panic.
pub fn add_to<T: Number>(mut sum: ViewMut<'_, T>, x: &Array<'_, T>) -> Result<()> {
    sum.update("add_assign", Binary::Add, Arg::Borrowed(x))
}

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident;)*) => {
        impl<'s, T: Float> Array<'s, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(&self) -> Result<Self> {
                apply(Unary::$variant, [Arg::Borrowed(self)])
            }
        )*}
    };
}
for_each_unary!(unary_methods);

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident;)*) => {
        impl<'s, T: Number> Array<'s, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(&self, rhs: impl Operand<'s, T>) -> Result<Self> {
                apply(Binary::$variant, [Arg::Borrowed(self), rhs.into_arg()])
            }
        )*}
    };
}
binary_methods! {
    /// `self + rhs`, with broadcasting. Integers wrap.
    Add add;
    /// `self - rhs`, with broadcasting. Integers wrap.
    Sub sub;
    /// `self * rhs`, with broadcasting. Integers wrap.
    Mul mul;
    /// `self / rhs`, with broadcasting. As in NumPy's `//`, integers round down, and give 0 for a
    /// divisor of 0.
    Div div;
    /// The larger of each pair, with broadcasting. NaN wins.
    Maximum maximum;
    /// The smaller of each pair, with broadcasting. NaN wins.
    Minimum minimum;
}

impl<'s, T: Number> Array<'s, T> {
    /// Each element limited to `low..=high`. NaN stays NaN.
    #[track_caller]
    pub fn clamp(&self, low: T, high: T) -> Result<Self> {
        apply(
            Binary::Minimum,
            [Arg::Owned(self.maximum(low)?), Arg::Scalar(high)],
        )
    }
}

impl<'s, T: Float> Array<'s, T> {
    /// `self * factor + addend` in one pass, with broadcasting.
    #[track_caller]
    pub fn mul_add(
        &self,
        factor: impl Operand<'s, T>,
        addend: impl Operand<'s, T>,
    ) -> Result<Self> {
        apply(
            MulAdd,
            [Arg::Borrowed(self), factor.into_arg(), addend.into_arg()],
        )
    }

    /// `self += factor * x`, in place and in one pass. `x` broadcasts to this shape.
    #[track_caller]
    pub fn add_scaled(&mut self, factor: T, x: &Array<'_, T>) -> Result<()> {
        let context = OpContext::of("add_scaled", self);
        Arg::Borrowed(x).check_fits(&context, self.dims())?;
        context.run(FormulaCall {
            formula: MulAdd.into(),
            inputs: &[x.as_input(), Input::number(&factor), Input::Output],
            out: self.output(context.op)?,
        })
    }
}

impl<T: Number> Array<'_, T> {
    /// Overwrites this array with `formula` of itself and `rhs`.
    #[inline]
    #[track_caller]
    pub(crate) fn update(
        &mut self,
        op: &'static str,
        formula: Binary,
        rhs: Arg<'_, '_, T>,
    ) -> Result<()> {
        if Flat::try_update(formula, self, &rhs) {
            return Ok(());
        }
        let context = OpContext::of(op, self);
        rhs.check_fits(&context, self.dims())?;
        context.run(FormulaCall {
            formula: formula.into(),
            inputs: &[Input::Output, rhs.input()],
            out: self.output(op)?,
        })
    }
}
