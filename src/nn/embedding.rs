use super::Init;
use crate::{
    Array, Float, Result,
    autograd::{LayerSpan, Param, Tape, Var},
};

/// A table with a trainable vector for each id.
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
        Ok(Self {
            weight: init.normal([ids, width], 1.0)?,
        })
    }

    /// The vectors of `ids`, along a new last axis. An id outside the table is an error.
    #[track_caller]
    pub fn forward<'s>(&'s self, tape: Tape<'s>, ids: &Array<'s, u32>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, tape.scope());
        tape.param(&self.weight).take(0, ids)
    }
}
