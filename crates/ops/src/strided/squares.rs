//! Transposes a plane in registers, a square at a time.

use std::marker::PhantomData;

use super::Axis;
use crate::kernels::kernel_table;
use crate::simd::{LINE_BYTES, MAX_LANES, Simd, Vector, enter, prefetch};

/// Copies a plane that has at least `side` columns and rows. Each of its positions must be readable
/// at the first pointer and writable at the second, with the two sides apart. Neither need be aligned.
#[derive(Clone, Copy)]
pub(super) struct Squares {
    pub(super) side: usize,
    pub(super) copy: CopyPlane,
    /// The same, faster, for a matrix.
    pub(super) copy_matrix: Option<CopyMatrix>,
}

type CopyPlane = unsafe fn(*const u8, *mut u8, &Plane<'_>);
type CopyMatrix = unsafe fn(*const u8, *mut u8, &PlainMatrix);

kernel_table! {
    struct Transposes<T, S> {
        squares: Squares = Squares { side: S::LANES, copy: in_vectors::<S>, copy_matrix: Some(matrix_in_vectors::<S>) },
        element: PhantomData<T> = PhantomData,
    }
}

impl Squares {
    /// The largest for elements of `size` bytes whose side is no more than `most`.
    #[inline(always)]
    pub(super) fn largest(size: usize, most: usize) -> Option<Self> {
        let of = |side, copy: CopyPlane| Self {
            side,
            copy,
            copy_matrix: None,
        };
        let squares = match size {
            #[cfg(target_arch = "x86_64")]
            1 if most >= 16 => of(16, in_zips::<16>),
            1 => of(8, in_words::<8>),
            #[cfg(target_arch = "x86_64")]
            2 if most >= 8 => of(8, in_zips::<8>),
            2 => of(4, in_words::<4>),
            4 => match Transposes::<f32>::active().squares {
                #[cfg(target_arch = "x86_64")]
                Self { side, .. } if most < side => of(4, in_zips::<4>),
                squares => squares,
            },
            _ => Transposes::<f64>::active().squares,
        };
        (squares.side <= most).then_some(squares)
    }
}

/// Columns that are neighbours in the destination, by rows that are neighbours in the source.
pub(super) struct Plane<'a> {
    /// Where each lies in the source, in bytes.
    pub(super) columns: &'a [isize],
    /// Where each lies in the destination, in bytes.
    pub(super) rows: &'a [isize],
    /// The plane repeats along this axis.
    pub(super) batch: Axis,
    /// How many rows are copied from a column before the next is begun.
    pub(super) strip: usize,
    pub(super) fetches: bool,
}

/// Where the columns of a square begin in the source, and its rows in the destination.
struct Square<'a> {
    sources: &'a [*const u8; MAX_LANES],
    skipped: usize,
    to: *mut u8,
    rows: &'a [isize],
}

impl Square<'_> {
    #[inline(always)]
    fn source<T>(&self, column: usize) -> *const T {
        self.sources[column].wrapping_add(self.skipped).cast()
    }

    #[inline(always)]
    fn target<T>(&self, row: usize) -> *mut T {
        self.to.wrapping_offset(self.rows[row]).cast()
    }
}

/// Shows `visit` squares that cover the plane. The last of an axis overlaps the one before.
#[inline(always)]
fn for_each_square(
    [side, size]: [usize; 2],
    mut from: *const u8,
    mut to: *mut u8,
    plane: &Plane<'_>,
    visit: impl Fn(&Square<'_>),
) {
    let Plane {
        columns,
        rows,
        batch,
        strip,
        fetches,
    } = *plane;
    assert!(columns.len() >= side && rows.len() >= side);
    for _ in 0..batch.len {
        let mut top = 0;
        while top < rows.len() {
            let (bottom, mut left) = (rows.len().min(top + strip), 0);
            while left < columns.len() {
                let column = left.min(columns.len() - side);
                let mut sources = [from; MAX_LANES];
                for i in 0..side {
                    sources[i] = from.wrapping_offset(columns[column..][..side][i]);
                }
                if fetches {
                    for source in &sources[..side] {
                        prefetch(source.wrapping_add(top * size + 2 * LINE_BYTES - 1));
                    }
                }
                let mut next = top;
                while next < bottom {
                    let row = next.min(rows.len() - side);
                    visit(&Square {
                        sources: &sources,
                        skipped: row * size,
                        to: to.wrapping_add(column * size),
                        rows: &rows[row..][..side],
                    });
                    next += side;
                }
                left += side;
            }
            top = bottom;
        }
        from = from.wrapping_offset(batch.from.wrapping_mul(size as isize));
        to = to.wrapping_offset(batch.to.wrapping_mul(size as isize));
    }
}

unsafe fn in_vectors<S: Simd>(from: *const u8, to: *mut u8, plane: &Plane<'_>) {
    let cpu = S::new();
    enter!(S, cpu, {
        for_each_square(
            [S::LANES, size_of::<S::Scalar>()],
            from,
            to,
            plane,
            #[inline(always)]
            |square| {
                let mut vectors = [Vector::zero(cpu); MAX_LANES];
                // SAFETY: the square lies in the plane, and its bits are only moved.
                unsafe {
                    for (column, vector) in vectors[..S::LANES].iter_mut().enumerate() {
                        *vector = vector.load(square.source(column), S::LANES);
                    }
                    Vector::transpose(&mut vectors);
                    for (row, vector) in vectors[..S::LANES].iter().enumerate() {
                        vector.store(square.target(row), S::LANES);
                    }
                }
            },
        );
    });
}

/// A plane whose columns and rows are one axis each.
pub(super) struct PlainMatrix {
    pub(super) columns: Axis,
    pub(super) rows: Axis,
    pub(super) batch: Axis,
    /// The squares then follow the destination's memory, and the source is asked for ahead.
    pub(super) is_large: bool,
}

unsafe fn matrix_in_vectors<S: Simd>(from: *const u8, to: *mut u8, matrix: &PlainMatrix) {
    let (cpu, from, to) = (S::new(), from.cast::<S::Scalar>(), to.cast::<S::Scalar>());
    enter!(S, cpu, {
        let PlainMatrix {
            columns,
            rows,
            batch,
            is_large,
        } = *matrix;
        let (inner, outer) = if is_large {
            (columns, rows)
        } else {
            (rows, columns)
        };
        for b in 0..batch.len as isize {
            for o in 0..outer.len.div_ceil(S::LANES) {
                let o = (o * S::LANES).min(outer.len - S::LANES) as isize;
                for i in 0..inner.len.div_ceil(S::LANES) {
                    let i = (i * S::LANES).min(inner.len - S::LANES) as isize;
                    let mut vectors = [Vector::zero(cpu); MAX_LANES];
                    // SAFETY: the square lies in the matrix, and its bits are only moved.
                    unsafe {
                        let mut from =
                            from.offset(b * batch.from + o * outer.from + i * inner.from);
                        for vector in &mut vectors[..S::LANES] {
                            *vector = vector.load(from, S::LANES);
                            if is_large {
                                prefetch(from.wrapping_byte_add(2 * LINE_BYTES - 1));
                            }
                            from = from.wrapping_offset(columns.from);
                        }
                        Vector::transpose(&mut vectors);
                        let mut to = to.offset(b * batch.to + o * outer.to + i * inner.to);
                        for vector in &vectors[..S::LANES] {
                            vector.store(to, S::LANES);
                            to = to.wrapping_offset(rows.to);
                        }
                    }
                }
            }
        }
    });
}

/// For elements of which `N` fill one of SSE2's vectors, which every x86-64 processor has.
#[cfg(target_arch = "x86_64")]
unsafe fn in_zips<const N: usize>(from: *const u8, to: *mut u8, plane: &Plane<'_>) {
    use std::arch::x86_64::*;

    /// Zips each vector of the first half with its like in the second. So many rounds as halve `N`
    /// to 1 make a transpose.
    #[inline(always)]
    fn zip<const N: usize>(vectors: &mut [__m128i; N], round: u32) {
        if round < N.ilog2() {
            let old = *vectors;
            for i in 0..N / 2 {
                let (a, b) = (old[i], old[i + N / 2]);
                // SAFETY: the instructions are SSE2's.
                [vectors[2 * i], vectors[2 * i + 1]] = unsafe {
                    match N {
                        16 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
                        8 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
                        _ => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
                    }
                };
            }
        }
    }

    for_each_square(
        [N, 16 / N],
        from,
        to,
        plane,
        #[inline(always)]
        |square| {
            // SAFETY: the square lies in the plane.
            unsafe {
                let mut vectors = [_mm_setzero_si128(); N];
                for (column, vector) in vectors.iter_mut().enumerate() {
                    *vector = _mm_loadu_si128(square.source(column));
                }
                zip(&mut vectors, 0);
                zip(&mut vectors, 1);
                zip(&mut vectors, 2);
                zip(&mut vectors, 3);
                for (row, &vector) in vectors.iter().enumerate() {
                    _mm_storeu_si128(square.target(row), vector);
                }
            }
        },
    );
}

/// For elements so small that `N` of them fill a `u64`.
unsafe fn in_words<const N: usize>(from: *const u8, to: *mut u8, plane: &Plane<'_>) {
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

    for_each_square(
        [N, 8 / N],
        from,
        to,
        plane,
        #[inline(always)]
        |square| {
            let mut words = [0; N];
            // SAFETY: the square lies in the plane.
            unsafe {
                for (column, word) in words.iter_mut().enumerate() {
                    *word = u64::from_le_bytes(*square.source(column));
                }
                exchange(&mut words, 1);
                exchange(&mut words, 2);
                exchange(&mut words, 4);
                for (row, word) in words.iter().enumerate() {
                    *square.target(row) = word.to_le_bytes();
                }
            }
        },
    );
}
