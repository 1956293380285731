//! Joining arrays end to end.

use std::ops::Range;

use ndspace_arena::Result;

use super::{CpuKernel, Input, Output, PlainView, ScratchView, strided::copy};
use crate::{
    geometry::{Layout, Runs},
    storage::Elements,
};

/// The buffer and the layout of each part, by its number.
pub(crate) type PartAt<'a> = dyn Fn(usize) -> (Elements<'a>, Layout) + 'a;

/// Puts `count` parts of any layout end to end along `axis`.
pub(crate) struct ConcatCall<'a, 'o> {
    pub(crate) axis: usize,
    pub(crate) count: usize,
    pub(crate) part: &'a PartAt<'a>,
    pub(crate) out: Output<'o>,
}

/// Short pieces are woven in bands of about this size, which stay in the cache for the next part.
const BAND_BYTES: usize = 32 << 10;
/// From this size on, a piece repays a call of its own.
const LONG_PIECE_BYTES: usize = 2 << 10;
/// From this size on it does, if the parts are so few that their layouts are looked up only once.
const PIECE_BYTES: usize = 128;
const FEW_PARTS: usize = 8;

/// A part whose pieces are contiguous and evenly spaced.
#[derive(Clone, Copy)]
struct SpacedPieces<'a> {
    buffer: Elements<'a>,
    start: usize,
    stride: isize,
    len: usize,
}

impl<'a> SpacedPieces<'a> {
    fn of((buffer, layout): (Elements<'a>, Layout), outer: usize) -> Option<Self> {
        let (start, len) = (layout.offset(), layout.shape().size() / outer);
        let stride = match Runs::new(layout.shape(), [Some(&layout)]).whole() {
            _ if layout.is_contiguous() => len as isize,
            ([run, runs, ..], [at]) if (run, runs, at.strides[0]) == (len, outer, 1) => {
                at.strides[1]
            }
            _ => return None,
        };
        Some(Self {
            buffer,
            start,
            stride,
            len,
        })
    }
}

impl CpuKernel for ConcatCall<'_, '_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        let shape = self.out.layout.shape();
        if shape.size() == 0 {
            return Ok(());
        }
        let [outer, ..] = shape.split(self.axis, self.axis + 1);
        let piece_bytes = self.out.len() / outer * self.out.dtype().size() / self.count;
        if outer > 1 && piece_bytes >= PIECE_BYTES && self.count <= FEW_PARTS {
            let mut parts = [None; FEW_PARTS];
            for (n, part) in parts[..self.count].iter_mut().enumerate() {
                *part = SpacedPieces::of((self.part)(n), outer);
            }
            let parts = &parts[..self.count];
            if parts.iter().all(Option::is_some) {
                self.alternate(parts, outer);
                return Ok(());
            }
        }
        let is_contiguous = |n| (self.part)(n).1.is_contiguous();
        if outer == 1 || piece_bytes >= LONG_PIECE_BYTES && (0..self.count).all(is_contiguous) {
            self.append(outer);
            return Ok(());
        }
        self.weave()
    }
}

impl ConcatCall<'_, '_> {
    /// Takes a piece of each part in turn.
    fn alternate(mut self, parts: &[Option<SpacedPieces<'_>>], outer: usize) {
        let mut done = 0;
        for o in 0..outer {
            for part in parts.iter().flatten() {
                let start = part.start.wrapping_add_signed(o as isize * part.stride);
                let to = self.out.buffer.part(done..done + part.len);
                to.copy_from(part.buffer.part(start..start + part.len));
                done += part.len;
            }
        }
    }

    /// Writes the output from front to back. The parts are contiguous unless `outer` is 1.
    fn append(mut self, outer: usize) {
        let mut done = 0;
        for o in 0..outer {
            for (buffer, layout) in (0..self.count).map(self.part) {
                let len = layout.shape().size() / outer;
                let to = self.out.buffer.part(done..done + len);
                if layout.is_contiguous() {
                    let start = layout.offset() + o * len;
                    to.copy_from(buffer.part(start..start + len));
                } else {
                    let (buffer, from, layout) = (to, view(buffer, &layout), &layout);
                    let layout = &Layout::row_major(layout.shape());
                    copy(from, Output { buffer, layout });
                }
                done += len;
            }
        }
    }

    /// Fills a band of the first axis that is longer than 1 at a time. That axis is before `axis`.
    fn weave(mut self) -> Result<()> {
        let (whole, size) = (self.out.layout, self.out.dtype().size());
        let first = whole.shape().iter().take_while(|&&dim| dim == 1).count();
        let (rows, row) = (whole.shape()[first], whole.strides()[first] as usize);
        // Whole cache lines of a part that is transposed.
        let step = (BAND_BYTES / (row * size)).max(1).next_multiple_of(32);
        for start in (0..rows).step_by(step) {
            let band = start..rows.min(start + step);
            let (to, mut done) = (cut(whole, first, band.clone())?, 0);
            for (buffer, layout) in (0..self.count).map(self.part) {
                let (from, len) = (
                    cut(&layout, first, band.clone())?,
                    layout.shape()[self.axis],
                );
                let out = Output {
                    buffer: self.out.buffer.zeroed_to(band.end * row),
                    layout: &cut(&to, self.axis, done..done + len)?,
                };
                copy(view(buffer, &from), out);
                done += len;
            }
        }
        Ok(())
    }
}

fn view<'a>(buffer: Elements<'a>, layout: &'a Layout) -> Input<'a> {
    Input::View(PlainView { buffer, layout })
}

fn cut(layout: &Layout, axis: usize, range: Range<usize>) -> Result<Layout> {
    layout.slice("concat", axis, range, 1)
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;
    use crate::backend::{
        cuda::{Cuda, CudaKernel},
        elementwise::CopyCall,
    };

    impl CudaKernel for ConcatCall<'_, '_> {
        fn queue(mut self, cuda: Cuda, _: ScratchView<'_>) -> Result<()> {
            let (all, mut done) = (0..self.out.buffer.len(), 0);
            for (buffer, layout) in (0..self.count).map(self.part) {
                let (from, len) = (view(buffer, &layout), layout.shape()[self.axis]);
                let out = Output {
                    buffer: self.out.buffer.part(all.clone()),
                    layout: &cut(self.out.layout, self.axis, done..done + len)?,
                };
                CopyCall { from, out }.queue(cuda, ScratchView(None))?;
                done += len;
            }
            Ok(())
        }
    }
}
