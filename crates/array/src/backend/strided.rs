//! The CPU's one strided loop: it cuts operands of any layout into the contiguous runs that
//! kernels take.
//!
//! Long runs go to the kernel where they lie. Otherwise the work is cut into [`Tiles`] that span
//! several axes, and an operand whose tile is not contiguous passes through the stack.

use std::{mem::MaybeUninit, ops::Range};

use ndspace_ops::{Element, Positions, Src, copy_strided, pack_strided};

use super::{Input, Output, PlainView};
use crate::{
    geometry::{MAX_RANK, Runs, StridedBlock, StridedRun, Tiles},
    storage::{Elements, ElementsMut, Tile},
};

/// The stack that one operand's tile may take.
pub(super) const TILE_BYTES: usize = 16 << 10;
/// How far a tile runs along the memory of a transposed operand: two cache lines.
const SIDE_BYTES: usize = 128;
/// From this length on, a run repays a call of the kernel.
const LONG_RUN: usize = 256;
/// From this length on, it does so even where one call could serve a whole tile.
const VERY_LONG_RUN: usize = 512;
/// So few calls cost less than a tile.
const FEW_RUNS: usize = 6;

/// The most inputs that an element-wise kernel has.
pub(super) const MAX_INPUTS: usize = 3;

/// The stack for a tile. It begins a cache line, so that few vectors straddle two.
#[repr(align(64))]
pub(super) struct TileSpace<const WORDS: usize = { TILE_BYTES / 8 }>(MaybeUninit<[i64; WORDS]>);

impl TileSpace {
    pub(super) const fn new() -> Self {
        Self::EMPTY
    }
}

impl<const WORDS: usize> TileSpace<WORDS> {
    const EMPTY: Self = Self(MaybeUninit::uninit());

    #[inline(always)]
    pub(super) fn tile(&mut self) -> Tile<'_> {
        Tile::new(&mut self.0)
    }
}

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

/// In which order a kernel may meet the elements.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    RowMajor,
    Any,
}

/// Runs `kernel` over every element of `out`, in row-major order.
#[inline(always)]
pub(super) fn for_each_run(
    inputs: &[Input<'_>],
    repeats: Repeats,
    out: Output<'_>,
    kernel: &mut RunKernel<'_>,
) {
    whole_or(inputs, repeats, out, kernel, |out, kernel| {
        cut(inputs, repeats, Order::RowMajor, out, kernel);
    });
}

/// As [`for_each_run`], in the order that suits the operands' memory.
#[inline(always)]
pub(super) fn for_each_run_unordered(
    inputs: &[Input<'_>],
    repeats: Repeats,
    out: Output<'_>,
    kernel: &mut RunKernel<'_>,
) {
    whole_or(inputs, repeats, out, kernel, |out, kernel| {
        cut(inputs, repeats, Order::Any, out, kernel);
    });
}

/// Runs `kernel` once if all operands are one run, and else leaves them to `in_parts`.
#[inline(always)]
pub(super) fn whole_or(
    inputs: &[Input<'_>],
    repeats: Repeats,
    out: Output<'_>,
    kernel: &mut RunKernel<'_>,
    in_parts: impl FnOnce(Output<'_>, &mut RunKernel<'_>),
) {
    if let Some(range) = out.layout.range()
        && let Some(whole) = as_one_run(inputs, repeats, range.len())
    {
        kernel(&whole, out.buffer.into_part(range));
    } else {
        in_parts(out, kernel);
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
fn cut(
    inputs: &[Input<'_>],
    repeats: Repeats,
    order: Order,
    Output { mut buffer, layout }: Output<'_>,
    kernel: &mut RunKernel<'_>,
) {
    assert!(inputs.len() <= MAX_INPUTS);
    let (mut sources, mut layouts) = ([None; MAX_INPUTS], [None, None, None, Some(layout)]);
    for (n, input) in inputs.iter().enumerate() {
        (sources[n], layouts[n]) = (input.buffer(), input.layout());
    }
    let mut runs = match order == Order::RowMajor || layout.is_contiguous() {
        true => Runs::new(layout.shape(), layouts),
        false => Runs::ordered(layout.shape(), layouts, &layout.memory_order()),
    };
    let [input_steps @ .., step] = runs.steps();
    let is_in_place = |step: isize| step == 1 || step == 0 && repeats == Repeats::Single;
    let (run, total) = (runs.run_len(), layout.shape().size());
    // A repeated row is copied into its tile only once.
    let prefers_tiles = run <= VERY_LONG_RUN && total >= 64 * run && runs.only_repeat_runs();
    if step == 1
        && (0..MAX_INPUTS).all(|n| sources[n].is_none() || is_in_place(input_steps[n]))
        && repays_calls(run, total)
        && !prefers_tiles
    {
        while let Some([a, b, c, target]) = runs.advance() {
            let part = |n: usize, run| sources[n].map(|from| from.part(distinct(run)));
            let parts = RunInputs([part(0, a), part(1, b), part(2, c)]);
            kernel(&parts, buffer.part(target.range()));
        }
        return;
    }
    let sizes = sources.iter().flatten().map(|from| from.dtype().size());
    let input_size = sizes.fold(1, usize::max);
    let size = input_size.max(buffer.dtype().size());
    let side = match order {
        Order::RowMajor => 1,
        Order::Any => (SIDE_BYTES / input_size).min(64),
    };
    let mut work = TiledWork {
        tiles: Tiles::new(&runs, TILE_BYTES / size, side),
        sources,
        repeats,
        reads_output: order == Order::RowMajor || inputs.iter().any(|x| x.buffer().is_none()),
    };
    // A lower or a larger tile is worth it, if the kernel can then write straight to the output.
    if !work.tiles.keep_order() && layout.is_contiguous() {
        for bytes in [TILE_BYTES, 2 * TILE_BYTES] {
            let tiles = Tiles::new(&runs, bytes / input_size, side / 2);
            if tiles.keep_order() && (bytes == TILE_BYTES || inputs.len() <= 2) {
                work.tiles = tiles;
                if bytes > TILE_BYTES {
                    return work.in_two_large_tiles(buffer, kernel);
                }
                break;
            }
        }
    }
    work.in_four_tiles(buffer, kernel);
}

fn repays_calls(run: usize, total: usize) -> bool {
    run >= LONG_RUN || total <= run * FEW_RUNS
}

/// The walk of a kernel over tiles. The output's layout comes after the inputs'.
struct TiledWork<'a> {
    tiles: Tiles<{ MAX_INPUTS + 1 }>,
    sources: [Option<Elements<'a>>; MAX_INPUTS],
    repeats: Repeats,
    reads_output: bool,
}

impl TiledWork<'_> {
    /// It is not inlined, so that only work in tiles pays for their room on the stack.
    #[inline(never)]
    fn in_four_tiles(&mut self, out: ElementsMut<'_>, kernel: &mut RunKernel<'_>) {
        let [a, b, c, d] = &mut [const { TileSpace::new() }; MAX_INPUTS + 1];
        self.run([a.tile(), b.tile(), c.tile(), d.tile()], out, kernel);
    }

    /// For two inputs, and an output that needs no tile.
    #[inline(never)]
    fn in_two_large_tiles(&mut self, out: ElementsMut<'_>, kernel: &mut RunKernel<'_>) {
        let [a, b] = &mut [TileSpace::<{ 2 * TILE_BYTES / 8 }>::EMPTY; 2];
        let [c, d] = &mut [TileSpace::<0>::EMPTY; 2];
        self.run([a.tile(), b.tile(), c.tile(), d.tile()], out, kernel);
    }

    #[inline(never)]
    fn run(
        &mut self,
        [a, b, c, mut tile]: [Tile<'_>; MAX_INPUTS + 1],
        mut out: ElementsMut<'_>,
        kernel: &mut RunKernel<'_>,
    ) {
        let mut readers = [TileReader::new(a), TileReader::new(b), TileReader::new(c)];
        let (tiles, repeats) = (&mut self.tiles, self.repeats);
        let keep_order = tiles.keep_order();
        while !tiles.is_done() {
            let mut parts = RunInputs([None; MAX_INPUTS]);
            for (n, reader) in readers.iter_mut().enumerate() {
                if let Some(from) = self.sources[n] {
                    parts.0[n] = Some(reader.read(from, &tiles.block(n), repeats));
                }
            }
            let target = tiles.block(MAX_INPUTS);
            match target.range() {
                Some(range) if keep_order => kernel(&parts, out.part(range)),
                Some(range) => kernel(&parts, out.zeroed_to(range.end).into_part(range)),
                None if target.lens[0] >= VERY_LONG_RUN && target.positions.strides[0] == 1 => {
                    write_runs(&parts, out.zeroed_to(target.end()), &target, kernel);
                }
                None => {
                    let (dtype, len, to) = (out.dtype(), target.len(), out.zeroed_to(target.end()));
                    if self.reads_output {
                        tile.load(dtype, len, |room| pack(to.current(), &target, room));
                        kernel(&parts, tile.elements_mut());
                    } else {
                        tile.load(dtype, len, |room| kernel(&parts, room));
                    }
                    unpack(tile.elements(), to, &target);
                }
            }
            tiles.advance();
        }
    }
}

/// Has `kernel` write each run of `target` where it lies, from the inputs of the whole block.
fn write_runs(
    inputs: &RunInputs<'_>,
    mut out: ElementsMut<'_>,
    target: &StridedBlock,
    kernel: &mut RunKernel<'_>,
) {
    let len = target.lens[0];
    for run in 0..target.len_of(1..MAX_RANK) {
        let mut parts = RunInputs(inputs.0);
        for part in &mut parts.0 {
            *part = part.map(|all| match all.len() {
                1 => all,
                _ => all.part(run * len..(run + 1) * len),
            });
        }
        let start = target.start_of_run(run);
        kernel(&parts, out.part(start..start + len));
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
    if runs.steps() == [1] && repays_calls(runs.run_len(), x.shape().size()) {
        return runs.for_each(|[run]| visit(x.buffer.part(run.range())));
    }
    let space = &mut TileSpace::new();
    let mut reader = TileReader::new(space.tile());
    let mut tiles = Tiles::new(&runs, TILE_BYTES / x.dtype().size(), 1);
    while !tiles.is_done() {
        visit(reader.read(x.buffer, &tiles.block(0), Repeats::Expanded));
        tiles.advance();
    }
}

/// Copies `from`, which broadcasts, straight to an output of any layout.
#[inline(never)]
pub(super) fn copy(from: Input<'_>, Output { buffer, layout }: Output<'_>) {
    let source = from.buffer().expect("only formulas work in place");
    let runs = Runs::new(layout.shape(), [from.layout(), Some(layout)]);
    let (lens, [from_at, to_at]) = runs.whole();
    let block = |positions| StridedBlock { lens, positions };
    match layout.range() {
        Some(range) if range.is_empty() => {}
        Some(range) => pack(source, &block(from_at), buffer.into_part(range)),
        None => copy_block(source, &from_at, buffer, &block(to_at)),
    }
}

/// Reads the blocks of one input, through a tile unless they are contiguous.
pub(super) struct TileReader<'a> {
    tile: Tile<'a>,
    /// The start and the lengths of the block in the tile. A repeated input is loaded only once.
    loaded: Option<(usize, [usize; MAX_RANK])>,
}

impl<'a> TileReader<'a> {
    #[inline(always)]
    pub(super) fn new(tile: Tile<'a>) -> Self {
        Self { tile, loaded: None }
    }

    pub(super) fn read<'r>(
        &'r mut self,
        from: Elements<'r>,
        block: &StridedBlock,
        repeats: Repeats,
    ) -> Elements<'r> {
        let start = block.positions.start;
        if let Some(range) = block.range() {
            return from.part(range);
        }
        if repeats == Repeats::Single && block.repeats() {
            return from.part(start..start + 1);
        }
        if self.loaded != Some((start, block.lens)) {
            (self.tile).load(from.dtype(), block.len(), |room| pack(from, block, room));
            self.loaded = Some((start, block.lens));
        }
        self.tile.elements()
    }
}

/// Copies a block to all of `to`, in row-major order.
pub(super) fn pack(from: Elements<'_>, block: &StridedBlock, to: ElementsMut<'_>) {
    let (from, to, StridedBlock { lens, positions }) = (from.as_bits(), to.into_bits(), block);
    with_bits!(from.dtype(), B => to.write(|to| pack_strided::<B>(lens, from.values(), positions, to)));
}

/// Undoes [`pack`].
fn unpack(from: Elements<'_>, to: ElementsMut<'_>, block: &StridedBlock) {
    let mut strides = [1; MAX_RANK];
    for axis in 1..MAX_RANK {
        strides[axis] = strides[axis - 1] * block.lens[axis - 1] as isize;
    }
    copy_block(from, &Positions { start: 0, strides }, to, block);
}

fn copy_block(from: Elements<'_>, from_at: &Positions, to: ElementsMut<'_>, block: &StridedBlock) {
    let (from, to, StridedBlock { lens, positions }) = (from.as_bits(), to.into_bits(), block);
    with_bits!(from.dtype(), B => copy_strided::<B>(lens, from.values(), from_at, to.values(), positions));
}
