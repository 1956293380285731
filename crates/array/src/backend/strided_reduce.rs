//! Reductions of an operand that is not contiguous, with no copy of it.
//!
//! The operand is cut until a block is contiguous or fits a tile. Cuts along the axes that stay give
//! parts of the result, in order. Cuts along the others give partial results, which keep a sum pairwise.

use std::{mem::MaybeUninit, ops::Range};

use ndspace_ops::{self as ops, Float, Reduce};

use super::{
    PlainView,
    strided::{Repeats, TILE_BYTES, TileReader, TileSpace},
};
use crate::{
    geometry::{MAX_RANK, StridedBlock},
    storage::{Elements, ElementsMut, Tile},
};

/// The most bytes in one partial result.
const BAND_BYTES: usize = 1 << 10;
/// From this size on, the rows of a matrix are folded where they lie.
const LONG_ROW_BYTES: usize = 128;
/// How many partial results are folded at once.
const PARTS: usize = 4;
type Partials = MaybeUninit<[i64; PARTS * BAND_BYTES / 8]>;

/// Reduces the middle axis of `x`, whose shape is `dims`.
#[inline(always)]
pub(super) fn reduce(how: Reduce, x: Elements<'_>, dims: [usize; 3], out: ElementsMut<'_>) {
    with_number!(x.dtype(), T => out.fill(|out| ops::reduce::<T>(how, x.values(), dims, out)));
}

/// As [`reduce`], for any layout that is not empty.
#[inline(never)]
pub(super) fn reduce_view(
    how: Reduce,
    x: PlainView<'_>,
    [_, len, inner]: [usize; 3],
    out: ElementsMut<'_>,
) {
    let (block, mut reduced, mut size) = (StridedBlock::of(x.layout), 0..0, 1);
    for (axis, dim) in block.lens.iter().enumerate() {
        size *= dim;
        if size <= inner {
            reduced.start = axis + 1;
        }
        if size <= inner * len {
            reduced.end = axis + 1;
        }
    }
    let space = &mut TileSpace::new();
    let mut reduction = ViewReduction {
        buffer: x.buffer,
        reader: TileReader::new(space.tile()),
        reduced,
    };
    reduction.run(how, &block, out);
}

struct ViewReduction<'a> {
    buffer: Elements<'a>,
    reader: TileReader<'a>,
    /// Axes of a [`StridedBlock`].
    reduced: Range<usize>,
}

impl ViewReduction<'_> {
    fn run(&mut self, how: Reduce, block: &StridedBlock, mut out: ElementsMut<'_>) {
        let Range { start, end } = self.reduced;
        let dims = [end..MAX_RANK, start..end, 0..start].map(|axes| block.len_of(axes));
        let (size, [outer, _, inner]) = (out.dtype().size(), dims);
        if block.len() * size <= TILE_BYTES || block.range().is_some() {
            let x = self.reader.read(self.buffer, block, Repeats::Expanded);
            return reduce(how, x, dims, out);
        }
        if outer == 1
            && how != Reduce::Mean
            && inner * size >= LONG_ROW_BYTES
            && let Some((span, rows)) = self.spaced_rows(block)
        {
            let x = self.buffer.part(span);
            return with_number!(x.dtype(), T => {
                out.fill(|out| ops::reduce_spaced_rows::<T>(how, x.values(), rows, out));
            });
        }
        let tiles = (block.len() * size).div_ceil(TILE_BYTES);
        let (axis, parts) = if outer > 1 {
            (block.outermost_below(MAX_RANK), tiles)
        } else if inner * size > BAND_BYTES {
            let bands = (inner * size).div_ceil(BAND_BYTES);
            (block.outermost_below(start), tiles.min(bands))
        } else if how == Reduce::Mean {
            return with_float!(out.dtype(), T => self.mean::<T>(block, out));
        } else {
            return self.fold_parts(how, block, tiles.min(PARTS), out);
        };
        // Rounded down, so that a part needs no second cut along this axis.
        let (len, mut done) = (block.lens[axis], 0);
        let (step, each) = ((len / parts).max(1), out.len() / len);
        while done < len {
            let part = done..len.min(done + step);
            let results = out.part(part.start * each..part.end * each);
            self.run(how, &block.cut(axis, part), results);
            done += step;
        }
    }

    /// The positions that one matrix spans, and the number and the stride of its rows, if those are
    /// contiguous and evenly spaced.
    fn spaced_rows(&self, block: &StridedBlock) -> Option<(Range<usize>, [usize; 2])> {
        let (axis, rows) = (
            block.outermost_below(MAX_RANK),
            block.len_of(self.reduced.clone()),
        );
        let stride = usize::try_from(block.positions.strides[axis]).ok()?;
        let first = block.cut(axis, 0..1).range()?;
        let is_only_axis = self.reduced.contains(&axis) && block.lens[axis] == rows;
        (is_only_axis && stride >= first.len()).then(|| (first.start..block.end(), [rows, stride]))
    }

    /// Cuts a reduced axis into at most `parts`.
    #[inline(never)]
    fn fold_parts(
        &mut self,
        how: Reduce,
        block: &StridedBlock,
        parts: usize,
        out: ElementsMut<'_>,
    ) {
        let (axis, inner) = (block.outermost_below(MAX_RANK), out.len());
        let (len, room) = (block.lens[axis], &mut Partials::uninit());
        let (parts, mut partials) = (parts.min(len), Tile::new(room));
        partials.load(out.dtype(), parts * inner, |mut room| {
            for n in 0..parts {
                let part = block.cut(axis, len * n / parts..len * (n + 1) / parts);
                self.run(how, &part, room.part(n * inner..(n + 1) * inner));
            }
        });
        reduce(how, partials.elements(), [1, parts, inner], out);
    }

    /// A rounded sum can miss the mean of equal values, or overflow, so those get their value itself.
    #[inline(never)]
    fn mean<T: Float>(&mut self, block: &StridedBlock, out: ElementsMut<'_>) {
        let (inner, count) = (out.len(), block.len_of(self.reduced.clone()));
        let mut first = *block;
        first.lens[self.reduced.clone()].fill(1);
        let rooms = &mut [Partials::uninit(); 2];
        let [mut sums, mut extremes] = rooms.each_mut().map(Tile::new);
        self.load_both(
            &mut sums,
            inner,
            [(Reduce::Sum, block), (Reduce::Max, &first)],
        );
        let (sums, firsts) = sums.elements().values::<T>().split_at(inner);
        let mean = |i: usize| sums[i] / T::from_f64(count as f64);
        let is_suspect = |i: usize| {
            let (mean, first) = (mean(i).to_f64(), firsts[i].to_f64());
            mean != first && ((mean - first).abs() <= 1e-4 * first.abs() || mean.is_infinite())
        };
        if !(0..inner).any(is_suspect) {
            return out.write_each(mean);
        }
        self.load_both(
            &mut extremes,
            inner,
            [(Reduce::Min, block), (Reduce::Max, block)],
        );
        let (least, most) = extremes.elements().values::<T>().split_at(inner);
        out.write_each(|i| {
            if least[i] == most[i] {
                firsts[i]
            } else {
                mean(i)
            }
        });
    }

    /// Puts two results of `len` elements end to end.
    fn load_both(&mut self, tile: &mut Tile<'_>, len: usize, [a, b]: [(Reduce, &StridedBlock); 2]) {
        tile.load(self.buffer.dtype(), 2 * len, |mut room| {
            self.run(a.0, a.1, room.part(0..len));
            self.run(b.0, b.1, room.part(len..2 * len));
        });
    }
}
