//! Optimiser updates, and the passes that clip their gradients. The parameter and its state exist.

use ndspace_arena::Result;
use ndspace_ops::{
    self as ops, AdamStep, Binary, CodedMoment, Dst, Element, Formula, SgdStep, Src,
};

use super::{CpuKernel, Output, PlainView, ScratchView};

pub(crate) struct AdamCall<'a> {
    pub(crate) step: &'a AdamStep,
    pub(crate) grad: PlainView<'a>,
    /// The parameter, and its first and second moments.
    pub(crate) state: [Output<'a>; 3],
}

impl CpuKernel for AdamCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let (step, grad, [param, m, v]) = (self.step, self.grad, self.state);
        with_float!(grad.dtype(), T => {
            ops::adam::<T>(step, param.values(), grad.values(), m.values(), v.values());
        });
        Ok(())
    }
}

pub(crate) struct Adam8BitCall<'a> {
    pub(crate) step: &'a AdamStep,
    pub(crate) grad: PlainView<'a>,
    pub(crate) param: Output<'a>,
    /// The codes and the scales of the first moment, and of the second.
    pub(crate) moments: [[Output<'a>; 2]; 2],
}

impl CpuKernel for Adam8BitCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.grad.dtype(), T => {
            let moments = self.moments.map(|[codes, scales]| CodedMoment {
                codes: codes.values(),
                scales: scales.values(),
            });
            ops::adam_8bit::<T>(self.step, self.param.values(), self.grad.values(), moments);
        });
        Ok(())
    }
}

pub(crate) struct SgdCall<'a> {
    pub(crate) step: &'a SgdStep,
    pub(crate) grad: PlainView<'a>,
    pub(crate) param: Output<'a>,
    pub(crate) velocity: Option<Output<'a>>,
}

impl CpuKernel for SgdCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.grad.dtype(), T => {
            let velocity = self.velocity.map(Output::values::<T>);
            ops::sgd(self.step, self.param.values(), self.grad.values(), velocity);
        });
        Ok(())
    }
}

/// Multiplies `x`, which exists, by `factor`.
pub(crate) struct ScaleCall<'a> {
    pub(crate) x: Output<'a>,
    pub(crate) factor: f64,
}

impl CpuKernel for ScaleCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.x.dtype(), T => {
            let inputs = [Src::Dst, Src::Scalar(T::from_f64(self.factor))];
            Binary::Mul.run(inputs, Dst::Init(self.x.values()));
        });
        Ok(())
    }
}

/// Adds the squares of the elements of `arrays`, which have one type, to `total`.
pub(crate) struct SquaresCall<'a, 'v> {
    pub(crate) arrays: &'a mut dyn Iterator<Item = PlainView<'v>>,
    pub(crate) total: &'a mut f64,
}

impl CpuKernel for SquaresCall<'_, '_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        for x in self.arrays {
            *self.total +=
                with_float!(x.dtype(), T => ops::dot::<T>(x.values(), x.values()).to_f64());
        }
        Ok(())
    }
}
