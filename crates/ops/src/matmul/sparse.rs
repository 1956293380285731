//! Products whose `a` is largely zeros, as the result of a ReLU and its gradient are.
//!
//! Each row of a block of `a` gets a word, with a bit for each element that is not zero. Then, for each
//! panel of `b`, which stays in the first-level cache, a row of the output adds up only the panel's
//! rows that its word names.

use std::mem::MaybeUninit;
use std::ops::Add;

use super::pack::pack_rows;
use super::tile::write_rows;
use super::{Strided, Task};
use crate::simd::{FloatSimd, LINE_BYTES, Vector, enter, prefetch};
use crate::{Element, Float, Real};

/// The vectors in a row of a panel, and of a last panel or two. Each has a sum in a register.
const WIDE: usize = 12;
const NARROW: usize = 8;
const PANEL_BYTES: usize = 24 << 10;
/// The most rows, and the most bytes, in a block of `a`.
const BLOCK_ROWS: usize = 256;
const BLOCK_BYTES: usize = 64 << 10;

/// Smaller products do not repay the copies of `a` and `b`.
const MIN_ROWS: usize = 64;
const MIN_DEPTH: usize = 32;
const MIN_VECTORS: usize = 16;
/// Of so many elements of `a`, at least `MIN_ZEROS` are zero.
const SAMPLES: u64 = 200;
const MIN_ZEROS: u64 = 80;

#[repr(C, align(64))]
struct Aligned<const BYTES: usize>([u8; BYTES]);

/// Whether [`run`] can compute the task, and is likely to be the faster.
///
/// # Safety
/// The task is valid.
#[inline(always)]
pub(super) unsafe fn suits<S: FloatSimd>(task: &Task<S::Scalar>) -> bool {
    let large =
        task.rows >= MIN_ROWS && task.depth >= MIN_DEPTH && task.cols >= MIN_VECTORS * S::LANES;
    if !large || (task.b.col != 1 && task.b.row != 1) {
        return false;
    }
    // Multiples of irrational fractions spread evenly, whatever the shape.
    let spread = |n: u64, fraction: u64, len: usize| {
        ((u128::from(n.wrapping_mul(fraction)) * len as u128) >> 64) as usize
    };
    let mut others = 0;
    for n in 0..SAMPLES {
        let row = spread(n, 0xc13f_a9a9_02a6_328f, task.rows);
        let col = spread(n, 0x91e1_0da5_c79e_7b1c, task.depth);
        // SAFETY: both are below their lengths.
        others += u64::from(unsafe { *task.a.at(row, col) } != S::Scalar::ZERO);
        // A dense matrix shows itself early.
        if others > SAMPLES - MIN_ZEROS || (n == 15 && others == 16) {
            return false;
        }
    }
    true
}

/// The depth of a block: whole vectors, which a word can describe and a wide panel can hold.
const fn max_depth<S: FloatSimd>() -> usize {
    let fitting = PANEL_BYTES / (WIDE * size_of::<Vector<S>>());
    let depth = if fitting < 64 { fitting } else { 64 };
    assert!(depth > 0 && depth.is_multiple_of(S::LANES));
    depth
}

/// A copy of a block of `a`.
struct MarkedBlock<'a, T> {
    /// Its rows lie [`max_depth`] apart.
    values: *const T,
    /// For each row, a bit for each element that is not zero, the first one's lowest.
    words: &'a [u64],
}

/// # Safety
/// The task is valid and has depth, and the rows of the output are contiguous.
#[inline(never)]
pub(super) unsafe fn run<S: FloatSimd>(cpu: S, task: &Task<S::Scalar>) {
    let pitch = const { max_depth::<S>() };
    let max_rows = BLOCK_ROWS.min(BLOCK_BYTES / (pitch * size_of::<S::Scalar>()));
    let mut values = MaybeUninit::<Aligned<BLOCK_BYTES>>::uninit();
    let values = values.as_mut_ptr().cast::<S::Scalar>().cast_const();
    let mut words = [0; BLOCK_ROWS];

    let [height, step] = [(task.rows, max_rows), (task.depth, pitch)]
        .map(|(total, max)| total.div_ceil(total.div_ceil(max).max(1)).max(1));
    for done in (0..task.depth).step_by(step) {
        let depth_block = task.depth_block(done..task.depth.min(done + step));
        for first in (0..task.rows).step_by(height) {
            let part = depth_block.part(first..task.rows.min(first + height), 0..task.cols);
            let (size, words) = ([part.rows, part.depth, pitch], &mut words[..part.rows]);
            // SAFETY: the part is valid, and `values` has room for its `a`. The padding sets no bit.
            unsafe {
                pack_rows(cpu, part.a, size, Strided::new(values, [pitch, 1]));
                mark(cpu, values, words);
                panels(cpu, &part, &MarkedBlock { values, words });
            }
        }
    }
}

/// Sets the word of each row of a [`MarkedBlock`].
///
/// # Safety
/// `values` is readable for that many rows of [`max_depth`].
unsafe fn mark<S: FloatSimd>(cpu: S, mut values: *const S::Scalar, words: &mut [u64]) {
    enter!(S, cpu, {
        let (zero, pitch) = (Vector::zero(cpu), const { max_depth::<S>() });
        for word in words {
            let mut zeros = 0;
            for i in 0..pitch / S::LANES {
                // SAFETY: the vector lies within this word's row.
                let vector = unsafe { zero.load(values, S::LANES) };
                zeros |= u64::from(cpu.mask_to_bits(vector.equal(zero))) << (i * S::LANES);
                values = values.wrapping_add(S::LANES);
            }
            *word = !zeros & (u64::MAX >> (64 - pitch));
        }
    });
}

/// # Safety
/// As for [`run`], `block` holds the task's `a`, and its depth is at most [`max_depth`].
#[inline(always)]
unsafe fn panels<S: FloatSimd>(cpu: S, task: &Task<S::Scalar>, block: &MarkedBlock<'_, S::Scalar>) {
    let mut col = 0;
    while col < task.cols {
        let left = (task.cols - col).div_ceil(S::LANES);
        let narrow = left <= NARROW || (WIDE < left && left <= 2 * NARROW);
        let end = task
            .cols
            .min(col + if narrow { NARROW } else { WIDE } * S::LANES);
        let part = &task.part(0..task.rows, col..end);
        // SAFETY: the part is valid and no wider than its panel.
        unsafe {
            if narrow {
                panel::<S, NARROW>(cpu, part, block);
            } else {
                panel::<S, WIDE>(cpu, part, block);
            }
        }
        col = end;
    }
}

/// # Safety
/// As for [`panels`], and the task is at most `VECTORS` vectors wide.
#[inline(never)]
unsafe fn panel<S: FloatSimd, const VECTORS: usize>(
    cpu: S,
    task: &Task<S::Scalar>,
    block: &MarkedBlock<'_, S::Scalar>,
) {
    let mut copy = MaybeUninit::<Aligned<PANEL_BYTES>>::uninit();
    let copy = copy.as_mut_ptr().cast::<[Vector<S>; VECTORS]>();
    let width = VECTORS * S::LANES;
    let rows = Strided::new(copy.cast_const().cast(), [width, 1]);
    // SAFETY: `b` is valid, and the copy has room for a panel of this depth.
    unsafe { pack_rows(cpu, task.b, [task.depth, task.cols, width], rows) };
    enter!(S, cpu, {
        let (task, zero) = (*task, Vector::zero(cpu));
        // SAFETY: each row of the bias and of the output is accessed for the task's columns. The words
        // name only elements below the depth, for which both copies are initialised.
        unsafe {
            for (row, &(mut word)) in block.words.iter().enumerate() {
                for line in 0..size_of::<[Vector<S>; VECTORS]>() / LINE_BYTES {
                    prefetch(task.out.at(row + 2, 0).wrapping_byte_add(line * LINE_BYTES));
                }
                let values = block.values.add(row * const { max_depth::<S>() });
                let mut sums = [zero; VECTORS];
                while word != 0 {
                    let step = word.trailing_zeros() as usize;
                    let (factor, b) = (Vector::splat(cpu, *values.add(step)), &*copy.add(step));
                    for i in 0..VECTORS {
                        sums[i] = factor.mul_add(b[i], sums[i]);
                    }
                    word &= word - 1;
                }
                write_rows(cpu, &task, [row, 0], [sums]);
            }
            // Zero, unless `b` has a value that is not finite.
            let mut poison = zero;
            for step in 0..task.depth {
                let mut zeros = zero;
                for i in 0..VECTORS {
                    zeros = (*copy.add(step))[i].mul_add(zero, zeros);
                }
                poison = poison + zeros;
            }
            if poison.across(Add::add).first() != S::Scalar::ZERO {
                add_skipped_nans(&task);
            }
        }
    });
}

/// Zero times an infinity or a NaN is a NaN, which the words have left out.
///
/// # Safety
/// The task is valid, and its output is initialised.
#[cold]
#[inline(never)]
unsafe fn add_skipped_nans<T: Float>(task: &Task<T>) {
    for (step, col) in (0..task.depth).flat_map(|step| (0..task.cols).map(move |col| (step, col))) {
        // SAFETY: every index lies within the task.
        unsafe {
            let product = T::ZERO * *task.b.at(step, col);
            if product != T::ZERO {
                for row in (0..task.rows).filter(|&row| *task.a.at(row, step) == T::ZERO) {
                    *task.out.at(row, col).cast_mut() = product;
                }
            }
        }
    }
}
