//! Rotary position embeddings.

use ndspace_arena::Result;
use ndspace_ops::Float;

use crate::{Array, backend::rotary::RotaryCall, bail, context::OpContext, geometry::Shape};

const OP: &str = "rotary";

impl<T: Float> Array<'_, T> {
    /// Rotates the pair of elements `i` and `i + width / 2` of the last axis by an angle, as Llama
    /// does in `transformers`.
    ///
    /// `cos` and `sin` hold the angles' cosines and sines. They are usually `[positions, width / 2]`,
    /// and their other axes broadcast to this array's.
    #[doc(alias("rope", "apply_rotary_pos_emb"))]
    #[track_caller]
    pub fn rotary(&self, cos: &Self, sin: &Self) -> Result<Self> {
        rotate(self, [cos, sin], T::ONE)
    }
}

/// [`Array::rotary`] for a `direction` of 1, and its inverse, which is also its gradient, for -1.
#[track_caller]
pub fn rotate<'s, T: Float>(
    x: &Array<'s, T>,
    [cos, sin]: [&Array<'s, T>; 2],
    direction: T,
) -> Result<Array<'s, T>> {
    let context = OpContext::of(OP, x).and(cos)?.and(sin)?;
    let half = match (x.shape().last(), cos.shape().last()) {
        (Some(&width), Some(&half)) if width == 2 * half && cos.dims() == sin.dims() => half,
        _ => bail!(
            Shape,
            "{OP}: the cosines {:?} and the sines {:?} must have one shape, whose last axis is half of that of the input {:?}",
            cos.shape(),
            sin.shape(),
            x.shape()
        ),
    };
    let leading = &x.shape()[..x.ndim() - 1];
    (cos.dims()).check_broadcast_to(OP, &Shape::joined(OP, &[leading, &[half]])?)?;
    if x.is_empty() {
        return context.full(x.shape(), T::ZERO);
    }
    let starts = [
        row_starts(&context, x)?,
        row_starts(&context, cos)?,
        row_starts(&context, sin)?,
    ];
    context.compute(x.dims(), |out| {
        context.run(RotaryCall {
            starts: starts.each_ref().map(Array::as_view),
            half,
            direction: direction.to_f64(),
            out,
        })
    })
}

/// The first column of `x`, or of a copy if its rows have gaps.
fn row_starts<'s, T: Float>(context: &OpContext<'s>, x: &Array<'s, T>) -> Result<Array<'s, T>> {
    let last = x.ndim() - 1;
    match x.layout.strides()[last] == 1 || x.shape()[last] == 1 {
        true => x.index(last, 0),
        false => x.copy_to(context)?.index(last, 0),
    }
}
