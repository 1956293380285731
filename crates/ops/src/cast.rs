//! Conversions between element types.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::slice;

use crate::simd::vectorised;
use crate::{DType, Dst, Element, bf16, f16};

/// [`Element::cast`] of each value.
///
/// # Panics
/// If the lengths differ.
#[inline]
pub fn cast<'o, T: Element, U: Element>(x: &[T], mut out: Dst<'o, U>) -> &'o mut [U] {
    assert_eq!(x.len(), out.len(), "cast: the lengths differ");
    let (from, to) = (x.as_ptr(), out.as_mut_ptr());
    // SAFETY: both sides have these types and this length, and each branch writes every element.
    unsafe {
        if const { T::DTYPE as u8 == U::DTYPE as u8 } {
            to.copy_from_nonoverlapping(from.cast(), x.len());
        } else if const { is_float(T::DTYPE) || is_float(U::DTYPE) } {
            cast_floats([T::DTYPE, U::DTYPE], from.cast(), to.cast(), x.len());
        } else {
            each(from.cast(), to.cast(), x.len(), T::cast::<U>);
        }
        out.assume_init()
    }
}

const fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64 | DType::F16 | DType::BF16)
}

/// # Safety
/// `from` holds `len` values of `T`, and `to`, which is apart, has room for as many of `U`.
#[inline(always)]
unsafe fn each<T: Copy, U>(from: *const u8, to: *mut u8, len: usize, convert: impl Fn(T) -> U) {
    // SAFETY: the caller vouches for both.
    let (from, to): (&[T], &mut [MaybeUninit<U>]) = unsafe {
        (
            slice::from_raw_parts(from.cast(), len),
            slice::from_raw_parts_mut(to.cast(), len),
        )
    };
    for (to, &value) in to.iter_mut().zip(from) {
        to.write(convert(value));
    }
}

/// `$x as $integer`, in a form that vectorises. It converts through `$wide`.
macro_rules! saturating {
    ($float:ident, $integer:ident, $wide:ident) => {
        |x: $float| {
            // This is a power of two, whether or not the float holds `MAX`.
            let end = $integer::MAX as $float + 1.0;
            let (least, most) = ($integer::MIN as $float, end.next_down());
            let inside = if x > least { x } else { least };
            let inside = if inside < most { inside } else { most };
            // `inside` is a number in the range of the integer, as the conversion needs.
            let value = inside.to_int_unchecked::<$wide>() as $integer;
            let value = if x >= end { $integer::MAX } else { value };
            if x.is_nan() { 0 } else { value }
        }
    };
}

/// # Safety
/// As for [`each`], with two different `types` of which one is a float.
unsafe fn cast_floats(types: [DType; 2], from: *const u8, to: *mut u8, len: usize) {
    use DType::{BF16, Bool, F16, F32, F64, I32, I64, U8, U32};
    macro_rules! run {
        ($convert:expr) => {
            vectorised!(each(from, to, len, $convert))
        };
    }
    // Only AVX-512 converts vectors of these integers.
    macro_rules! run_widest {
        ($convert:expr) => {
            vectorised!(avx512, each(from, to, len, $convert))
        };
    }
    // SAFETY: each arm reads and writes the types that it matches.
    unsafe {
        match types {
            [F32, F64] => run!(|x: f32| f64::from(x)),
            [F64, F32] => run!(|x: f64| x as f32),
            [U8 | Bool, F32] => run!(|x: u8| f32::from(x)),
            [U8 | Bool, F64] => run!(|x: u8| f64::from(x)),
            [I32, F32] => run!(|x: i32| x as f32),
            [I32, F64] => run!(|x: i32| f64::from(x)),
            [U32, F32] => run!(|x: u32| x as f32),
            [U32, F64] => run!(|x: u32| f64::from(x)),
            [I64, F32] => run_widest!(|x: i64| x as f32),
            [I64, F64] => run_widest!(|x: i64| x as f64),
            [F32, Bool] => run!(|x: f32| x != 0.0),
            [F64, Bool] => run!(|x: f64| x != 0.0),
            [F32, U8] => run_widest!(saturating!(f32, u8, i32)),
            [F64, U8] => run_widest!(saturating!(f64, u8, i32)),
            [F32, I32] => truncate_f32(from, to, len),
            [F64, I32] => truncate_f64(from, to, len),
            [F32, U32] => run_widest!(saturating!(f32, u32, u32)),
            [F64, U32] => run_widest!(saturating!(f64, u32, u32)),
            [F32, I64] => run_widest!(saturating!(f32, i64, i64)),
            [F64, I64] => run_widest!(saturating!(f64, i64, i64)),
            [BF16, F32] => run!(widen_bf16),
            [F32, BF16] => run!(narrow_to_bf16),
            [F16, F32] => widen_f16(from, to, len),
            [F32, F16] => narrow_to_f16(from, to, len),
            [source, target] => {
                // A 16-bit float converts by way of `f32`.
                const PART: usize = 1024;
                let mut room = MaybeUninit::<[f32; PART]>::uninit();
                let middle = room.as_mut_ptr().cast();
                for at in (0..len).step_by(PART) {
                    let count = PART.min(len - at);
                    cast_floats([source, F32], from.add(at * source.size()), middle, count);
                    cast_floats([F32, target], middle, to.add(at * target.size()), count);
                }
            }
        }
    }
}

/// The bit that makes a `bf16` NaN quiet.
const QUIET: u32 = 0x40;

#[inline(always)]
fn widen_bf16(x: bf16) -> f32 {
    let bits = u32::from(x.to_bits());
    let quiet = if bits & 0x7fff > 0x7f80 { QUIET } else { 0 };
    f32::from_bits((bits | quiet) << 16)
}

#[inline(always)]
fn narrow_to_bf16(x: f32) -> bf16 {
    let (bits, high) = (x.to_bits(), x.to_bits() >> 16);
    let to_even = bits.wrapping_add(0x7fff + (high & 1)) >> 16;
    bf16::from_bits(if x.is_nan() { high | QUIET } else { to_even } as u16)
}

/// Defines a conversion that takes eight values at a time where the processor has AVX2 and F16C.
macro_rules! in_eights {
    ($name:ident, $source:ty => $target:ty, $one:expr, |$from:ident, $to:ident| $eight:expr) => {
        /// # Safety
        /// As for [`each`].
        unsafe fn $name(from: *const u8, to: *mut u8, len: usize) {
            #[allow(unused_mut)]
            let mut done = 0;
            #[cfg(target_arch = "x86_64")]
            if crate::simd::uses_avx2() {
                use std::arch::x86_64::*;
                done = len / 8 * 8;
                // SAFETY: F16C comes with that set, and each eight lie within `len`.
                vectorised!(unsafe {
                    for at in (0..done).step_by(8) {
                        let $from = from.cast::<$source>().add(at);
                        let $to = to.cast::<$target>().add(at);
                        $eight;
                    }
                });
            }
            // SAFETY: these are the elements that are left.
            unsafe {
                let from = from.add(done * size_of::<$source>());
                each(from, to.add(done * size_of::<$target>()), len - done, $one);
            }
        }
    };
}

in_eights!(widen_f16, f16 => f32, f16::to_f32, |from, to| {
    _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128(from.cast())))
});
in_eights!(narrow_to_f16, f32 => f16, f16::from_f32, |from, to| {
    _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from)))
});
// The instructions give `i32::MIN` for NaN, and for whatever is out of range.
in_eights!(truncate_f32, f32 => i32, saturating!(f32, i32, i32), |from, to| {
    let x = _mm256_loadu_ps(from);
    let number = _mm256_and_ps(x, _mm256_cmp_ps::<_CMP_ORD_Q>(x, x));
    let too_large = _mm256_cmp_ps::<_CMP_GE_OQ>(x, _mm256_set1_ps(i32::MAX as f32));
    let value = _mm256_xor_si256(_mm256_cvttps_epi32(number), _mm256_castps_si256(too_large));
    _mm256_storeu_si256(to.cast(), value)
});
in_eights!(truncate_f64, f64 => i32, saturating!(f64, i32, i32), |from, to| {
    for half in [0, 4] {
        let x = _mm256_loadu_pd(from.add(half));
        let bounded = _mm256_min_pd(x, _mm256_set1_pd(i32::MAX.into()));
        let number = _mm256_and_pd(bounded, _mm256_cmp_pd::<_CMP_ORD_Q>(x, x));
        _mm_storeu_si128(to.add(half).cast(), _mm256_cvttpd_epi32(number));
    }
});
