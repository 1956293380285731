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
