//! Matrix products.

use std::borrow::Cow;

use ndspace_arena::Result;
use ndspace_ops::{DType, Element, Float, Reduce};

use super::reduce::sum_to;
use crate::{
    Array,
    backend::{Output, PlainView, matmul::MatmulCall, reduce::ReduceCall},
    bail,
    context::OpContext,
    geometry::{Layout, Shape},
};

impl<T: Float> Array<'_, T> {
    /// The matrix product, as NumPy's `@`: leading axes are batches and broadcast, and a vector
    /// counts as one row on the left or one column on the right.
    ///
    /// A transposed or sliced operand is read where it lies.
    #[track_caller]
    pub fn matmul(&self, rhs: &Self) -> Result<Self> {
        self.matmul_widened(rhs)
    }
}

impl<'s, T: Float> Array<'s, T> {
    /// As [`matmul`](Self::matmul), where an array of `f32` may also take a `rhs` of `f16` or `bf16`.
    /// That is widened as it is read, so no copy of it is made, and all arithmetic is in `f32`.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let weights = Array::full([3, 2], 0.5f32)?.cast::<bf16>()?;
    /// let y = Array::from_slice([2], &[1.0f32, 2.0])?.matmul_widened(&weights.t())?;
    /// assert_eq!(y.to_vec()?, [1.5; 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn matmul_widened<W: Element>(&self, rhs: &Array<'s, W>) -> Result<Self> {
        check_types::<T, W>("matmul")?;
        let context = OpContext::of("matmul", self).and(rhs)?;
        match plain_product(&self.layout, &rhs.layout) {
            Some(shape) => product(&context, [self.as_view(), rhs.as_view()], None, &shape),
            None => Factors::new(&context, self, rhs)?.compute(&context, None),
        }
    }
}

#[inline(always)]
fn check_types<T: Float, W: Element>(op: &str) -> Result<()> {
    let (left, right) = (T::DTYPE, W::DTYPE);
    if left != right && !matches!((left, right), (DType::F32, DType::F16 | DType::BF16)) {
        bail!(
            Argument,
            "{op}: cannot multiply {left} by {right}; only f16 and bf16 are widened, to f32, so `cast` one"
        );
    }
    Ok(())
}

/// `x · weightᵀ + bias` in one pass, where `weight` is `[outputs, inputs]`.
#[track_caller]
pub fn linear<'s, T: Float, W: Element>(
    x: &Array<'s, T>,
    weight: &Array<'s, W>,
    bias: Option<&Array<'s, T>>,
) -> Result<Array<'s, T>> {
    check_types::<T, W>("linear")?;
    let mut context = OpContext::of("linear", x).and(weight)?;
    let (outputs, inputs) = match *weight.shape() {
        [outputs, inputs] => (outputs, inputs),
        _ => bail!(
            Shape,
            "linear: the weight has shape {:?}, not [outputs, inputs]",
            weight.shape()
        ),
    };
    if x.shape().last() != Some(&inputs) {
        bail!(
            Shape,
            "linear: the input has shape {:?}, but a weight of shape {:?} needs a last axis of {inputs}",
            x.shape(),
            weight.shape()
        );
    }
    if let Some(bias) = bias {
        if !matches!(*bias.shape(), [len] if len == outputs) {
            bail!(
                Shape,
                "linear: the bias has shape {:?}, but the weight has {outputs} outputs",
                bias.shape()
            );
        }
        context = context.and(bias)?;
    }
    let bias = bias.map(|bias| bias.dense(&context)).transpose()?;
    let (bias, layout) = (bias.as_deref(), &weight.layout.reversed_axes());
    match plain_product(&x.layout, layout) {
        Some(shape) => {
            let transposed = PlainView {
                layout,
                ..weight.as_view()
            };
            product(&context, [x.as_view(), transposed], bias, &shape)
        }
        None => Factors::new(&context, x, &weight.t())?.compute(&context, bias),
    }
}

/// Writes or adds `a · b` to `out`, with no temporary for the product.
#[track_caller]
pub fn matmul_into<'s, T: Float, W: Element>(
    out: &mut Array<'_, T>,
    a: &Array<'s, T>,
    b: &Array<'s, W>,
    accumulate: bool,
) -> Result<()> {
    check_types::<T, W>("matmul")?;
    let context = OpContext::of("matmul", a).and(b)?;
    context.admit(out)?;
    let factors;
    let (a, b, shape) = match plain_product(&a.layout, &b.layout) {
        Some(shape) => (a, b, shape),
        None => {
            factors = Factors::new(&context, a, b)?;
            (&*factors.a, &*factors.b, factors.shape)
        }
    };
    if shape != *out.dims() {
        bail!(
            Shape,
            "matmul: the product has shape {shape:?}, but its destination {:?}",
            out.shape()
        );
    }
    context.run(MatmulCall {
        a: a.as_view(),
        b: b.as_view(),
        bias: None,
        accumulate,
        out: out.dense_output(context.op)?,
    })
}

/// Writes the sum of the rows of `dy` to `out`, on a GPU in one pass. It is the gradient of a bias.
#[track_caller]
pub fn sum_rows_into<T: Float>(out: &mut Array<'_, T>, dy: &Array<'_, T>) -> Result<()> {
    let context = OpContext::of("sum_to", dy);
    context.admit(out)?;
    if out.ndim() != 1 || dy.shape().last() != out.shape().last() {
        bail!(
            Shape,
            "sum_to: the rows of shape {:?} do not have shape {:?}",
            dy.shape(),
            out.shape()
        );
    }
    // The CPU keeps the order of `sum_to`, which may add more axes one after another.
    if dy.is_empty() || (dy.is_on_host() && dy.ndim() != 2) {
        return out.assign(&sum_to(dy.clone(), out.dims())?);
    }
    let (x, dims) = (dy.dense(&context)?, [1, dy.len() / out.len(), out.len()]);
    let (how, x) = (Reduce::Sum, x.as_view());
    let sum = |out: Output<'_>| context.run(ReduceCall { how, x, dims, out });
    if dy.is_on_host() {
        // Its kernels reduce only into new memory.
        return out.assign(&context.compute(out.dims(), sum)?);
    }
    sum(out.dense_output(context.op)?)
}

/// The shape of the product, if both are matrices that fit and that a kernel can read as they lie.
#[inline(always)]
fn plain_product(a: &Layout, b: &Layout) -> Option<Shape> {
    let runs_forwards = |x: &Layout| x.strides().iter().all(|&stride| stride >= 0);
    match (&**a.shape(), &**b.shape()) {
        (&[rows, inner], &[b_inner, cols])
            if inner == b_inner && runs_forwards(a) && runs_forwards(b) =>
        {
            Shape::new("matmul", &[rows, cols]).ok()
        }
        _ => None,
    }
}

fn product<'s, T: Float>(
    context: &OpContext<'s>,
    [a, b]: [PlainView<'_>; 2],
    bias: Option<&Array<'s, T>>,
    shape: &Shape,
) -> Result<Array<'s, T>> {
    context.compute(shape, |out| {
        context.run(MatmulCall {
            a,
            b,
            bias: bias.map(Array::as_view),
            accumulate: false,
            out,
        })
    })
}

/// Two operands in the form that [`MatmulCall`] asks for, and the shape of their product.
struct Factors<'a, 's, T: Float, W: Element> {
    a: Cow<'a, Array<'s, T>>,
    b: Cow<'a, Array<'s, W>>,
    shape: Shape,
}

impl<'a, 's, T: Float, W: Element> Factors<'a, 's, T, W> {
    fn new(context: &OpContext<'s>, a: &'a Array<'s, T>, b: &'a Array<'s, W>) -> Result<Self> {
        let op = context.op;
        let (a_batch, a_matrix) = a.shape().split_at(a.ndim().saturating_sub(2));
        let (b_batch, b_matrix) = b.shape().split_at(b.ndim().saturating_sub(2));
        let (Some((inner, rows)), Some((b_inner, cols))) =
            (a_matrix.split_last(), b_matrix.split_first())
        else {
            bail!(
                Shape,
                "{op}: shapes {:?} and {:?} need an axis each; use `*` for a scalar",
                a.shape(),
                b.shape()
            );
        };
        if inner != b_inner {
            bail!(
                Shape,
                "{op}: shapes {:?} and {:?} do not fit: {inner} columns against {b_inner} rows; \
                 transpose or reshape one",
                a.shape(),
                b.shape()
            );
        }
        let (mut left, mut right) = (forwards(context, a)?, forwards(context, b)?);
        if a.ndim() == 2 && b.ndim() == 2 {
            return Ok(Self {
                a: left,
                b: right,
                shape: Shape::new(op, &[rows[0], cols[0]])?,
            });
        }
        let Ok(batch) = Shape::new(op, a_batch)?.broadcast(op, &Shape::new(op, b_batch)?) else {
            bail!(
                Shape,
                "{op}: the leading axes of shapes {:?} and {:?} do not broadcast",
                a.shape(),
                b.shape()
            );
        };
        let shape = Shape::joined(op, &[&batch, rows, cols])?;
        if cols.is_empty() {
            right = Cow::Owned(right.insert_axis(1)?);
        }
        // Against a single matrix, a batch is one tall product if its rows are evenly spaced.
        let tall = Shape::new(op, &[a.dims().split(0, a.ndim() - 1)[1], *inner])?;
        if let Some(layout) = left
            .layout
            .reshape(&tall)
            .filter(|l| b_batch.is_empty() && l.strides()[0] >= 0)
        {
            return Ok(Self {
                a: Cow::Owned(left.view(layout)),
                b: right,
                shape,
            });
        }
        let (m, n) = (rows.iter().product(), cols.iter().product());
        left = Cow::Owned(left.broadcast_to(Shape::joined(op, &[&batch, &[m, *inner]])?)?);
        right = Cow::Owned(right.broadcast_to(Shape::joined(op, &[&batch, &[*inner, n]])?)?);
        Ok(Self {
            a: left,
            b: right,
            shape,
        })
    }

    fn compute(
        &self,
        context: &OpContext<'s>,
        bias: Option<&Array<'s, T>>,
    ) -> Result<Array<'s, T>> {
        product(
            context,
            [self.a.as_view(), self.b.as_view()],
            bias,
            &self.shape,
        )
    }
}

/// `x`, copied if its rows or columns run backwards.
pub(super) fn forwards<'a, 's, T: Element>(
    context: &OpContext<'s>,
    x: &'a Array<'s, T>,
) -> Result<Cow<'a, Array<'s, T>>> {
    if x.layout
        .strides()
        .iter()
        .rev()
        .take(2)
        .any(|&stride| stride < 0)
    {
        x.dense(context)
    } else {
        Ok(Cow::Borrowed(x))
    }
}
