use ndspace_ops::Positions;

use super::{Layout, MAX_RANK, Shape, StridedBlock};

/// Evenly spaced positions in one buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StridedRun {
    pub(crate) start: usize,
    pub(crate) step: isize,
    pub(crate) len: usize,
}

impl StridedRun {
    #[inline]
    pub(crate) fn at(self, i: usize) -> usize {
        self.start.wrapping_add_signed(self.step * i as isize)
    }

    #[inline]
    pub(crate) fn range(self) -> std::ops::Range<usize> {
        self.start..self.start + self.len
    }
}

/// Walks `N` layouts together in row-major order, in the longest runs that all of them allow.
#[derive(Clone, Debug)]
pub(crate) struct Runs<const N: usize> {
    /// Merged axes, the innermost first.
    dims: [usize; MAX_RANK],
    strides: [[isize; N]; MAX_RANK],
    index: [usize; MAX_RANK],
    starts: [usize; N],
    done: bool,
}

impl<const N: usize> Runs<N> {
    /// Each layout must broadcast to `shape`. `None` stands still at position 0.
    pub(crate) fn new(shape: &Shape, layouts: [Option<&Layout>; N]) -> Self {
        Self::ordered(shape, layouts, &std::array::from_fn(|axis| axis))
    }

    /// As `new`, with the axes taken in `order`, the outermost first.
    pub(crate) fn ordered(
        shape: &Shape,
        layouts: [Option<&Layout>; N],
        order: &[usize; MAX_RANK],
    ) -> Self {
        let given = layouts.map(|l| l.map_or([0; MAX_RANK], |l| l.strides_within(shape.len())));
        let (mut dims, mut strides) = ([1; MAX_RANK], [[0isize; N]; MAX_RANK]);
        let mut rank = 0;
        let axes = order[..shape.len()].iter().map(|&axis| (axis, shape[axis]));
        for (axis, dim) in axes.rev().filter(|&(_, dim)| dim != 1) {
            let steps: [isize; N] = std::array::from_fn(|i| given[i][axis]);
            if rank > 0
                && steps == strides[rank - 1].map(|s| s.wrapping_mul(dims[rank - 1] as isize))
            {
                dims[rank - 1] *= dim;
            } else {
                (dims[rank], strides[rank]) = (dim, steps);
                rank += 1;
            }
        }
        if rank == 0 {
            strides[0] = [1; N];
        }
        let starts = layouts.map(|layout| layout.map_or(0, Layout::offset));
        Self {
            dims,
            strides,
            index: [0; MAX_RANK],
            starts,
            done: shape.size() == 0,
        }
    }

    /// The merged axes, the innermost first, and where each layout stands now.
    #[inline]
    pub(crate) fn whole(&self) -> ([usize; MAX_RANK], [Positions; N]) {
        let positions = std::array::from_fn(|i| Positions {
            start: self.starts[i],
            strides: std::array::from_fn(|axis| self.strides[axis][i]),
        });
        (self.dims, positions)
    }

    /// The length of a whole run.
    pub(crate) fn run_len(&self) -> usize {
        self.dims[0]
    }

    /// Whether each layout either goes on from one run to the next, or repeats its first, as the row
    /// of a bias does.
    pub(crate) fn only_repeat_runs(&self) -> bool {
        let [steps, strides, ..] = &self.strides;
        let len = self.dims[0] as isize;
        self.dims[2] == 1 && (0..N).all(|i| strides[i] == 0 || strides[i] == steps[i] * len)
    }

    pub(super) fn is_done(&self) -> bool {
        self.done
    }

    /// The next few runs as one block of at most `most` elements, if two or more fit.
    pub(crate) fn advance_block(&mut self, most: usize) -> Option<[StridedBlock; N]> {
        if self.done || self.index[0] > 0 || most / 2 < self.dims[0] {
            return None;
        }
        let (mut lens, positions) = self.whole();
        lens[1] = (most / lens[0]).min(lens[1] - self.index[1]);
        lens[2..].fill(1);
        if lens[1] < 2 {
            return None;
        }
        self.move_along(1, lens[1] as isize - 1);
        self.advance();
        Some(positions.map(|positions| StridedBlock { lens, positions }))
    }

    /// Skips the first `count` elements, of more than that, before the walk has begun.
    pub(crate) fn starting_at(mut self, mut count: usize) -> Self {
        for axis in 0..MAX_RANK {
            self.move_along(axis, (count % self.dims[axis]) as isize);
            count /= self.dims[axis];
        }
        self
    }

    /// The lengths of the merged axes, the innermost first, and each layout's stride along them.
    #[cfg(feature = "cuda")]
    pub(crate) fn axes(&self) -> ([usize; MAX_RANK], [[isize; N]; MAX_RANK]) {
        (self.dims, self.strides)
    }

    /// The step that every run of each layout has.
    pub(crate) fn steps(&self) -> [isize; N] {
        self.strides[0]
    }

    #[inline(always)]
    fn move_along(&mut self, axis: usize, steps: isize) {
        self.index[axis] = self.index[axis].wrapping_add_signed(steps);
        for (i, start) in self.starts.iter_mut().enumerate() {
            *start = start.wrapping_add_signed(self.strides[axis][i] * steps);
        }
    }

    /// `next`, for a loop that is hot enough to have its own copy.
    #[inline(always)]
    pub(crate) fn advance(&mut self) -> Option<[StridedRun; N]> {
        if self.done {
            return None;
        }
        let len = self.dims[0] - self.index[0];
        let mut runs = [StridedRun {
            start: 0,
            step: 0,
            len,
        }; N];
        for (i, run) in runs.iter_mut().enumerate() {
            (run.start, run.step) = (self.starts[i], self.strides[0][i]);
        }
        if self.index[0] > 0 {
            self.move_along(0, -(self.index[0] as isize));
        }
        for axis in 1..MAX_RANK {
            if self.index[axis] + 1 < self.dims[axis] {
                self.move_along(axis, 1);
                return Some(runs);
            }
            self.move_along(axis, -(self.index[axis] as isize));
        }
        self.done = true;
        Some(runs)
    }
}

impl<const N: usize> Iterator for Runs<N> {
    type Item = [StridedRun; N];

    fn next(&mut self) -> Option<[StridedRun; N]> {
        self.advance()
    }
}
