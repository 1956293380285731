//! Dropout.

use ndspace_arena::Result;
use ndspace_ops::{DropMask, Float};

use crate::{
    Array,
    backend::{dispatch, sequence::SequenceBackend as _},
    site::Site,
};

/// `x` with a share `rate` of its elements, chosen by `key`, set to zero and the rest scaled up.
#[track_caller]
pub fn dropout<'s, T: Float>(x: &Array<'s, T>, rate: f64, key: u64) -> Result<Array<'s, T>> {
    let site = Site::of("dropout", x);
    let x = x.dense(&site)?;
    site.compute(x.dims(), |out| {
        dispatch!(site.device, dropout(&DropMask::new(rate, key), &x, out))
    })
}
