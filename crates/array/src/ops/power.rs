//! Powers, built from the element-wise formulas.

use ndspace_arena::Result;
use ndspace_ops::{Binary, Float, Pow, Unary};

use super::{
    elementwise::{apply, binary, unary},
    operand::Arg,
};
use crate::{Array, context::OpContext};

impl<'s, T: Float> Array<'s, T> {
    /// Each element to the power `exponent`. A negative element needs a whole exponent, else it gives NaN.
    /// Zeros, ones, infinities and NaN follow IEEE 754's `pow`.
    ///
    /// The relative error is within `|exponent|` ε for a whole exponent, and within
    /// `4 (1 + |exponent · ln x|)` ε for any other.
    #[track_caller]
    pub fn pow(&self, exponent: T) -> Result<Self> {
        let p = exponent.to_f64();
        if p == 0.0 {
            return OpContext::of("pow", self).full(self.shape(), T::ONE);
        }
        if p.fract() != 0.0 || p.abs() >= u64::MAX as f64 {
            return apply(Pow, [Arg::Borrowed(self), Arg::Scalar(exponent)]);
        }
        let (whole, mut power) = (p.abs() as u64, self.clone());
        for bit in (0..whole.ilog2()).rev() {
            power = unary(Unary::Square, power)?;
            if whole >> bit & 1 == 1 {
                power = binary(Binary::Mul, power, self)?;
            }
        }
        if p < 0.0 {
            unary(Unary::Recip, power)
        } else {
            Ok(power)
        }
    }
}
