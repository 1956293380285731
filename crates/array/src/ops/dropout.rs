//! Dropout.

use ndspace_arena::Result;
use ndspace_ops::{DropMask, Float};

use crate::{Array, backend::elementwise::DropoutCall, context::OpContext};

/// `x` with a share `rate` of its elements, chosen by `key`, set to zero and the rest scaled up.
#[track_caller]
pub fn dropout<'s, T: Float>(x: &Array<'s, T>, rate: f64, key: u64) -> Result<Array<'s, T>> {
    let context = OpContext::of("dropout", x);
    let x = x.dense(&context)?;
    context.compute(x.dims(), |out| {
        let (mask, x) = (DropMask::new(rate, key), x.as_view());
        context.run(DropoutCall { mask, x, out })
    })
}
