//! The CPU's back end: hands slices to `ndspace-ops`.
//!
//! The one duty behind every `unsafe` block here is to fill the whole of a new buffer. The kernels
//! of `ndspace-ops` promise to, and panic if a length is off.
#![allow(unsafe_code)]

mod image;
mod sequence;
mod strided;

use std::mem::MaybeUninit;

use ndspace_arena::Result;
use ndspace_ops as ops;
use ndspace_ops::{
    AdamStep, Binary, Dst, Element, Epilogue, Extreme, Float, Formula, Matrix, Number, Reduce,
    SgdStep, Src,
};

pub(crate) use strided::{fill, zip};

use super::{Backend, Comparison, Input, Output, Product};
use crate::{Array, bail, geometry::Shape, site::Site, storage::Fresh};

pub(crate) struct Host;

impl Backend for Host {
    fn get<T: Element>(&self, x: &Array<'_, T>, position: usize) -> Result<T> {
        Ok(x.storage.host()?[position])
    }

    fn read<T: Element>(&self, x: &Array<'_, T>, visit: impl FnMut(&[T])) -> Result<()> {
        strided::read(x.storage.host()?, &x.layout, visit);
        Ok(())
    }

    fn write<T: Element>(&self, values: &[T], out: Output<'_, T>) -> Result<()> {
        // SAFETY: `copy_run` fills its output.
        strided::copy_run(Src::Slice(values), unsafe { out.writer.host_dst() }?);
        Ok(())
    }

    #[inline]
    fn generate<T: Element>(
        &self,
        mut value: impl FnMut(usize) -> T,
        out: Output<'_, T>,
    ) -> Result<()> {
        // SAFETY: the loop writes every slot.
        for (i, slot) in unsafe { out.writer.host_uninit() }?.iter_mut().enumerate() {
            slot.write(value(i));
        }
        Ok(())
    }

    #[inline]
    fn copy<T: Element>(&self, x: Input<'_, T>, out: Output<'_, T>) -> Result<()> {
        // SAFETY: `copy_run` fills its output.
        unsafe { strided::map([x], out, |[src], dst| strided::copy_run(src, dst)) }
    }

    #[inline]
    fn map<T: Element, const N: usize>(
        &self,
        formula: impl Formula<T, N>,
        inputs: [Input<'_, T>; N],
        out: Output<'_, T>,
    ) -> Result<()> {
        // SAFETY: a formula fills its output.
        unsafe { strided::map(inputs, out, |srcs, dst| _ = formula.run(srcs, dst)) }
    }

    fn cast<T: Element, U: Element>(&self, x: Input<'_, T>, out: Output<'_, U>) -> Result<()> {
        zip(
            (x, Input::Scalar(false), Input::Scalar(false)),
            out,
            |x, _, _| x.cast(),
        )
    }

    fn compare<T: Element>(
        &self,
        how: Comparison,
        [a, b]: [Input<'_, T>; 2],
        out: Output<'_, bool>,
    ) -> Result<()> {
        let inputs = (a, b, Input::Scalar(false));
        match how {
            Comparison::Equal => zip(inputs, out, |a, b, _| a == b),
            Comparison::NotEqual => zip(inputs, out, |a, b, _| a != b),
            Comparison::Less => zip(inputs, out, |a, b, _| a < b),
            Comparison::LessEqual => zip(inputs, out, |a, b, _| a <= b),
        }
    }

    fn select<T: Element>(
        &self,
        mask: Input<'_, bool>,
        [a, b]: [Input<'_, T>; 2],
        out: Output<'_, T>,
    ) -> Result<()> {
        zip((mask, a, b), out, |mask, a, b| if mask { a } else { b })
    }

    fn fold<T: Number>(&self, how: Reduce, x: &Array<'_, T>) -> Result<T> {
        let fold = |values: &[T]| {
            let mut result = [MaybeUninit::uninit()];
            ops::reduce(how, values, [1, values.len(), 1], &mut result);
            // SAFETY: `reduce` fills its output.
            unsafe { result[0].assume_init() }
        };
        if x.is_contiguous() {
            return Ok(fold(x.as_slice()?));
        }
        // Partial results merge like the digits of a binary counter, which keeps a sum pairwise.
        let (mut partials, mut depth, mut parts) = ([T::ZERO; usize::BITS as usize], 0, 0usize);
        strided::read(x.storage.host()?, &x.layout.in_memory_order(), |part| {
            partials[depth] = fold(part);
            let first = depth - parts.trailing_ones() as usize;
            partials[first] = fold(&partials[first..=depth]);
            (depth, parts) = (first + 1, parts + 1);
        });
        Ok(fold(&partials[..depth]))
    }

    fn reduce<T: Number>(
        &self,
        how: Reduce,
        x: &Array<'_, T>,
        dims: [usize; 3],
        out: Output<'_, T>,
    ) -> Result<()> {
        // SAFETY: the kernel fills its output.
        ops::reduce(how, x.as_slice()?, dims, unsafe {
            out.writer.host_uninit()
        }?);
        Ok(())
    }

    fn arg_reduce<T: Number>(
        &self,
        how: Extreme,
        x: &Array<'_, T>,
        dims: [usize; 3],
        out: Output<'_, u32>,
    ) -> Result<()> {
        // SAFETY: the kernel fills its output.
        ops::arg_reduce(how, x.as_slice()?, dims, unsafe {
            out.writer.host_uninit()
        }?);
        Ok(())
    }

    fn dot<T: Float>(&self, a: &Array<'_, T>, b: &Array<'_, T>) -> Result<T> {
        Ok(ops::dot(a.as_slice()?, b.as_slice()?))
    }

    fn matmul<T: Float>(
        &self,
        site: &Site<'_>,
        product: Product<'_, T>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let Product {
            a,
            b,
            bias,
            accumulate,
        } = product;
        let range = out.layout.range().expect("the output is contiguous");
        if range.is_empty() {
            return Ok(());
        }
        let (a, b) = (Stack::of(a)?, Stack::of(b)?);
        let mut scratch = match ops::matmul_scratch(&a.matrix(0), &b.matrix(0)) {
            0 => None,
            len => Some(site.allocate::<T>(&Shape::new(site.op, &[len])?)?),
        };
        let scratch = scratch
            .as_mut()
            .map(Fresh::host_scratch)
            .transpose()?
            .unwrap_or_default();
        let epilogue = Epilogue {
            accumulate,
            bias: bias.map(Array::as_slice).transpose()?,
        };
        let count = range.len() / (a.first.rows * b.first.cols);
        // SAFETY: `range` is all of a new buffer, and the kernel fills it.
        let mut dst = unsafe { out.writer.host_dst() }?;
        let (operands, dst) = (
            |n| [a.matrix(n), b.matrix(n)],
            strided::part(&mut dst, range),
        );
        ops::matmul_stack(count, operands, epilogue, dst, scratch);
        Ok(())
    }

    fn softmax<T: Float>(&self, x: &Array<'_, T>, log: bool, out: Output<'_, T>) -> Result<()> {
        let kernel = if log { ops::log_softmax } else { ops::softmax };
        // SAFETY: the kernel fills its output.
        kernel(x.as_slice()?, x.shape()[x.ndim() - 1], unsafe {
            out.writer.host_uninit()
        }?);
        Ok(())
    }

    fn cross_entropy<T: Float>(
        &self,
        logits: &Array<'_, T>,
        labels: &Array<'_, u32>,
        losses: Output<'_, T>,
        grad: Option<(T, Output<'_, T>)>,
    ) -> Result<()> {
        let classes = logits.shape()[logits.ndim() - 1];
        let grad = match grad {
            // SAFETY: the kernel fills its outputs, or fails.
            Some((scale, out)) => Some((scale, unsafe { out.writer.host_uninit() }?)),
            None => None,
        };
        // SAFETY: as above.
        let losses = unsafe { losses.writer.host_uninit() }?;
        match ops::cross_entropy(
            logits.as_slice()?,
            classes,
            labels.as_slice()?,
            losses,
            grad,
        ) {
            Ok(_) => Ok(()),
            Err(bad) => bail!(
                Index,
                "cross_entropy: label {} in row {} is out of range for {classes} classes; labels count from 0",
                bad.label,
                bad.row
            ),
        }
    }

    fn gather<T: Element>(
        &self,
        x: &Array<'_, T>,
        dims: [usize; 3],
        indices: &Array<'_, u32>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let (x, inner) = (x.as_slice()?, dims[2]);
        let starts = picked(dims, indices.as_slice()?)?;
        // SAFETY: the loop writes the output front to back, and `next` is checked to reach its end.
        let mut dst = unsafe { out.writer.host_dst() }?;
        let mut next = 0;
        for start in starts {
            strided::copy_run(
                Src::Slice(&x[start..][..inner]),
                strided::part(&mut dst, next..next + inner),
            );
            next += inner;
        }
        assert_eq!(next, out.layout.shape().size());
        Ok(())
    }

    fn scatter_add<T: Number>(
        &self,
        x: &Array<'_, T>,
        dims: [usize; 3],
        indices: &Array<'_, u32>,
        out: Output<'_, T>,
    ) -> Result<()> {
        let (x, inner, out) = (x.as_slice()?, dims[2], out.host_slice()?);
        for (n, start) in picked(dims, indices.as_slice()?)?.enumerate() {
            Binary::Add.run(
                [Src::Dst, Src::Slice(&x[n * inner..][..inner])],
                Dst::Init(&mut out[start..][..inner]),
            );
        }
        Ok(())
    }

    fn adam<T: Float>(
        &self,
        step: &AdamStep,
        grad: &Array<'_, T>,
        [param, m, v]: [Output<'_, T>; 3],
    ) -> Result<()> {
        ops::adam(
            step,
            param.host_slice()?,
            grad.as_slice()?,
            m.host_slice()?,
            v.host_slice()?,
        );
        Ok(())
    }

    fn sgd<T: Float>(
        &self,
        step: &SgdStep,
        grad: &Array<'_, T>,
        param: Output<'_, T>,
        velocity: Option<Output<'_, T>>,
    ) -> Result<()> {
        ops::sgd(
            step,
            param.host_slice()?,
            grad.as_slice()?,
            velocity.map(Output::host_slice).transpose()?,
        );
        Ok(())
    }
}

/// Where each row that `indices` picks from `[outer, len, inner]` starts.
fn picked([outer, len, inner]: [usize; 3], indices: &[u32]) -> Result<impl Iterator<Item = usize>> {
    if let Some(at) = indices.iter().position(|&index| index as usize >= len) {
        bail!(
            Index,
            "take: index {} at position {at} is out of range for an axis of length {len}",
            indices[at]
        );
    }
    // An empty array's other axes may be of any length.
    let outer = if indices.is_empty() || inner == 0 {
        0
    } else {
        outer
    };
    Ok((0..outer).flat_map(move |o| {
        indices
            .iter()
            .map(move |&index| (o * len + index as usize) * inner)
    }))
}

/// The matrices in an array's last two axes.
struct Stack<'a, T> {
    array: &'a Array<'a, T>,
    /// The geometry of each, over the whole buffer.
    first: Matrix<'a, T>,
}

impl<'a, T: Float> Stack<'a, T> {
    fn of(array: &'a Array<'a, T>) -> Result<Self> {
        let (&[.., rows, cols], &[.., row_stride, col_stride]) =
            (array.shape(), array.layout.strides())
        else {
            unreachable!("a product has matrices");
        };
        let (row_stride, col_stride) = (row_stride.unsigned_abs(), col_stride.unsigned_abs());
        Ok(Self {
            array,
            first: Matrix {
                data: array.storage.host()?,
                rows,
                cols,
                row_stride,
                col_stride,
            },
        })
    }

    fn matrix(&self, mut n: usize) -> Matrix<'a, T> {
        let layout = &self.array.layout;
        let mut start = layout.offset();
        for (&dim, &stride) in layout.shape().iter().zip(layout.strides()).rev().skip(2) {
            start = start.wrapping_add_signed((n % dim) as isize * stride);
            n /= dim;
        }
        Matrix {
            data: &self.first.data[start..],
            ..self.first
        }
    }
}
