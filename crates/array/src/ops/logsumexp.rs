//! Sums of numbers that are given by their logarithms.

use ndspace_arena::Result;
use ndspace_ops::Float;

use crate::{Array, Axes, Term, context::OpContext, geometry::AxisSet};

impl<T: Float> Array<'_, T> {
    /// The logarithm of the sum of the exponentials over `axes`, computed without overflow. The result
    /// lacks those axes. It is -∞ where there are no elements, or all are -∞.
    #[track_caller]
    pub fn logsumexp(&self, axes: impl Axes) -> Result<Self> {
        let op = "logsumexp";
        let set = AxisSet::new(op, self.dims(), axes)?;
        if self.is_empty() {
            let nothing = T::from_f64(f64::NEG_INFINITY);
            return OpContext::of(op, self).full(&set.remove(self.dims()), nothing);
        }
        let shift = Self::fuse_as(op, [&self.max_axis(axes)?], |[max]| finite_or_zero(max))?;
        let kept = shift.reshape(set.collapse(self.dims()))?;
        let sums = Self::fuse_in_memory_order(op, [self, &kept], |[x, shift]| (x - shift).exp())?
            .sum_axis(axes)?;
        Self::fuse_as(op, [&sums, &shift], |[sum, shift]| sum.ln() + shift)
    }
}

/// An infinity less itself would be NaN.
fn finite_or_zero<T: Float>(x: Term<'_, T>) -> Term<'_, T> {
    x.abs().less(T::from_f64(f64::INFINITY)).select(x, T::ZERO)
}
