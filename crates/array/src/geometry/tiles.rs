use std::ops::Range;

use ndspace_ops::Positions;

use super::{MAX_RANK, Runs};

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
pub(crate) struct Block {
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

impl<const N: usize> Iterator for Tiles<N> {
    type Item = [Block; N];

    #[inline]
    fn next(&mut self) -> Option<[Block; N]> {
        if self.done {
            return None;
        }
        let index = self.index;
        let lens = std::array::from_fn(|k| self.extents[k].min(self.dims[k] - index[k]));
        let blocks = self.origins.map(|mut positions| {
            for (i, stride) in index.into_iter().zip(positions.strides) {
                positions.start = positions.start.wrapping_add_signed(i as isize * stride);
            }
            Block { lens, positions }
        });
        self.done = (0..MAX_RANK).all(|axis| {
            let wraps = index[axis] + lens[axis] == self.dims[axis];
            self.index[axis] = if wraps { 0 } else { index[axis] + lens[axis] };
            wraps
        });
        Some(blocks)
    }
}

impl Block {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.lens.iter().product()
    }

    /// The positions, if they follow one another.
    #[inline]
    pub(crate) fn range(&self) -> Option<Range<usize>> {
        let mut size = 1;
        for (len, stride) in self.lens.into_iter().zip(self.positions.strides) {
            if len > 1 && stride != size as isize {
                return None;
            }
            size *= len;
        }
        Some(self.positions.start..self.positions.start + size)
    }

    /// Whether all elements are at one position.
    #[inline]
    pub(crate) fn repeats(&self) -> bool {
        (self.lens.iter().zip(self.positions.strides)).all(|(&len, stride)| len == 1 || stride == 0)
    }

    /// One past the highest position.
    pub(crate) fn end(&self) -> usize {
        let axes = self.lens.iter().zip(self.positions.strides);
        let reach = axes.map(|(&len, stride)| (len - 1) * stride.max(0) as usize);
        self.positions.start + reach.sum::<usize>() + 1
    }
}
