//! Arithmetic and selection, with broadcasting.

use std::borrow::Cow;

use ndspace_array::raw::{self, Binary};

use super::masks::{save_mask, saved_mask};
use crate::{
    Array, Float, Result,
    autograd::{
        Backward, Forward, Op, Var,
        apply::{InPlace, apply_in_place},
    },
};

/// An op on two arrays.
struct TwoArrays(Binary);

impl<T: Float> Op<2, T> for TwoArrays {
    fn forward<'s>(
        &self,
        [a, b]: [&Array<'s, T>; 2],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        match self.0 {
            Binary::Add | Binary::Sub => {}
            Binary::Mul => {
                pass.save_for(1, a);
                pass.save_for(0, b);
            }
            Binary::Div => {
                pass.save_for(1, a);
                pass.save(b);
            }
            // The gradient reads only which side won.
            _ if pass.is_recording() => {
                save_mask(pass, &a.less(b)?)?;
                save_mask(pass, &b.less(a)?)?;
                save_mask(pass, &a.equal(b)?)?;
            }
            _ => {}
        }
        raw::binary(self.0, a, b)
    }

    fn cost(&self, _: [&Array<'_, T>; 2], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let times = |a, b| raw::binary(Binary::Mul, a, b);
        if matches!(self.0, Binary::Add | Binary::Sub) {
            if pass.needs(1) {
                pass.give(
                    1,
                    if self.0 == Binary::Add {
                        dy.clone()
                    } else {
                        dy.negative()?
                    },
                )?;
            }
            return pass.give(0, dy);
        }
        let (da, db) = match self.0 {
            Binary::Mul => {
                let (a, b) = (pass.saved_for::<T>(1)?, pass.saved_for::<T>(0)?);
                let db = a.map(|a| times(a, dy.clone())).transpose()?;
                (b.map(|b| times(dy, b)).transpose()?, db)
            }
            Binary::Div => {
                let (a, b) = (pass.saved_for::<T>(1)?, pass.saved::<T>()?);
                let da = raw::binary(Binary::Div, dy, &b)?;
                let db = a.map(|a| times(raw::binary(Binary::Div, a.negative()?, b)?, da.clone()));
                (Some(da), db.transpose()?)
            }
            // As in PyTorch, a tie shares the gradient equally.
            extreme => {
                let shape = *raw::shape_of(&dy);
                let mut losers = [saved_mask(pass, shape)?, saved_mask(pass, shape)?];
                if extreme == Binary::Minimum {
                    losers.reverse();
                }
                let tied = saved_mask(pass, shape)?.select(dy.mul(T::from_f64(0.5))?, dy)?;
                let share = |input: usize| {
                    let share = pass
                        .needs(input)
                        .then(|| losers[input].select(T::ZERO, &tied));
                    share.transpose()
                };
                (share(0)?, share(1)?)
            }
        };
        [da, db]
            .into_iter()
            .enumerate()
            .try_for_each(|(input, grad)| grad.map_or(Ok(()), |grad| pass.give(input, grad)))
    }
}

impl<T: Float> InPlace<2, T> for TwoArrays {
    fn forward_in_place<'s>(
        &self,
        [a, b]: [Array<'s, T>; 2],
        _: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        raw::binary(self.0, a, b)
    }
}

impl TwoArrays {
    /// Applies the op, over an operand that is owned where the gradient reads neither.
    #[track_caller]
    fn of<'s, T: Float>(
        self,
        a: Cow<'_, Var<'s, T>>,
        b: Cow<'_, Var<'s, T>>,
    ) -> Result<Var<'s, T>> {
        let is_owned = matches!(a, Cow::Owned(_)) || matches!(b, Cow::Owned(_));
        let saves = !matches!(self.0, Binary::Add | Binary::Sub)
            && (a.needs_gradient() || b.needs_gradient());
        if is_owned && !saves {
            return apply_in_place(self, [a.into_owned(), b.into_owned()]);
        }
        self.apply([&a, &b])
    }
}

/// `+ - * /` of an array and a number.
struct WithNumber<T>(Binary, T);

impl<T: Float> Op<1, T> for WithNumber<T> {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], _: &mut Forward<'s>) -> Result<Array<'s, T>> {
        raw::binary(self.0, x, self.1)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let scales = matches!(self.0, Binary::Mul | Binary::Div);
        pass.give(
            0,
            if scales {
                raw::binary(self.0, dy, self.1)?
            } else {
                dy
            },
        )
    }
}

impl<T: Float> InPlace<1, T> for WithNumber<T> {
    fn forward_in_place<'s>(
        &self,
        [x]: [Array<'s, T>; 1],
        _: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        raw::binary(self.0, x, self.1)
    }
}

/// The other side of an element-wise op on a [`Var`]: a `Var`, an [`Array`], a reference to either, or
/// a plain number. Arrays and numbers are constants, which get no gradient.
///
/// A `Var` passed by value gives its buffer to the result, unless something else reads it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operand for a `Var` of `{T}`",
    label = "expected a `Var` or an `Array` of `{T}`, a reference to one, or a plain `{T}`",
    note = "a `Param` needs `tape.param` first, and a method's `Result` needs `?`"
)]
pub trait VarOperand<'s, T: Float>: Combine<'s, T> {}

#[diagnostic::do_not_recommend]
impl<'s, T: Float, R: Combine<'s, T>> VarOperand<'s, T> for R {}

/// Seals [`VarOperand`], since this module is private.
pub trait Combine<'s, T: Float> {
    #[doc(hidden)]
    #[track_caller]
    fn combine(self, op: Binary, lhs: Cow<'_, Var<'s, T>>) -> Result<Var<'s, T>>;

    #[doc(hidden)]
    fn operand_value(&self) -> OperandValue<'_, 's, T>;
}

/// An operand without its graph.
#[derive(Debug)]
pub enum OperandValue<'a, 's, T: Float> {
    Array(&'a Array<'s, T>),
    Number(T),
}

macro_rules! operands {
    ($($operand:ty: |$rhs:ident, $lhs:pat_param| $var:expr, $value:expr;)*) => {$(
        impl<'s, T: Float> Combine<'s, T> for $operand {
            fn combine(self, op: Binary, lhs: Cow<'_, Var<'s, T>>) -> Result<Var<'s, T>> {
                let ($rhs, $lhs) = (self, &lhs);
                let rhs = $var;
                TwoArrays(op).of(lhs, rhs)
            }

            fn operand_value(&self) -> OperandValue<'_, 's, T> {
                let $rhs = self;
                OperandValue::Array($value)
            }
        }
    )*};
}
operands! {
    Var<'s, T>: |rhs, _| Cow::Owned(rhs), rhs.value();
    &Var<'s, T>: |rhs, _| Cow::Borrowed(rhs), rhs.value();
    Array<'s, T>: |rhs, lhs| Cow::Owned(lhs.tape().input(&{ rhs })), rhs;
    &Array<'s, T>: |rhs, lhs| Cow::Owned(lhs.tape().input(rhs)), rhs;
}

impl<'s, T: Float> Combine<'s, T> for T {
    fn combine(self, op: Binary, lhs: Cow<'_, Var<'s, T>>) -> Result<Var<'s, T>> {
        if matches!(op, Binary::Maximum | Binary::Minimum) {
            // Their gradients need the comparisons that `TwoArrays` saves.
            return raw::binary(Binary::Add, lhs.value().new_zeros([])?, self)?.combine(op, lhs);
        }
        match lhs {
            Cow::Owned(lhs) => apply_in_place(WithNumber(op, self), [lhs]),
            Cow::Borrowed(lhs) => WithNumber(op, self).apply([lhs]),
        }
    }

    fn operand_value(&self) -> OperandValue<'_, 's, T> {
        OperandValue::Number(*self)
    }
}

struct Clamp<T>(T, T);

impl<T: Float> Op<1, T> for Clamp<T> {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let clamped = x.clamp(self.0, self.1)?;
        let is_within = clamped.equal(x)?;
        save_mask(pass, &is_within)?;
        // A zero at a limit keeps its sign.
        is_within.select(x, clamped)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let is_within = saved_mask(pass, *raw::shape_of(&dy))?;
        pass.give(0, is_within.select(dy, T::ZERO)?)
    }
}

struct Select;

impl<T: Float> Op<2, T> for Select {
    fn forward<'s>(
        &self,
        [if_true, if_false]: [&Array<'s, T>; 2],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        let mask = pass.extra::<bool>(2)?;
        pass.save(&mask);
        mask.select(if_true, if_false)
    }

    fn cost(&self, _: [&Array<'_, T>; 2], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let mask = pass.saved::<bool>()?;
        if pass.needs(0) {
            pass.give(0, mask.select(&dy, T::ZERO)?)?;
        }
        if pass.needs(1) {
            pass.give(1, mask.select(T::ZERO, &dy)?)?;
        }
        Ok(())
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident;)*) => {
        impl<'s, T: Float> Var<'s, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(&self, rhs: impl VarOperand<'s, T>) -> Result<Self> {
                rhs.combine(Binary::$variant, Cow::Borrowed(self))
            }
        )*}
    };
}
methods! {
    /// `self + rhs`, with broadcasting.
    Add add;
    /// `self - rhs`, with broadcasting.
    Sub sub;
    /// `self * rhs`, with broadcasting.
    Mul mul;
    /// `self / rhs`, with broadcasting.
    Div div;
    /// The larger of each pair, with broadcasting.
    Maximum maximum;
    /// The smaller of each pair, with broadcasting.
    Minimum minimum;
}

impl<'s, T: Float> Var<'s, T> {
    /// Each element limited to `low..=high`. The gradient passes where it lies within them.
    #[track_caller]
    pub fn clamp(&self, low: T, high: T) -> Result<Self> {
        Clamp(low, high).apply([self])
    }

    /// `if_true` where `mask` holds and `if_false` elsewhere, with broadcasting.
    #[doc(alias = "where")]
    #[track_caller]
    pub fn select(mask: &Array<'s, bool>, if_true: &Self, if_false: &Self) -> Result<Self> {
        Select.apply_with([if_true, if_false], [mask])
    }
}
