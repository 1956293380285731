//! A product goes to cuBLAS if that is there and can read the operands, else to our own kernel.

use ndspace_arena::Result;
use ndspace_cuda::{Gemm, Stack};
use ndspace_ops::{Binary, DType};

use super::{
    Address, Cuda, CudaKernel, LaunchGrid, Walk,
    depth_split::{DepthSplit, TILE_COLS, TILE_ROWS},
};
use crate::{
    backend::{
        Input, PlainView, ScratchSize, ScratchView,
        elementwise::{CopyCall, FormulaCall},
        matmul::MatmulCall,
    },
    geometry::Layout,
};

const LEAST_SHARE: usize = 256;
/// cuBLAS needs a launch of ours to add a bias, while our kernel adds it on the way. So that takes
/// products of no more depth and tiles than these, which last about as long as a launch.
const BRIEF_DEPTH: usize = 128;
const BRIEF_TILES: usize = 64;
/// A batch with several strides takes a call of cuBLAS for each index of all axes but one. Beyond
/// this many, the calls cost more than they gain, unless each has [`LONG_CALL`] multiplications.
const MOST_SHORT_CALLS: usize = 64;
const LONG_CALL: usize = 1 << 28;

impl CudaKernel for MatmulCall<'_> {
    fn scratch(&self, cuda: Cuda) -> Result<ScratchSize> {
        let product = BatchedProduct::of(self);
        Ok(match product.cublas_axis(cuda)? {
            Some(_) => ScratchSize::NONE,
            None => product.split().scratch(self.out.dtype()),
        })
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let product = BatchedProduct::of(&self);
        let (bias, accumulate, mut out) = (self.bias, self.accumulate, self.out);
        if let Some(axis) = product.cublas_axis(cuda)? {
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
            let accumulate = accumulate || bias.is_some();
            return product.call_cublas(cuda, axis, out.into_address(), accumulate);
        }
        let (split, out) = (product.split(), out.into_address());
        let ([m, k, n], [a, b]) = (product.dims, product.stacks);
        let grid = LaunchGrid(split.parts * product.tiles());
        split.sum(cuda, out, scratch, |to| {
            let parameters = parameters![
                &product.batches,
                m,
                k,
                n,
                split.share,
                a.start,
                a.row_stride,
                a.col_stride,
                b.start,
                b.row_stride,
                b.col_stride,
                bias,
                accumulate.then_some(out),
                to,
            ];
            cuda.launch("matmul", product.dtypes[1], grid, parameters)
        })
    }
}

/// Pairs of `m × k` and `k × n` matrices.
struct BatchedProduct {
    batches: Walk,
    dims: [usize; 3],
    /// The first pair alone.
    stacks: [Stack; 2],
    dtypes: [DType; 2],
    has_bias: bool,
}

impl BatchedProduct {
    fn of(&MatmulCall { a, b, bias, .. }: &MatmulCall<'_>) -> Self {
        let &[ref batch @ .., m, k] = &**a.shape() else {
            unreachable!("a product has matrices");
        };
        let (a_firsts, b_firsts) = (first_elements(a.layout), first_elements(b.layout));
        let batches = Walk::new(
            &a.shape().without(batch.len(), batch.len() + 2),
            [a_firsts.as_ref(), b_firsts.as_ref(), None, None],
        );
        Self {
            batches,
            dims: [m, k, b.columns()],
            stacks: [a, b].map(first_matrix),
            dtypes: [a.dtype(), b.dtype()],
            has_bias: bias.is_some(),
        }
    }

    fn tiles(&self) -> usize {
        let [m, _, n] = self.dims;
        self.batches.count * m.div_ceil(TILE_ROWS) * n.div_ceil(TILE_COLS)
    }

    fn split(&self) -> DepthSplit {
        let [m, k, n] = self.dims;
        DepthSplit::new(self.tiles(), self.batches.count * m * n, k, LEAST_SHARE)
    }

    /// The axis of the batch that each call of cuBLAS runs along, unless our kernel takes the product.
    fn cublas_axis(&self, cuda: Cuda) -> Result<Option<usize>> {
        let (batches, [m, k, n]) = (&self.batches, self.dims);
        let is_brief = self.has_bias && k <= BRIEF_DEPTH && self.tiles() <= BRIEF_TILES;
        let runs_backwards = batches.strides.as_flattened().iter().any(|&step| step < 0);
        // cuBLAS has no product of `f32` with a 16-bit float.
        if self.dtypes[0] != self.dtypes[1] || is_brief || runs_backwards || self.tiles() == 0 {
            return Ok(None);
        }
        let longest = (0..batches.rank).max_by_key(|&axis| batches.dims[axis]);
        let axis = longest.unwrap_or(0);
        let each_call = (batches.dims[axis] * m * n).saturating_mul(k);
        if batches.count / batches.dims[axis] > MOST_SHORT_CALLS && each_call < LONG_CALL {
            return Ok(None);
        }
        Ok(self.gemm(cuda, axis, 0)?.map(|_| axis))
    }

    /// The products along `axis`, from the one that has this row-major place in the batch.
    fn gemm(&self, cuda: Cuda, axis: usize, first: usize) -> Result<Option<Gemm>> {
        let (Walk { dims, strides, .. }, [m, k, n]) = (self.batches, self.dims);
        let [a, b] = [0, 1].map(|which| {
            let (mut stack, mut outer) = (self.stacks[which], first);
            for (dim, steps) in dims.iter().zip(&strides) {
                let elements = outer % dim * steps[which].unsigned_abs();
                stack.start = stack.start.offset(elements * self.dtypes[which].size());
                outer /= dim;
            }
            stack.stride = strides[axis][which];
            stack
        });
        cuda.0.plan_gemm([dims[axis], m, k, n], a, b)
    }

    fn call_cublas(&self, cuda: Cuda, axis: usize, out: Address, accumulate: bool) -> Result<()> {
        let (Walk { count, dims, .. }, [m, _, n], dtype) =
            (self.batches, self.dims, self.dtypes[0]);
        let inner: usize = dims[..axis].iter().product();
        for call in 0..count / dims[axis] {
            let first = call / inner * inner * dims[axis] + call % inner;
            let gemm = self.gemm(cuda, axis, first)?;
            let gemm = gemm.expect("it lies as the first").spaced(inner * m * n);
            let out = out.offset(first * m * n * dtype.size());
            cuda.gemm(dtype, gemm, out, accumulate)?;
        }
        Ok(())
    }
}

/// The layout of the first element of each matrix, unless there is only one or they are empty.
pub(super) fn first_elements(x: &Layout) -> Option<Layout> {
    let axis = x.shape().len() - 2;
    let first = |layout: Layout| layout.index("matmul", axis, 0).expect("it is not empty");
    (axis > 0 && x.shape().size() > 0).then(|| first(first(*x)))
}

fn first_matrix(x: PlainView<'_>) -> Stack {
    let &[.., row_stride, col_stride] = x.layout.strides() else {
        unreachable!("a product has matrices");
    };
    Stack {
        start: x.address(),
        stride: 0,
        row_stride,
        col_stride,
    }
}
