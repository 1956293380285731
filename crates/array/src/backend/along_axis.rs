//! Picking and adding with an index for each element. An index out of range is an error.

use ndspace_arena::Result;
use ndspace_ops::Element;

use super::{
    CpuKernel, Output, PlainView, ScratchView,
    gather::in_range,
    lanes::{Summand, share_rows},
};

/// `out[o, i, k] = x[o, indices[o, i, k], k]`. `dims` describes `x`, and `out` exists.
pub(crate) struct GatherAlongCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) picks: usize,
    pub(crate) indices: PlainView<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for GatherAlongCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let indices = in_range("gather", self.indices.values(), self.dims[1])?;
        let (x, out) = (self.x.elements().as_bits(), self.out.elements().into_bits());
        with_bits!(x.dtype(), B => gather::<B>(x.values(), self.dims, self.picks, indices, out.values()));
        Ok(())
    }
}

fn gather<B: Element>(
    x: &[B],
    [_, len, inner]: [usize; 3],
    picks: usize,
    indices: &[u32],
    out: &mut [B],
) {
    // A row is all the picks of one lane, or one pick of many lanes.
    let (width, per_block, across) = if inner == 1 {
        (picks, 1, 0)
    } else {
        (inner, picks, 1)
    };
    share_rows(out.len(), out, width, |row, out| {
        let block = &x[row / per_block * len * inner..][..len * inner];
        for (k, (out, &index)) in out.iter_mut().zip(&indices[row * width..]).enumerate() {
            *out = block[index as usize * inner + k * across];
        }
    });
}

/// `out[o, indices[o, i, k], k] += x[o, i, k]`, in the order of `i`. `dims` describes `out`, which exists.
pub(crate) struct ScatterAlongCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) picks: usize,
    pub(crate) indices: PlainView<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for ScatterAlongCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self {
            x,
            dims,
            picks,
            indices,
            out,
        } = self;
        let indices = in_range("scatter_add", indices.values(), dims[1])?;
        with_number!(x.dtype(), T => scatter::<T>(x.values(), dims, picks, indices, out.values()));
        Ok(())
    }
}

fn scatter<T: Summand>(
    x: &[T],
    [_, len, inner]: [usize; 3],
    picks: usize,
    indices: &[u32],
    out: &mut [T],
) {
    share_rows(x.len(), out, len * inner, |o, block| {
        let part = o * picks * inner..(o + 1) * picks * inner;
        let (x, indices) = (&x[part.clone()], &indices[part]);
        let mut add = |at: usize, x: T| block[at] = block[at].plus(x);
        if inner == 1 {
            return (indices.iter().zip(x)).for_each(|(&index, &x)| add(index as usize, x));
        }
        for (indices, x) in indices.chunks_exact(inner).zip(x.chunks_exact(inner)) {
            for (k, (&index, &x)) in indices.iter().zip(x).enumerate() {
                add(index as usize * inner + k, x);
            }
        }
    });
}
