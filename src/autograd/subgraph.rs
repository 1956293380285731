//! A node that stands for a whole function, and builds that function's graph only when it is needed.

use allocator_api2::boxed::Box;
use ndspace_arena::raw::{NodeAllocator, Tracker};

use super::{
    Forward, Tape, Var,
    apply::record,
    draws::DrawPosition,
    forward::out_of_memory,
    graph::{Producer, Step},
};
use crate::{Array, Float, Result};

/// A function of one `Var`, such as a layer. Behind `dyn` it still learns the user's line.
pub(crate) trait Function<T: Float> {
    #[track_caller]
    fn call<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>>;
}

pub(super) struct Subgraph<'s, T: Float> {
    function: &'s dyn Function<T>,
    tape: Tape<'s>,
    draws: DrawPosition<'s>,
}

impl<'s, T: Float> Subgraph<'s, T> {
    /// Runs the function again. Its nodes hang from the original input and are the newest of all, so
    /// the backward pass takes them next, in the order it would have had without the replay.
    #[track_caller]
    pub(super) fn build(
        &self,
        value: Array<'s, T>,
        source: Producer<'s, T>,
    ) -> Result<Producer<'s, T>> {
        let x = Var {
            value,
            source,
            tape: self.tape.replaying(),
        };
        let _rewound = self.draws.rewind();
        Ok(self.function.call(&x)?.source)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// `function.call(self)`, keeping only `self` for the backward pass. `trains` says whether the
    /// function has a parameter that needs a gradient.
    #[track_caller]
    pub(crate) fn through_subgraph(
        &self,
        function: &'s dyn Function<T>,
        trains: bool,
    ) -> Result<Self> {
        let (tape, scope) = (self.tape, self.tape.scope());
        let draws = tape.draws().now(scope);
        let value = function.call(&tape.unrecorded().input(&self.value))?.value;
        let mut pass = Forward::new(scope, [trains || self.needs_gradient()]);
        let mut source = Producer::Constant;
        if pass.is_recording() {
            pass.save(&self.value);
            let subgraph = Subgraph {
                function,
                tape,
                draws,
            };
            let subgraph = Box::try_new_in(subgraph, NodeAllocator::of(scope));
            let step = Step::Subgraph(subgraph.map_err(|_| out_of_memory(scope))?);
            let tracking = Tracker::of(scope).map(|tracker| (tracker, None));
            source = record(step, ([self], &[]), &value, pass, tracking)?;
        }
        Ok(Self {
            value,
            source,
            tape,
        })
    }
}
