use super::Init;
use crate::{
    Array, Float, Result,
    autograd::{LayerSpan, Param, Tape, Var},
    model::{ParamRole, ParamValue},
};

/// A table with a trainable vector for each id.
///
/// Of a table that is [frozen in 16 bits](Param::freeze_as), only what is read is widened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embedding<T: Float = f32> {
    /// Shaped `[ids, width]`, and standard normal at first.
    pub weight: Param<T>,
}
crate::module!(Embedding<T> { weight });

impl<T: Float> Embedding<T> {
    /// A table for the ids `0..ids`.
    pub fn new(ids: usize, width: usize, init: &mut Init<T>) -> Result<Self> {
        init.normal([ids, width], 1.0).map(Self::from_param)
    }

    /// A table with the given values.
    pub fn from_param(weight: Param<T>) -> Self {
        Self {
            weight: weight.in_role(ParamRole::WidenedByLayer),
        }
    }

    /// The vectors of `ids`, along a new last axis. An id outside the table is an error.
    #[track_caller]
    pub fn forward<'s>(&'s self, tape: Tape<'s>, ids: &Array<'s, u32>) -> Result<Var<'s, T>> {
        let (_span, scope) = (LayerSpan::of(self, tape.scope()), tape.scope());
        let rows = match self.weight.any_value() {
            ParamValue::Full(_) => return tape.param(&self.weight).take(0, ids),
            ParamValue::F16(table) => table.within(scope).take(0, ids)?.cast()?,
            ParamValue::BF16(table) => table.within(scope).take(0, ids)?.cast()?,
        };
        Ok(tape.input(&rows))
    }

    /// `x · weightᵀ`, a score for each id: the head of a model whose weights are tied.
    #[track_caller]
    pub fn logits<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        x.linear_by(&self.weight, false, None)
    }
}
