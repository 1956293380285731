use super::{Layout, MAX_RANK, Shape};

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
    longest: usize,
    done: bool,
}

impl<const N: usize> Runs<N> {
    /// Each layout must broadcast to `shape`. `None` stands still at position 0.
    pub(crate) fn new(shape: &Shape, layouts: [Option<&Layout>; N]) -> Self {
        let given = layouts.map(|l| l.map_or([0; MAX_RANK], |l| l.strides_within(shape.len())));
        let (mut dims, mut strides) = ([1; MAX_RANK], [[0isize; N]; MAX_RANK]);
        let mut rank = 0;
        for (axis, &dim) in shape.iter().enumerate().rev().filter(|(_, dim)| **dim != 1) {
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
            longest: usize::MAX,
            done: shape.size() == 0,
        }
    }

    /// Cuts runs to at most `len` elements.
    pub(crate) fn at_most(self, len: usize) -> Self {
        Self {
            longest: len,
            ..self
        }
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
        for (start, stride) in self.starts.iter_mut().zip(self.strides[axis]) {
            *start = start.wrapping_add_signed(stride * steps);
        }
    }

    /// `next`, for a loop that is hot enough to have its own copy.
    #[inline(always)]
    pub(crate) fn advance(&mut self) -> Option<[StridedRun; N]> {
        if self.done {
            return None;
        }
        let len = (self.dims[0] - self.index[0]).min(self.longest);
        let runs = std::array::from_fn(|i| StridedRun {
            start: self.starts[i],
            step: self.strides[0][i],
            len,
        });
        if self.index[0] + len < self.dims[0] {
            self.move_along(0, len as isize);
            return Some(runs);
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
