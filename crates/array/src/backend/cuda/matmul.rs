//! Matrix products: by cuBLAS if it is there and can read the operands, else by our own kernel.

use ndspace_arena::Result;
use ndspace_cuda::{Address, Grid, Stack, arguments};
use ndspace_ops::Float;

use super::{Cuda, Walk, launch, start, target};
use crate::{
    Array,
    backend::{Backend, Input, Output, Product},
    geometry::{Layout, Shape},
    site::Site,
};

/// The side of the square that a block of `matmul.cu` computes.
const TILE: usize = 64;

impl Cuda {
    #[inline(never)]
    pub(super) fn multiply<T: Float>(
        &self,
        site: &Site<'_>,
        product: Product<'_, T>,
        mut out: Output<'_, T>,
    ) -> Result<()> {
        let Product {
            a,
            b,
            bias,
            accumulate,
        } = product;
        let (&[ref batch @ .., m, k], &[.., n]) = (a.shape(), b.shape()) else {
            unreachable!("a product has matrices");
        };
        let (a_firsts, b_firsts) = (first_elements(a), first_elements(b));
        let batches = Walk::new(
            &Shape::new(site.op, batch)?,
            [a_firsts.as_ref(), b_firsts.as_ref(), None, None],
        );
        let [a_stride, b_stride, ..] = batches.strides[0];
        let (a, b) = (stack(a, a_stride), stack(b, b_stride));

        if let Some(gemm) = self
            .0
            .plan_gemm([batches.count, m, k, n], a, b)?
            .filter(|_| batches.rank <= 1)
        {
            let bytes = self
                .0
                .gemm_scratch_bytes(out.layout.shape().size() * size_of::<T>());
            let mut scratch = site.allocate::<u8>(&Shape::new(site.op, &[bytes])?)?;
            let scratch = (Address::of(scratch.writer().buffer().as_ptr()), bytes);
            // Starting from the bias saves a pass that reads the product back.
            if let Some(bias) = bias {
                let out = out.reborrow();
                match accumulate {
                    true => self.map(
                        ndspace_ops::Binary::Add,
                        [Input::Output, Input::Array(bias)],
                        out,
                    )?,
                    false => self.copy(Input::Array(bias), out)?,
                }
            }
            // SAFETY: see the parent module. The scratch is a new buffer of the same device.
            return unsafe {
                self.0
                    .gemm::<T>(gemm, target(out), accumulate || bias.is_some(), scratch)
            };
        }

        let grid = Grid(batches.count * m.div_ceil(TILE) * n.div_ceil(TILE));
        let bias = bias.map_or(Address::NULL, start);
        // SAFETY: see the parent module.
        unsafe {
            launch!(self, matmul::<T>(
                batches, m, k, n, a.start, a.row_stride, a.col_stride, b.start, b.row_stride, b.col_stride,
                bias, accumulate, target(out),
            ) on grid)
        }
    }
}

/// The layout of the first element of each matrix, unless there is only one or they are empty.
fn first_elements<T: Float>(x: &Array<'_, T>) -> Option<Layout> {
    let axis = x.ndim() - 2;
    let first = |layout: Layout| layout.index("matmul", axis, 0).expect("it is not empty");
    (axis > 0 && !x.is_empty()).then(|| first(first(x.layout)))
}

fn stack<T: Float>(x: &Array<'_, T>, stride: isize) -> Stack {
    let &[.., row_stride, col_stride] = x.layout.strides() else {
        unreachable!("a product has matrices");
    };
    Stack {
        start: start(x),
        stride,
        row_stride,
        col_stride,
    }
}
