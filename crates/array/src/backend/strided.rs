//! The CPU's one strided loop: it cuts operands of any layout into the contiguous runs that
//! kernels take.
//!
//! A run that is neither contiguous nor one repeated value passes through a tile on the stack.

use std::ops::Range;

use ndspace_ops::{Element, Src};

use super::{Input, Output, PlainView};
use crate::{
    geometry::{Runs, StridedRun},
    storage::{Elements, ElementsMut, Tile, TileRoom},
};

/// The most inputs that an element-wise kernel has.
const MAX_INPUTS: usize = 3;

/// What each input holds for one run of the output.
pub(crate) struct RunInputs<'a>([Option<Elements<'a>>; MAX_INPUTS]);

impl<'a> RunInputs<'a> {
    #[inline(always)]
    pub(super) fn elements(&self, input: usize) -> Elements<'a> {
        self.0[input].expect("only formulas work in place")
    }

    /// One value for each of the run's `len` elements, if repeats are [`Repeats::Expanded`].
    #[inline(always)]
    pub(crate) fn values<T: Element>(&self, input: usize, len: usize) -> &'a [T] {
        &self.elements(input).values()[..len]
    }

    #[inline(always)]
    pub(super) fn src<T: Element>(&self, input: usize) -> Src<'a, T> {
        match self.0[input].map(Elements::values) {
            None => Src::Dst,
            Some(&[value]) => Src::Scalar(value),
            Some(values) => Src::Slice(values),
        }
    }
}

/// A kernel's loop over one run.
pub(crate) type RunKernel<'k> = dyn FnMut(&RunInputs<'_>, ElementsMut<'_>) + 'k;

/// How a kernel takes an input that has the same value all along a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeats {
    /// As that one element.
    Single,
    /// As any other input, so that the kernel needs only one loop.
    Expanded,
}

/// Runs `kernel` over every element of `out`, in row-major order.
#[inline(always)]
pub(super) fn for_each_run(
    inputs: &[Input<'_>],
    repeats: Repeats,
    out: Output<'_>,
    kernel: &mut RunKernel<'_>,
) {
    if let Some(range) = out.layout.range()
        && let Some(whole) = as_one_run(inputs, repeats, range.len())
    {
        kernel(&whole, out.buffer.into_part(range));
    } else {
        cut_into_runs(inputs, repeats, out, kernel);
    }
}

/// The inputs, if a kernel can read all `len` elements of each where they lie.
#[inline(always)]
fn as_one_run<'a>(inputs: &[Input<'a>], repeats: Repeats, len: usize) -> Option<RunInputs<'a>> {
    let mut whole = [None; MAX_INPUTS];
    for (elements, input) in whole.iter_mut().zip(inputs) {
        *elements = match input {
            Input::View(view) => Some(view.buffer.part(view.layout.range()?)),
            Input::Number(number) => Some(*number),
            Input::Output => continue,
        };
        elements.filter(|all| all.len() == len || all.len() == 1 && repeats == Repeats::Single)?;
    }
    Some(RunInputs(whole))
}

#[inline(never)]
fn cut_into_runs(
    inputs: &[Input<'_>],
    repeats: Repeats,
    Output { mut buffer, layout }: Output<'_>,
    kernel: &mut RunKernel<'_>,
) {
    assert!(inputs.len() <= MAX_INPUTS);
    let (mut sources, mut layouts) = ([None; MAX_INPUTS], [None, None, None, Some(layout)]);
    for (n, input) in inputs.iter().enumerate() {
        (sources[n], layouts[n]) = (input.buffer(), input.layout());
    }
    let mut runs = Runs::new(layout.shape(), layouts);
    let [input_steps @ .., step] = runs.steps();
    let is_in_place = |step: isize| step == 1 || step == 0 && repeats == Repeats::Single;
    if step == 1 && (0..MAX_INPUTS).all(|n| sources[n].is_none() || is_in_place(input_steps[n])) {
        while let Some([a, b, c, target]) = runs.advance() {
            let part = |n: usize, run| sources[n].map(|from| from.part(distinct(run)));
            let parts = RunInputs([part(0, a), part(1, b), part(2, c)]);
            kernel(&parts, buffer.part(target.range()));
        }
        return;
    }
    let [a, b, c, room] = &mut [TileRoom::uninit(); MAX_INPUTS + 1];
    let mut readers = [TileReader::new(a), TileReader::new(b), TileReader::new(c)];
    let mut tile = Tile::new(room);
    let mut runs = runs.at_most(Tile::LEN);
    while let Some([input_runs @ .., target]) = runs.advance() {
        let mut parts = RunInputs([None; MAX_INPUTS]);
        for (n, reader) in readers.iter_mut().enumerate() {
            let (Some(from), run) = (sources[n], input_runs[n]) else {
                continue;
            };
            parts.0[n] = Some(match is_in_place(run.step) {
                true => from.part(distinct(run)),
                false => reader.read(from, run),
            });
        }
        if step == 1 {
            kernel(&parts, buffer.part(target.range()));
        } else {
            load(&mut tile, buffer.current(), target);
            kernel(&parts, tile.elements_mut());
            store(&tile, buffer.part(0..buffer.len()), target);
        }
    }
}

/// The positions of a run whose step is 1, or the one position of a run whose step is 0.
#[inline(always)]
fn distinct(run: StridedRun) -> Range<usize> {
    run.start..run.start + if run.step == 0 { 1 } else { run.len }
}

/// Shows `visit` the elements of `x` in row-major order, a run at a time.
pub(super) fn read_runs(x: PlainView<'_>, visit: &mut dyn FnMut(Elements<'_>)) {
    let runs = Runs::new(x.shape(), [Some(x.layout)]);
    if runs.steps() == [1] {
        return runs.for_each(|[run]| visit(x.buffer.part(run.range())));
    }
    let room = &mut TileRoom::uninit();
    let mut reader = TileReader::new(room);
    (runs.at_most(Tile::LEN)).for_each(|[run]| visit(reader.read(x.buffer, run)));
}

/// Reads the runs of one input through a tile.
struct TileReader<'a> {
    tile: Tile<'a>,
    /// Where the run in the tile starts. A repeated input is loaded only once.
    start: usize,
}

impl<'a> TileReader<'a> {
    #[inline(always)]
    fn new(room: &'a mut TileRoom) -> Self {
        let tile = Tile::new(room);
        Self { tile, start: 0 }
    }

    #[inline(always)]
    fn read(&mut self, from: Elements<'_>, run: StridedRun) -> Elements<'_> {
        if self.start != run.start || self.tile.elements().len() < run.len {
            load(&mut self.tile, from, run);
            self.start = run.start;
        }
        self.tile.elements().part(0..run.len)
    }
}

fn load(tile: &mut Tile<'_>, from: Elements<'_>, run: StridedRun) {
    tile.load(from.dtype(), run.len, |room| {
        let (from, room) = (from.as_bits(), room.into_bits());
        with_bits!(from.dtype(), B => {
            let from = from.values::<B>();
            let first = from[run.start];
            match run.step {
                0 => room.write_each(|_| first),
                _ => room.write_each(|i| from[run.at(i)]),
            }
        });
    });
}

fn store(tile: &Tile<'_>, to: ElementsMut<'_>, run: StridedRun) {
    let (from, to) = (tile.elements().as_bits(), to.into_bits());
    with_bits!(from.dtype(), B => {
        let to = to.values::<B>();
        for (i, &value) in from.values::<B>().iter().enumerate() {
            to[run.at(i)] = value;
        }
    });
}
