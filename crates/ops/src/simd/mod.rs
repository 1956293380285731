//! The SIMD abstraction that every kernel is written over.
//!
//! A [`Simd`] is a zero-sized proof that the processor has an instruction set, with the
//! few primitives that differ between sets. [`Vector`] builds everything else on them.
//!
//! Instructions are only enabled inside [`enter!`], so all that a kernel calls from
//! there, closures included, must be `#[inline(always)]`. Forgetting that is slow, not unsound.
#![allow(unsafe_code)]

/// Defines methods of a [`Simd`] whose bodies are intrinsics that touch no memory but constants.
#[allow(unused_macros)]
macro_rules! primitives {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: $type),*) -> $output {
            // SAFETY: `self` proves that the processor has the instructions.
            unsafe { $body }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
#[cfg_attr(feature = "emulate-avx512", allow(dead_code))]
pub(crate) mod avx512;
mod entry;
mod math;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
pub(crate) mod neon;
mod portable;
mod scalar;
mod vector;
mod widen;

pub(crate) use entry::*;
pub(crate) use portable::Portable;
pub(crate) use scalar::{FloatScalar, Scalar};
pub(crate) use vector::{Vector, for_each_chunk};

use crate::{Element, Isa};

/// No instruction set has more lanes.
pub(crate) const MAX_LANES: usize = 16;

/// The bytes in a cache line.
pub(crate) const LINE_BYTES: usize = 64;

/// Asks for the cache line at `address`, which may lie anywhere. Only x86-64 has a stable way to.
#[inline(always)]
#[allow(unused_variables, unused_unsafe)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, which neither reads nor faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
}

/// Vectors of one element type on one instruction set.
pub(crate) trait Simd: Copy {
    type Scalar: Scalar;
    /// Laid out as `[Self::Scalar; Self::LANES]`.
    type Raw: Copy;
    /// A power of two, at most [`MAX_LANES`].
    const LANES: usize = size_of::<Self::Raw>() / size_of::<Self::Scalar>();
    /// The instruction set that a value of this type proves.
    const ISA: Isa;
    /// Whether kernels get extra copies of their loops, for ragged ends and rare tile shapes. Those
    /// take most of the build's time, so only `f32` on real vector instructions has them. Results
    /// are the same either way.
    const UNROLLED: bool = size_of::<Self::Scalar>() == 4;

    /// Panics unless the processor has the instruction set.
    fn new() -> Self;

    /// Replaces the first `count` lanes of `fill`.
    ///
    /// # Safety
    /// `count < LANES`, and `from` is readable for `count` elements.
    unsafe fn load_first(
        self,
        from: *const Self::Scalar,
        count: usize,
        fill: Self::Raw,
    ) -> Self::Raw;
    /// # Safety
    /// `count < LANES`, and `to` is writable for `count` elements.
    unsafe fn store_first(self, to: *mut Self::Scalar, count: usize, a: Self::Raw);

    fn splat(self, value: Self::Scalar) -> Self::Raw;
    fn add(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    fn sub(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    fn mul(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    fn div(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    /// NaN if either is.
    fn maximum(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    /// NaN if either is.
    fn minimum(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    /// Cuts both vectors into blocks of `width` lanes, a power of two below `LANES`, and
    /// swaps the odd blocks of `a` with the even blocks of `b`. Transposes and sums across
    /// lanes are made of this step.
    fn exchange(self, a: Self::Raw, b: Self::Raw, width: usize) -> [Self::Raw; 2];
}

/// A [`Simd`] for `f32` or `f64`.
pub(crate) trait FloatSimd: Simd<Scalar: FloatScalar> {
    type Mask: Copy;
    /// The width of a matmul tile: 2 vectors with 16 registers, 4 with 32.
    const TILE_VECTORS: usize;

    /// Loads a whole vector of `f16`, for lanes of `f32`.
    ///
    /// # Safety
    /// `from` is readable for `LANES` elements.
    #[inline(always)]
    unsafe fn load_f16(self, from: *const u16) -> Self::Raw {
        // SAFETY: the terms are the same.
        unsafe { widen::widen_lanes::<Self>(from, widen::f16_bits_widened) }
    }

    /// Loads a whole vector of `bf16`, for lanes of `f32`.
    ///
    /// # Safety
    /// As for [`load_f16`](Self::load_f16).
    #[inline(always)]
    unsafe fn load_bf16(self, from: *const u16) -> Self::Raw {
        // SAFETY: the terms are the same.
        unsafe { widen::widen_lanes::<Self>(from, |bits| u32::from(bits) << 16) }
    }

    /// `a * b + c`, fused where the instruction set can.
    fn mul_add(self, a: Self::Raw, b: Self::Raw, c: Self::Raw) -> Self::Raw;
    fn sqrt(self, a: Self::Raw) -> Self::Raw;
    fn floor(self, a: Self::Raw) -> Self::Raw;

    fn less(self, a: Self::Raw, b: Self::Raw) -> Self::Mask;
    fn less_equal(self, a: Self::Raw, b: Self::Raw) -> Self::Mask;
    fn equal(self, a: Self::Raw, b: Self::Raw) -> Self::Mask;
    fn select(self, mask: Self::Mask, yes: Self::Raw, no: Self::Raw) -> Self::Raw;
    /// Zero where `size < floor`, and `a` elsewhere.
    #[inline(always)]
    fn zero_below(self, a: Self::Raw, size: Self::Raw, floor: Self::Raw) -> Self::Raw {
        self.select(self.less(size, floor), self.splat(Element::ZERO), a)
    }
    fn any(self, mask: Self::Mask) -> bool;
    /// A bit for each lane, the first lane's lowest.
    fn mask_to_bits(self, mask: Self::Mask) -> u32;
    /// The mask that the bits from `first` on describe. `first + LANES` is at most 32.
    fn mask_from_bits(self, bits: u32, first: usize) -> Self::Mask;

    fn and_bits(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    fn xor_bits(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    /// Adds the bit patterns as wrapping integers.
    fn add_bits(self, a: Self::Raw, b: Self::Raw) -> Self::Raw;
    /// Shifts the lowest bits up into the exponent field.
    fn shift_to_exponent(self, a: Self::Raw) -> Self::Raw;
    /// Shifts the exponent field down into the lowest bits.
    fn shift_from_exponent(self, a: Self::Raw) -> Self::Raw;
}
