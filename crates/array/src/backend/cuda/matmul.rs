//! A product goes to cuBLAS if that is there and can read the operands, else to our own kernel.

use ndspace_arena::Result;
use ndspace_cuda::{Gemm, Stack};
use ndspace_ops::Binary;

use super::{Cuda, CudaKernel, LaunchGrid, Walk};
use crate::{
    backend::{
        Input, PlainView, ScratchView,
        elementwise::{CopyCall, FormulaCall},
        matmul::MatmulCall,
    },
    geometry::Layout,
};

/// The side of the square that a block of `matmul.cu` computes.
const TILE: usize = 64;

impl CudaKernel for MatmulCall<'_> {
    fn queue(self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
        let product = BatchedProduct::of(&self);
        let (bias, accumulate, mut out) = (self.bias, self.accumulate, self.out);
        if let Some(gemm) = product.gemm(cuda)? {
            // Starting from the bias saves a pass that reads the product back.
            if let Some(from) = bias.map(Input::View) {
                let (out, none) = (out.reborrow(), ScratchView(None));
                if accumulate {
                    let (formula, inputs) = (Binary::Add.into(), &[Input::Output, from]);
                    FormulaCall {
                        formula,
                        inputs,
                        out,
                    }
                    .queue(cuda, none)?;
                } else {
                    CopyCall { from, out }.queue(cuda, none)?;
                }
            }
            return cuda.gemm(gemm, out, accumulate || bias.is_some());
        }
        let (batches, [m, k, n], [a, b]) = (product.batches, product.dims, product.stacks);
        let grid = LaunchGrid(batches.count * m.div_ceil(TILE) * n.div_ceil(TILE));
        let parameters = parameters![
            &batches,
            m,
            k,
            n,
            a.start,
            a.row_stride,
            a.col_stride,
            b.start,
            b.row_stride,
            b.col_stride,
            bias,
            accumulate,
            out,
        ];
        cuda.launch("matmul", self.b.dtype(), grid, parameters)
    }
}

/// Pairs of `m × k` and `k × n` matrices.
struct BatchedProduct {
    batches: Walk,
    dims: [usize; 3],
    stacks: [Stack; 2],
    /// cuBLAS has no product of `f32` with a 16-bit float.
    widens: bool,
}

impl BatchedProduct {
    fn of(&MatmulCall { a, b, .. }: &MatmulCall<'_>) -> Self {
        let &[ref batch @ .., m, k] = &**a.shape() else {
            unreachable!("a product has matrices");
        };
        let (a_firsts, b_firsts) = (first_elements(a), first_elements(b));
        let batches = Walk::new(
            &a.shape().without(batch.len(), batch.len() + 2),
            [a_firsts.as_ref(), b_firsts.as_ref(), None, None],
        );
        let [a_stride, b_stride, ..] = batches.strides[0];
        Self {
            batches,
            dims: [m, k, b.columns()],
            stacks: [stack(a, a_stride), stack(b, b_stride)],
            widens: a.dtype() != b.dtype(),
        }
    }

    fn gemm(&self, cuda: Cuda) -> Result<Option<Gemm>> {
        if self.widens {
            return Ok(None);
        }
        let ([m, k, n], [a, b]) = (self.dims, self.stacks);
        let gemm = cuda.0.plan_gemm([self.batches.count, m, k, n], a, b)?;
        Ok(gemm.filter(|_| self.batches.rank <= 1))
    }
}

/// The layout of the first element of each matrix, unless there is only one or they are empty.
fn first_elements(x: PlainView<'_>) -> Option<Layout> {
    let axis = x.shape().len() - 2;
    let first = |layout: Layout| layout.index("matmul", axis, 0).expect("it is not empty");
    (axis > 0 && x.len() > 0).then(|| first(first(*x.layout)))
}

fn stack(x: PlainView<'_>, stride: isize) -> Stack {
    let &[.., row_stride, col_stride] = x.layout.strides() else {
        unreachable!("a product has matrices");
    };
    Stack {
        start: x.address(),
        stride,
        row_stride,
        col_stride,
    }
}
