use std::{fmt, sync::Arc};

use super::Layer;
use crate::{Float, Result, autograd::Var};

type Function<T> = dyn for<'s> Fn(&Var<'s, T>) -> Result<Var<'s, T>> + Send + Sync;

/// A function as a layer without parameters.
///
/// ```
/// # use ndspace::prelude::*;
/// let model = Sequential::new()
///     .then(Linear::new(4, 18, &mut Init::new(0, &Device::cpu()))?)
///     .then(Lambda::new(|x| x.leaky_relu(0.2)))
///     .then(Lambda::new(|x| x.reshape([x.shape()[0], 2, 3, 3])));
/// let scope = Workspace::new(&Config::learning())?.enter();
/// let images = model.forward(&Tape::eval(&scope).input(&Array::ones([5, 4])?))?;
/// assert_eq!(images.shape(), [5, 2, 3, 3]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Lambda<T: Float = f32> {
    function: Arc<Function<T>>,
}
crate::module!(Lambda<T> { ; skip function });

impl<T: Float> Lambda<T> {
    /// The layer that computes `function`.
    pub fn new(
        function: impl for<'s> Fn(&Var<'s, T>) -> Result<Var<'s, T>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            function: Arc::new(function),
        }
    }
}

impl<T: Float> Layer<T> for Lambda<T> {
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        (self.function)(x)
    }
}

impl<T: Float> fmt::Debug for Lambda<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lambda")
    }
}
