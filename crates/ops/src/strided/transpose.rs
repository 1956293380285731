//! Transposes, a square at a time.
//!
//! The columns are axes that lie end to end in the destination, and the rows are others that do so
//! in the source. Their offsets on the far side are listed, so a square may span several short axes.
//! A matrix, which has one axis of each, needs no lists.

use std::marker::PhantomData;

use super::{Axis, RANK};
use crate::kernels::kernel_table;
use crate::simd::{LINE_BYTES, MAX_LANES, Simd, Vector, enter, prefetch};

/// Further axes join a group until it is this long, so that little is lost where squares overlap.
const WANTED: usize = 32;
/// The most offsets in a list. A longer group is copied in pieces.
const LISTED: usize = 128;
/// The processor follows about so many streams of reads itself.
const STREAMS: usize = 16;

/// Which sides of a copy are too large for the nearer caches.
#[derive(Clone, Copy)]
pub(super) struct Large {
    pub(super) source: bool,
    pub(super) destination: bool,
}

/// Copies a plane that has at least `side` columns and rows. Each of its positions must be readable
/// at the first pointer and writable at the second, with the two sides apart. Neither need be aligned.
#[derive(Clone, Copy)]
struct Squares {
    side: usize,
    copy: CopyPlane,
    /// The same, faster, for a matrix.
    copy_matrix: Option<CopyMatrix>,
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
    fn largest(size: usize, most: usize) -> Option<Self> {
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

/// Some axes of a copy by their numbers, the innermost first.
#[derive(Clone, Copy)]
struct AxisGroup {
    members: [usize; RANK],
    rank: usize,
    len: usize,
}

impl AxisGroup {
    const EMPTY: Self = Self {
        members: [0; RANK],
        rank: 0,
        len: 1,
    };

    /// Takes the free axis whose `stride` continues this group's, and tells whether there was one.
    #[inline(always)]
    fn grow(&mut self, axes: &[Axis], free: &mut u8, stride: impl Fn(&Axis) -> isize) -> bool {
        for (k, axis) in axes.iter().enumerate() {
            let continues = stride(axis) == self.len as isize && axis.len > 1;
            if continues && *free >> k & 1 == 1 && self.len < WANTED {
                *free ^= 1 << k;
                self.push(k, axis);
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn push(&mut self, k: usize, axis: &Axis) {
        self.members[self.rank] = k;
        (self.rank, self.len) = (self.rank + 1, self.len.saturating_mul(axis.len));
    }
}

/// How a block is cut into squares.
pub(super) struct Transpose<'a> {
    size: usize,
    axes: &'a [Axis],
    squares: Squares,
    columns: AxisGroup,
    rows: AxisGroup,
    others: AxisGroup,
}

impl<'a> Transpose<'a> {
    /// For elements of `size` bytes, if the two sides run along different axes and a square fits.
    #[inline(always)]
    pub(super) fn plan(size: usize, axes: &'a [Axis]) -> Option<Self> {
        if axes[0].to != 1 || axes[0].from.abs() <= 1 {
            return None;
        }
        // `plane` interleaves a few long runs faster.
        let Axis { len, from, to } = axes[1];
        if axes[0].len <= 4 && (from, to) == (1, axes[0].len as isize) && len >= WANTED {
            return None;
        }
        let ([mut columns, mut rows, mut others], mut free) = ([AxisGroup::EMPTY; 3], u8::MAX);
        // Both may want the same axis, so the shorter chooses first.
        while columns.len <= rows.len && columns.grow(axes, &mut free, |axis| axis.to)
            || rows.grow(axes, &mut free, |axis| axis.from)
            || columns.grow(axes, &mut free, |axis| axis.to)
        {}
        let squares = Squares::largest(size, columns.len.min(rows.len))?;
        for (k, axis) in axes.iter().enumerate() {
            if free >> k & 1 == 1 {
                others.push(k, axis);
            }
        }
        Some(Self {
            size,
            axes,
            squares,
            columns,
            rows,
            others,
        })
    }

    /// # Safety
    /// Every position of the axes is readable at `from` and writable at `to`, and the sides are apart.
    pub(super) unsafe fn copy(&self, from: *const u8, to: *mut u8, large: Large) {
        let others = &self.others.members[..self.others.rank];
        if let (Some(copy), 1, 1) = (self.squares.copy_matrix, self.columns.rank, self.rows.rank) {
            let [columns, rows] = [
                self.axes[self.columns.members[0]],
                self.axes[self.rows.members[0]],
            ];
            return self.for_each_batch(from, to, others, &|from, to, batch| {
                let matrix = PlainMatrix {
                    columns,
                    rows,
                    batch,
                    is_large: large.source || large.destination,
                };
                // SAFETY: the batch has some of the positions.
                unsafe { copy(from, to, &matrix) }
            });
        }
        let (size, side) = (self.size as isize, self.squares.side);
        let [sources, targets] = &mut [[0; LISTED]; 2];
        let columns = OffsetList::new(self.axes, &self.columns, sources, |axis| axis.from * size);
        let rows = OffsetList::new(self.axes, &self.rows, targets, |axis| axis.to * size);
        let fetches = large.source && self.columns.len > STREAMS;
        let strip = match rows.offsets[1] % 1024 {
            // Rows that lie a large power of two apart share few of the cache's sets.
            0 => side,
            _ if fetches || large.destination => LINE_BYTES >> self.size.ilog2(),
            _ => LISTED,
        };
        let mut row = 0;
        while row < rows.steps {
            let (first_row, row_offsets) = rows.piece(row, side);
            let mut column = 0;
            while column < columns.steps {
                let (first, column_offsets) = columns.piece(column, side);
                let from =
                    from.wrapping_offset(first * columns.stride + first_row * rows.inner * size);
                let to = to.wrapping_offset(first_row * rows.stride + first * columns.inner * size);
                self.for_each_batch(from, to, others, &|from, to, batch| {
                    let plane = Plane {
                        columns: column_offsets,
                        rows: row_offsets,
                        batch,
                        strip,
                        fetches,
                    };
                    // SAFETY: the two pieces and the batch have some of the positions.
                    unsafe { (self.squares.copy)(from, to, &plane) }
                });
                column += columns.listed_steps;
            }
            row += rows.listed_steps;
        }
    }

    /// Shows `visit` the first axis of `others`, at each position of the rest.
    fn for_each_batch(
        &self,
        from: *const u8,
        to: *mut u8,
        others: &[usize],
        visit: &dyn Fn(*const u8, *mut u8, Axis),
    ) {
        match *others {
            [] => visit(from, to, Axis::UNIT),
            [only] => visit(from, to, self.axes[only]),
            [ref inner @ .., outer] => {
                let axis = self.axes[outer];
                for skipped in (0..axis.len).map(|i| (i * self.size) as isize) {
                    let from = from.wrapping_offset(skipped * axis.from);
                    self.for_each_batch(from, to.wrapping_offset(skipped * axis.to), inner, visit);
                }
            }
        }
    }
}

/// The offsets in bytes of a group, for the first steps along its outermost axis. Any other steps
/// have the same, from another start.
struct OffsetList<'a> {
    offsets: &'a [isize; LISTED],
    listed_steps: usize,
    steps: usize,
    /// The elements in a step, which are fewer than [`WANTED`].
    inner: isize,
    /// The bytes between two steps.
    stride: isize,
}

impl<'a> OffsetList<'a> {
    /// `offsets` starts with 0.
    #[inline(always)]
    fn new(
        axes: &[Axis],
        group: &AxisGroup,
        offsets: &'a mut [isize; LISTED],
        stride_of: impl Fn(&Axis) -> isize,
    ) -> Self {
        let (mut inner, mut listed_steps, mut steps, mut stride) = (1, 1, 1, 0);
        for &k in &group.members[..group.rank] {
            inner *= listed_steps;
            (steps, stride) = (axes[k].len, stride_of(&axes[k]));
            listed_steps = steps.min(LISTED / inner);
            if inner == 1 {
                let mut next = 0isize;
                for offset in &mut offsets[..listed_steps] {
                    (*offset, next) = (next, next.wrapping_add(stride));
                }
            } else {
                for i in inner..inner * listed_steps {
                    offsets[i] = offsets[i - inner] + stride;
                }
            }
        }
        Self {
            offsets,
            listed_steps,
            steps,
            inner: inner as isize,
            stride,
        }
    }

    /// The first step and the offsets of the piece at `step`. The last piece begins earlier if it
    /// would be shorter than `side`.
    #[inline(always)]
    fn piece(&self, mut step: usize, side: usize) -> (isize, &'a [isize]) {
        let (inner, mut count) = (
            self.inner as usize,
            self.listed_steps.min(self.steps - step),
        );
        while count * inner < side {
            (step, count) = (step - 1, count + 1);
        }
        (step as isize, &self.offsets[..count * inner])
    }
}

/// Columns that are neighbours in the destination, by rows that are neighbours in the source.
struct Plane<'a> {
    /// Where each lies in the source, in bytes.
    columns: &'a [isize],
    /// Where each lies in the destination, in bytes.
    rows: &'a [isize],
    /// The plane repeats along this axis.
    batch: Axis,
    /// How many rows are copied from a column before the next is begun.
    strip: usize,
    fetches: bool,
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
struct PlainMatrix {
    columns: Axis,
    rows: Axis,
    batch: Axis,
    /// The squares then follow the destination's memory, and the source is asked for ahead.
    is_large: bool,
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
