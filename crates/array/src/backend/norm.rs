//! Layer normalisation, and the passes that batch normalisation is made of.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, Element, NormGrads};

use super::{CpuKernel, Output, PlainView, ScratchView};

pub(crate) struct LayerNormCall<'a> {
    /// The input, the weight and the bias.
    pub(crate) inputs: [PlainView<'a>; 3],
    pub(crate) eps: f64,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for LayerNormCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let Self { inputs, eps, out } = self;
        with_float!(out.dtype(), T => {
            let [x, weight, bias] = inputs.map(|input| input.values::<T>());
            out.fill(|out| ops::layer_norm(x, [weight, bias], T::from_f64(eps), out));
        });
        Ok(())
    }
}

pub(crate) struct LayerNormGradCall<'a> {
    /// The input, the weight and the result's gradient.
    pub(crate) inputs: [PlainView<'a>; 3],
    pub(crate) eps: f64,
    /// Those of the input, and of the weight and the bias, which exist and hold zeros.
    pub(crate) grads: [Output<'a>; 3],
}

impl CpuKernel for LayerNormGradCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let [dx, dw, db] = self.grads;
        with_float!(dx.dtype(), T => {
            let inputs = self.inputs.map(|input| input.values::<T>());
            let (weight, bias, eps) = (dw.values(), db.values(), T::from_f64(self.eps));
            dx.fill(|x| ops::layer_norm_grad(inputs, eps, NormGrads { x, weight, bias }));
        });
        Ok(())
    }
}

/// For each plane of `x`, the sum of `(x - centre) · factor`, or without `factor`, of `(x - centre)²`.
pub(crate) struct CentredDotsCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) plane: usize,
    pub(crate) centres: PlainView<'a>,
    pub(crate) factor: Option<PlainView<'a>>,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for CentredDotsCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.x.dtype(), T => {
            let (x, centres) = (self.x.values::<T>(), self.centres.values());
            let factor = self.factor.as_ref().map(PlainView::values);
            self.out.fill(|out| ops::centred_dots(x, self.plane, centres, factor, out));
        });
        Ok(())
    }
}

/// `(x - centre) · scale + shift`, plus `term · weight` if `extra` holds those two.
pub(crate) struct CentredAffineCall<'a> {
    pub(crate) x: PlainView<'a>,
    pub(crate) plane: usize,
    /// The centres, the scales and the shifts.
    pub(crate) channels: [PlainView<'a>; 3],
    pub(crate) extra: Option<[PlainView<'a>; 2]>,
    pub(crate) out: Output<'a>,
}

impl<'a> CpuKernel for CentredAffineCall<'a> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.x.dtype(), T => {
            let values = |view: PlainView<'a>| view.values::<T>();
            let (x, channels) = (values(self.x), self.channels.map(values));
            let extra = self.extra.map(|extra| extra.map(values));
            self.out.fill(|out| ops::centred_affine(x, self.plane, channels, extra, out));
        });
        Ok(())
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use ndspace_ops::Reduce;

    use super::*;
    use crate::backend::{
        ScratchSize,
        cuda::{Address, Cuda, CudaKernel, LaunchGrid, Parameter, RowTeams, target},
        reduce::cuda::reduce,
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
}
