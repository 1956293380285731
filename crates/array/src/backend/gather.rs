//! Picking rows by index, and adding to them. An index out of range is an error.

use std::ops::Range;

use ndspace_arena::Result;
use ndspace_ops::{Binary, Dst, Formula, Number, Src, take_rows};

use super::{CpuKernel, Output, PlainView, ScratchView};
use crate::bail;

/// `out[o, i, k] = x[o, indices[i], k]`.
pub(crate) struct GatherCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) indices: PlainView<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for GatherCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let (x, indices) = (self.x.elements().as_bits(), self.indices.values());
        let (dims, out) = (self.dims, self.out.buffer.into_bits());
        let taken = with_bits!(x.dtype(), B => {
            let (slots, receipt) = out.slots();
            take_rows::<B>(x.values(), dims, indices, slots).map(|values| receipt.accept(values))
        });
        if taken.is_none() {
            in_range("take", indices, dims[1])?;
        }
        Ok(())
    }
}

/// `out[o, indices[i], k] += x[o, i, k]`, in the order of `i`. `dims` describes `out`, which exists.
pub(crate) struct ScatterAddCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) dims: [usize; 3],
    pub(crate) indices: PlainView<'a>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for ScatterAddCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let (picks, x) = (Picks::new(self.dims, self.indices.values())?, self.x);
        with_number!(x.dtype(), T => scatter_add::<T>(&picks, x.values(), self.out.values()));
        Ok(())
    }
}

fn scatter_add<T: Number>(picks: &Picks<'_>, x: &[T], out: &mut [T]) {
    picks.for_each(|picked, row| {
        Binary::Add.run([Src::Dst, Src::Slice(&x[row])], Dst::Init(&mut out[picked]));
    });
}

/// `indices`, if each is below `len`.
pub(super) fn in_range<'a>(op: &str, indices: &'a [u32], len: usize) -> Result<&'a [u32]> {
    let Ok(limit) = u32::try_from(len) else {
        return Ok(indices);
    };
    // Without an early exit, the first pass is vectorised.
    if indices
        .iter()
        .fold(false, |bad, &index| bad | (index >= limit))
        && let Some(at) = indices.iter().position(|&index| index >= limit)
    {
        bail!(
            Index,
            "{op}: index {} at position {at} is out of range for an axis of length {len}",
            indices[at]
        );
    }
    Ok(indices)
}

/// The rows that `indices` picks from `[outer, len, inner]`.
struct Picks<'a> {
    outer: usize,
    len: usize,
    inner: usize,
    indices: &'a [u32],
}

impl<'a> Picks<'a> {
    fn new([outer, len, inner]: [usize; 3], indices: &'a [u32]) -> Result<Self> {
        in_range("take", indices, len)?;
        // An empty array's other axes may be of any length.
        let is_empty = indices.is_empty() || inner == 0;
        Ok(Self {
            outer: if is_empty { 0 } else { outer },
            len,
            inner,
            indices,
        })
    }

    /// Gives `visit` the positions of each picked row, and those of its place among the picks.
    fn for_each(&self, mut visit: impl FnMut(Range<usize>, Range<usize>)) {
        let mut next = 0;
        for o in 0..self.outer {
            for &index in self.indices {
                let start = (o * self.len + index as usize) * self.inner;
                visit(start..start + self.inner, next..next + self.inner);
                next += self.inner;
            }
        }
    }
}
