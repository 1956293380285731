//! A whole element-wise expression in one pass.

use std::{array, ops::Range};

use ndspace_arena::Result;
use ndspace_ops::{
    Evaluate, Float, FusedProgram, MAX_PROGRAM_INPUTS, Src, Team, run_fused, threads,
};

use super::strided::{MAX_INPUTS, Repeats, for_each_run_unordered, pack};
use super::{CpuKernel, Input, Output, PlainView, ScratchView};
use crate::{
    geometry::{Layout, Runs, Shape, StridedRun},
    storage::{Elements, Tile, TileRoom},
};

/// The inputs have any layout, and broadcast to the output's shape.
pub(crate) struct FuseCall<'a> {
    pub(crate) program: &'a FusedProgram,
    pub(crate) inputs: &'a [PlainView<'a>],
    pub(crate) out: Output<'a>,
}

impl CpuKernel for FuseCall<'_> {
    fn run(self, _: ScratchView<'_>) -> Result<()> {
        with_float!(self.out.dtype(), T => self.run_as::<T>());
        Ok(())
    }
}

impl FuseCall<'_> {
    fn run_as<T: Float>(self) {
        let (shape, len) = (self.out.layout.shape(), self.out.len());
        let mut sources = [FusedSource::Number(T::ONE); MAX_PROGRAM_INPUTS];
        for (n, view) in self.inputs.iter().enumerate() {
            if self.program.reads(n) && len > 0 {
                sources[n] = FusedSource::of(view, len);
            }
        }
        let sources = &sources[..self.inputs.len()];
        if self.suits_tiles(sources) {
            return self.run_in_tiles(sources);
        }
        self.out.buffer.write(|out| {
            run_fused(self.program, out, &|range, evaluate| {
                feed(sources, shape, range, evaluate);
            })
        });
    }

    /// Tiles read short runs faster than a cursor does, and a transposed input several times as
    /// fast, but take only one thread.
    fn suits_tiles<T: Float>(&self, sources: &[FusedSource<'_, T>]) -> bool {
        let (mut arrays, mut gain) = (0, 0);
        for source in sources {
            arrays += usize::from(!matches!(source, FusedSource::Number(_)));
            if let FusedSource::Strided(_, layout) = source {
                let runs = Runs::new(self.out.layout.shape(), [Some(layout)]);
                let is_scattered = runs.run_len() < Tile::LEN || !matches!(runs.steps(), [0 | 1]);
                gain = gain.max(if layout.is_transposed() {
                    3
                } else {
                    usize::from(is_scattered)
                });
            }
        }
        gain > 0 && arrays <= MAX_INPUTS && (threads() <= gain || !Team::suits(self.out.len() / 4))
    }

    #[inline(never)]
    fn run_in_tiles<T: Float>(self, sources: &[FusedSource<'_, T>]) {
        let mut pieces = [Src::Dst; MAX_PROGRAM_INPUTS];
        let (mut arrays, mut places, mut count) = ([Input::Output; MAX_INPUTS], [0; MAX_INPUTS], 0);
        for (n, source) in sources.iter().enumerate() {
            if let FusedSource::Number(value) = *source {
                pieces[n] = Src::Scalar(value);
            } else {
                (arrays[count], places[count], count) = (Input::View(self.inputs[n]), n, count + 1);
            }
        }
        for_each_run_unordered(
            &arrays[..count],
            Repeats::Single,
            self.out,
            &mut |tiles, out| {
                let mut pieces = pieces;
                for (tile, &n) in places[..count].iter().enumerate() {
                    pieces[n] = tiles.src(tile);
                }
                out.write(|out| {
                    run_fused(self.program, out, &|range, evaluate| {
                        let mut pieces = pieces;
                        for piece in &mut pieces[..sources.len()] {
                            if let Src::Slice(values) = piece {
                                *values = &values[range.clone()];
                            }
                        }
                        evaluate(&pieces[..sources.len()], range.len());
                    })
                });
            },
        );
    }
}

/// How an input gives its values in the order of the output.
#[derive(Clone, Copy)]
enum FusedSource<'a, T> {
    Number(T),
    Contiguous(&'a [T]),
    /// The whole buffer, and where the elements lie in it.
    Strided(&'a [T], &'a Layout),
}

impl<'a, T: Float> FusedSource<'a, T> {
    /// For an output of `len` elements, which is not empty.
    fn of(view: &PlainView<'a>, len: usize) -> Self {
        let (buffer, layout) = (view.buffer.values(), view.layout);
        let mut axes = layout.shape().iter().zip(layout.strides());
        match layout.range() {
            Some(range) if range.len() == len => Self::Contiguous(&buffer[range]),
            _ if axes.all(|(&dim, &stride)| dim == 1 || stride == 0) => {
                Self::Number(buffer[layout.offset()])
            }
            _ => Self::Strided(buffer, layout),
        }
    }

    /// Its values for those elements of the output, unless it is strided.
    #[inline(always)]
    fn in_place(self, range: Range<usize>) -> Option<Src<'a, T>> {
        match self {
            Self::Number(value) => Some(Src::Scalar(value)),
            Self::Contiguous(values) => Some(Src::Slice(&values[range])),
            Self::Strided(..) => None,
        }
    }
}

/// Hands `evaluate` the inputs for `range` of an output of `shape`.
fn feed<T: Float>(
    sources: &[FusedSource<'_, T>],
    shape: &Shape,
    range: Range<usize>,
    evaluate: &mut Evaluate<'_, T>,
) {
    let mut whole = [Src::Dst; MAX_PROGRAM_INPUTS];
    for (values, source) in whole.iter_mut().zip(sources) {
        match source.in_place(range.clone()) {
            Some(all) => *values = all,
            None => return feed_tiles(sources, shape, range, evaluate),
        }
    }
    evaluate(&whole[..sources.len()], range.len());
}

/// As [`feed`], a tile at a time. A tile spans runs, so that short ones do not shorten the kernel's.
#[inline(never)]
fn feed_tiles<T: Float>(
    sources: &[FusedSource<'_, T>],
    shape: &Shape,
    range: Range<usize>,
    evaluate: &mut Evaluate<'_, T>,
) {
    let mut rooms = [TileRoom::uninit(); MAX_PROGRAM_INPUTS];
    let mut inputs = sources.iter().zip(&mut rooms);
    let mut cursors: [_; MAX_PROGRAM_INPUTS] = array::from_fn(|_| match inputs.next()? {
        (&FusedSource::Strided(buffer, layout), room) => {
            let runs = Runs::new(shape, [Some(layout)]).starting_at(range.start);
            Some(StridedCursor::new(buffer, runs, room))
        }
        _ => None,
    });
    for start in range.clone().step_by(Tile::LEN) {
        let tile = start..range.end.min(start + Tile::LEN);
        let mut pieces = [Src::Dst; MAX_PROGRAM_INPUTS];
        for ((piece, source), cursor) in pieces.iter_mut().zip(sources).zip(&mut cursors) {
            *piece = match cursor {
                Some(cursor) => cursor.read(tile.len()),
                None => source.in_place(tile.clone()).expect("it is not strided"),
            };
        }
        evaluate(&pieces[..sources.len()], tile.len());
    }
}

/// Reads a strided input from front to back.
struct StridedCursor<'a, T> {
    buffer: &'a [T],
    runs: Runs<1>,
    /// What is left of the last run.
    rest: StridedRun,
    tile: Tile<'a>,
}

impl<'a, T: Float> StridedCursor<'a, T> {
    fn new(buffer: &'a [T], mut runs: Runs<1>, room: &'a mut TileRoom) -> Self {
        let [rest] = runs.next().expect("the range is not empty");
        let tile = Tile::new(room);
        Self {
            buffer,
            runs,
            rest,
            tile,
        }
    }

    /// The next `len` values. They are copied only if they lie apart, or in several runs.
    fn read(&mut self, len: usize) -> Src<'_, T> {
        let (buffer, runs, rest) = (self.buffer, &mut self.runs, &mut self.rest);
        let mut run = take(rest, runs, len);
        match run.step {
            0 if run.len == len => return Src::Scalar(buffer[run.start]),
            1 if run.len == len => return Src::Slice(&buffer[run.range()]),
            _ => {}
        }
        self.tile.load(T::DTYPE, len, |mut room| {
            let mut done = 0;
            loop {
                let part = room.part(done..done + run.len);
                match run.step {
                    0 => {
                        let value = buffer[run.start];
                        part.write_each(|_| value);
                    }
                    1 => {
                        let values = &buffer[run.range()];
                        part.write_each(|i| values[i]);
                    }
                    _ => part.write_each(|i| buffer[run.at(i)]),
                }
                done += run.len;
                while rest.len == 0
                    && let Some([block]) = runs.advance_block(len - done)
                {
                    let part = room.part(done..done + block.len());
                    pack(Elements::of(buffer), &block, part);
                    done += block.len();
                }
                if done == len {
                    break;
                }
                run = take(rest, runs, len - done);
            }
        });
        Src::Slice(self.tile.elements().values())
    }
}

/// Removes up to `most` positions from `rest`, which the next of `runs` replaces once it is empty.
#[inline(always)]
fn take(rest: &mut StridedRun, runs: &mut Runs<1>, most: usize) -> StridedRun {
    if rest.len == 0 {
        [*rest] = runs.advance().expect("an input covers the output");
    }
    let len = rest.len.min(most);
    let taken = StridedRun { len, ..*rest };
    (rest.start, rest.len) = (rest.at(len), rest.len - len);
    taken
}
