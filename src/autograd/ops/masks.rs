//! Saves the outcome of a comparison as bits.
//!
//! `maximum` and `minimum` keep three bits an element, and `clamp`, `max_axis` and `min_axis` one.
//! A small array keeps a byte for each bit instead, and a small `relu` its result.

use ndspace_array::raw::{self, Shape};

use crate::{
    Array, Float, Result,
    autograd::{Backward, Forward},
};

/// Whether an array of `len` elements repays the allocation and the calls that a mask of bits costs.
#[inline]
pub(super) fn suits_bits(len: usize) -> bool {
    len >= 2048
}

/// Keeps `mask` for [`saved_mask`].
#[track_caller]
pub(super) fn save_mask<'s>(pass: &mut Forward<'s>, mask: &Array<'s, bool>) -> Result<()> {
    if pass.is_recording() && suits_bits(mask.len()) {
        pass.save(&raw::pack_mask(mask)?);
    } else {
        pass.save(mask);
    }
    Ok(())
}

/// The next saved array, which is a mask of `shape`.
#[track_caller]
pub(super) fn saved_mask<'s, T: Float>(
    pass: &mut Backward<'_, 's, T>,
    shape: Shape,
) -> Result<Array<'s, bool>> {
    if suits_bits(shape.size()) {
        raw::unpack_mask(&pass.saved()?, &shape)
    } else {
        pass.saved()
    }
}
