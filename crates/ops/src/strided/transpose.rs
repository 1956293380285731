//! Transposes, a square at a time. The terms of `plane` hold here, with `rows.from` and
//! `columns.to` both 1.

use super::Axis;
use crate::kernels::kernel_table;
use crate::simd::{LINE_BYTES, MAX_LANES, Portable, Simd, Vector, enter, prefetch};

kernel_table! {
    struct Transposes<T, S> {
        in_vectors: unsafe fn(*const T, *mut T, Axis, Axis) -> bool = in_vectors::<S>,
    }
}

/// Tells whether the plane was large enough for a square, and so was copied.
#[inline(always)]
pub(super) unsafe fn transpose<E>(from: *const E, to: *mut E, columns: Axis, rows: Axis) -> bool {
    // SAFETY: each type has the size of `E`, and its bits are only moved.
    unsafe {
        match size_of::<E>() {
            1 => in_words::<8>(from.cast(), to.cast(), columns, rows),
            2 => in_words::<4>(from.cast(), to.cast(), columns, rows),
            4 => {
                (Transposes::<f32>::active().in_vectors)(from.cast(), to.cast(), columns, rows)
                    || in_vectors::<Portable<f32, 4>>(from.cast(), to.cast(), columns, rows)
            }
            _ => (Transposes::<f64>::active().in_vectors)(from.cast(), to.cast(), columns, rows),
        }
    }
}

/// Shows `square` the first row and column of squares that cover the plane, if one fits. The last
/// square of an axis overlaps the one before.
#[inline(always)]
fn for_each_square(side: usize, columns: Axis, rows: Axis, square: impl Fn(isize, isize)) -> bool {
    if columns.len.min(rows.len) < side {
        return false;
    }
    for row in 0..rows.len.div_ceil(side) {
        for column in 0..columns.len.div_ceil(side) {
            let (row, column) = (row * side, column * side);
            square(
                row.min(rows.len - side) as isize,
                column.min(columns.len - side) as isize,
            );
        }
    }
    true
}

unsafe fn in_vectors<S: Simd>(
    from: *const S::Scalar,
    to: *mut S::Scalar,
    columns: Axis,
    rows: Axis,
) -> bool {
    let cpu = S::new();
    enter!(S, cpu, {
        for_each_square(
            S::LANES,
            columns,
            rows,
            #[inline(always)]
            |row, column| {
                let mut square = [Vector::zero(cpu); MAX_LANES];
                // SAFETY: the square lies in the plane.
                unsafe {
                    let mut from = from.offset(column * columns.from + row);
                    for vector in &mut square[..S::LANES] {
                        *vector = vector.load(from, S::LANES);
                        // The processor follows too few streams to find these lines itself.
                        prefetch(from.wrapping_byte_add(2 * LINE_BYTES - 1));
                        from = from.wrapping_offset(columns.from);
                    }
                    Vector::transpose(&mut square);
                    let mut to = to.offset(row * rows.to + column);
                    for vector in &square[..S::LANES] {
                        vector.store(to, S::LANES);
                        to = to.wrapping_offset(rows.to);
                    }
                }
            },
        )
    })
}

/// For elements so small that `N` of them fill a `u64`.
unsafe fn in_words<const N: usize>(
    from: *const u8,
    to: *mut u8,
    columns: Axis,
    rows: Axis,
) -> bool {
    /// [`Simd::exchange`], for each pair of words that lie `width` apart.
    #[inline(always)]
    fn exchange<const N: usize>(words: &mut [u64; N], width: usize) {
        if width < N {
            let bits = 64 / N * width;
            let even_blocks = u64::MAX / ((1 << bits) + 1);
            for pair in 0..N / 2 {
                let a = pair / width * 2 * width + pair % width;
                let changes = ((words[a] >> bits) ^ words[a + width]) & even_blocks;
                words[a] ^= changes << bits;
                words[a + width] ^= changes;
            }
        }
    }

    let size = (8 / N) as isize;
    for_each_square(N, columns, rows, |row, column| {
        let mut words = [0; N];
        // SAFETY: the square lies in the plane.
        unsafe {
            for (column, word) in (column..).zip(&mut words) {
                let from = from.offset((column * columns.from + row) * size);
                *word = u64::from_le_bytes(*from.cast());
            }
            exchange(&mut words, 1);
            exchange(&mut words, 2);
            exchange(&mut words, 4);
            for (row, word) in (row..).zip(words) {
                let to = to.offset((row * rows.to + column) * size);
                to.cast::<[u8; 8]>().write(word.to_le_bytes());
            }
        }
    })
}
