//! Functions of one element. Their values and gradients are defined in `ndspace-ops`.

use ndspace_array::raw::{self, Binary, Keeps, Unary, for_each_unary};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var},
};

struct Function(Unary);

impl<T: Float> Op<1, T> for Function {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let y = raw::unary(self.0, x)?;
        pass.save(if self.0.keeps() == Keeps::Input {
            x
        } else {
            &y
        });
        Ok(y)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let dx = raw::unary_grad(self.0, pass.saved()?, dy)?;
        pass.give(0, dx)
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident;)*) => {
        impl<T: Float> Var<'_, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(&self) -> Result<Self> {
                Function(Unary::$variant).apply([self])
            }
        )*}
    };
}
for_each_unary!(methods);

struct Power<T>(T);

impl<T: Float> Op<1, T> for Power<T> {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        pass.save(x);
        x.pow(self.0)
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
