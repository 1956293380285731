//! Drawing classes by their weights.

use ndspace_arena::Result;
use ndspace_ops::DType;

use super::{Cuda, CudaKernel, Lanes, LaunchGrid, Parameter, cumsum::launch_cumsum, target};
use crate::{
    backend::{
        Output, ScratchSize, ScratchView,
        logic::CastCall,
        multinomial::{CheckWeightsCall, DrawClassesCall},
    },
    geometry::Layout,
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

impl CudaKernel for DrawClassesCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(ScratchSize::of::<f64>(self.weights.len()))
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let Self {
            weights,
            shares,
            out,
        } = self;
        let mut room = scratch.0.expect("the call asked for it");
        let (classes, count) = (weights.columns(), shares.len());
        let widened = Output {
            buffer: room.part(0..weights.len()),
            layout: &Layout::row_major(weights.shape()),
        };
        CastCall {
            x: weights,
            out: widened,
        }
        .queue(cuda, ScratchView(None))?;
        let (sums, dims) = (target(room), [weights.len() / classes, classes, 1]);
        launch_cumsum(cuda, DType::F64, dims, false, [sums; 2])?;
        let parameters = parameters![count, classes, shares.columns(), sums, shares, out];
        cuda.launch(
            "search_sums",
            DType::F64,
            LaunchGrid::each(count),
            parameters,
        )
    }
}
