//! Dropout whose mask is a hash of the position, so that no mask is stored and every device
//! draws the same one.

use std::mem::MaybeUninit;

use crate::kernels::kernel_table;
use crate::operand::assume_init;
use crate::simd::{FloatSimd, enter};
use crate::{Element, Float};

/// Positions are hashed in 32 bits, in stretches that each have their own key.
const STRETCH: usize = 1 << 20;

kernel_table! {
    struct DropoutKernels<T, S> {
        dropout: fn(&DropMask, &[T], &mut [MaybeUninit<T>]) = kernel::<S>,
    }
}

/// Which elements survive, and how much they grow.
#[derive(Clone, Copy, Debug)]
pub struct DropMask {
    /// Chooses the mask.
    pub keys: [u32; 2],
    /// An element survives if its hash is at least this.
    pub threshold: u32,
    /// What survivors are multiplied by.
    pub scale: f64,
}

impl DropMask {
    /// The mask for `key` that drops a share `rate`, in `0..=1`, and keeps the expected value.
    pub fn new(rate: f64, key: u64) -> Self {
        Self {
            keys: [key as u32, (key >> 32) as u32],
            threshold: (rate * 2f64.powi(32)) as u32,
            scale: if rate < 1.0 { 1.0 / (1.0 - rate) } else { 0.0 },
        }
    }
}

/// Writes `x` times the mask, which is also the gradient's rule. A dropped infinity becomes 0.
#[inline]
#[allow(unsafe_code)]
pub fn dropout<'o, T: Float>(
    mask: &DropMask,
    x: &[T],
    out: &'o mut [MaybeUninit<T>],
) -> &'o mut [T] {
    assert_eq!(x.len(), out.len(), "dropout: lengths differ");
    (DropoutKernels::active().dropout)(mask, x, out);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

/// MurmurHash3's finaliser. `sequence.cu` has its twin.
#[inline(always)]
fn mix(mut h: u32) -> u32 {
    h = (h ^ (h >> 16)).wrapping_mul(0x85eb_ca6b);
    h = (h ^ (h >> 13)).wrapping_mul(0xc2b2_ae35);
    h ^ (h >> 16)
}

fn kernel<S: FloatSimd>(mask: &DropMask, x: &[S::Scalar], out: &mut [MaybeUninit<S::Scalar>]) {
    let DropMask {
        keys: [first, second],
        threshold,
        scale,
    } = *mask;
    let scale = S::Scalar::from_f64(scale);
    // Plain integer code, which the compiler vectorises for the instruction set.
    enter!(S, S::new(), {
        for (stretch, (x, out)) in x.chunks(STRETCH).zip(out.chunks_mut(STRETCH)).enumerate() {
            let second = second.wrapping_add(mix(stretch as u32));
            for (i, (&x, out)) in x.iter().zip(out).enumerate() {
                let survives = mix(mix(i as u32 ^ first) ^ second) >= threshold;
                out.write(if survives { x * scale } else { S::Scalar::ZERO });
            }
        }
    });
}
