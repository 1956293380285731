//! Loads of 16-bit floats, which are widened on the way.

use std::mem::MaybeUninit;

use super::{FloatScalar, FloatSimd, MAX_LANES, Vector};
use crate::{DType, Element};

/// The bits of the `f32` that equals an `f16`. It has no branch, so that loops over it vectorise.
#[inline(always)]
pub(super) fn f16_bits_widened(bits: u16) -> u32 {
    const REBIAS: u32 = (127 - 15) << 23;
    let (sign, size) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let normal = (size << 13) + if size >= 0x7c00 { 2 * REBIAS } else { REBIAS };
    let subnormal = (size as i32 as f32 * (1.0 / (1 << 24) as f32)).to_bits();
    sign | if size < 0x400 { subnormal } else { normal }
}

/// A vector whose lanes have the bits that `widen` makes of those at `from`.
///
/// # Safety
/// `from` is readable for `LANES` elements.
#[inline(always)]
pub(super) unsafe fn widen_lanes<S: FloatSimd>(
    from: *const u16,
    widen: impl Fn(u16) -> u32,
) -> S::Raw {
    let mut raw = MaybeUninit::<S::Raw>::uninit();
    // SAFETY: the caller vouches for `from`, and `Raw` is `LANES` scalars, which are all written.
    unsafe {
        for lane in 0..S::LANES {
            let value = S::Scalar::with_bits(widen(*from.add(lane)).into());
            raw.as_mut_ptr().cast::<S::Scalar>().add(lane).write(value);
        }
        raw.assume_init()
    }
}

/// The first `count` elements at `from`, followed by zeros.
///
/// # Safety
/// `from` is readable for `count` elements, at most [`MAX_LANES`].
#[inline(never)]
unsafe fn padded(from: *const u16, count: usize) -> [u16; MAX_LANES] {
    let mut lanes = [0; MAX_LANES];
    // SAFETY: the caller vouches for `from`, and the lanes have room.
    unsafe { from.copy_to_nonoverlapping(lanes.as_mut_ptr(), count) };
    lanes
}

impl<S: FloatSimd> Vector<S> {
    /// Loads up to `count` lanes, and zeros after them. `B` is the lanes' type or, if that is
    /// `f32`, a 16-bit float.
    ///
    /// # Safety
    /// `from` is readable for `count.min(LANES)` initialised elements.
    #[inline(always)]
    pub(crate) unsafe fn load_widened<B: Element>(cpu: S, from: *const B, count: usize) -> Self {
        let zero = Self::zero(cpu);
        if const { size_of::<B>() != 2 } {
            assert!(B::DTYPE == S::Scalar::DTYPE);
            // SAFETY: the types are the same, and the caller vouches for the elements.
            return unsafe { zero.load(from.cast(), count) };
        }
        let (mut from, few) = (from.cast::<u16>(), &mut MaybeUninit::uninit());
        // SAFETY: a whole vector is read only where the caller vouches for one, or from the copy.
        zero.with(unsafe {
            if count < S::LANES {
                from = few.write(padded(from, count)).as_ptr();
            }
            match B::DTYPE {
                DType::F16 => cpu.load_f16(from),
                _ => cpu.load_bf16(from),
            }
        })
    }
}
