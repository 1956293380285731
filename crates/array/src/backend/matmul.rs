//! Matrix products.

use ndspace_arena::Result;
use ndspace_ops::{self as ops, Element, Epilogue, Float, Matrix};

use super::{CpuKernel, Output, PlainView, ScratchSize, ScratchView};
use crate::geometry::Layout;

/// `a · b + bias`, for each matrix in the leading axes, which `a` and `b` have in common.
/// The strides of their last two axes are not negative. `out` may exist.
/// `b` has the type of the others or, if that is `f32`, is a 16-bit float.
pub(crate) struct MatmulCall<'a> {
    pub(crate) a: PlainView<'a>,
    pub(crate) b: PlainView<'a>,
    /// One per column.
    pub(crate) bias: Option<PlainView<'a>>,
    /// Adds to the output instead of overwriting it.
    pub(crate) accumulate: bool,
    pub(crate) out: Output<'a>,
}

impl CpuKernel for MatmulCall<'_> {
    fn scratch(&self) -> ScratchSize {
        if self.out.len() == 0 {
            return ScratchSize::NONE;
        }
        if self.widens() {
            return with_half!(self.b.dtype(), B => {
                let (a, b) = (Matrices::of(&self.a), Matrices::<B>::of(&self.b));
                ScratchSize::of::<f32>(ops::matmul_widened_scratch(&a.first(), &b.first()))
            });
        }
        with_float!(self.a.dtype(), T => {
            let (a, b) = (Matrices::<T>::of(&self.a), Matrices::of(&self.b));
            ScratchSize::of::<T>(ops::matmul_scratch(&a.first(), &b.first()))
        })
    }

    fn run(self, scratch: ScratchView<'_>) -> Result<()> {
        if self.widens() {
            with_half!(self.b.dtype(), B => self.run_widening::<B>(scratch));
        } else {
            with_float!(self.a.dtype(), T => self.run_as::<T>(scratch));
        }
        Ok(())
    }
}

impl MatmulCall<'_> {
    #[inline(always)]
    fn widens(&self) -> bool {
        self.a.dtype() != self.b.dtype()
    }

    #[inline(never)]
    fn run_widening<B: Element>(self, scratch: ScratchView<'_>) {
        let (mut out, scratch) = (self.out.elements(), scratch.slots());
        if out.len() == 0 {
            return;
        }
        let (a, b) = (Matrices::of(&self.a), Matrices::<B>::of(&self.b));
        let epilogue = Epilogue {
            accumulate: self.accumulate,
            bias: self.bias.as_ref().map(PlainView::values),
        };
        let size = a.each.rows * b.each.cols;
        for n in 0..out.len() / size {
            out.part(n * size..n * size + size)
                .write(|out| ops::matmul_widened(a.get(n), b.get(n), epilogue, out, scratch));
        }
    }

    #[inline(always)]
    fn run_as<T: Float>(self, scratch: ScratchView<'_>) {
        let out = self.out.elements();
        if out.len() == 0 {
            return;
        }
        let (a, b) = (Matrices::<T>::of(&self.a), Matrices::of(&self.b));
        let epilogue = Epilogue {
            accumulate: self.accumulate,
            bias: self.bias.as_ref().map(PlainView::values),
        };
        let scratch = scratch.slots();
        match out.len() / (a.each.rows * b.each.cols) {
            1 => out.write(|out| ops::matmul(a.first(), b.first(), epilogue, out, scratch)),
            count => {
                let operands = |n| [a.get(n), b.get(n)];
                out.write(|out| ops::matmul_stack(count, operands, epilogue, out, scratch));
            }
        }
    }
}

/// The matrices in an operand's last two axes.
pub(super) struct Matrices<'a, T> {
    layout: &'a Layout,
    /// The geometry of each, over the whole buffer.
    each: Matrix<'a, T>,
}

impl<'a, T: Element> Matrices<'a, T> {
    #[inline(always)]
    pub(super) fn of(view: &PlainView<'a>) -> Self {
        let layout = view.layout;
        let (&[.., rows, cols], &[.., row_stride, col_stride]) =
            (&**view.shape(), layout.strides())
        else {
            unreachable!("a product has matrices");
        };
        let each = Matrix {
            data: view.buffer.values(),
            rows,
            cols,
            row_stride: row_stride.unsigned_abs(),
            col_stride: col_stride.unsigned_abs(),
        };
        Self { layout, each }
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Matrix<'a, T> {
        self.starting_at(self.layout.offset())
    }

    pub(super) fn get(&self, mut n: usize) -> Matrix<'a, T> {
        let (layout, mut start) = (self.layout, self.layout.offset());
        for (&dim, &stride) in layout.shape().iter().zip(layout.strides()).rev().skip(2) {
            start = start.wrapping_add_signed((n % dim) as isize * stride);
            n /= dim;
        }
        self.starting_at(start)
    }

    #[inline(always)]
    fn starting_at(&self, start: usize) -> Matrix<'a, T> {
        let data = &self.each.data[start..];
        Matrix { data, ..self.each }
    }
}

/// A product goes to cuBLAS if that is there and can read the operands, else to our own kernel.
#[cfg(feature = "cuda")]
mod cuda {
    use ndspace_cuda::{Gemm, Stack};
    use ndspace_ops::Binary;

    use super::*;
    use crate::backend::{
        Input,
        cuda::{Cuda, CudaKernel, LaunchGrid, Walk},
        elementwise::{CopyCall, FormulaCall},
    };

    /// The side of the square that a block of `matmul.cu` computes.
    const TILE: usize = 64;

    impl CudaKernel for MatmulCall<'_> {
        fn scratch(&self, cuda: Cuda) -> Result<ScratchSize> {
            let product_bytes = self.out.len() * self.out.dtype().size();
            Ok(match BatchedProduct::of(self).gemm(cuda)? {
                Some(_) => ScratchSize::of::<u8>(cuda.0.gemm_scratch_bytes(product_bytes)),
                None => ScratchSize::NONE,
            })
        }

        fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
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
                return cuda.gemm(gemm, out, accumulate || bias.is_some(), scratch);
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
}
