//! Functions of one element. Their values and gradients are defined in `ndspace-ops`.

use ndspace_array::raw::{self, Binary, Keeps, Unary, for_each_unary};

use super::{masks::suits_bits, per_element};
use crate::{
    Array, Float, Operand, Result,
    autograd::{
        Backward, Forward, Op, Var,
        apply::{InPlace, apply_in_place},
    },
};

struct Elementwise(Unary);

impl Elementwise {
    /// What the backward rule reads. These four slopes are the same everywhere.
    fn keeps(&self) -> Option<Keeps> {
        let is_constant = matches!(
            self.0,
            Unary::Neg | Unary::Sign | Unary::Floor | Unary::Ceil
        );
        (!is_constant).then(|| self.0.keeps())
    }

    /// Whether a mask of the signs stands in for a result of `len` elements.
    fn keeps_mask(&self, len: usize) -> bool {
        self.0 == Unary::Relu && suits_bits(len)
    }

    #[track_caller]
    fn consume<T: Float>(self, x: Var<'_, T>) -> Result<Var<'_, T>> {
        if x.needs_gradient() && self.keeps() == Some(Keeps::Input) {
            return self.apply([&x]);
        }
        apply_in_place(self, [x])
    }

    #[track_caller]
    fn compute<'s, T: Float>(
        &self,
        (x, len): (impl Operand<'s, T>, usize),
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        if self.keeps_mask(len) && pass.is_recording() {
            let (y, mask) = raw::relu_with_mask(x)?;
            pass.save(&mask);
            return Ok(y);
        }
        let y = raw::unary(self.0, x)?;
        if self.keeps() == Some(Keeps::Output) {
            pass.save(&y);
        }
        Ok(y)
    }
}

impl<T: Float> Op<1, T> for Elementwise {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        if self.keeps() == Some(Keeps::Input) {
            pass.save(x);
        }
        self.compute((x, x.len()), pass)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], result: &Array<'_, T>) -> Option<u64> {
        let is_simple = matches!(self.0, Unary::Relu | Unary::Abs | Unary::Square);
        per_element(
            result,
            if is_simple || self.keeps().is_none() {
                0
            } else {
                16
            },
        )
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let dx = match self.keeps() {
            Some(_) if self.keeps_mask(dy.len()) => raw::relu_grad(&pass.saved()?, dy)?,
            Some(_) => raw::unary_grad(self.0, pass.saved()?, dy)?,
            None if self.0 == Unary::Neg => raw::unary(Unary::Neg, dy)?,
            None => dy.zeros_like()?,
        };
        pass.give(0, dx)
    }
}

impl<T: Float> InPlace<1, T> for Elementwise {
    fn forward_in_place<'s>(
        &self,
        [x]: [Array<'s, T>; 1],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let len = x.len();
        self.compute((x, len), pass)
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident;)*) => {
        impl<T: Float> Var<'_, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(&self) -> Result<Self> {
                Elementwise(Unary::$variant).apply([self])
            }
        )*}
    };
}
for_each_unary!(methods);

macro_rules! consuming_methods {
    ($($variant:ident $method:ident $consuming:ident;)*) => {
        impl<T: Float> Var<'_, T> {$(
            #[doc = concat!("[`", stringify!($method), "`](Self::", stringify!($method), "), ")]
            #[doc = "in place unless something else reads this value. See [`then`](Self::then)."]
            #[track_caller]
            pub fn $consuming(self) -> Result<Self> {
                Elementwise(Unary::$variant).consume(self)
            }
        )*}
    };
}
ndspace_array::for_each_consuming!(consuming_methods);

struct Power<T>(T);

impl<T: Float> Op<1, T> for Power<T> {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        pass.save(x);
        x.pow(self.0)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 64)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let lower = if self.0 == T::ZERO {
            T::ZERO
        } else {
            self.0 - T::ONE
        };
        let power = pass.saved::<T>()?.pow(lower)?;
        let slope = if self.0.to_f64().is_infinite() {
            // Where the power has vanished, so has its slope.
            power.equal(T::ZERO)?.select(T::ZERO, power.mul(self.0)?)?
        } else {
            raw::binary(Binary::Mul, power, self.0)?
        };
        pass.give(0, raw::binary(Binary::Mul, dy, slope)?)
    }
}

impl<T: Float> Var<'_, T> {
    /// As [`Array::pow`].
    #[track_caller]
    pub fn pow(&self, exponent: T) -> Result<Self> {
        Power(exponent).apply([self])
    }
}
