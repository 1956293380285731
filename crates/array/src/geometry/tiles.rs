use std::ops::Range;

use ndspace_ops::Positions;

use super::{Layout, MAX_RANK, Runs};

/// A cut axis is cut at multiples of this, so that runs are whole vectors.
const UNIT: usize = 16;

/// Walks `N` layouts together in blocks that span several axes.
pub(crate) struct Tiles<const N: usize> {
    /// Merged axes, the innermost first.
    dims: [usize; MAX_RANK],
    origins: [Positions; N],
    /// The lengths of a block that meets no edge.
    extents: [usize; MAX_RANK],
    index: [usize; MAX_RANK],
    done: bool,
}

/// One tile of one layout.
#[derive(Clone, Copy)]
pub(crate) struct StridedBlock {
    /// The innermost first.
    pub(crate) lens: [usize; MAX_RANK],
    pub(crate) positions: Positions,
}

impl<const N: usize> Tiles<N> {
    /// Tiles of at most `room` elements, for a walk that has not begun. Each has a run of about
    /// `side` elements along the memory of every layout, so a `side` of 1 keeps the walk's order.
    pub(crate) fn new(runs: &Runs<N>, room: usize, side: usize) -> Self {
        let (dims, origins) = runs.whole();
        let mut extents = [1; MAX_RANK];
        if dims.iter().product::<usize>() <= room {
            extents = dims;
        } else {
            for origin in &origins {
                reserve(&mut extents, &dims, &origin.strides, side, room / UNIT);
            }
            grow(&mut extents, &dims, room);
        }
        Self {
            dims,
            origins,
            extents,
            index: [0; MAX_RANK],
            done: runs.is_done(),
        }
    }

    /// Whether each tile begins where the last ended, in the order of the walk.
    pub(crate) fn keep_order(&self) -> bool {
        let whole = (self.extents.iter().zip(&self.dims)).take_while(|(extent, dim)| extent == dim);
        (self.extents.iter().skip(whole.count() + 1)).all(|&extent| extent == 1)
    }

    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.done
    }

    /// The current tile of layout `n`.
    #[inline]
    pub(crate) fn block(&self, n: usize) -> StridedBlock {
        let (mut lens, mut positions) = (self.extents, self.origins[n]);
        for (axis, len) in lens.iter_mut().enumerate() {
            *len = (self.dims[axis] - self.index[axis]).min(*len);
            let skipped = self.index[axis] as isize * positions.strides[axis];
            positions.start = positions.start.wrapping_add_signed(skipped);
        }
        StridedBlock { lens, positions }
    }

    #[inline]
    pub(crate) fn advance(&mut self) {
        for axis in 0..MAX_RANK {
            self.index[axis] += self.extents[axis];
            if self.index[axis] < self.dims[axis] {
                return;
            }
            self.index[axis] = 0;
        }
        self.done = true;
    }
}

/// Gives a tile `side` elements along the axes whose strides are shorter than the innermost one's,
/// while it has no more than `room`.
fn reserve(
    extents: &mut [usize; MAX_RANK],
    dims: &[usize; MAX_RANK],
    strides: &[isize; MAX_RANK],
    side: usize,
    room: usize,
) {
    let (mut run, mut last) = (1, 0);
    while run < side {
        let is_next = |&axis: &usize| (last + 1..strides[0].abs()).contains(&strides[axis].abs());
        let nearer = (1..MAX_RANK).filter(is_next);
        let Some(axis) = nearer.min_by_key(|&axis| strides[axis].abs()) else {
            return;
        };
        let others = extents.iter().product::<usize>() / extents[axis];
        let wanted = side.div_ceil(run).min(dims[axis]).min(room / others);
        extents[axis] = extents[axis].max(wanted);
        (run, last) = (run * dims[axis], strides[axis].abs());
    }
}

/// Lengthens a tile, from the innermost axis outwards, until it fills `room`.
fn grow(extents: &mut [usize; MAX_RANK], dims: &[usize; MAX_RANK], room: usize) {
    for (axis, &dim) in dims.iter().enumerate() {
        let most = room / (extents.iter().product::<usize>() / extents[axis]);
        if most < dim {
            // Equal parts leave no sliver at the end.
            let unit = if most < UNIT { 1 } else { UNIT };
            let parts = dim.div_ceil(most / unit * unit);
            extents[axis] = dim.div_ceil(parts).next_multiple_of(unit);
            return;
        }
        extents[axis] = dim;
    }
}

impl StridedBlock {
    /// All of a layout, with no axes merged.
    pub(crate) fn of(layout: &Layout) -> Self {
        let (mut lens, mut strides) = ([1; MAX_RANK], [0; MAX_RANK]);
        for (axis, own) in (0..layout.shape().len()).rev().enumerate() {
            (lens[axis], strides[axis]) = (layout.shape()[own], layout.strides()[own]);
        }
        let start = layout.offset();
        let positions = Positions { start, strides };
        Self { lens, positions }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len_of(0..MAX_RANK)
    }

    /// The product of the lengths of `axes`.
    #[inline]
    pub(crate) fn len_of(&self, axes: Range<usize>) -> usize {
        let mut len = 1;
        for axis in axes {
            len *= self.lens[axis];
        }
        len
    }

    /// The last axis before `end` that is longer than 1, or else the first.
    pub(crate) fn outermost_below(&self, end: usize) -> usize {
        self.lens[..end]
            .iter()
            .rposition(|&len| len > 1)
            .unwrap_or(0)
    }

    /// The part with `range` along `axis`.
    #[inline]
    pub(crate) fn cut(mut self, axis: usize, range: Range<usize>) -> Self {
        let Positions { start, strides } = &mut self.positions;
        *start = start.wrapping_add_signed(range.start as isize * strides[axis]);
        self.lens[axis] = range.len();
        self
    }

    /// Where the run along the innermost axis that has this number begins.
    pub(crate) fn start_of_run(&self, mut number: usize) -> usize {
        let Positions { mut start, strides } = self.positions;
        let mut axis = 1;
        while number > 0 {
            start = start.wrapping_add_signed((number % self.lens[axis]) as isize * strides[axis]);
            (number, axis) = (number / self.lens[axis], axis + 1);
        }
        start
    }

    /// The positions, if they follow one another.
    #[inline]
    pub(crate) fn range(&self) -> Option<Range<usize>> {
        let mut size = 1;
        for axis in 0..MAX_RANK {
            if self.lens[axis] > 1 && self.positions.strides[axis] != size as isize {
                return None;
            }
            size *= self.lens[axis];
        }
        Some(self.positions.start..self.positions.start + size)
    }

    /// Whether all elements are at one position.
    #[inline]
    pub(crate) fn repeats(&self) -> bool {
        (0..MAX_RANK).all(|axis| self.lens[axis] == 1 || self.positions.strides[axis] == 0)
    }

    /// One past the highest position.
    pub(crate) fn end(&self) -> usize {
        let mut end = self.positions.start + 1;
        for axis in 0..MAX_RANK {
            end += (self.lens[axis] - 1) * self.positions.strides[axis].max(0) as usize;
        }
        end
    }
}
