//! AVX-512.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::{FloatSimd, Simd};
use crate::Isa;

#[derive(Clone, Copy)]
pub(crate) struct Avx512<T>(PhantomData<T>);

/// The permutations that carry out [`Simd::exchange`] for blocks of `width` 32-bit lanes.
/// Indices from 16 on choose from the second vector.
#[inline]
#[target_feature(enable = "avx512f")]
fn exchange_indices(width: usize) -> [__m512i; 2] {
    let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    let width = _mm512_set1_epi32(width as i32);
    let in_odd_block = _mm512_test_epi32_mask(lanes, width);
    let second = _mm512_add_epi32(lanes, _mm512_set1_epi32(16));
    let even = _mm512_mask_sub_epi32(lanes, in_odd_block, second, width);
    [even, _mm512_add_epi32(even, width)]
}

impl Simd for Avx512<f32> {
    type Scalar = f32;
    type Raw = __m512;
    const ISA: Isa = Isa::Avx512;

    #[inline(always)]
    fn new() -> Self {
        assert!(Isa::active() == Self::ISA);
        Self(PhantomData)
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, count: usize, fill: __m512) -> __m512 {
        // SAFETY: `self` proves the instructions, which read only the `count` elements that
        // the caller vouches for.
        unsafe { _mm512_mask_loadu_ps(fill, !(!0 << count), from) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize, a: __m512) {
        // SAFETY: as in `load_first`.
        unsafe { _mm512_mask_storeu_ps(to, !(!0 << count), a) }
    }

    primitives! {
        fn splat(value: f32) -> __m512 = _mm512_set1_ps(value);
        fn add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        fn sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        fn mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        fn div(a: __m512, b: __m512) -> __m512 = _mm512_div_ps(a, b);
        fn maximum(a: __m512, b: __m512) -> __m512 =
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_UNORD_Q>(a, a), _mm512_max_ps(a, b), a);
        fn minimum(a: __m512, b: __m512) -> __m512 =
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_UNORD_Q>(a, a), _mm512_min_ps(a, b), a);
        fn exchange(a: __m512, b: __m512, width: usize) -> [__m512; 2] = {
            let [even, odd] = exchange_indices(width);
            [_mm512_permutex2var_ps(a, even, b), _mm512_permutex2var_ps(a, odd, b)]
        };
    }
}

impl FloatSimd for Avx512<f32> {
    type Mask = __mmask16;
    const TILE_VECTORS: usize = 4;

    #[inline(always)]
    unsafe fn load_f16(self, from: *const u16) -> __m512 {
        // SAFETY: `self` proves the instructions, and the caller vouches for a whole vector.
        unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(from.cast())) }
    }

    #[inline(always)]
    unsafe fn load_bf16(self, from: *const u16) -> __m512 {
        // SAFETY: as in `load_f16`.
        unsafe {
            let words = _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()));
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(words))
        }
    }

    primitives! {
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        fn sqrt(a: __m512) -> __m512 = _mm512_sqrt_ps(a);
        fn floor(a: __m512) -> __m512 =
            _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(a);
        fn less(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b);
        fn less_equal(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b);
        fn equal(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b);
        fn select(mask: __mmask16, yes: __m512, no: __m512) -> __m512 =
            _mm512_mask_blend_ps(mask, no, yes);
        fn any(mask: __mmask16) -> bool = _cvtmask16_u32(mask) != 0;
        fn mask_to_bits(mask: __mmask16) -> u32 = _cvtmask16_u32(mask);
        fn mask_from_bits(bits: u32, first: usize) -> __mmask16 = _cvtu32_mask16(bits >> first);
        fn and_bits(a: __m512, b: __m512) -> __m512 = _mm512_and_ps(a, b);
        fn xor_bits(a: __m512, b: __m512) -> __m512 = _mm512_xor_ps(a, b);
        fn add_bits(a: __m512, b: __m512) -> __m512 =
            _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(a), _mm512_castps_si512(b)));
        fn shift_to_exponent(a: __m512) -> __m512 =
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
        fn shift_from_exponent(a: __m512) -> __m512 =
            _mm512_castsi512_ps(_mm512_srli_epi32::<23>(_mm512_castps_si512(a)));
    }
}

impl Simd for Avx512<f64> {
    type Scalar = f64;
    type Raw = __m512d;
    const ISA: Isa = Isa::Avx512;

    #[inline(always)]
    fn new() -> Self {
        assert!(Isa::active() == Self::ISA);
        Self(PhantomData)
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f64, count: usize, fill: __m512d) -> __m512d {
        // SAFETY: `self` proves the instructions, which read only the `count` elements that
        // the caller vouches for.
        unsafe { _mm512_mask_loadu_pd(fill, !(!0 << count), from) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f64, count: usize, a: __m512d) {
        // SAFETY: as in `load_first`.
        unsafe { _mm512_mask_storeu_pd(to, !(!0 << count), a) }
    }

    primitives! {
        fn splat(value: f64) -> __m512d = _mm512_set1_pd(value);
        fn add(a: __m512d, b: __m512d) -> __m512d = _mm512_add_pd(a, b);
        fn sub(a: __m512d, b: __m512d) -> __m512d = _mm512_sub_pd(a, b);
        fn mul(a: __m512d, b: __m512d) -> __m512d = _mm512_mul_pd(a, b);
        fn div(a: __m512d, b: __m512d) -> __m512d = _mm512_div_pd(a, b);
        fn maximum(a: __m512d, b: __m512d) -> __m512d =
            _mm512_mask_blend_pd(_mm512_cmp_pd_mask::<_CMP_UNORD_Q>(a, a), _mm512_max_pd(a, b), a);
        fn minimum(a: __m512d, b: __m512d) -> __m512d =
            _mm512_mask_blend_pd(_mm512_cmp_pd_mask::<_CMP_UNORD_Q>(a, a), _mm512_min_pd(a, b), a);
        fn exchange(a: __m512d, b: __m512d, width: usize) -> [__m512d; 2] = {
            let [even, odd] = exchange_indices(2 * width);
            let (a, b) = (_mm512_castpd_ps(a), _mm512_castpd_ps(b));
            [
                _mm512_castps_pd(_mm512_permutex2var_ps(a, even, b)),
                _mm512_castps_pd(_mm512_permutex2var_ps(a, odd, b)),
            ]
        };
    }
}

impl FloatSimd for Avx512<f64> {
    type Mask = __mmask8;
    const TILE_VECTORS: usize = 4;

    primitives! {
        fn mul_add(a: __m512d, b: __m512d, c: __m512d) -> __m512d = _mm512_fmadd_pd(a, b, c);
        fn sqrt(a: __m512d) -> __m512d = _mm512_sqrt_pd(a);
        fn floor(a: __m512d) -> __m512d =
            _mm512_roundscale_pd::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(a);
        fn less(a: __m512d, b: __m512d) -> __mmask8 = _mm512_cmp_pd_mask::<_CMP_LT_OQ>(a, b);
        fn less_equal(a: __m512d, b: __m512d) -> __mmask8 = _mm512_cmp_pd_mask::<_CMP_LE_OQ>(a, b);
        fn equal(a: __m512d, b: __m512d) -> __mmask8 = _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(a, b);
        fn select(mask: __mmask8, yes: __m512d, no: __m512d) -> __m512d =
            _mm512_mask_blend_pd(mask, no, yes);
        fn any(mask: __mmask8) -> bool = _cvtmask8_u32(mask) != 0;
        fn mask_to_bits(mask: __mmask8) -> u32 = _cvtmask8_u32(mask);
        fn mask_from_bits(bits: u32, first: usize) -> __mmask8 = _cvtu32_mask8(bits >> first);
        fn and_bits(a: __m512d, b: __m512d) -> __m512d = _mm512_and_pd(a, b);
        fn xor_bits(a: __m512d, b: __m512d) -> __m512d = _mm512_xor_pd(a, b);
        fn add_bits(a: __m512d, b: __m512d) -> __m512d =
            _mm512_castsi512_pd(_mm512_add_epi64(_mm512_castpd_si512(a), _mm512_castpd_si512(b)));
        fn shift_to_exponent(a: __m512d) -> __m512d =
            _mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(a)));
        fn shift_from_exponent(a: __m512d) -> __m512d =
            _mm512_castsi512_pd(_mm512_srli_epi64::<52>(_mm512_castpd_si512(a)));
    }
}
