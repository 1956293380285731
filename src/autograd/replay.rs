//! A node that stands for a whole layer, and builds that layer's graph only when it is needed.

use super::{
    Forward, Tape, Var,
    graph::{Source, Step},
    tape::Draws,
};
use crate::{
    Array, Float, Result,
    nn::{Name, Stage},
};

pub(super) struct Replay<'s, T: Float> {
    layer: &'s dyn Stage<T>,
    tape: Tape<'s>,
    draws: Draws,
}

impl<'s, T: Float> Replay<'s, T> {
    /// Runs the layer again. Its nodes hang from the original input and are the newest of all, so
    /// the backward pass takes them next, in the order it would have had without the replay.
    #[track_caller]
    pub(super) fn run(&self, value: Array<'s, T>, source: Source<'s, T>) -> Result<Source<'s, T>> {
        let x = Var {
            value,
            source,
            tape: self.tape.replaying(),
        };
        let _rewound = self.draws.rewind();
        Ok(self.layer.run(&x)?.source)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// `layer.forward(self)`, keeping only `self` for the backward pass.
    #[track_caller]
    pub(crate) fn through_replayed(&self, layer: &'s dyn Stage<T>) -> Result<Self> {
        let (tape, draws) = (self.tape, Draws::now());
        let mut recording = self.needs_gradient();
        layer.visit(Name::ROOT, &mut |_, param| recording |= tape.trains(param));
        let value = layer.run(&tape.unrecorded().input(&self.value))?.value;
        let mut pass = Forward::new(tape, recording);
        pass.save(&self.value);
        Ok(pass.link(
            |_| Step::Replay(Replay { layer, tape, draws }),
            value,
            [self],
        ))
    }
}
