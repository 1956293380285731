use crate::{
    Float, Result,
    autograd::{LayerSpan, Var},
    model::Module,
};

/// A module that maps one value to another.
pub trait Layer<T: Float = f32>: Module<T> {
    /// The output for `x`. The result borrows the layer until its graph is gone.
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>>;

    /// As [`forward`](Self::forward), for an input that the caller is done with. Override it if the
    /// layer can work in place, or can drop its input early.
    #[track_caller]
    fn forward_owned<'s>(&'s self, x: Var<'s, T>) -> Result<Var<'s, T>> {
        self.forward(&x)
    }
}

impl<'s, T: Float> Var<'s, T> {
    /// The output of `layer`, which consumes this value. See [`then`](Self::then).
    ///
    /// ```
    /// # use ndspace::prelude::*;
    /// # let init = &mut Init::new(0, &Device::cpu());
    /// let (hidden, out) = (Linear::new(4, 8, init)?, Linear::new(8, 2, init)?);
    /// let scope = Workspace::new(&Config::learning())?.enter();
    /// let x = Tape::eval(&scope).input(&Array::ones([5, 4])?);
    /// let y = x.through(&hidden)?.into_relu()?.through(&out)?;
    /// assert_eq!(y.shape(), [5, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn through(self, layer: &'s (impl Layer<T> + ?Sized)) -> Result<Self> {
        let _span = LayerSpan::of(layer, self.tape().scope());
        layer.forward_owned(self)
    }
}

impl<T: Float, L: Layer<T> + ?Sized> Layer<T> for Box<L> {
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        (**self).forward(x)
    }

    fn forward_owned<'s>(&'s self, x: Var<'s, T>) -> Result<Var<'s, T>> {
        (**self).forward_owned(x)
    }
}
