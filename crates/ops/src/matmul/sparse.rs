//! Products whose `a` is largely zeros, as the result of a ReLU and its gradient are.
//!
//! The other elements of each row are listed once. Then, for each panel of `b`, which stays in the
//! first-level cache, a row of the output adds up only the panel's rows that its list names.

use std::array;
use std::mem::MaybeUninit;
use std::ops::Add;

use super::tile::write_rows;
use super::{Strided, Task};
use crate::simd::{FloatSimd, LINE_BYTES, Vector, enter, prefetch};
use crate::{Element, Float, Real};

/// The vectors in a row of a panel, and of a last panel or two. Each has a sum in a register.
const WIDE: usize = 12;
const NARROW: usize = 8;
const PANEL_BYTES: usize = 24 << 10;
/// The most rows, and the most bytes of values, that are listed at once.
const LISTED_ROWS: usize = 512;
const LISTED_BYTES: usize = 40 << 10;

/// Smaller products do not repay the lists and the copy of `b`.
const MIN_ROWS: usize = 64;
const MIN_DEPTH: usize = 32;
const MIN_VECTORS: usize = 32;
/// Of so many elements of `a`, at least `MIN_ZEROS` are zero.
const SAMPLES: u64 = 200;
const MIN_ZEROS: u64 = 90;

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
    if !large || task.b.col != 1 {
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

/// The elements of some rows of `a` that are not zero, row after row.
struct Lists<'a, T> {
    /// How many each row has.
    lens: &'a [u8],
    values: *const T,
    columns: *const u8,
}

/// # Safety
/// The task is valid and has depth, and the rows of `b` and of the output are contiguous.
#[inline(never)]
pub(super) unsafe fn run<S: FloatSimd>(cpu: S, task: &Task<S::Scalar>) {
    let max_depth = const {
        let depth = PANEL_BYTES / (WIDE * size_of::<Vector<S>>());
        assert!(depth <= u8::MAX as usize && size_of::<S::Scalar>() >= 4);
        depth
    };
    let mut values = MaybeUninit::<Aligned<LISTED_BYTES>>::uninit();
    let mut columns = MaybeUninit::<[u8; LISTED_BYTES / 4]>::uninit();
    let (values, columns) = (
        values.as_mut_ptr().cast::<S::Scalar>(),
        columns.as_mut_ptr().cast::<u8>(),
    );
    let mut lens = [0; LISTED_ROWS];

    let step = task.depth.div_ceil(task.depth.div_ceil(max_depth));
    for done in (0..task.depth).step_by(step) {
        let depth_block = task.depth_block(done..task.depth.min(done + step));
        let mut first = 0;
        while first < task.rows {
            let (mut rows, mut listed) = (0, 0);
            while rows < LISTED_ROWS.min(task.rows - first)
                && (listed + depth_block.depth) * size_of::<S::Scalar>() <= LISTED_BYTES
            {
                // SAFETY: the row lies in `a`, and the lists have room for it.
                let len = unsafe {
                    list(
                        depth_block.a.from(first + rows, 0),
                        depth_block.depth,
                        values.add(listed),
                        columns.add(listed),
                    )
                };
                (lens[rows], listed) = (len as u8, listed + len);
                rows += 1;
            }
            let lists = Lists {
                lens: &lens[..rows],
                values,
                columns,
            };
            // SAFETY: these rows lie within the block, and have just been listed.
            unsafe {
                panels(
                    cpu,
                    &depth_block.part(first..first + rows, 0..task.cols),
                    &lists,
                )
            };
            first += rows;
        }
    }
}

/// Lists the first `depth` elements of `row` that are not zero, and returns how many there are.
///
/// # Safety
/// They are readable, and both lists are writable for `depth` entries.
#[inline(always)]
unsafe fn list<T: Float>(row: Strided<T>, depth: usize, values: *mut T, columns: *mut u8) -> usize {
    /// Loads may have to wait until the places of earlier stores are known, so several go first.
    const BATCH: usize = 8;
    let mut len = 0;
    let mut push = |column: usize, value: T| {
        // SAFETY: `len` counts elements of the row.
        unsafe { (*values.add(len), *columns.add(len)) = (value, column as u8) };
        len += usize::from(value != T::ZERO);
    };
    // SAFETY: it is only called below `depth`.
    let at = |column: usize| unsafe { *row.at(0, column) };
    for first in (0..depth / BATCH).map(|batch| batch * BATCH) {
        let batch: [T; BATCH] = array::from_fn(|i| at(first + i));
        (0..BATCH).for_each(|i| push(first + i, batch[i]));
    }
    (depth - depth % BATCH..depth).for_each(|column| push(column, at(column)));
    len
}

/// # Safety
/// As for [`run`], `lists` holds the task's `a`, and a wide panel of its depth fits [`PANEL_BYTES`].
#[inline(always)]
unsafe fn panels<S: FloatSimd>(cpu: S, task: &Task<S::Scalar>, lists: &Lists<'_, S::Scalar>) {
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
                panel::<S, NARROW>(cpu, part, lists);
            } else {
                panel::<S, WIDE>(cpu, part, lists);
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
    lists: &Lists<'_, S::Scalar>,
) {
    let mut copy = MaybeUninit::<Aligned<PANEL_BYTES>>::uninit();
    let copy = copy.as_mut_ptr().cast::<[Vector<S>; VECTORS]>();
    enter!(S, cpu, {
        let (task, zero) = (*task, Vector::zero(cpu));
        let Lists {
            lens,
            mut values,
            mut columns,
        } = *lists;
        // Zero, unless `b` has a value that is not finite.
        let mut poison = zero;
        // SAFETY: each row of `b`, of the bias and of the output is accessed for the task's columns.
        // The lists hold `lens` entries, whose columns are below the depth that was copied.
        unsafe {
            for row in 0..task.depth {
                let (mut b, mut zeros) = ([zero; VECTORS], zero);
                load_row(&mut b, task.b.at(row, 0), task.cols);
                for vector in b {
                    zeros = vector.mul_add(zero, zeros);
                }
                poison = poison + zeros;
                *copy.add(row) = b;
            }
            for (row, &len) in lens.iter().enumerate() {
                for line in 0..size_of::<[Vector<S>; VECTORS]>() / LINE_BYTES {
                    prefetch(task.out.at(row + 2, 0).wrapping_byte_add(line * LINE_BYTES));
                }
                let mut sums = [zero; VECTORS];
                for _ in 0..len {
                    let (factor, b) = (
                        Vector::splat(cpu, *values),
                        &*copy.add(usize::from(*columns)),
                    );
                    for i in 0..VECTORS {
                        sums[i] = factor.mul_add(b[i], sums[i]);
                    }
                    (values, columns) = (values.add(1), columns.add(1));
                }
                write_rows(cpu, &task, [row, 0], [sums]);
            }
            if poison.across(Add::add).first() != S::Scalar::ZERO {
                add_skipped_nans(&task);
            }
        }
    });
}

/// Loads the `cols` elements at `from` into the start of `row`.
///
/// # Safety
/// They are readable.
#[inline(always)]
unsafe fn load_row<S: FloatSimd, const VECTORS: usize>(
    row: &mut [Vector<S>; VECTORS],
    from: *const S::Scalar,
    cols: usize,
) {
    for (i, vector) in row.iter_mut().enumerate() {
        if i * S::LANES < cols {
            // SAFETY: it reads no further than `cols`.
            *vector = unsafe { vector.load(from.add(i * S::LANES), cols - i * S::LANES) };
        }
    }
}

/// Zero times an infinity or a NaN is a NaN, which the lists have left out.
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
