//! Running sums. Each part of a long lane starts from the totals of those before it.

use ndspace_arena::Result;

use super::{Cuda, CudaKernel, Lanes, summed_as};
use crate::backend::{ScratchView, cumsum::CumsumCall};

impl CudaKernel for CumsumCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, reverse, dtype) = (self.x, self.reverse, summed_as(self.x.dtype()));
        let lanes = &Lanes::cut(self.dims, size_of::<f64>());
        lanes.with_results(cuda, |totals| {
            if lanes.is_cut() {
                let parameters = parameters![lanes, reverse, x, totals];
                cuda.launch("cumsum_parts", dtype, lanes.grid(), parameters)?;
            }
            let parameters = parameters![lanes, reverse, x, totals, self.out];
            cuda.launch("cumsum", dtype, lanes.grid(), parameters)
        })
    }
}
