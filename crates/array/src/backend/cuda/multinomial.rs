//! Drawing classes by their weights.

use ndspace_arena::Result;
use ndspace_ops::DType;

use super::{Cuda, CudaKernel, Lanes, LaunchGrid, Parameter};
use crate::backend::{
    ScratchView,
    multinomial::{CheckWeightsCall, SearchSumsCall},
};

impl CudaKernel for CheckWeightsCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, largest) = (self.weights, Parameter::float(DType::F64, self.largest()));
        let rows = Lanes::cut([x.len() / x.columns(), x.columns(), 1], size_of::<u32>());
        rows.fold(cuda, |rows, from, to| {
            cuda.0.checking(|fault| {
                let parameters = parameters![rows, self.needed, largest, x, from, to, fault];
                cuda.launch("check_weights", x.dtype(), rows.grid(), parameters)
            })
        })
    }
}

impl CudaKernel for SearchSumsCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let Self { sums, shares, out } = self;
        let count = shares.len();
        let parameters = parameters![count, sums.columns(), shares.columns(), sums, shares, out];
        cuda.launch(
            "search_sums",
            DType::F64,
            LaunchGrid::each(count),
            parameters,
        )
    }
}
