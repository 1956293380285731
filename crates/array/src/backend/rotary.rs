//! Rotary position embeddings.

use ndspace_arena::Result;
use ndspace_ops::{Element, rotary};

use super::{CpuKernel, Output, PlainView, ScratchView};
use crate::geometry::Runs;

/// Turns rows of `2 * half` elements, or turns them back if `direction` is -1. `out` is not empty.
pub(crate) struct RotaryCall<'a> {
    /// The first column of the input, of the cosines and of the sines. These have any layout, and
    /// broadcast to the first. The rest of each row follows its first element without gaps.
    pub(crate) starts: [PlainView<'a>; 3],
    pub(crate) half: usize,
    pub(crate) direction: f64,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for RotaryCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let layouts = self.starts.map(|view| Some(view.layout));
        let (lens, starts) = Runs::new(self.starts[0].shape(), layouts).whole();
        with_float!(self.out.dtype(), T => {
            let inputs = self.starts.map(|view| view.buffer.values::<T>());
            let (half, direction) = (self.half, T::from_f64(self.direction));
            self.out.fill(|out| rotary(inputs, (&lens, &starts), half, direction, out));
        });
        Ok(())
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;
    use crate::backend::cuda::{Cuda, CudaKernel, LaunchGrid, Parameter, Walk};

    impl CudaKernel for RotaryCall<'_> {
        fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let ([x, cos, sin], half) = (self.starts, self.half);
            let rows = Walk::new(x.shape(), self.starts.map(|view| Some(view.layout)));
            let direction = Parameter::float(x.dtype(), self.direction);
            let parameters = parameters![&rows, half, direction, x, cos, sin, self.out];
            cuda.launch(
                "rotary",
                x.dtype(),
                LaunchGrid::each(rows.count * half),
                parameters,
            )
        }
    }
}
