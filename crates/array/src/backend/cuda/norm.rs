//! Layer normalisation, and the passes of batch normalisation.

use ndspace_arena::Result;
use ndspace_ops::Reduce;

use super::{
    Address, Cuda, CudaKernel, Lanes, LaunchGrid, PACK, Parameter, reduce::reduce_parts, target,
};
use crate::backend::{
    PlainView, ScratchSize, ScratchView,
    norm::{CentredAffineCall, CentredDotsCall, LayerNormCall, LayerNormGradCall},
};

/// The rows of an input of layer normalisation.
struct NormRows<'a> {
    x: PlainView<'a>,
    count: usize,
    cols: usize,
    lanes: Lanes,
}

impl<'a> NormRows<'a> {
    fn new([x, weight, _]: [PlainView<'a>; 3]) -> Self {
        let (count, cols) = (x.len() / weight.len().max(1), weight.len());
        let lanes = Lanes::cut([count, cols, 1], 3 * x.dtype().size());
        Self {
            x,
            count,
            cols,
            lanes,
        }
    }

    /// Room for the mean and the inverse deviation of each.
    fn moments(&self) -> ScratchSize {
        let (dtype, len) = (self.x.dtype(), 2 * self.count);
        ScratchSize { dtype, len }
    }

    /// Fills `moments`, for rows that are cut.
    fn measure(
        &self,
        cuda: Cuda,
        eps: Parameter<'_>,
        parts: Address,
        moments: Address,
    ) -> Result<()> {
        let (dtype, rows, of_parts) = (self.x.dtype(), &self.lanes, &self.lanes.of_parts());
        let parameters = parameters![rows, self.x, parts];
        cuda.launch("layer_norm_parts", dtype, rows.grid(), parameters)?;
        let parameters = parameters![of_parts, self.cols, eps, parts, moments];
        cuda.launch("layer_norm_moments", dtype, of_parts.grid(), parameters)
    }
}

impl CudaKernel for LayerNormCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        let rows = NormRows::new(self.inputs);
        Ok(match rows.lanes.is_cut() {
            true => rows.moments(),
            false => ScratchSize::NONE,
        })
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let (rows, [x, weight, bias]) = (NormRows::new(self.inputs), self.inputs);
        let eps = Parameter::float(x.dtype(), self.eps);
        let (lanes, moments) = (&rows.lanes, scratch.0.map_or(Address::NULL, target));
        lanes.with_results(cuda, |parts| {
            parts.map_or(Ok(()), |parts| rows.measure(cuda, eps, parts, moments))
        })?;
        let parameters = parameters![lanes, eps, moments, x, weight, bias, self.out];
        cuda.launch("layer_norm", x.dtype(), lanes.grid(), parameters)
    }
}

impl CudaKernel for LayerNormGradCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(NormRows::new(self.inputs).moments())
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let (rows, [x, weight, dy]) = (NormRows::new(self.inputs), self.inputs);
        let (dtype, [dx, dw, db]) = (x.dtype(), self.grads.map(|grad| grad.into_address()));
        let eps = Parameter::float(dtype, self.eps);
        let (lanes, moments) = (&rows.lanes, scratch.0.map_or(Address::NULL, target));
        lanes.with_results(cuda, |parts| {
            let pass = |dx| {
                let parameters = parameters![lanes, eps, moments, parts, x, weight, dy, dx];
                cuda.launch("layer_norm_grad", dtype, lanes.grid(), parameters)
            };
            if let Some(parts) = parts {
                rows.measure(cuda, eps, parts, moments)?;
                pass(Address::NULL)?;
            }
            pass(dx)
        })?;

        let columns = &Lanes::cut([1, rows.count, rows.cols], 2 * dtype.size());
        let sum = |[dw, db]: [Address; 2]| {
            let parameters = parameters![columns, moments, x, dy, dw, db];
            cuda.launch("layer_norm_param_grads", dtype, columns.grid(), parameters)
        };
        columns.with_results(cuda, |parts| {
            let Some(parts) = parts else {
                return sum([dw, db]);
            };
            let parts = [parts, parts.offset(columns.items() * dtype.size())];
            sum(parts)?;
            (parts.into_iter().zip([dw, db])).try_for_each(|(from, to)| {
                reduce_parts(cuda, Reduce::Sum, dtype, &columns.of_parts(), from, to)
            })
        })
    }
}

impl CudaKernel for CentredDotsCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, dtype, centres, factor) = (self.x, self.x.dtype(), self.centres, self.factor);
        let planes = Lanes::cut([self.out.len(), self.plane, 1], dtype.size());
        let out = self.out.into_address();
        planes.fold(cuda, |lanes, from, to| match from {
            Some(parts) => reduce_parts(cuda, Reduce::Sum, dtype, lanes, parts, out),
            None => {
                let to = to.unwrap_or(out);
                let parameters = parameters![lanes, centres.len(), x, centres, factor, to];
                cuda.launch("centred_dots", dtype, lanes.grid(), parameters)
            }
        })
    }
}

impl CudaKernel for CentredAffineCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let (x, plane, [centres, scales, shifts]) = (self.x, self.plane, self.channels);
        let (term, weights) = self.extra.map(|[term, weights]| (term, weights)).unzip();
        let (packs, channels) = (x.len() / plane.max(1) * plane.div_ceil(PACK), centres.len());
        let parameters = parameters![
            packs, channels, plane, x, centres, scales, shifts, term, weights, self.out
        ];
        let grid = LaunchGrid::each(packs);
        cuda.launch("centred_affine", x.dtype(), grid, parameters)
    }
}
