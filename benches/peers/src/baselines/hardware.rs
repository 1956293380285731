//! What one core can do at most. The crate is compiled for the processor that runs it.

use std::{convert::Infallible, hint::black_box};

use crate::job::{Job, Outcome, boxed, time};

#[cfg(target_feature = "avx512f")]
use std::arch::x86_64::{_mm512_fmadd_ps as fused, _mm512_set1_ps as splat};

#[cfg(all(target_arch = "x86_64", not(target_feature = "avx512f")))]
use std::arch::x86_64::{_mm256_fmadd_ps as fused, _mm256_set1_ps as splat};

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{vdupq_n_f32 as splat, vfmaq_f32 as fused};

/// Enough independent sums to hide the latency of every unit.
const CHAINS: usize = if cfg!(target_arch = "aarch64") {
    24
} else {
    12
};

/// About this many floating-point operations a step, all in registers.
pub fn fma(operations: usize) -> Outcome<Box<dyn Job>> {
    #[cfg(target_arch = "x86_64")]
    if !is_x86_feature_detected!("fma") {
        return Err("this processor has no FMA".into());
    }
    // SAFETY: the processor has these instructions.
    let step = move || unsafe {
        let zero = black_box(splat(0.0));
        let mut sums = black_box([zero; CHAINS]);
        for _ in 0..operations / (2 * size_of_val(&sums) / size_of::<f32>()) {
            // Not `map`, which may stay a call and keep the sums in memory.
            for sum in &mut sums {
                *sum = fused(*sum, zero, zero);
            }
        }
        Ok::<_, Infallible>(sums)
    };
    boxed(move |steps| Ok((time(steps, step)?, 0.0)))
}

/// Reads about `bytes` a step, in `streams` runs side by side: several keep more misses in flight.
pub fn read(bytes: usize, streams: usize) -> Outcome<Box<dyn Job>> {
    type Line = [u64; 8];
    // Odd, so that the streams do not compete for the same cache sets.
    let lines = (bytes / size_of::<Line>() / streams) | 1;
    let memory: Vec<Line> = vec![[1; 8]; lines * streams];
    let step = move || {
        let (memory, mut sums) = (black_box(&memory), Line::default());
        for n in 0..lines {
            for stream in 0..streams {
                for (sum, word) in sums.iter_mut().zip(&memory[stream * lines + n]) {
                    *sum ^= word;
                }
            }
        }
        Ok::<_, Infallible>(sums)
    };
    boxed(move |steps| Ok((time(steps, &step)?, 0.0)))
}
