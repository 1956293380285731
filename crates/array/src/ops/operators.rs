//! `+ - * /`, their assigning forms, and `& | !` for masks: sugar that panics, at the caller's line,
//! where a method would return an error.

use std::ops;

use ndspace_arena::Result;
use ndspace_ops::{Binary, Float, Number, Unary};

use super::{
    elementwise::apply_or_panic,
    operand::{Arg, Operand},
};
use crate::{Array, ViewMut};

/// The value, or a panic with the error's message at the caller's line.
#[inline(always)]
#[track_caller]
pub fn or_panic<R>(result: Result<R>) -> R {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

macro_rules! operator {
    ($op:ident $method:ident, $assign:ident $assign_method:ident) => {
        operator!(@left $op $method: Array<'s, T>);
        operator!(@left $op $method: &Array<'s, T>);
        operator!(@scalars $op $method: f32 f64 u8 i32 u32 i64);

        impl<'t, T: Number, R: Operand<'t, T>> ops::$assign<R> for Array<'_, T> {
            #[inline]
            #[track_caller]
            fn $assign_method(&mut self, rhs: R) {
                or_panic(self.update(stringify!($assign_method), Binary::$op, rhs.into_arg()));
            }
        }

        impl<'t, T: Number, R: Operand<'t, T>> ops::$assign<R> for ViewMut<'_, T> {
            #[track_caller]
            fn $assign_method(&mut self, rhs: R) {
                or_panic(self.update(stringify!($assign_method), Binary::$op, rhs.into_arg()));
            }
        }
    };
    (@left $op:ident $method:ident: $array:ty) => {
        impl<'s, T: Number, R: Operand<'s, T>> ops::$op<R> for $array {
            type Output = Array<'s, T>;

            #[inline]
            #[track_caller]
            fn $method(self, rhs: R) -> Array<'s, T> {
                apply_or_panic(Binary::$op, [self.into_arg(), rhs.into_arg()])
            }
        }
    };
    (@scalars $op:ident $method:ident: $($scalar:ty)*) => {$(
        operator!(@right $op $method: $scalar, Array<'s, $scalar>);
        operator!(@right $op $method: $scalar, &Array<'s, $scalar>);
    )*};
    (@right $op:ident $method:ident: $scalar:ty, $array:ty) => {
        impl<'s> ops::$op<$array> for $scalar {
            type Output = Array<'s, $scalar>;

            #[inline]
            #[track_caller]
            fn $method(self, rhs: $array) -> Self::Output {
                apply_or_panic(Binary::$op, [Arg::Scalar(self), rhs.into_arg()])
            }
        }
    };
}
operator!(Add add, AddAssign add_assign);
operator!(Sub sub, SubAssign sub_assign);
operator!(Mul mul, MulAssign mul_assign);
operator!(Div div, DivAssign div_assign);

impl<T: Float> ops::Neg for Array<'_, T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        apply_or_panic(Unary::Neg, [Arg::Owned(self)])
    }
}

impl<'s, T: Float> ops::Neg for &Array<'s, T> {
    type Output = Array<'s, T>;

    #[track_caller]
    fn neg(self) -> Array<'s, T> {
        or_panic(self.negative())
    }
}

macro_rules! logic {
    ($($mask:ty),*) => {$(
        impl<'s, R: Operand<'s, bool>> ops::BitAnd<R> for $mask {
            type Output = Array<'s, bool>;

            #[track_caller]
            fn bitand(self, rhs: R) -> Array<'s, bool> {
                or_panic(self.choose("bitand", rhs, false))
            }
        }

        impl<'s, R: Operand<'s, bool>> ops::BitOr<R> for $mask {
            type Output = Array<'s, bool>;

            #[track_caller]
            fn bitor(self, rhs: R) -> Array<'s, bool> {
                or_panic(self.choose("bitor", true, rhs))
            }
        }

        impl<'s> ops::Not for $mask {
            type Output = Array<'s, bool>;

            #[track_caller]
            fn not(self) -> Array<'s, bool> {
                or_panic(self.choose("not", false, true))
            }
        }
    )*};
}
logic!(Array<'s, bool>, &Array<'s, bool>);
