//! Pairwise folds of contiguous values.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::Arithmetic;
use crate::simd::{MAX_LANES, Scalar, Simd, Vector, enter};

/// An associative way to combine values.
pub(crate) trait FoldOp {
    fn identity<T: Scalar>() -> T;
    fn combine<A: Arithmetic>(a: A, b: A) -> A;
}

macro_rules! folds {
    ($($name:ident $identity:ident $method:ident;)*) => {$(
        pub(crate) struct $name;

        impl FoldOp for $name {
            #[inline(always)]
            fn identity<T: Scalar>() -> T {
                T::$identity
            }
            #[inline(always)]
            fn combine<A: Arithmetic>(a: A, b: A) -> A {
                a.$method(b)
            }
        }
    )*};
}

folds! {
    Sum ZERO add;
    Max LOWEST maximum;
    Min HIGHEST minimum;
}

/// Independent accumulators, which hide the latency of an addition.
const CHAINS: usize = 4;
/// How many vectors are folded in order before the pairwise tree takes over.
const BLOCK_VECTORS: usize = 16 * CHAINS;

/// Folds `chunk(range)` over ranges of at most one vector that cover `0..len`, each once,
/// and leaves the result in every lane. Lanes past a range must hold the identity.
#[inline(always)]
pub(crate) fn fold_chunks<S: Simd, F: FoldOp>(
    cpu: S,
    len: usize,
    mut chunk: impl FnMut(Range<usize>) -> Vector<S>,
) -> Vector<S> {
    let identity = Vector::splat(cpu, F::identity());
    // A binary counter: `levels[i]` holds the fold of 2^i blocks while bit i of `blocks` is set.
    let levels = &mut [const { MaybeUninit::<Vector<S>>::uninit() }; usize::BITS as usize];
    let mut blocks = 0_usize;
    let mut at = 0;
    let mut total = loop {
        let end = len.min(at + BLOCK_VECTORS * S::LANES);
        let mut total = identity;
        if end - at >= CHAINS * S::LANES {
            let mut chains = [identity; CHAINS];

            while at + CHAINS * S::LANES <= end {
                for chain in &mut chains {
                    *chain = F::combine(*chain, chunk(at..at + S::LANES));
                    at += S::LANES;
                }
            }
            let [a, b, c, d] = chains;
            total = F::combine(F::combine(a, b), F::combine(c, d));
        }
        while at < end {
            let next = end.min(at + S::LANES);
            total = F::combine(total, chunk(at..next));
            at = next;
        }
        if at == len {
            break total;
        }
        let carries = blocks.trailing_ones() as usize;
        for level in &levels[..carries] {
            // SAFETY: the bit of this level is set, so it was written.
            total = F::combine(unsafe { level.assume_init() }, total);
        }
        levels[carries].write(total);
        blocks += 1;
    };
    while blocks != 0 {
        // SAFETY: as above.
        let level = unsafe { levels[blocks.trailing_zeros() as usize].assume_init() };
        total = F::combine(level, total);
        blocks &= blocks - 1;
    }
    total.across(
        #[inline(always)]
        |a, b| F::combine(a, b),
    )
}

/// Folds a slice, and leaves the result in every lane.
#[inline(always)]
pub(crate) fn fold_slice<S: Simd, F: FoldOp>(cpu: S, x: &[S::Scalar]) -> Vector<S> {
    let identity = Vector::splat(cpu, F::identity());
    fold_chunks::<S, F>(
        cpu,
        x.len(),
        #[inline(always)]
        |at| {
            // SAFETY: each range lies in `0..x.len()`. Checks would take longer than the fold.
            unsafe { identity.load(x.as_ptr().add(at.start), at.end - at.start) }
        },
    )
}

/// [`fold_slice`] as a call, so that kernels share one copy of it.
#[inline(always)]
pub(super) fn fold_row<S: Simd, F: FoldOp>(cpu: S, x: &[S::Scalar]) -> S::Scalar {
    enter!(S, cpu, fold_slice::<S, F>(cpu, x).first())
}

/// Folds rows of a few vectors, a vector of results at a time, and tells how many it did. The rows
/// share the steps across lanes, and get the bits that [`fold_slice`] would give them.
#[inline(always)]
pub(super) fn fold_short_rows<S: Simd, F: FoldOp>(
    cpu: S,
    x: &[S::Scalar],
    len: usize,
    out: &mut [MaybeUninit<S::Scalar>],
) -> usize {
    #[inline(always)]
    fn fold_pairs<S: Simd, F: FoldOp, const WIDTH: usize>(all: &mut [Vector<S>; MAX_LANES]) {
        if WIDTH < S::LANES {
            for pair in 0..S::LANES / WIDTH / 2 {
                let [even, odd] = all[2 * pair].exchange(all[2 * pair + 1], WIDTH);
                all[pair] = F::combine(even, odd);
            }
        }
    }

    if len >= CHAINS * S::LANES || out.len() < S::LANES {
        return 0;
    }
    assert_eq!(out.len().checked_mul(len), Some(x.len()));
    let done = out.len() / S::LANES * S::LANES;
    enter!(S, cpu, {
        let identity = Vector::splat(cpu, F::identity());
        for (group, out) in out.chunks_exact_mut(S::LANES).enumerate() {
            let mut all = [identity; MAX_LANES];
            let mut at = 0;
            while at < len {
                for (row, total) in all[..S::LANES].iter_mut().enumerate() {
                    let from = x.as_ptr().wrapping_add((group * S::LANES + row) * len + at);
                    // SAFETY: `x` has a row for each output, and the load ends with the row.
                    let values = unsafe { identity.load(from, len - at) };
                    *total = F::combine(*total, values);
                }
                at += S::LANES;
            }
            fold_pairs::<S, F, 1>(&mut all);
            fold_pairs::<S, F, 2>(&mut all);
            fold_pairs::<S, F, 4>(&mut all);
            fold_pairs::<S, F, 8>(&mut all);
            all[0].init(out);
        }
    });
    done
}
