//! `+ - * /` and selection, with broadcasting.

use std::ops;

use ndspace_array::raw::{self, Binary, or_panic};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward, Op, Var, graph::Rule},
};

/// An op on two arrays.
struct Pair(Binary);

impl<T: Float> Op<2, T> for Pair {
    fn forward<'s>(
        &self,
        [a, b]: [&Array<'s, T>; 2],
        pass: &mut Forward<'s>,
    ) -> Result<Array<'s, T>> {
        if !matches!(self.0, Binary::Add | Binary::Sub) {
            pass.save(a);
            pass.save(b);
        }
        raw::binary(self.0, a, b)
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
        let (a, b): (Array<'s, T>, Array<'s, T>) = (pass.saved()?, pass.saved()?);
        let (da, db) = match self.0 {
            Binary::Mul => {
                let db = pass.needs(1).then(|| times(a, dy.clone())).transpose()?;
                (pass.needs(0).then(|| times(dy, b)).transpose()?, db)
            }
            Binary::Div => {
                let da = raw::binary(Binary::Div, dy, &b)?;
                let db = pass
                    .needs(1)
                    .then(|| times(raw::binary(Binary::Div, a.negative()?, b)?, da.clone()));
                (Some(da), db.transpose()?)
            }
            // As in PyTorch, a tie shares the gradient equally.
            extreme => {
                let (low, high) = if extreme == Binary::Maximum {
                    (&a, &b)
                } else {
                    (&b, &a)
                };
                let tied = a.equal(&b)?.select(dy.mul(T::from_f64(0.5))?, dy)?;
                (
                    Some(low.less(high)?.select(T::ZERO, &tied)?),
                    Some(high.less(low)?.select(T::ZERO, &tied)?),
                )
            }
        };
        [da, db]
            .into_iter()
            .enumerate()
            .try_for_each(|(input, grad)| grad.map_or(Ok(()), |grad| pass.give(input, grad)))
    }
}

/// An op on an array and a number.
struct WithNumber<T>(Binary, T);

impl<T: Float> Op<1, T> for WithNumber<T> {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], _: &mut Forward<'s>) -> Result<Array<'s, T>> {
        raw::binary(self.0, x, self.1)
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

struct Select;

impl<T: Float> Rule<T> for Select {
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
        impl<T: Float> Var<'_, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(&self, rhs: &Self) -> Result<Self> {
                Pair(Binary::$variant).apply([self, rhs])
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
    /// `self * factor`.
    #[track_caller]
    pub fn scale(&self, factor: T) -> Result<Self> {
        WithNumber(Binary::Mul, factor).apply([self])
    }

    /// Each element limited to `low..=high`. The gradient passes where it lies within them.
    #[track_caller]
    pub fn clamp(&self, low: T, high: T) -> Result<Self> {
        let clamped = self.value().clamp(low, high)?;
        Self::select(
            &clamped.equal(self.value())?,
            self,
            &self.tape().input(&clamped),
        )
    }

    /// `if_true` where `mask` holds and `if_false` elsewhere, with broadcasting.
    #[doc(alias = "where")]
    #[track_caller]
    pub fn select(mask: &Array<'s, bool>, if_true: &Self, if_false: &Self) -> Result<Self> {
        let mut pass = Forward::of([if_true, if_false]);
        pass.save(mask);
        let value = mask.select(if_true.value(), if_false.value())?;
        Ok(pass.finish(Select, value, [if_true, if_false]))
    }
}

macro_rules! operator {
    ($op:ident $method:ident) => {
        operator!($op $method: Var<'s, T>);
        operator!($op $method: &Var<'s, T>);
    };
    ($op:ident $method:ident: $lhs:ty) => {
        operator!($op $method: $lhs, Var<'s, T>, |lhs, rhs| Pair(Binary::$op).apply([&lhs, &rhs]));
        operator!($op $method: $lhs, &Var<'s, T>, |lhs, rhs| Pair(Binary::$op).apply([&lhs, rhs]));
        operator!($op $method: $lhs, T, |lhs, rhs| WithNumber(Binary::$op, rhs).apply([&lhs]));
    };
    ($op:ident $method:ident: $lhs:ty, $rhs:ty, |$a:ident, $b:ident| $result:expr) => {
        impl<'s, T: Float> ops::$op<$rhs> for $lhs {
            type Output = Var<'s, T>;

            #[track_caller]
            fn $method(self, $b: $rhs) -> Var<'s, T> {
                let $a = self;
                or_panic($result)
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
        number_on_the_left!(@ $number, $var, Div div |k, x| or_panic(x.recip().and_then(|x| x.scale(k))));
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

impl<T: Float> ops::Neg for Var<'_, T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}

impl<'s, T: Float> ops::Neg for &Var<'s, T> {
    type Output = Var<'s, T>;

    #[track_caller]
    fn neg(self) -> Var<'s, T> {
        or_panic(self.scale(-T::ONE))
    }
}
