//! The types that arrays can hold.

use std::fmt::{self, Debug, Display};
use std::ops::{Add, Div, Mul, Neg, Sub};

use half::{bf16, f16};

use crate::kernels::{HasFloatKernels, HasNumberKernels};

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`
    Bool,
    /// `u8`
    U8,
    /// `i32`
    I32,
    /// `u32`
    U32,
    /// `i64`
    I64,
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `f16`, with 11 significant bits, up to 65,504
    F16,
    /// `bf16`, with 8 significant bits and the range of `f32`
    BF16,
}

impl DType {
    /// The size of one element in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }
}

impl Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
        })
    }
}

/// Seals [`Element`], and lets integers convert without the rounding of `f64`.
pub trait FromInteger {
    fn from_integer(value: i64) -> Self;
}

/// A type that arrays can hold: `bool`, `u8`, `i32`, `u32`, `i64`, `f32`, `f64`, `f16` or `bf16`.
///
/// The last two are for storage, and have no arithmetic. A value becomes one by way of `f32`,
/// rounded to the nearest with ties to even, as in PyTorch.
pub trait Element:
    FromInteger + Copy + Default + PartialEq + PartialOrd + Debug + Display + Send + Sync + 'static
{
    /// This type, as a value.
    const DTYPE: DType;
    /// Zero, or `false`.
    const ZERO: Self;
    /// One, or `true`.
    const ONE: Self;

    /// Converts like `as`; a `bool` is `value != 0`.
    fn from_f64(value: f64) -> Self;
    /// Converts like `as`; a `bool` is 0 or 1.
    fn to_f64(self) -> f64;
    /// Converts like `as`. A `bool` becomes 0 or 1, and anything but 0 becomes `true`.
    fn cast<U: Element>(self) -> U;
}

/// An element with arithmetic: all but `bool`, `f16` and `bf16`.
///
/// As in NumPy, integers wrap on overflow, their division rounds down, and dividing one by
/// zero gives 0.
pub trait Number: Element + HasNumberKernels {}

/// A floating-point element: `f32` or `f64`.
pub trait Float:
    Number
    + HasFloatKernels
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
}

macro_rules! numbers {
    ($($type:ident $dtype:ident $cast:ident;)*) => {$(
        impl FromInteger for $type {
            #[inline(always)]
            fn from_integer(value: i64) -> Self {
                value as Self
            }
        }

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn cast<U: Element>(self) -> U {
                U::$cast(self.into())
            }
        }

        impl Number for $type {}
    )*};
}

numbers! {
    u8 U8 from_integer;
    i32 I32 from_integer;
    u32 U32 from_integer;
    i64 I64 from_integer;
    f32 F32 from_f64;
    f64 F64 from_f64;
}

impl Float for f32 {}
impl Float for f64 {}

macro_rules! halves {
    ($($type:ident $dtype:ident;)*) => {$(
        impl FromInteger for $type {
            #[inline(always)]
            fn from_integer(value: i64) -> Self {
                Self::from_f32(value as f32)
            }
        }

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = $type::ZERO;
            const ONE: Self = $type::ONE;

            // The type's own `from_f64` rounds differently from one processor to another.
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                Self::from_f32(value as f32)
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.to_f32().into()
            }
            #[inline(always)]
            fn cast<U: Element>(self) -> U {
                self.to_f32().cast()
            }
        }
    )*};
}

halves! {
    f16 F16;
    bf16 BF16;
}

impl FromInteger for bool {
    #[inline(always)]
    fn from_integer(value: i64) -> Self {
        value != 0
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
    const ZERO: Self = false;
    const ONE: Self = true;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value != 0.0
    }
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }
    #[inline(always)]
    fn cast<U: Element>(self) -> U {
        U::from_integer(self.into())
    }
}
