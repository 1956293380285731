//! Shares a kernel whose outputs can be cut by position.
//!
//! The threads get only ranges, and reach the kernel through a pointer. So one copy of
//! [`Team::for_each`] serves every such kernel and element type.
#![allow(unsafe_code)]

use std::ops::Range;
use std::slice;

use crate::{Dst, Team};

type SliceKernel<'a, T, const N: usize> = dyn Fn(Range<usize>, [&mut [T]; N]) + Sync + 'a;
type DstKernel<'a, T> = dyn Fn(Range<usize>, Dst<'_, T>) + Sync + 'a;

/// Cuts `outputs` at multiples of `unit`, and calls `kernel` once with each range and its piece of
/// each output. All that takes one thread about `cost` nanoseconds.
///
/// # Panics
/// If the outputs' lengths differ.
#[inline]
pub(crate) fn share_slices<T: Send, const N: usize>(
    cost: usize,
    unit: usize,
    outputs: [&mut [T]; N],
    kernel: &SliceKernel<'_, T, N>,
) {
    let len = outputs[0].len();
    assert!(outputs.iter().all(|output| output.len() == len));
    let starts = &Starts(outputs.map(<[T]>::as_mut_ptr));
    share_ranges(cost, len, unit, &|range| {
        // SAFETY: the outputs stay borrowed, and each range lies within them, overlaps no other
        // and comes once.
        let piece = |start: *mut T| unsafe {
            slice::from_raw_parts_mut(start.add(range.start), range.len())
        };
        kernel(range.clone(), starts.0.map(piece));
    });
}

/// [`share_slices`] for one output, which may hold values.
#[inline]
pub(crate) fn share_dst<T: Send>(
    cost: usize,
    unit: usize,
    out: Dst<'_, T>,
    kernel: &DstKernel<'_, T>,
) {
    match out {
        Dst::Uninit(out) => share_slices(cost, unit, [out], &|range, [out]| {
            kernel(range, Dst::Uninit(out))
        }),
        Dst::Init(out) => share_slices(cost, unit, [out], &|range, [out]| {
            kernel(range, Dst::Init(out))
        }),
    }
}

#[inline(never)]
fn share_ranges(cost: usize, len: usize, unit: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let team = Team::gather::<u8>(cost, 0);
    let ranges = team.ranges(len, unit);
    team.for_each(ranges, work);
}

struct Starts<T, const N: usize>([*mut T; N]);

// SAFETY: it stands for exclusive borrows, and no two threads are given the same element.
unsafe impl<T: Send, const N: usize> Sync for Starts<T, N> {}
