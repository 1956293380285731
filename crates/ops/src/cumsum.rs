//! Running sums along one axis.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use crate::operand::assume_init;
use crate::share::share_slices;
use crate::{Element, Number};

/// How many neighbouring lanes are summed side by side.
const TILE: usize = 1024;
/// Fewer lanes than this take turns, each with its total in a register.
const FEW_LANES: usize = 8;
/// The length of such a turn. The processor overlaps the chains of additions of short ones.
const TURN: usize = 32;

/// A number that is added up one element at a time.
pub trait Summand: Number {
    /// The type of a running sum. That of `f32` is wider, since such a sum cannot be pairwise.
    type Total: Summand;

    /// The sum, which wraps for integers.
    fn wrapping_plus(self, other: Self) -> Self;
}

macro_rules! summands {
    ($($type:ty => $total:ty, $plus:path;)*) => {$(
        impl Summand for $type {
            type Total = $total;

            #[inline(always)]
            fn wrapping_plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    )*};
}
summands! {
    f32 => f64, std::ops::Add::add;
    f64 => f64, std::ops::Add::add;
    u8 => u8, u8::wrapping_add;
    i32 => i32, i32::wrapping_add;
    u32 => u32, u32::wrapping_add;
    i64 => i64, i64::wrapping_add;
}

/// The running sums along the middle axis of `[outer, len, inner]`, from its far end if `reverse`.
/// `x` has `strides`, and `out` is row-major.
///
/// # Panics
/// If a position is outside `x`, or `out` has another size than `dims`.
pub fn cumsum<'o, T: Summand>(
    x: &[T],
    dims @ [outer, len, inner]: [usize; 3],
    strides: [usize; 3],
    reverse: bool,
    out: &'o mut [MaybeUninit<T>],
) -> &'o mut [T] {
    let block = len.saturating_mul(inner);
    let size = outer.saturating_mul(block);
    assert_eq!(size, out.len(), "cumsum: the output does not fit {dims:?}");
    if size > 0 {
        let reach = |axis: usize| (dims[axis] - 1).saturating_mul(strides[axis]);
        let last = reach(0).saturating_add(reach(1)).saturating_add(reach(2));
        assert!(last < x.len(), "cumsum: the strides leave the input");
        let (first, sign) = if reverse { (len - 1, -1) } else { (0, 1) };
        share_slices(size, block, [&mut *out], &|range, [out]| {
            let mut totals = [MaybeUninit::uninit(); TILE];
            for (o, out) in (range.start / block..).zip(out.chunks_exact_mut(block)) {
                let lane = Lane {
                    from: x.as_ptr().wrapping_add(o * strides[0] + first * strides[1]),
                    to: out.as_mut_ptr().cast::<T>().wrapping_add(first * inner),
                    steps: [strides[1], inner].map(|step| (step as isize).wrapping_mul(sign)),
                    spacing: strides[2],
                };
                // SAFETY: the reach of `x` was checked, and `out` has `len` rows of `inner`.
                unsafe { sum_block(lane, len, inner, &mut totals) };
            }
        });
    }
    // SAFETY: the blocks cover the output, and each was written whole.
    unsafe { assume_init(out) }
}

/// A place in the input and in the output, and the way on from it.
#[derive(Clone, Copy)]
struct Lane<T> {
    from: *const T,
    to: *mut T,
    /// Along the axis, on each side.
    steps: [isize; 2],
    /// To the next lane of the input. Those of the output lie side by side.
    spacing: usize,
}

impl<T: Summand> Lane<T> {
    /// The place `i` further along the axis, in the lane `k` further on.
    #[inline(always)]
    fn at(self, i: usize, k: usize) -> Self {
        let from = self.from.wrapping_offset(i as isize * self.steps[0]);
        let to = self.to.wrapping_offset(i as isize * self.steps[1]);
        let (from, to) = (from.wrapping_add(k * self.spacing), to.wrapping_add(k));
        Self { from, to, ..self }
    }

    /// # Safety
    /// This place is readable in the input, and writable in the output.
    #[inline(always)]
    unsafe fn add_to(self, total: &mut T::Total) {
        // SAFETY: the terms are the same.
        unsafe {
            *total = total.wrapping_plus((*self.from).cast());
            self.to.write(total.cast());
        }
    }
}

/// # Safety
/// `len` places of `inner` lanes are readable in the input, and writable in the output.
#[inline(always)]
unsafe fn sum_block<T: Summand>(
    lane: Lane<T>,
    len: usize,
    inner: usize,
    totals: &mut [MaybeUninit<T::Total>; TILE],
) {
    let zero = T::Total::ZERO;
    // SAFETY: each `i` is below `len`, and each lane below `inner`. The totals are set before use.
    unsafe {
        if inner == 1 {
            let mut total = zero;
            for i in 0..len {
                lane.at(i, 0).add_to(&mut total);
            }
            return;
        }
        if inner < FEW_LANES {
            let (mut totals, mut start) = ([zero; FEW_LANES], 0);
            while start < len {
                let end = len.min(start + TURN);
                for (k, kept) in totals[..inner].iter_mut().enumerate() {
                    let mut total = *kept;
                    for i in start..end {
                        lane.at(i, k).add_to(&mut total);
                    }
                    *kept = total;
                }
                start = end;
            }
            return;
        }
        for first in (0..inner).step_by(TILE) {
            let totals = &mut totals[..TILE.min(inner - first)];
            totals.fill(MaybeUninit::new(zero));
            let totals = assume_init(totals);
            for i in 0..len {
                let row = lane.at(i, first);
                for (k, total) in totals.iter_mut().enumerate() {
                    row.at(0, k).add_to(total);
                }
            }
        }
    }
}
