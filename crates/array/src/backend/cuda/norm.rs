//! Layer normalisation, and the passes of batch normalisation.

use ndspace_arena::Result;
use ndspace_ops::Reduce;

use super::{Address, Cuda, CudaKernel, LaunchGrid, Parameter, RowTeams, reduce::reduce, target};
use crate::backend::{
    ScratchSize, ScratchView,
    norm::{CentredAffineCall, CentredDotsCall, LayerNormCall, LayerNormGradCall},
};

impl CudaKernel for LayerNormCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let [x, weight, bias] = self.inputs;
        let RowTeams {
            rows,
            cols,
            team,
            grid,
        } = RowTeams::new(x.len(), weight.len());
        let eps = Parameter::float(x.dtype(), self.eps);
        let parameters = parameters![rows, cols, team, eps, x, weight, bias, self.out];
        cuda.launch("layer_norm", x.dtype(), grid, parameters)
    }
}

impl CudaKernel for LayerNormGradCall<'_> {
    /// Each element's term of the weight's gradient.
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        let (dtype, len) = (self.inputs[0].dtype(), self.inputs[0].len());
        Ok(ScratchSize { dtype, len })
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let ([x, weight, dy], [dx, dw, db]) = (self.inputs, self.grads);
        let RowTeams {
            rows,
            cols,
            team,
            grid,
        } = RowTeams::new(x.len(), weight.len());
        let (dtype, terms) = (x.dtype(), scratch.0.map_or(Address::NULL, target));
        let eps = Parameter::float(dtype, self.eps);
        let parameters = parameters![rows, cols, team, eps, x, weight, dy, dx, terms];
        cuda.launch("layer_norm_grad", dtype, grid, parameters)?;
        let dims = [1, rows, cols];
        reduce(cuda, Reduce::Sum, dtype, dims, terms, dw.into_address())?;
        reduce(
            cuda,
            Reduce::Sum,
            dtype,
            dims,
            dy.address(),
            db.into_address(),
        )
    }
}

impl CudaKernel for CentredDotsCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, plane, centres, out) = (self.x, self.plane, self.centres, self.out);
        let (planes, team) = (out.len(), LaunchGrid::team_size(plane));
        let grid = LaunchGrid::teams(planes, team);
        let parameters = parameters![
            planes,
            centres.len(),
            plane,
            team,
            x,
            centres,
            self.factor,
            out
        ];
        cuda.launch("centred_dots", x.dtype(), grid, parameters)
    }
}

impl CudaKernel for CentredAffineCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, plane, [centres, scales, shifts]) = (self.x, self.plane, self.channels);
        let (term, weights) = self.extra.map(|[term, weights]| (term, weights)).unzip();
        let (count, channels, out) = (x.len(), centres.len(), self.out);
        let parameters = parameters![
            count, channels, plane, x, centres, scales, shifts, term, weights, out
        ];
        cuda.launch(
            "centred_affine",
            x.dtype(),
            LaunchGrid::each(count),
            parameters,
        )
    }
}
