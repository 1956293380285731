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
