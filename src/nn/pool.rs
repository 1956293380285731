//! Layers that shrink images and turn them into rows.

use super::{Layer, PoolOptions};
use crate::{Float, Result, autograd::Var};

macro_rules! pools {
    ($($layer:ident $method:ident),*) => {$(
        #[doc = concat!("[`Var::", stringify!($method), "`] as a layer.")]
        #[derive(Clone, Copy, Debug)]
        pub struct $layer {
            window: PoolOptions,
        }
        crate::module!(@impl [T: Float] $layer, T, ; skip window);

        impl $layer {
            /// A layer with this kernel size, or these [`PoolOptions`].
            pub fn new(window: impl Into<PoolOptions>) -> Self {
                Self { window: window.into() }
            }
        }

        impl<T: Float> Layer<T> for $layer {
            #[track_caller]
            fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
                x.$method(self.window)
            }
        }
    )*};
}
pools!(MaxPool2d max_pool2d, AvgPool2d avg_pool2d);

/// Turns each example of a batch into a row: [`Var::flatten`] from axis 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flatten;
crate::module!(@impl [T: Float] Flatten, T,);

impl<T: Float> Layer<T> for Flatten {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        x.flatten(1)
    }
}
