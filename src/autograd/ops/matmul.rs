//! Matrix products.

use std::{borrow::Cow, marker::PhantomData};

use ndspace_array::raw;

use super::per_element;
use crate::{
    Array, Element, Float, Result,
    autograd::{Backward, Forward, Op, Var},
    model::{Param, ParamValue},
};

struct Matmul;

impl<T: Float> Op<2, T> for Matmul {
    fn forward<'s>(
        &self,
        [a, b]: [&Array<'s, T>; 2],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        pass.save_for(1, a);
        pass.save_for(0, b);
        a.matmul(b)
    }

    fn cost(&self, [a, _]: [&Array<'_, T>; 2], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 2 * a.shape()[a.ndim() - 1])
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let (a, b) = (pass.saved_for::<T>(1)?, pass.saved_for::<T>(0)?);
        let transposed = |x: &Array<'s, T>| x.swap_axes(x.ndim() - 2, x.ndim() - 1);
        if let Some(a) = a {
            if pass.shape(1).len() == 2 {
                pass.give_product(1, &rows(&a)?.t(), &*rows(&dy)?)?;
            } else {
                pass.give_product(1, &transposed(&a)?, &dy)?;
            }
        }
        if let Some(b) = b {
            pass.give_product(0, &dy, &transposed(&b)?)?;
        }
        Ok(())
    }
}

/// `x · weightᵀ`, plus a bias if there is a third input.
struct LinearOp {
    /// Whether the weight is `[inputs, outputs]`.
    transposed: bool,
}

impl LinearOp {
    #[inline]
    #[track_caller]
    fn of<'s, T: Float>(
        self,
        x: &Var<'s, T>,
        weight: &Var<'s, T>,
        bias: Option<&Var<'s, T>>,
    ) -> Result<Var<'s, T>> {
        match bias {
            Some(bias) => self.apply([x, weight, bias]),
            None => self.apply([x, weight]),
        }
    }
}

impl<T: Float, const N: usize> Op<N, T> for LinearOp {
    fn forward<'s>(
        &self,
        inputs: [&Array<'s, T>; N],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let (x, weight, bias) = (inputs[0], inputs[1], inputs.get(2).copied());
        pass.save_for(1, x);
        pass.save_for(0, weight);
        match self.transposed {
            true => raw::linear(x, &weight.t(), bias),
            false => raw::linear(x, weight, bias),
        }
    }

    fn cost(&self, inputs: [&Array<'_, T>; N], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 2 * inputs[1].shape()[usize::from(!self.transposed)])
    }

    fn backward<'s>(&self, mut dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let (x, weight) = (pass.saved_for::<T>(1)?, pass.saved_for::<T>(0)?);
        if !dy.is_contiguous() {
            dy = dy.contiguous()?;
        }
        if let Some(x) = x {
            let (left, right) = if self.transposed {
                (&x, &dy)
            } else {
                (&dy, &x)
            };
            pass.give_product(1, &rows(left)?.t(), &*rows(right)?)?;
        }
        if let Some(weight) = weight {
            let weight = if self.transposed { weight.t() } else { weight };
            pass.give_product(0, &dy, &weight)?;
        }
        if N == 3 {
            pass.give_row_sum(2, dy)
        } else {
            Ok(())
        }
    }
}

/// As [`LinearOp`], with a constant weight of `W` as the extra input, after `x` and any bias.
struct WidenedLinear<W>(PhantomData<W>);

impl<T: Float, W: Element, const N: usize> Op<N, T> for WidenedLinear<W> {
    fn forward<'s>(
        &self,
        inputs: [&Array<'s, T>; N],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let weight = pass.extra::<W>(N)?;
        pass.save_for(0, &weight);
        raw::linear(inputs[0], &weight, inputs.get(1).copied())
    }

    fn cost(&self, inputs: [&Array<'_, T>; N], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 2 * inputs[0].shape()[inputs[0].ndim() - 1])
    }

    fn backward<'s>(&self, mut dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        if let Some(weight) = pass.saved_for::<W>(0)? {
            dy = dy.contiguous()?;
            pass.give(0, dy.matmul_widened(&weight)?)?;
        }
        if N == 2 {
            pass.give_row_sum(1, dy)
        } else {
            Ok(())
        }
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// As [`linear`](Self::linear), by a layer's parameters, in whatever type the weight is stored.
    /// If `transposed`, that is `[inputs, outputs]`.
    #[inline]
    #[track_caller]
    pub(crate) fn linear_by(
        &self,
        weight: &'s Param<T>,
        transposed: bool,
        bias: Option<&'s Param<T>>,
    ) -> Result<Self> {
        let tape = self.tape();
        let bias = bias.map(|bias| tape.param(bias));
        match weight.any_value() {
            ParamValue::Full(_) => {
                LinearOp { transposed }.of(self, &tape.param(weight), bias.as_ref())
            }
            ParamValue::F16(weight) => self.linear_widened(weight, transposed, bias.as_ref()),
            ParamValue::BF16(weight) => self.linear_widened(weight, transposed, bias.as_ref()),
        }
    }

    #[inline(never)]
    #[track_caller]
    fn linear_widened<W: Element>(
        &self,
        weight: &Array<'s, W>,
        transposed: bool,
        bias: Option<&Self>,
    ) -> Result<Self> {
        let weight = &if transposed {
            weight.t()
        } else {
            weight.clone()
        };
        let op = WidenedLinear::<W>(PhantomData);
        match bias {
            Some(bias) => op.apply_with([self, bias], [weight]),
            None => op.apply_with([self], [weight]),
        }
    }
}

/// `x` with all axes but the last merged into one.
#[track_caller]
fn rows<'a, 's, T: Float>(x: &'a Array<'s, T>) -> Result<Cow<'a, Array<'s, T>>> {
    if x.ndim() == 2 {
        return Ok(Cow::Borrowed(x));
    }
    let (leading, last) = x.shape().split_at(x.ndim() - 1);
    x.reshape([leading.iter().product(), last[0]])
        .map(Cow::Owned)
}

impl<T: Float> Var<'_, T> {
    /// The matrix product, as [`Array::matmul`].
    #[track_caller]
    pub fn matmul(&self, rhs: &Self) -> Result<Self> {
        match (self.shape(), rhs.shape()) {
            ([inner], [.., rows, _]) if inner == rows => {
                let product = self.insert_axis(0)?.matmul(rhs)?;
                product.reshape(raw::shape_of(product.value()).replace(
                    "matmul",
                    product.shape().len() - 2,
                    &[],
                )?)
            }
            ([.., columns], [inner]) if columns == inner => {
                let product = self.matmul(&rhs.insert_axis(1)?)?;
                product.reshape(&self.shape()[..self.shape().len() - 1])
            }
            _ => Matmul.apply([self, rhs]),
        }
    }

    /// `self · weightᵀ + bias` in one pass, where `weight` is `[outputs, inputs]`.
    #[track_caller]
    pub fn linear(&self, weight: &Self, bias: Option<&Self>) -> Result<Self> {
        LinearOp { transposed: false }.of(self, weight, bias)
    }
}
