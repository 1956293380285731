//! NEON on AArch64.

use std::arch::aarch64::*;
use std::marker::PhantomData;

use super::{FloatSimd, Simd};
use crate::Isa;

#[derive(Clone, Copy)]
pub(crate) struct Neon<T>(PhantomData<T>);

impl Simd for Neon<f32> {
    type Scalar = f32;
    type Raw = float32x4_t;
    const ISA: Isa = Isa::Neon;

    #[inline(always)]
    fn new() -> Self {
        assert!(Isa::active() == Self::ISA);
        Self(PhantomData)
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, count: usize, fill: float32x4_t) -> float32x4_t {
        // SAFETY: `self` proves the instructions, which read only the `count` elements that
        // the caller vouches for.
        unsafe {
            let mut a = fill;
            if count > 0 {
                a = vld1q_lane_f32::<0>(from, a);
            }
            if count > 1 {
                a = vld1q_lane_f32::<1>(from.add(1), a);
            }
            if count > 2 {
                a = vld1q_lane_f32::<2>(from.add(2), a);
            }
            a
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize, a: float32x4_t) {
        // SAFETY: as in `load_first`.
        unsafe {
            if count > 0 {
                to.write(vgetq_lane_f32::<0>(a));
            }
            if count > 1 {
                to.add(1).write(vgetq_lane_f32::<1>(a));
            }
            if count > 2 {
                to.add(2).write(vgetq_lane_f32::<2>(a));
            }
        }
    }

    primitives! {
        fn splat(value: f32) -> float32x4_t = vdupq_n_f32(value);
        fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t = vaddq_f32(a, b);
        fn sub(a: float32x4_t, b: float32x4_t) -> float32x4_t = vsubq_f32(a, b);
        fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmulq_f32(a, b);
        fn div(a: float32x4_t, b: float32x4_t) -> float32x4_t = vdivq_f32(a, b);
        fn maximum(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmaxq_f32(a, b);
        fn minimum(a: float32x4_t, b: float32x4_t) -> float32x4_t = vminq_f32(a, b);
        fn exchange(a: float32x4_t, b: float32x4_t, width: usize) -> [float32x4_t; 2] =
            match width {
            1 => [vtrn1q_f32(a, b), vtrn2q_f32(a, b)],
            _ => [
                vcombine_f32(vget_low_f32(a), vget_low_f32(b)),
                vcombine_f32(vget_high_f32(a), vget_high_f32(b)),
            ],
        };
    }
}

impl FloatSimd for Neon<f32> {
    type Mask = uint32x4_t;
    const TILE_VECTORS: usize = 4;

    #[inline(always)]
    unsafe fn load_f16(self, from: *const u16) -> float32x4_t {
        // SAFETY: `self` proves the instructions, and the caller vouches for a whole vector.
        unsafe {
            let wide;
            // Every AArch64 processor has the instruction, but its intrinsic is not in our oldest Rust.
            std::arch::asm!("fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) wide, in(vreg) vld1_u16(from), options(pure, nomem, nostack));
            wide
        }
    }

    #[inline(always)]
    unsafe fn load_bf16(self, from: *const u16) -> float32x4_t {
        // SAFETY: as in `load_f16`.
        unsafe { vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from))) }
    }

    primitives! {
        fn mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t =
            vfmaq_f32(c, a, b);
        fn sqrt(a: float32x4_t) -> float32x4_t = vsqrtq_f32(a);
        fn floor(a: float32x4_t) -> float32x4_t = vrndmq_f32(a);
        fn less(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcltq_f32(a, b);
        fn less_equal(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcleq_f32(a, b);
        fn equal(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vceqq_f32(a, b);
        fn select(mask: uint32x4_t, yes: float32x4_t, no: float32x4_t) -> float32x4_t =
            vbslq_f32(mask, yes, no);
        fn any(mask: uint32x4_t) -> bool = vmaxvq_u32(mask) != 0;
        fn mask_to_bits(mask: uint32x4_t) -> u32 =
            vaddvq_u32(vandq_u32(mask, vld1q_u32([1, 2, 4, 8].as_ptr())));
        fn mask_from_bits(bits: u32, first: usize) -> uint32x4_t =
            vtstq_u32(vdupq_n_u32(bits >> first), vld1q_u32([1, 2, 4, 8].as_ptr()));
        fn and_bits(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
        fn xor_bits(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            vreinterpretq_f32_u32(veorq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
        fn add_bits(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            vreinterpretq_f32_u32(vaddq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
        fn shift_to_exponent(a: float32x4_t) -> float32x4_t =
            vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)));
        fn shift_from_exponent(a: float32x4_t) -> float32x4_t =
            vreinterpretq_f32_u32(vshrq_n_u32::<23>(vreinterpretq_u32_f32(a)));
    }
}

impl Simd for Neon<f64> {
    type Scalar = f64;
    type Raw = float64x2_t;
    const ISA: Isa = Isa::Neon;

    #[inline(always)]
    fn new() -> Self {
        assert!(Isa::active() == Self::ISA);
        Self(PhantomData)
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f64, count: usize, fill: float64x2_t) -> float64x2_t {
        // SAFETY: `self` proves the instructions, which read only the `count` elements that
        // the caller vouches for.
        unsafe {
            let mut a = fill;
            if count > 0 {
                a = vld1q_lane_f64::<0>(from, a);
            }
            a
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f64, count: usize, a: float64x2_t) {
        // SAFETY: as in `load_first`.
        unsafe {
            if count > 0 {
                to.write(vgetq_lane_f64::<0>(a));
            }
        }
    }

    primitives! {
        fn splat(value: f64) -> float64x2_t = vdupq_n_f64(value);
        fn add(a: float64x2_t, b: float64x2_t) -> float64x2_t = vaddq_f64(a, b);
        fn sub(a: float64x2_t, b: float64x2_t) -> float64x2_t = vsubq_f64(a, b);
        fn mul(a: float64x2_t, b: float64x2_t) -> float64x2_t = vmulq_f64(a, b);
        fn div(a: float64x2_t, b: float64x2_t) -> float64x2_t = vdivq_f64(a, b);
        fn maximum(a: float64x2_t, b: float64x2_t) -> float64x2_t = vmaxq_f64(a, b);
        fn minimum(a: float64x2_t, b: float64x2_t) -> float64x2_t = vminq_f64(a, b);
        fn exchange(a: float64x2_t, b: float64x2_t, width: usize) -> [float64x2_t; 2] = {
            debug_assert_eq!(width, 1);
            [vtrn1q_f64(a, b), vtrn2q_f64(a, b)]
        };
    }
}

impl FloatSimd for Neon<f64> {
    type Mask = uint64x2_t;
    const TILE_VECTORS: usize = 4;

    primitives! {
        fn mul_add(a: float64x2_t, b: float64x2_t, c: float64x2_t) -> float64x2_t =
            vfmaq_f64(c, a, b);
        fn sqrt(a: float64x2_t) -> float64x2_t = vsqrtq_f64(a);
        fn floor(a: float64x2_t) -> float64x2_t = vrndmq_f64(a);
        fn less(a: float64x2_t, b: float64x2_t) -> uint64x2_t = vcltq_f64(a, b);
        fn less_equal(a: float64x2_t, b: float64x2_t) -> uint64x2_t = vcleq_f64(a, b);
        fn equal(a: float64x2_t, b: float64x2_t) -> uint64x2_t = vceqq_f64(a, b);
        fn select(mask: uint64x2_t, yes: float64x2_t, no: float64x2_t) -> float64x2_t =
            vbslq_f64(mask, yes, no);
        fn any(mask: uint64x2_t) -> bool = vmaxvq_u32(vreinterpretq_u32_u64(mask)) != 0;
        fn mask_to_bits(mask: uint64x2_t) -> u32 =
            vaddvq_u64(vandq_u64(mask, vld1q_u64([1, 2].as_ptr()))) as u32;
        fn mask_from_bits(bits: u32, first: usize) -> uint64x2_t =
            vtstq_u64(vdupq_n_u64((bits >> first).into()), vld1q_u64([1, 2].as_ptr()));
        fn and_bits(a: float64x2_t, b: float64x2_t) -> float64x2_t =
            vreinterpretq_f64_u64(vandq_u64(vreinterpretq_u64_f64(a), vreinterpretq_u64_f64(b)));
        fn xor_bits(a: float64x2_t, b: float64x2_t) -> float64x2_t =
            vreinterpretq_f64_u64(veorq_u64(vreinterpretq_u64_f64(a), vreinterpretq_u64_f64(b)));
        fn add_bits(a: float64x2_t, b: float64x2_t) -> float64x2_t =
            vreinterpretq_f64_u64(vaddq_u64(vreinterpretq_u64_f64(a), vreinterpretq_u64_f64(b)));
        fn shift_to_exponent(a: float64x2_t) -> float64x2_t =
            vreinterpretq_f64_u64(vshlq_n_u64::<52>(vreinterpretq_u64_f64(a)));
        fn shift_from_exponent(a: float64x2_t) -> float64x2_t =
            vreinterpretq_f64_u64(vshrq_n_u64::<52>(vreinterpretq_u64_f64(a)));
    }
}
