use crate::{Float, Result, autograd::Var, model::Module};

/// A module that maps one value to another.
pub trait Layer<T: Float = f32>: Module<T> {
    /// The output for `x`. The result borrows the layer until its graph is gone.
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>>;
}

impl<T: Float, L: Layer<T> + ?Sized> Layer<T> for Box<L> {
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        (**self).forward(x)
    }
}
