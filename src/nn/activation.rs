//! Activations as layers, for [`Sequential`](super::Sequential).

use super::Layer;
use crate::{Float, Result, autograd::Var};

macro_rules! activations {
    ($($layer:ident $method:ident),*) => {$(
        #[doc = concat!("[`Var::", stringify!($method), "`] as a layer.")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $layer;
        crate::module!(@impl [T: Float] $layer, T,);

        impl<T: Float> Layer<T> for $layer {
            #[track_caller]
            fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
                x.$method()
            }
        }
    )*};
}
activations!(Relu relu, Gelu gelu, Swish swish, Tanh tanh, Sigmoid sigmoid);
