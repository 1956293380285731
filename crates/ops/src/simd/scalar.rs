//! The arithmetic of one lane.

use crate::{Float, Number};

pub(crate) trait Scalar: Number {
    /// The identity of `larger`.
    const LOWEST: Self;
    /// The identity of `smaller`.
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, other: Self) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if (self > other) | self.is_nan() {
            self
        } else {
            other
        }
    }
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if (self < other) | self.is_nan() {
            self
        } else {
            other
        }
    }
}

pub(crate) trait FloatScalar: Scalar + Float {
    /// The bits below the exponent field.
    const FRACTION_BITS: u32;
    /// The smallest normal number.
    const TINY: f64;
    /// The distance from 1 to the next number.
    const EPSILON: f64;
    const IS_SINGLE: bool = size_of::<Self>() == 4;

    fn bits(self) -> u64;
    /// Ignores the bits that do not fit.
    fn with_bits(bits: u64) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
}

macro_rules! operators {
    ($($name:ident($a:ident, $b:ident) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $b: Self) -> Self {
            let $a = self;
            $body
        }
    )*};
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            operators! {
                plus(a, b) = a.wrapping_add(b);
                minus(a, b) = a.wrapping_sub(b);
                times(a, b) = a.wrapping_mul(b);
                over(a, b) = if b == 0 {
                    0
                } else {
                    let rounded_up = a.wrapping_rem(b) != 0 && (a > 0) != (b > 0);
                    a.wrapping_div(b) - Self::from(rounded_up)
                };
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            operators! {
                plus(a, b) = a + b;
                minus(a, b) = a - b;
                times(a, b) = a * b;
                over(a, b) = a / b;
            }
        }

        impl FloatScalar for $type {
            const FRACTION_BITS: u32 = Self::MANTISSA_DIGITS - 1;
            const TINY: f64 = Self::MIN_POSITIVE as f64;
            const EPSILON: f64 = <$type>::EPSILON as f64;

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }
            #[inline(always)]
            fn floor(self) -> Self {
                self.floor()
            }
        }
    )*};
}

integers!(u8, i32, u32, i64);
floats!(f32, f64);
