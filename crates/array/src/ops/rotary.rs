//! Rotary position embeddings.

use ndspace_arena::Result;
use ndspace_ops::Float;

use crate::{Array, bail, context::OpContext, geometry::Shape};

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
    let (last, table_last) = (x.ndim() - 1, cos.ndim() - 1);
    let leading = &x.shape()[..last];
    (cos.dims()).check_broadcast_to(OP, &Shape::joined(OP, &[leading, &[half]])?)?;

    // With the halves along an axis of their own, a reversed view gives each element its partner.
    let pairs = x.reshape(Shape::joined(OP, &[leading, &[2, half]])?)?;
    let partners = pairs.slice_step(last, .., -1)?;
    let mut signs = context.full(&[2, 1], direction)?;
    signs.slice_mut(0, ..1)?.assign(-direction)?;
    let (cos, sin) = (
        cos.insert_axis(table_last)?,
        sin.insert_axis(table_last)?.mul(&signs)?,
    );
    let inputs = [&pairs, &cos, &partners, &sin];
    Array::fuse_as(OP, inputs, |[x, cos, partner, sin]| x * cos + partner * sin)?.reshape(x.shape())
}
