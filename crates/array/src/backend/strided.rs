//! The CPU's one strided loop: it cuts operands of any layout into the contiguous runs that
//! kernels take.
//!
//! Long runs go to the kernel where they lie. Otherwise the work is cut into [`Tiles`] that span
//! several axes, and an operand whose tile is not contiguous passes through the stack.

use std::{mem::MaybeUninit, ops::Range};

use ndspace_ops::{Element, Positions, Src, copy_strided, pack_strided};

use super::{Input, Output, PlainView};
use crate::{
    geometry::{Block, MAX_RANK, Runs, StridedRun, Tiles},
    storage::{Elements, ElementsMut, Tile},
};

/// The stack that one operand's tile may take.
const TILE_BYTES: usize = 16 << 10;
type Room = MaybeUninit<[i64; TILE_BYTES / 8]>;
/// How far a tile runs along the memory of a transposed operand: two cache lines.
const SIDE_BYTES: usize = 128;
/// From this length on, a run repays a call of the kernel.
const LONG_RUN: usize = 256;
/// So few calls cost less than a tile.
const FEW_RUNS: usize = 6;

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
    if step == 1
        && (0..MAX_INPUTS).all(|n| sources[n].is_none() || is_in_place(input_steps[n]))
        && repays_calls(runs.run_len(), layout.shape().size())
    {
        while let Some([a, b, c, target]) = runs.advance() {
            let part = |n: usize, run| sources[n].map(|from| from.part(distinct(run)));
            let parts = RunInputs([part(0, a), part(1, b), part(2, c)]);
            kernel(&parts, buffer.part(target.range()));
        }
        return;
    }
    let sizes = sources.iter().flatten().map(|from| from.dtype().size());
    let size = sizes.fold(buffer.dtype().size(), usize::max);
    let side = match order {
        Order::RowMajor => 1,
        Order::Any => (SIDE_BYTES / size).min(64),
    };
    let mut tiles = Tiles::new(&runs, TILE_BYTES / size, side);
    if !tiles.keep_order() {
        // Half the side is worth it, if the kernel can then write straight to the output.
        let lower = Tiles::new(&runs, TILE_BYTES / size, side / 2);
        tiles = if lower.keep_order() { lower } else { tiles };
    }
    let reads_output = order == Order::RowMajor || inputs.iter().any(|x| x.buffer().is_none());
    run_tiles(tiles, sources, repeats, reads_output, buffer, kernel);
}

fn repays_calls(run: usize, total: usize) -> bool {
    run >= LONG_RUN || total <= run * FEW_RUNS
}

/// It is not inlined, so that only work in tiles pays for their room on the stack.
#[inline(never)]
fn run_tiles(
    tiles: Tiles<{ MAX_INPUTS + 1 }>,
    sources: [Option<Elements<'_>>; MAX_INPUTS],
    repeats: Repeats,
    reads_output: bool,
    mut out: ElementsMut<'_>,
    kernel: &mut RunKernel<'_>,
) {
    let [a, b, c, room] = &mut [const { Room::uninit() }; MAX_INPUTS + 1];
    let mut readers = [TileReader::new(a), TileReader::new(b), TileReader::new(c)];
    let (mut tile, keep_order) = (Tile::new(room), tiles.keep_order());
    for [blocks @ .., target] in tiles {
        let mut parts = RunInputs([None; MAX_INPUTS]);
        for (n, reader) in readers.iter_mut().enumerate() {
            parts.0[n] = sources[n].map(|from| reader.read(from, &blocks[n], repeats));
        }
        match target.range() {
            Some(range) if keep_order => kernel(&parts, out.part(range)),
            Some(range) => kernel(&parts, out.zeroed_to(range.end).into_part(range)),
            None => {
                let (dtype, len, to) = (out.dtype(), target.len(), out.zeroed_to(target.end()));
                if reads_output {
                    tile.load(dtype, len, |room| pack(to.current(), &target, room));
                    kernel(&parts, tile.elements_mut());
                } else {
                    tile.load(dtype, len, |room| kernel(&parts, room));
                }
                unpack(tile.elements(), to, &target);
            }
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
    if runs.steps() == [1] && repays_calls(runs.run_len(), x.shape().size()) {
        return runs.for_each(|[run]| visit(x.buffer.part(run.range())));
    }
    let room = &mut Room::uninit();
    let mut reader = TileReader::new(room);
    for [block] in Tiles::new(&runs, TILE_BYTES / x.dtype().size(), 1) {
        visit(reader.read(x.buffer, &block, Repeats::Expanded));
    }
}

/// Copies `from`, which broadcasts, straight to an output of any layout.
#[inline(never)]
pub(super) fn copy(from: Input<'_>, Output { buffer, layout }: Output<'_>) {
    let source = from.buffer().expect("only formulas work in place");
    let runs = Runs::new(layout.shape(), [from.layout(), Some(layout)]);
    let (lens, [from_at, to_at]) = runs.whole();
    let block = |positions| Block { lens, positions };
    match layout.range() {
        Some(range) if range.is_empty() => {}
        Some(range) => pack(source, &block(from_at), buffer.into_part(range)),
        None => copy_block(source, &from_at, buffer, &block(to_at)),
    }
}

/// Reads the blocks of one input, through a tile unless they are contiguous.
struct TileReader<'a> {
    tile: Tile<'a>,
    /// The start and the lengths of the block in the tile. A repeated input is loaded only once.
    loaded: Option<(usize, [usize; MAX_RANK])>,
}

impl<'a> TileReader<'a> {
    #[inline(always)]
    fn new(room: &'a mut Room) -> Self {
        let tile = Tile::new(room);
        Self { tile, loaded: None }
    }

    fn read<'r>(&'r mut self, from: Elements<'r>, block: &Block, repeats: Repeats) -> Elements<'r> {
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
pub(super) fn pack(from: Elements<'_>, block: &Block, to: ElementsMut<'_>) {
    let (from, to, Block { lens, positions }) = (from.as_bits(), to.into_bits(), block);
    with_bits!(from.dtype(), B => to.write(|to| pack_strided::<B>(lens, from.values(), positions, to)));
}

/// Undoes [`pack`].
fn unpack(from: Elements<'_>, to: ElementsMut<'_>, block: &Block) {
    let mut size = 1;
    let strides = block.lens.map(|len| {
        size *= len;
        (size / len) as isize
    });
    copy_block(from, &Positions { start: 0, strides }, to, block);
}

fn copy_block(from: Elements<'_>, from_at: &Positions, to: ElementsMut<'_>, block: &Block) {
    let (from, to, Block { lens, positions }) = (from.as_bits(), to.into_bits(), block);
    with_bits!(from.dtype(), B => copy_strided::<B>(lens, from.values(), from_at, to.values(), positions));
}
