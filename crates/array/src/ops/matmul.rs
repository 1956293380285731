//! Matrix products.

use std::borrow::Cow;

use ndspace_arena::Result;
use ndspace_ops::Float;

use crate::{
    Array,
    backend::{Product, dispatch},
    bail,
    geometry::Shape,
    site::Site,
};

impl<T: Float> Array<'_, T> {
    /// The matrix product, as NumPy's `@`: leading axes are batches and broadcast, and a vector
    /// counts as one row on the left or one column on the right.
    ///
    /// A transposed or sliced operand is read where it lies.
    #[track_caller]
    pub fn matmul(&self, rhs: &Self) -> Result<Self> {
        let site = Site::of("matmul", self).and(rhs)?;
        Factors::new(&site, self, rhs)?.compute(&site, None)
    }
}

/// `x · weightᵀ + bias` in one pass, where `weight` is `[outputs, inputs]`.
#[track_caller]
pub fn linear<'s, T: Float>(
    x: &Array<'s, T>,
    weight: &Array<'s, T>,
    bias: Option<&Array<'s, T>>,
) -> Result<Array<'s, T>> {
    let mut site = Site::of("linear", x).and(weight)?;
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
        if bias.shape() != [outputs] {
            bail!(
                Shape,
                "linear: the bias has shape {:?}, but the weight has {outputs} outputs",
                bias.shape()
            );
        }
        site = site.and(bias)?;
    }
    let bias = bias.map(|bias| bias.dense(&site)).transpose()?;
    Factors::new(&site, x, &weight.t())?.compute(&site, bias.as_deref())
}

/// Writes or adds `a · b` to `out`, with no temporary for the product.
#[track_caller]
pub fn matmul_into<'s, T: Float>(
    out: &mut Array<'_, T>,
    a: &Array<'s, T>,
    b: &Array<'s, T>,
    accumulate: bool,
) -> Result<()> {
    let site = Site::of("matmul", a).and(b)?;
    site.admit(out)?;
    let Factors { a, b, shape } = Factors::new(&site, a, b)?;
    if shape != *out.dims() {
        bail!(
            Shape,
            "matmul: the product has shape {shape:?}, but its destination {:?}",
            out.shape()
        );
    }
    let product = Product {
        a: &a,
        b: &b,
        bias: None,
        accumulate,
    };
    dispatch!(
        site.device,
        matmul(&site, product, out.dense_output(site.op)?)
    )
}

/// Two operands in the form that [`Product`] asks for, and the shape of their product.
struct Factors<'a, 's, T: Float> {
    a: Cow<'a, Array<'s, T>>,
    b: Cow<'a, Array<'s, T>>,
    shape: Shape,
}

impl<'a, 's, T: Float> Factors<'a, 's, T> {
    fn new(site: &Site<'s>, a: &'a Array<'s, T>, b: &'a Array<'s, T>) -> Result<Self> {
        let op = site.op;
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
        let (mut left, mut right) = (forwards(site, a)?, forwards(site, b)?);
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

    fn compute(&self, site: &Site<'s>, bias: Option<&Array<'s, T>>) -> Result<Array<'s, T>> {
        let product = Product {
            a: &self.a,
            b: &self.b,
            bias,
            accumulate: false,
        };
        site.compute(&self.shape, |out| {
            dispatch!(site.device, matmul(site, product, out))
        })
    }
}

/// `x`, copied if its rows or columns run backwards.
pub(super) fn forwards<'a, 's, T: Float>(
    site: &Site<'s>,
    x: &'a Array<'s, T>,
) -> Result<Cow<'a, Array<'s, T>>> {
    if x.layout
        .strides()
        .iter()
        .rev()
        .take(2)
        .any(|&stride| stride < 0)
    {
        x.dense(site)
    } else {
        Ok(Cow::Borrowed(x))
    }
}
