//! `+ - * /` for a [`Var`]: sugar that panics where a method would return an error, and works in
//! place on an operand that is passed by value.

use std::{
    borrow::{Borrow, Cow},
    ops,
};

use ndspace_array::raw::{Binary, or_panic};

use crate::{
    Array, Float,
    autograd::{Var, VarOperand},
};

macro_rules! operator {
    ($op:ident $method:ident) => {
        operator!($op $method: Var<'s, T>, Owned);
        operator!($op $method: &Var<'s, T>, Borrowed);
    };
    ($op:ident $method:ident: $lhs:ty, $kind:ident) => {
        impl<'s, T: Float, R: VarOperand<'s, T>> ops::$op<R> for $lhs {
            type Output = Var<'s, T>;

            #[track_caller]
            fn $method(self, rhs: R) -> Var<'s, T> {
                or_panic(rhs.combine(Binary::$op, Cow::$kind(self)))
            }
        }
    };
}
operator!(Add add);
operator!(Sub sub);
operator!(Mul mul);
operator!(Div div);

macro_rules! number_on_the_left {
    ($($number:ty),*) => {$(
        number_on_the_left!(@ $number, Var<'s, $number>);
        number_on_the_left!(@ $number, &Var<'s, $number>);
    )*};
    (@ $number:ty, $var:ty) => {
        number_on_the_left!(@ $number, $var, Add add |k, x| x + k);
        number_on_the_left!(@ $number, $var, Sub sub |k, x| -x + k);
        number_on_the_left!(@ $number, $var, Mul mul |k, x| x * k);
        number_on_the_left!(@ $number, $var, Div div |k, x| or_panic(x.recip().and_then(|x| Var::mul(&x, k))));
    };
    (@ $number:ty, $var:ty, $op:ident $method:ident |$k:ident, $x:ident| $result:expr) => {
        impl<'s> ops::$op<$var> for $number {
            type Output = Var<'s, $number>;

            #[track_caller]
            fn $method(self, $x: $var) -> Self::Output {
                let $k = self;
                $result
            }
        }
    };
}
number_on_the_left!(f32, f64);

// For a generic element type, these would overlap with the operators of `Array`.
macro_rules! array_on_the_left {
    ($($number:ty),*) => {$(
        array_on_the_left!(@ $number, Array<'s, $number>, Var<'s, $number>);
        array_on_the_left!(@ $number, Array<'s, $number>, &Var<'s, $number>);
        array_on_the_left!(@ $number, &Array<'s, $number>, Var<'s, $number>);
        array_on_the_left!(@ $number, &Array<'s, $number>, &Var<'s, $number>);
    )*};
    (@ $number:ty, $array:ty, $var:ty) => {
        array_on_the_left!(@ $number, $array, $var, Add add, Sub sub, Mul mul, Div div);
    };
    (@ $number:ty, $array:ty, $var:ty, $($op:ident $method:ident),+) => {$(
        impl<'s> ops::$op<$var> for $array {
            type Output = Var<'s, $number>;

            #[inline]
            #[track_caller]
            fn $method(self, rhs: $var) -> Self::Output {
                let constant = rhs.tape().input::<$number>({ self }.borrow());
                ops::$op::$method(constant, rhs)
            }
        }
    )+};
}
array_on_the_left!(f32, f64);

impl<T: Float> ops::Neg for Var<'_, T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self * -T::ONE
    }
}

impl<'s, T: Float> ops::Neg for &Var<'s, T> {
    type Output = Var<'s, T>;

    #[track_caller]
    fn neg(self) -> Var<'s, T> {
        or_panic(Var::mul(self, -T::ONE))
    }
}
