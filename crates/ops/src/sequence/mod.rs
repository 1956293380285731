//! Kernels of sequence models: attention, layer normalisation and dropout.

mod attention;
mod dropout;
mod layer_norm;
mod self_attention;

use std::mem::MaybeUninit;

pub use attention::{Head, HeadScratch};
pub use dropout::{DropMask, dropout};
pub use layer_norm::{NormGrads, layer_norm, layer_norm_grad};
pub use self_attention::SelfAttention;

use crate::simd::FloatSimd;

#[derive(Debug)]
#[allow(clippy::type_complexity)]
pub(crate) struct SequenceKernels<T> {
    weights: fn(&mut [T], usize, usize, T),
    score_grad: fn(&[T], &mut [T], usize, T),
    dropout: fn(&DropMask, &[T], &mut [MaybeUninit<T>]),
    layer_norm: fn(&[T], [&[T]; 2], T, &mut [MaybeUninit<T>]),
    layer_norm_grad: fn([&[T]; 3], T, NormGrads<'_, '_, T>),
}

impl<T> SequenceKernels<T> {
    pub(crate) const fn of<S: FloatSimd<Scalar = T>>() -> Self {
        Self {
            weights: attention::weights_kernel::<S>,
            score_grad: attention::score_grad_kernel::<S>,
            dropout: dropout::kernel::<S>,
            layer_norm: layer_norm::kernel::<S>,
            layer_norm_grad: layer_norm::grad_kernel::<S>,
        }
    }
}
