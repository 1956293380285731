//! Running sums. Each part of a long lane starts from the totals of those before it.

use ndspace_arena::Result;
use ndspace_ops::DType;

use super::{Address, Cuda, CudaKernel, Lanes, summed_as};
use crate::backend::{ScratchView, cumsum::CumsumCall};

impl CudaKernel for CumsumCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let operands = [self.x.address(), self.out.into_address()];
        launch_cumsum(cuda, self.x.dtype(), self.dims, self.reverse, operands)
    }
}

/// `x` may be `out`, since a thread of the last pass reads only the elements that it then writes.
pub(super) fn launch_cumsum(
    cuda: Cuda,
    dtype: DType,
    dims: [usize; 3],
    reverse: bool,
    [x, out]: [Address; 2],
) -> Result<()> {
    let (lanes, dtype) = (&Lanes::cut(dims, size_of::<f64>()), summed_as(dtype));
    lanes.with_results(cuda, |totals| {
        if lanes.is_cut() {
            let parameters = parameters![lanes, reverse, x, totals];
            cuda.launch("cumsum_parts", dtype, lanes.grid(), parameters)?;
        }
        let parameters = parameters![lanes, reverse, x, totals, out];
        cuda.launch("cumsum", dtype, lanes.grid(), parameters)
    })
}
