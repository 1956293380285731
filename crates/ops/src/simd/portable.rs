//! Vectors as plain arrays, which the compiler vectorises for the target's baseline.

use std::marker::PhantomData;

use super::{FloatScalar, FloatSimd, Scalar, Simd};
use crate::Isa;

/// With `AVX2`, it is vectorised for that set, which must be active or part of the active one.
#[derive(Clone, Copy)]
pub(crate) struct Portable<
    T,
    const N: usize,
    const TILE_VECTORS: usize = 2,
    const AVX2: bool = false,
>(PhantomData<T>);

/// Defines methods that compute each lane from the same lane of their arguments.
macro_rules! lanewise {
    ($(fn $name:ident($first:ident $(, $arg:ident)*) = $body:expr;)*) => {$(
        #[inline]
        fn $name(self, $first: [T; N] $(, $arg: [T; N])*) -> [T; N] {
            let mut out = $first;
            let mut lane = 0;
            while lane < N {
                let $first = $first[lane];
                $(let $arg = $arg[lane];)*
                out[lane] = $body;
                lane += 1;
            }
            out
        }
    )*};
}

impl<T: Scalar, const N: usize, const W: usize, const AVX2: bool> Simd for Portable<T, N, W, AVX2> {
    type Scalar = T;
    type Raw = [T; N];
    const ISA: Isa = if AVX2 { Isa::Avx2 } else { Isa::Portable };
    // Only the tests' stand-in for AVX-512 has so many lanes of four bytes.
    const UNROLLED: bool = N == 16 && size_of::<T>() == 4;

    #[inline(always)]
    fn new() -> Self {
        #[cfg(target_arch = "x86_64")]
        assert!(!AVX2 || super::uses_avx2());
        Self(PhantomData)
    }

    // Not inlined: lane-by-lane branches would stop the compiler from vectorising the caller.
    #[inline(never)]
    unsafe fn load_first(self, from: *const T, count: usize, mut fill: [T; N]) -> [T; N] {
        for (lane, value) in fill.iter_mut().enumerate() {
            if lane < count {
                // SAFETY: the caller vouches for `count` elements.
                *value = unsafe { *from.add(lane) };
            }
        }
        fill
    }

    #[inline(never)]
    unsafe fn store_first(self, to: *mut T, count: usize, a: [T; N]) {
        for (lane, &value) in a.iter().enumerate() {
            if lane < count {
                // SAFETY: the caller vouches for `count` elements.
                unsafe { to.add(lane).write(value) };
            }
        }
    }

    #[inline(always)]
    fn splat(self, value: T) -> [T; N] {
        [value; N]
    }

    lanewise! {
        fn add(a, b) = a.plus(b);
        fn sub(a, b) = a.minus(b);
        fn mul(a, b) = a.times(b);
        fn div(a, b) = a.over(b);
        fn maximum(a, b) = a.larger(b);
        fn minimum(a, b) = a.smaller(b);
    }

    #[inline(always)]
    fn exchange(self, a: [T; N], b: [T; N], width: usize) -> [[T; N]; 2] {
        let (mut even, mut odd) = (a, b);
        for lane in 0..N {
            if lane & width == 0 {
                odd[lane] = a[(lane ^ width) % N];
            } else {
                even[lane] = b[(lane ^ width) % N];
            }
        }
        [even, odd]
    }
}

/// All ones or all zeros, as a SIMD comparison gives.
#[inline(always)]
fn mask<T: FloatScalar>(condition: bool) -> T {
    T::with_bits(if condition { u64::MAX } else { 0 })
}

impl<T: FloatScalar, const N: usize, const W: usize> FloatSimd for Portable<T, N, W> {
    type Mask = [T; N];
    const TILE_VECTORS: usize = W;

    lanewise! {
        // Not fused: without the instruction that would be a slow library call.
        fn mul_add(a, b, c) = a * b + c;
        fn sqrt(a) = a.sqrt();
        fn floor(a) = a.floor();
        fn less(a, b) = mask(a < b);
        fn less_equal(a, b) = mask(a <= b);
        fn equal(a, b) = mask(a == b);
        fn select(mask, yes, no) = if mask.bits() != 0 { yes } else { no };
        fn and_bits(a, b) = T::with_bits(a.bits() & b.bits());
        fn xor_bits(a, b) = T::with_bits(a.bits() ^ b.bits());
        fn add_bits(a, b) = T::with_bits(a.bits().wrapping_add(b.bits()));
        fn shift_to_exponent(a) = T::with_bits(a.bits() << T::FRACTION_BITS);
        fn shift_from_exponent(a) = T::with_bits(a.bits() >> T::FRACTION_BITS);
    }

    #[inline(always)]
    fn any(self, mask: [T; N]) -> bool {
        mask.iter().any(|lane| lane.bits() != 0)
    }

    #[inline(always)]
    fn mask_to_bits(self, mask: [T; N]) -> u32 {
        (0..N).fold(0, |bits, lane| {
            bits | (mask[lane].bits() as u32 & (1 << lane))
        })
    }

    #[inline(always)]
    fn mask_from_bits(self, bits: u32, first: usize) -> [T; N] {
        std::array::from_fn(|lane| mask(bits & (1 << (first + lane)) != 0))
    }
}
