//! Activations as layers, for [`Sequential`](super::Sequential).

use super::Layer;
use crate::{Float, Result, autograd::Var};

macro_rules! activations {
    ($($layer:ident $method:ident $consuming:ident),*) => {$(
        #[doc = concat!("[`Var::", stringify!($method), "`] as a layer.")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $layer;
        crate::module!(@impl [T: Float] $layer, T,);

        impl<T: Float> Layer<T> for $layer {
            #[track_caller]
            fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
                x.$method()
            }

            fn forward_owned<'s>(&'s self, x: Var<'s, T>) -> Result<Var<'s, T>> {
                x.$consuming()
            }
        }
    )*};
}
activations!(
    Relu relu into_relu,
    Gelu gelu into_gelu,
    Swish swish into_swish,
    Tanh tanh into_tanh,
    Sigmoid sigmoid into_sigmoid
);
