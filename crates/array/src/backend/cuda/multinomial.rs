//! Drawing classes by their weights.

use ndspace_arena::Result;
use ndspace_ops::DType;

use super::{Cuda, CudaKernel, LaunchGrid, Parameter, RowTeams};
use crate::backend::{
    ScratchView,
    multinomial::{CheckWeightsCall, SearchSumsCall},
};

impl CudaKernel for CheckWeightsCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, largest) = (self.weights, Parameter::float(DType::F64, self.largest()));
        let RowTeams {
            rows,
            cols,
            team,
            grid,
        } = RowTeams::new(x.len(), x.columns());
        cuda.0.checking(|fault| {
            let parameters = parameters![rows, cols, team, self.needed, largest, x, fault];
            cuda.launch("check_weights", x.dtype(), grid, parameters)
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
