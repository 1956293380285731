use super::{Layer, Mode, Module, Name, State};
use crate::{
    Float, Result,
    autograd::{Function, LayerSpan, Param, Var},
};

/// A layer whose activations are dropped at once and computed again in the backward pass.
///
/// Only its input is kept, for the price of one more forward pass. The gradients are the same, bit
/// for bit: dropout draws the same masks, and running statistics are updated once. Parameters keep
/// their names. Wrap each block of a deep model, not the model as a whole.
#[doc(alias = "checkpoint")]
#[derive(Clone, Debug)]
pub struct Recompute<L>(pub L);

impl<T: Float, L: Module<T>> Module<T> for Recompute<L> {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>)) {
        self.0.visit(at, f);
    }

    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {
        self.0.visit_mut(at, f);
    }

    fn visit_state(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &State<T>)) {
        self.0.visit_state(at, f);
    }

    fn visit_mode(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Mode)) {
        self.0.visit_mode(at, f);
    }
}

impl<T: Float, L: Layer<T>> Layer<T> for Recompute<L> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let _span = LayerSpan::of(self, x.tape().scope());
        let mut trains = false;
        self.visit(Name::ROOT, &mut |_, param| trains |= x.tape().trains(param));
        x.through_subgraph(self, trains)
    }
}

impl<T: Float, L: Layer<T>> Function<T> for Recompute<L> {
    fn call<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        self.0.forward(x)
    }
}
