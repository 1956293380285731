//! AVX2 with FMA and F16C.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::{FloatSimd, Simd};
use crate::Isa;

#[derive(Clone, Copy)]
pub(crate) struct Avx2<T>(PhantomData<T>);

/// A mask of the first `count` 32-bit lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn first(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(
        _mm256_set1_epi32(count as i32),
        _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
    )
}

/// Stores the first `count` 32-bit lanes in up to three pieces. The masked store is several
/// times slower on AMD processors.
///
/// # Safety
/// The processor has AVX2, `count < 8`, and `to` is writable for `count` lanes.
#[inline(always)]
unsafe fn store_words(mut to: *mut f32, count: usize, a: __m256) {
    // SAFETY: the pieces are the set bits of `count`, so they add up to it.
    unsafe {
        let mut rest = _mm256_castps256_ps128(a);
        if count & 4 != 0 {
            _mm_storeu_ps(to, rest);
            (to, rest) = (to.wrapping_add(4), _mm256_extractf128_ps::<1>(a));
        }
        if count & 2 != 0 {
            _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
            (to, rest) = (to.wrapping_add(2), _mm_movehl_ps(rest, rest));
        }
        if count & 1 != 0 {
            _mm_store_ss(to, rest);
        }
    }
}

impl Simd for Avx2<f32> {
    type Scalar = f32;
    type Raw = __m256;
    const ISA: Isa = Isa::Avx2;

    #[inline(always)]
    fn new() -> Self {
        assert!(Isa::active() == Self::ISA);
        Self(PhantomData)
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, count: usize, fill: __m256) -> __m256 {
        // SAFETY: `self` proves the instructions, which read only the `count` elements that
        // the caller vouches for.
        unsafe {
            let mask = first(count);
            _mm256_blendv_ps(
                fill,
                _mm256_maskload_ps(from, mask),
                _mm256_castsi256_ps(mask),
            )
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize, a: __m256) {
        // SAFETY: as in `load_first`.
        unsafe { store_words(to, count, a) }
    }

    primitives! {
        fn splat(value: f32) -> __m256 = _mm256_set1_ps(value);
        fn add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        fn sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        fn mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        fn div(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        fn maximum(a: __m256, b: __m256) -> __m256 =
            _mm256_blendv_ps(_mm256_max_ps(a, b), a, _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        fn minimum(a: __m256, b: __m256) -> __m256 =
            _mm256_blendv_ps(_mm256_min_ps(a, b), a, _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        fn exchange(a: __m256, b: __m256, width: usize) -> [__m256; 2] = match width {
            1 => [
                _mm256_blend_ps::<0xaa>(a, _mm256_moveldup_ps(b)),
                _mm256_blend_ps::<0xaa>(_mm256_movehdup_ps(a), b),
            ],
            2 => [_mm256_shuffle_ps::<0x44>(a, b), _mm256_shuffle_ps::<0xee>(a, b)],
            _ => [_mm256_permute2f128_ps::<0x20>(a, b), _mm256_permute2f128_ps::<0x31>(a, b)],
        };
    }
}

impl FloatSimd for Avx2<f32> {
    /// Only the sign bit of each lane counts.
    type Mask = __m256;
    const TILE_VECTORS: usize = 2;

    #[inline(always)]
    unsafe fn load_f16(self, from: *const u16) -> __m256 {
        // SAFETY: `self` proves the instructions, and the caller vouches for a whole vector.
        unsafe { _mm256_cvtph_ps(_mm_loadu_si128(from.cast())) }
    }

    #[inline(always)]
    unsafe fn load_bf16(self, from: *const u16) -> __m256 {
        // SAFETY: as in `load_f16`.
        unsafe {
            let words = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()));
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(words))
        }
    }

    primitives! {
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        fn sqrt(a: __m256) -> __m256 = _mm256_sqrt_ps(a);
        fn floor(a: __m256) -> __m256 = _mm256_floor_ps(a);
        fn less(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
        fn less_equal(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
        fn equal(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
        fn select(mask: __m256, yes: __m256, no: __m256) -> __m256 =
            _mm256_blendv_ps(no, yes, mask);
        // Through `select`, the compiler would first spread the sign bit over each lane.
        fn zero_below(a: __m256, size: __m256, floor: __m256) -> __m256 =
            _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(size, floor), a);
        fn any(mask: __m256) -> bool = _mm256_movemask_ps(mask) != 0;
        fn mask_to_bits(mask: __m256) -> u32 = _mm256_movemask_ps(mask) as u32;
        fn mask_from_bits(bits: u32, first: usize) -> __m256 = {
            let shifts = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
            let shifts = _mm256_sub_epi32(shifts, _mm256_set1_epi32(first as i32));
            _mm256_castsi256_ps(_mm256_sllv_epi32(_mm256_set1_epi32(bits as i32), shifts))
        };
        fn and_bits(a: __m256, b: __m256) -> __m256 = _mm256_and_ps(a, b);
        fn xor_bits(a: __m256, b: __m256) -> __m256 = _mm256_xor_ps(a, b);
        fn add_bits(a: __m256, b: __m256) -> __m256 =
            _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)));
        fn shift_to_exponent(a: __m256) -> __m256 =
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
        fn shift_from_exponent(a: __m256) -> __m256 =
            _mm256_castsi256_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(a)));
    }
}

impl Simd for Avx2<f64> {
    type Scalar = f64;
    type Raw = __m256d;
    const ISA: Isa = Isa::Avx2;

    #[inline(always)]
    fn new() -> Self {
        assert!(Isa::active() == Self::ISA);
        Self(PhantomData)
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f64, count: usize, fill: __m256d) -> __m256d {
        // SAFETY: `self` proves the instructions, which read only the `count` elements that
        // the caller vouches for.
        unsafe {
            let mask = first(2 * count);
            _mm256_blendv_pd(
                fill,
                _mm256_maskload_pd(from, mask),
                _mm256_castsi256_pd(mask),
            )
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f64, count: usize, a: __m256d) {
        // SAFETY: as in `load_first`.
        unsafe { store_words(to.cast(), 2 * count, _mm256_castpd_ps(a)) }
    }

    primitives! {
        fn splat(value: f64) -> __m256d = _mm256_set1_pd(value);
        fn add(a: __m256d, b: __m256d) -> __m256d = _mm256_add_pd(a, b);
        fn sub(a: __m256d, b: __m256d) -> __m256d = _mm256_sub_pd(a, b);
        fn mul(a: __m256d, b: __m256d) -> __m256d = _mm256_mul_pd(a, b);
        fn div(a: __m256d, b: __m256d) -> __m256d = _mm256_div_pd(a, b);
        fn maximum(a: __m256d, b: __m256d) -> __m256d =
            _mm256_blendv_pd(_mm256_max_pd(a, b), a, _mm256_cmp_pd::<_CMP_UNORD_Q>(a, a));
        fn minimum(a: __m256d, b: __m256d) -> __m256d =
            _mm256_blendv_pd(_mm256_min_pd(a, b), a, _mm256_cmp_pd::<_CMP_UNORD_Q>(a, a));
        fn exchange(a: __m256d, b: __m256d, width: usize) -> [__m256d; 2] = match width {
            1 => [_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b)],
            _ => [_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b)],
        };
    }
}

impl FloatSimd for Avx2<f64> {
    /// Only the sign bit of each lane counts.
    type Mask = __m256d;
    const TILE_VECTORS: usize = 2;

    primitives! {
        fn mul_add(a: __m256d, b: __m256d, c: __m256d) -> __m256d = _mm256_fmadd_pd(a, b, c);
        fn sqrt(a: __m256d) -> __m256d = _mm256_sqrt_pd(a);
        fn floor(a: __m256d) -> __m256d = _mm256_floor_pd(a);
        fn less(a: __m256d, b: __m256d) -> __m256d = _mm256_cmp_pd::<_CMP_LT_OQ>(a, b);
        fn less_equal(a: __m256d, b: __m256d) -> __m256d = _mm256_cmp_pd::<_CMP_LE_OQ>(a, b);
        fn equal(a: __m256d, b: __m256d) -> __m256d = _mm256_cmp_pd::<_CMP_EQ_OQ>(a, b);
        fn select(mask: __m256d, yes: __m256d, no: __m256d) -> __m256d =
            _mm256_blendv_pd(no, yes, mask);
        fn any(mask: __m256d) -> bool = _mm256_movemask_pd(mask) != 0;
        fn mask_to_bits(mask: __m256d) -> u32 = _mm256_movemask_pd(mask) as u32;
        fn mask_from_bits(bits: u32, first: usize) -> __m256d = {
            let shifts = _mm256_setr_epi64x(63, 62, 61, 60);
            let shifts = _mm256_sub_epi64(shifts, _mm256_set1_epi64x(first as i64));
            _mm256_castsi256_pd(_mm256_sllv_epi64(_mm256_set1_epi64x(bits.into()), shifts))
        };
        fn and_bits(a: __m256d, b: __m256d) -> __m256d = _mm256_and_pd(a, b);
        fn xor_bits(a: __m256d, b: __m256d) -> __m256d = _mm256_xor_pd(a, b);
        fn add_bits(a: __m256d, b: __m256d) -> __m256d =
            _mm256_castsi256_pd(_mm256_add_epi64(_mm256_castpd_si256(a), _mm256_castpd_si256(b)));
        fn shift_to_exponent(a: __m256d) -> __m256d =
            _mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(a)));
        fn shift_from_exponent(a: __m256d) -> __m256d =
            _mm256_castsi256_pd(_mm256_srli_epi64::<52>(_mm256_castpd_si256(a)));
    }
}
