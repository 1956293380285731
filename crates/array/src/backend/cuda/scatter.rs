//! Adding by index, in the CPU's order. Sorting the picks by their index lets each sum have a thread of
//! its own. The kernels check each index.

use ndspace_arena::Result;
use ndspace_ops::DType;

use super::{Cuda, CudaKernel, LaunchGrid, Parameter, sort::MergeSort, summed_as};
use crate::backend::{
    Output, PlainView, ScratchSize, ScratchView, along_axis::ScatterAlongCall,
    gather::ScatterAddCall,
};

/// A thread adds this many picks in less time than a sort takes.
const FEW_PICKS: usize = 16;
/// This many threads fill a chip.
const MANY_THREADS: usize = 1 << 16;
/// From this many picks for each sum on, it is worth a block.
const CROWDED: usize = 64;

/// `Scatter` in `scatter.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Scatter {
    dims: [usize; 3],
    picks: usize,
    is_shared: usize,
}

impl Scatter {
    fn new(dims: [usize; 3], picks: usize, is_shared: bool) -> Self {
        let is_shared = is_shared.into();
        Self {
            dims,
            picks,
            is_shared,
        }
    }

    /// The sort of the indices, unless a thread for each lane of `x` will do.
    fn sort(&self, x: PlainView<'_>) -> Option<MergeSort> {
        let ([outer, _, inner], picks) = (self.dims, self.picks);
        let pays = picks > FEW_PICKS && (1..MANY_THREADS).contains(&(x.len() / picks));
        let dims = match self.is_shared {
            0 => [outer, picks, inner],
            _ => [1, picks, 1],
        };
        (pays && u32::try_from(picks).is_ok()).then(|| MergeSort::new(dims, DType::U32, picks))
    }

    fn scratch(&self, x: PlainView<'_>) -> ScratchSize {
        (self.sort(x)).map_or(ScratchSize::NONE, |sort| sort.scratch(true))
    }

    fn queue(
        &self,
        cuda: Cuda,
        [indices, x]: [PlainView<'_>; 2],
        out: Output<'_>,
        scratch: ScratchView<'_>,
    ) -> Result<()> {
        let (kernel, grid, picks) = if let Some(sort) = self.sort(x) {
            let sorted = sort.queue(cuda, indices, false, scratch, None)?;
            match (1..MANY_THREADS).contains(&out.len()) && x.len() / out.len() >= CROWDED {
                true => ("scatter_bins", LaunchGrid(out.len()), sorted),
                false => ("scatter_picks", LaunchGrid::each(x.len()), sorted),
            }
        } else {
            let grid = LaunchGrid::each(x.len() / self.picks.max(1));
            ("scatter_lanes", grid, indices.address())
        };
        cuda.0.checking(|fault| {
            let parameters = parameters![Parameter::of(self), picks, x, out, fault];
            cuda.launch(kernel, summed_as(x.dtype()), grid, parameters)
        })
    }
}

impl CudaKernel for ScatterAddCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(Scatter::new(self.dims, self.indices.len(), true).scratch(self.x))
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let scatter = Scatter::new(self.dims, self.indices.len(), true);
        scatter.queue(cuda, [self.indices, self.x], self.out, scratch)
    }
}

impl CudaKernel for ScatterAlongCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(Scatter::new(self.dims, self.picks, false).scratch(self.x))
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let scatter = Scatter::new(self.dims, self.picks, false);
        scatter.queue(cuda, [self.indices, self.x], self.out, scratch)
    }
}
