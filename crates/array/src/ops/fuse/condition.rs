//! Comparisons and selection in a fused expression.

use std::ops;

use ndspace_ops::{Float, Operation};

use super::{Term, TermOperand};

/// The outcome of comparing a [`Term`]. Combine conditions with `&`, `|`, `^` and `!`.
///
/// ```
/// # use {ndspace_arena::*, ndspace_array::*};
/// let x = Array::from_slice([4], &[-1.0f32, 1.0, 2.0, 9.0])?;
/// let inside = Array::fuse([&x], |[x]| (x.greater(0.0) & x.less(5.0)).select(x, 0.0))?;
/// assert_eq!(inside.to_vec()?, [0.0, 1.0, 2.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Condition<'e, T: Float = f32>(
    /// 1 where it holds, and 0 elsewhere.
    Term<'e, T>,
);

impl<'e, T: Float> Condition<'e, T> {
    /// `if_true` where this holds, and `if_false` elsewhere. Both are computed for every element.
    #[doc(alias = "where")]
    pub fn select(
        self,
        if_true: impl TermOperand<'e, T>,
        if_false: impl TermOperand<'e, T>,
    ) -> Term<'e, T> {
        let choices = [if_true.beside(self.0), if_false.beside(self.0)];
        self.0.apply(Operation::Select, &choices)
    }
}

macro_rules! comparisons {
    ($($symbol:literal $method:ident: |$a:ident, $b:ident| $condition:expr;)*) => {
        impl<'e, T: Float> Term<'e, T> {$(
            #[doc = concat!("Whether `self ", $symbol, " rhs`.")]
            pub fn $method(self, rhs: impl TermOperand<'e, T>) -> Condition<'e, T> {
                let ($a, $b) = (self, rhs.beside(self));
                $condition
            }
        )*}
    };
}
comparisons! {
    "==" equal: |a, b| Condition(a.apply(Operation::Equal, &[b]));
    "!=" not_equal: |a, b| !a.equal(b);
    "<" less: |a, b| Condition(a.apply(Operation::Less, &[b]));
    "<=" less_equal: |a, b| Condition(a.apply(Operation::LessEqual, &[b]));
    ">" greater: |a, b| b.less(a);
    ">=" greater_equal: |a, b| b.less_equal(a);
}

impl<T: Float> ops::Not for Condition<'_, T> {
    type Output = Self;

    fn not(self) -> Self {
        self.0.equal(T::ZERO)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident: |$a:ident, $b:ident| $value:expr;)*) => {$(
        impl<T: Float> ops::$trait for Condition<'_, T> {
            type Output = Self;

            fn $method(self, rhs: Self) -> Self {
                let ($a, $b) = (self.0, rhs.0);
                Self($value)
            }
        }
    )*};
}
operators! {
    BitAnd bitand: |a, b| a.minimum(b);
    BitOr bitor: |a, b| a.maximum(b);
    BitXor bitxor: |a, b| a.not_equal(b).0;
}
