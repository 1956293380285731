//! Moves values between planes, where each channel is contiguous, and cells, where one vector
//! holds one pixel of several channels.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::Out;
use super::plan::PaddedLayout;
use crate::operand::assume_init;
use crate::simd::{FloatSimd, MAX_LANES, Vector, enter};
use crate::{Dst, Element};

/// Evenly spaced planes in a slice, one for each of the first `count` lanes.
#[derive(Clone, Copy)]
pub(super) struct Planes {
    pub first: usize,
    pub pitch: usize,
    pub count: usize,
}

impl Planes {
    /// The same planes, `distance` elements on.
    pub(super) fn skip(self, distance: usize) -> Self {
        Self {
            first: self.first + distance,
            ..self
        }
    }

    /// Panics unless `len` pixels, at least one, lie within both slices.
    #[inline(always)]
    fn check<S: FloatSimd>(self, len: usize, planes_len: usize, step: usize, cells_len: usize) {
        let end = |first: usize, count: usize, pitch: usize, len: usize| {
            let last = (count - 1).saturating_mul(pitch).saturating_add(first);
            last.saturating_add(len)
        };
        assert!(
            (1..=S::LANES).contains(&self.count)
                && end(self.first, self.count, self.pitch, len) <= planes_len
                && end(0, len, step, S::LANES) <= cells_len
        );
    }
}

/// Calls `square(first, pixels)` for squares that cover `0..len`. The last whole one may overlap
/// its neighbour, which is cheaper than a partial one.
#[inline(always)]
fn for_each_square<S: FloatSimd>(len: usize, mut square: impl FnMut(usize, usize)) {
    if len < S::LANES {
        return square(0, len);
    }
    for index in 0..len.div_ceil(S::LANES) {
        square((index * S::LANES).min(len - S::LANES), S::LANES);
    }
}

/// Copies `len` pixels of `planes` to cells that lie `step` apart. Spare lanes become 0.
pub(super) fn interleave<S: FloatSimd>(
    (from, planes): (&[S::Scalar], Planes),
    len: usize,
    (to, step): (&mut [S::Scalar], usize),
) {
    if len == 0 {
        return;
    }
    let cpu = S::new();
    planes.check::<S>(len, from.len(), step, to.len());
    let (from, to) = (from[planes.first..].as_ptr(), to.as_mut_ptr());
    enter!(S, cpu, {
        let (zero, Planes { pitch, count, .. }) = (Vector::zero(cpu), planes);
        for_each_square::<S>(
            len,
            #[inline(always)]
            move |first, pixels| {
                let mut square = [zero; MAX_LANES];
                for (lane, row) in square[..S::LANES].iter_mut().enumerate() {
                    if lane < count {
                        // SAFETY: these pixels of this plane were checked.
                        *row = unsafe { zero.load(from.add(lane * pitch + first), pixels) };
                    }
                }
                Vector::transpose(&mut square);
                for (pixel, cell) in square[..S::LANES].iter().enumerate() {
                    if pixel < pixels {
                        // SAFETY: this cell was checked.
                        unsafe { cell.store(to.add((first + pixel) * step), S::LANES) };
                    }
                }
            },
        );
    });
}

/// Copies `len` cells that lie `step` apart to `planes`.
pub(super) fn spread<S: FloatSimd>(
    (from, step): (&[S::Scalar], usize),
    len: usize,
    (mut to, planes): (Dst<'_, S::Scalar>, Planes),
) {
    if len == 0 {
        return;
    }
    planes.check::<S>(len, to.len(), step, from.len());
    let cpu = S::new();
    let (from, to) = (from.as_ptr(), to.as_mut_ptr().wrapping_add(planes.first));
    enter!(S, cpu, {
        let (zero, Planes { pitch, count, .. }) = (Vector::zero(cpu), planes);
        for_each_square::<S>(
            len,
            #[inline(always)]
            move |first, pixels| {
                let mut square = [zero; MAX_LANES];
                for (pixel, cell) in square[..S::LANES].iter_mut().enumerate() {
                    if pixel < pixels {
                        // SAFETY: this cell was checked.
                        *cell = unsafe { zero.load(from.add((first + pixel) * step), S::LANES) };
                    }
                }
                Vector::transpose(&mut square);
                for (lane, row) in square[..S::LANES].iter().enumerate() {
                    if lane < count {
                        // SAFETY: these pixels of this plane were checked.
                        unsafe { row.store(to.add(lane * pitch + first), pixels) };
                    }
                }
            },
        );
    });
}

/// [`interleave`]s whole planes to their place inside the padding of `stage`.
pub(super) fn interleave_rows<S: FloatSimd>(
    (from, planes): (&[S::Scalar], Planes),
    stage: &PaddedLayout,
    to: &mut [S::Scalar],
) {
    for [pixel, place, len] in stage.runs() {
        interleave::<S>(
            (from, planes.skip(pixel)),
            len,
            (&mut to[place..], S::LANES),
        );
    }
}

/// Copies a plane to its place inside the padding of `stage`. Rows are too short to repay a call each.
pub(super) fn copy_rows<S: FloatSimd>(
    from: &[S::Scalar],
    stage: &PaddedLayout,
    to: &mut [S::Scalar],
) {
    let cpu = S::new();
    enter!(S, cpu, {
        for [source, target, len] in stage.runs() {
            let (from, to) = (&from[source..][..len], &mut to[target..][..len]);
            for_each_square::<S>(
                len,
                #[inline(always)]
                |first, len| {
                    Vector::zero(cpu)
                        .read(&from[first..][..len])
                        .write(&mut to[first..][..len])
                },
            );
        }
    });
}

/// `memory`, filled with zeros.
pub(crate) fn zeroed<T: Element>(memory: Out<'_, T>) -> &mut [T] {
    memory.fill(MaybeUninit::new(T::ZERO));
    // SAFETY: every element is initialised now.
    unsafe { assume_init(memory) }
}

/// The scratch that [`carve`] needs for parts of these lengths.
pub(super) fn room(lens: &[usize]) -> usize {
    let padded = |len: &usize| len.div_ceil(MAX_LANES).saturating_mul(MAX_LANES);
    lens.iter().map(padded).fold(0, usize::saturating_add)
}

/// Cuts `scratch` into parts full of zeros, each as well aligned as the whole.
pub(super) fn carve<T: Element, const N: usize>(
    scratch: Out<'_, T>,
    lens: [usize; N],
) -> [&mut [T]; N] {
    assert!(scratch.len() >= room(&lens), "the scratch is too short");
    let mut rest = zeroed(&mut scratch[..room(&lens)]);
    lens.map(|len| {
        rest.split_off_mut(..room(&[len]))
            .expect("the lengths add up")
    })
}
