//! Picking and adding with an index for each element. An index out of range is an error.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ndspace_arena::Result;
use ndspace_ops::{Element, Summand};

use super::{CpuKernel, Output, PlainView, ScratchView, gather::in_range, lanes::share_rows};

/// Runs `kernel`, which skips each index that is not below `len` and raises the flag. That spares
/// good indices a pass of their own.
fn checking(op: &str, indices: &[u32], len: usize, kernel: impl FnOnce(&AtomicBool)) -> Result<()> {
    let is_bad = AtomicBool::new(len == 0);
    kernel(&is_bad);
    if is_bad.into_inner() {
        in_range(op, indices, len)?;
    }
    Ok(())
}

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
        let (dims, picks, indices) = (self.dims, self.picks, self.indices.values());
        let (x, out) = (self.x.elements().as_bits(), self.out.elements().into_bits());
        checking("gather", indices, dims[1], |is_bad| {
            with_bits!(x.dtype(), B => gather::<B>(x.values(), dims, picks, indices, out.values(), is_bad));
        })
    }
}

fn gather<B: Element>(
    x: &[B],
    [_, len, inner]: [usize; 3],
    picks: usize,
    indices: &[u32],
    out: &mut [B],
    is_bad: &AtomicBool,
) {
    /// So many lanes repay finding their block for each pick.
    const MANY_LANES: usize = 32;
    // A row is one pick of many lanes, or all the picks of a few.
    let (width, per_block) = match inner >= MANY_LANES {
        true => (inner, picks),
        false => (picks * inner, 1),
    };
    share_rows(out.len(), out, width, move |row, out| {
        let o = if per_block > 1 { row / per_block } else { row };
        let block = &x[o * len * inner..][..len * inner];
        let pairs = out.iter_mut().zip(&indices[row * width..][..width]);
        let pick = |out: &mut B, at: usize| match block.get(at) {
            Some(&value) => *out = value,
            None => is_bad.store(true, Relaxed),
        };
        if inner == 1 {
            return pairs.for_each(|(out, &index)| pick(out, index as usize));
        }
        let mut lanes = LaneCursor { inner, next: 0 };
        pairs.for_each(|(out, &index)| pick(out, lanes.position(index)));
    });
}

/// Goes round the lanes of a block, as its indices do.
struct LaneCursor {
    inner: usize,
    next: usize,
}

impl LaneCursor {
    /// Where `index` lies in the next lane. It is past the block if the index is out of range.
    #[inline(always)]
    fn position(&mut self, index: u32) -> usize {
        let (lane, inner) = (self.next, self.inner);
        self.next = if lane + 1 == inner { 0 } else { lane + 1 };
        (index as usize).saturating_mul(inner).saturating_add(lane)
    }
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
        let indices = indices.values();
        checking("scatter_add", indices, dims[1], |is_bad| {
            with_number!(x.dtype(), T => scatter::<T>(x.values(), dims, picks, indices, out.values(), is_bad));
        })
    }
}

fn scatter<T: Summand>(
    x: &[T],
    [_, len, inner]: [usize; 3],
    picks: usize,
    indices: &[u32],
    out: &mut [T],
    is_bad: &AtomicBool,
) {
    let count = picks * inner;
    share_rows(x.len(), out, len * inner, move |o, block| {
        let pairs = indices[o * count..][..count]
            .iter()
            .zip(&x[o * count..][..count]);
        let mut add = |at: usize, x: T| match block.get_mut(at) {
            Some(sum) => *sum = sum.wrapping_plus(x),
            None => is_bad.store(true, Relaxed),
        };
        if inner == 1 {
            return pairs.for_each(|(&index, &x)| add(index as usize, x));
        }
        let mut lanes = LaneCursor { inner, next: 0 };
        pairs.for_each(|(&index, &x)| add(lanes.position(index), x));
    });
}
