use std::fmt;

use super::{Layer, Mode, Module, Name, State};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// Layers applied one after another. As in PyTorch, their parameters are named by position:
/// `0.weight`, `2.bias`.
#[derive(Default)]
pub struct Sequential<T: Float = f32> {
    layers: Vec<Box<dyn Layer<T> + Send + Sync>>,
}

impl<T: Float> Sequential<T> {
    /// No layers, so the output is the input.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends `layer`.
    #[must_use]
    pub fn then(mut self, layer: impl Layer<T> + Send + Sync + 'static) -> Self {
        self.layers.push(Box::new(layer));
        self
    }
}

impl<T: Float> Module<T> for Sequential<T> {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>)) {
        self.layers.visit(at, f);
    }

    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {
        self.layers.visit_mut(at, f);
    }

    fn visit_state(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &State<T>)) {
        self.layers.visit_state(at, f);
    }

    fn visit_mode(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Mode)) {
        self.layers.visit_mode(at, f);
    }
}

impl<T: Float> Layer<T> for Sequential<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        self.forward_owned(x.clone())
    }

    fn forward_owned<'s>(&'s self, mut x: Var<'s, T>) -> Result<Var<'s, T>> {
        let scope = x.tape().scope();
        let _span = LayerSpan::of(self, scope);
        for (index, layer) in self.layers.iter().enumerate() {
            let _span = LayerSpan::at(index, scope);
            x = x.through(&**layer)?;
        }
        Ok(x)
    }
}

impl<T: Float> fmt::Debug for Sequential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sequential({} layers)", self.layers.len())
    }
}
