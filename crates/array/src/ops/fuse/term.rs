//! The values of a fused expression, and their basic ops.

use std::{fmt, marker::PhantomData, ops};

use ndspace_ops::{Binary, Entry, EntryId, Float, Operation, Unary, for_each_unary};

use super::recorder::TermRecord;

/// One element's value within [`Array::fuse`](crate::Array::fuse).
///
/// It has the operators and the element-wise methods of an array, with other terms and plain numbers
/// as operands. It is `Copy`, and no method needs a `?`. It has no value while the closure runs, so
/// use a [`Condition`](super::Condition) where you would use `if`.
///
/// A function of terms can be shared between expressions:
///
/// ```
/// # use {ndspace_arena::*, ndspace_array::*};
/// fn normal_cdf(x: Term<'_>) -> Term<'_> {
///     0.5 + 0.5 * (x * 0.5f32.sqrt()).erf()
/// }
/// let x = Array::zeros([3])?;
/// assert_eq!(Array::fuse([&x], |[x]| normal_cdf(x))?.to_vec()?, [0.5; 3]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Term<'e, T: Float = f32> {
    pub(super) recorder: &'e dyn TermRecord,
    pub(super) id: EntryId,
    /// It is invariant in `'e`, so that the terms of two expressions cannot be mixed.
    marker: PhantomData<fn(&'e T) -> &'e T>,
}

/// The other side of an op on a [`Term`]: a term of the same expression, or a plain number.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operand in a fused expression of `{T}`",
    label = "expected a term of this expression, or a plain `{T}`",
    note = "list an array among the inputs of `fuse`, and turn a condition into a term with `select`"
)]
pub trait TermOperand<'e, T: Float>: IntoTerm<'e, T> {}

#[diagnostic::do_not_recommend]
impl<'e, T: Float, R: IntoTerm<'e, T>> TermOperand<'e, T> for R {}

/// Seals [`TermOperand`], since this module is private.
pub trait IntoTerm<'e, T: Float> {
    /// This, as a term of the expression that `other` is in.
    #[doc(hidden)]
    fn beside(self, other: Term<'e, T>) -> Term<'e, T>;
}

impl<'e, T: Float> IntoTerm<'e, T> for Term<'e, T> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'e, T: Float> IntoTerm<'e, T> for T {
    fn beside(self, other: Term<'e, T>) -> Term<'e, T> {
        other.number(self.to_f64())
    }
}

impl<'e, T: Float> Term<'e, T> {
    pub(super) fn new(recorder: &'e dyn TermRecord, id: EntryId) -> Self {
        Self {
            recorder,
            id,
            marker: PhantomData,
        }
    }

    /// `value`, rounded to `T`, in this term's expression.
    pub(super) fn number(self, value: f64) -> Self {
        Self::new(self.recorder, self.recorder.add(Entry::Number(value)))
    }

    /// `operation` of this term and the `others`.
    pub(super) fn apply(self, operation: Operation, others: &[Self]) -> Self {
        let mut arguments = [self.id; 3];
        for (argument, other) in arguments[1..].iter_mut().zip(others) {
            *argument = other.id;
        }
        let id = self.recorder.add(Entry::Apply(operation, arguments));
        Self::new(self.recorder, id)
    }

    fn binary(self, op: Binary, rhs: impl TermOperand<'e, T>) -> Self {
        self.apply(Operation::Binary(op), &[rhs.beside(self)])
    }

    /// The larger value. NaN wins.
    pub fn maximum(self, rhs: impl TermOperand<'e, T>) -> Self {
        self.binary(Binary::Maximum, rhs)
    }

    /// The smaller value. NaN wins.
    pub fn minimum(self, rhs: impl TermOperand<'e, T>) -> Self {
        self.binary(Binary::Minimum, rhs)
    }

    /// `self * factor + addend`, rounded once where the device can. The operators always round twice.
    pub fn mul_add(self, factor: impl TermOperand<'e, T>, addend: impl TermOperand<'e, T>) -> Self {
        let others = [factor.beside(self), addend.beside(self)];
        self.apply(Operation::MulAdd, &others)
    }

    /// The same value, through which no gradient passes.
    #[doc(alias = "detach")]
    pub fn stop_gradient(self) -> Self {
        self.apply(Operation::StopGradient, &[])
    }

    /// The same value, whose gradient also goes to `x`, times `slope`.
    pub(super) fn with_slope(self, x: Self, slope: Self) -> Self {
        self.apply(Operation::WithSlope, &[x, slope])
    }
}

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident;)*) => {
        impl<T: Float> Term<'_, T> {$(
            $(#[$doc])*
            pub fn $method(self) -> Self {
                self.apply(Operation::Unary(Unary::$variant), &[])
            }
        )*}
    };
}
for_each_unary!(unary_methods);

impl<T: Float> ops::Neg for Term<'_, T> {
    type Output = Self;

    fn neg(self) -> Self {
        self.negative()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $assign_trait:ident $assign:ident;)*) => {$(
        impl<'e, T: Float, R: TermOperand<'e, T>> ops::$trait<R> for Term<'e, T> {
            type Output = Self;

            fn $method(self, rhs: R) -> Self {
                self.binary(Binary::$trait, rhs)
            }
        }

        impl<'e, T: Float, R: TermOperand<'e, T>> ops::$assign_trait<R> for Term<'e, T> {
            fn $assign(&mut self, rhs: R) {
                *self = self.binary(Binary::$trait, rhs);
            }
        }

        operators!(@number_first $trait $method f32 f64);
    )*};
    (@number_first $trait:ident $method:ident $($type:ty)*) => {$(
        impl<'e> ops::$trait<Term<'e, $type>> for $type {
            type Output = Term<'e, $type>;

            fn $method(self, rhs: Term<'e, $type>) -> Self::Output {
                self.beside(rhs).binary(Binary::$trait, rhs)
            }
        }
    )*};
}
operators! {
    Add add AddAssign add_assign;
    Sub sub SubAssign sub_assign;
    Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign;
}

impl<T: Float> fmt::Debug for Term<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Term").field(&self.id).finish()
    }
}
