//! Reductions. A long one takes two passes, through the GPU's scratch memory.

use ndspace_arena::Result;
use ndspace_cuda::{Grid, Scratch, THREADS, arguments};
use ndspace_ops::{Number, Reduce};

use super::{Cuda, Walk, launch, start, target};
use crate::{
    Array,
    backend::Output,
    geometry::{Layout, Shape},
};

/// Work is not split into shares of fewer values than this per thread.
const LEAST_SHARE: usize = 16;
const MOST_PARTS: usize = 1024;

/// How many threads reduce each of the columns of `[len, inner]`.
pub(super) fn team_size(len: usize, inner: usize) -> u32 {
    // A block reads up to a warp's width of neighbouring columns at once.
    let columns = inner.clamp(1, 32).next_power_of_two();
    Grid::team_size(len).min((THREADS / columns) as u32)
}

impl Cuda {
    /// Folds the elements of `a`, or their products with those of `b`.
    #[inline(never)]
    pub(super) fn fold_all<T: Number>(
        &self,
        how: Reduce,
        a: &Array<'_, T>,
        b: Option<&Array<'_, T>>,
    ) -> Result<T> {
        let layouts = match b {
            Some(b) => [a.layout, b.layout],
            None => [a.layout.in_memory_order(); 2],
        };
        let walk = Walk::new(
            layouts[0].shape(),
            [Some(&layouts[0]), Some(&layouts[1]), None, None],
        );
        let parts = walk
            .count
            .div_ceil(THREADS * LEAST_SHARE)
            .clamp(1, MOST_PARTS);
        let (how, none) = (how as u32, super::Address::NULL);
        let scratch = self.0.scratch()?;
        let (result, partials) = (scratch.address(), scratch.address().offset::<T>(1));
        // SAFETY: see the parent module. The scratch holds a result and `MOST_PARTS` partial ones.
        unsafe {
            let first_pass = if parts > 1 { partials } else { result };
            launch!(self, fold::<T>(how, walk, start(a), b.map_or(none, start), first_pass) on Grid(parts))?;
            if parts > 1 {
                let row = Layout::row_major(&Shape::new("fold", &[parts])?);
                let walk = Walk::new(row.shape(), [Some(&row), None, None, None]);
                launch!(self, fold::<T>(how, walk, partials, none, result) on Grid(1))?;
            }
            self.value_at(result)
        }
    }

    #[inline(never)]
    pub(super) fn reduce_axis<T: Number>(
        &self,
        how: Reduce,
        x: &Array<'_, T>,
        [outer, len, inner]: [usize; 3],
        out: Output<'_, T>,
    ) -> Result<()> {
        let room = Scratch::BYTES / size_of::<T>() / (outer * inner).max(1);
        let parts = (len / (team_size(len, inner) as usize * LEAST_SHARE))
            .min(room)
            .min(MOST_PARTS);
        // SAFETY: see the parent module. `room` is how many parts the scratch holds.
        unsafe {
            let pass = |from, len, parts, to| {
                let team = team_size(len, inner);
                launch!(self, reduce::<T>(how as u32, outer, len, inner, parts, team, from, to)
                    on Grid::teams(outer * parts * inner, team))
            };
            if parts <= 1 {
                return pass(start(x), len, 1, target(out));
            }
            let scratch = self.0.scratch()?;
            pass(start(x), len, parts, scratch.address())?;
            pass(scratch.address(), parts, 1, target(out))
        }
    }
}

const _: () = assert!((1 + MOST_PARTS) * size_of::<f64>() <= Scratch::BYTES);
