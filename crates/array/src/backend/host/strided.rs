//! Turns strided and broadcast operands into the contiguous runs that kernels take.
//!
//! A run that is neither contiguous nor one repeated value passes through a tile on the stack.

use std::ops::Range;

use ndspace_arena::Result;
use ndspace_ops::{Dst, Element, Formula, Src};

use crate::{
    backend::{Input, Output},
    geometry::{Layout, Run, Runs},
    storage::Fresh,
};

const TILE: usize = 256;

/// The most inputs that an element-wise kernel has.
const MAX_INPUTS: usize = 3;

type Kernel<'a, T, const N: usize> = dyn Fn([Src<'_, T>; N], Dst<'_, T>) + 'a;

/// Reads the runs of one input.
struct Reader<'a, T> {
    src: Src<'a, T>,
    layout: Option<&'a Layout>,
    tile: Option<[T; TILE]>,
}

impl<'a, T: Element> Reader<'a, T> {
    fn new(input: Input<'a, T>) -> Result<Self> {
        let (src, layout) = match input {
            Input::Array(array) => (Src::Slice(array.storage.host()?), Some(&array.layout)),
            Input::Scalar(value) => (Src::Scalar(value), None),
            Input::Output => (Src::Dst, None),
        };
        Ok(Self {
            src,
            layout,
            tile: None,
        })
    }

    #[inline]
    fn src(&mut self, run: Run) -> Src<'_, T> {
        match self.src {
            Src::Slice(data) if run.step == 0 => Src::Scalar(data[run.start]),
            Src::Slice(_) => Src::Slice(self.slice(run)),
            other => other,
        }
    }

    /// The run's values. It is at most a tile long unless it is contiguous.
    #[inline]
    fn slice(&mut self, run: Run) -> &[T] {
        match self.src {
            Src::Slice(data) if run.step == 1 => &data[run.range()],
            Src::Slice(data) => gather(data, run, self.tile.get_or_insert([T::ZERO; TILE])),
            Src::Scalar(value) => &self.tile.get_or_insert([value; TILE])[..run.len],
            Src::Dst => unreachable!("only formulas work in place"),
        }
    }
}

fn gather<'t, T: Copy>(data: &[T], run: Run, tile: &'t mut [T; TILE]) -> &'t mut [T] {
    let tile = &mut tile[..run.len];
    for (i, slot) in tile.iter_mut().enumerate() {
        *slot = data[run.at(i)];
    }
    tile
}

#[inline]
pub(super) fn part<'a, T>(dst: &'a mut Dst<'_, T>, range: Range<usize>) -> Dst<'a, T> {
    match dst {
        Dst::Uninit(slots) => Dst::Uninit(&mut slots[range]),
        Dst::Init(values) => Dst::Init(&mut values[range]),
    }
}

/// Fills `dst` from `src`.
#[inline]
pub(super) fn copy_run<T: Element>(src: Src<'_, T>, dst: Dst<'_, T>) {
    match (src, dst) {
        (Src::Slice(from), Dst::Init(to)) => to.copy_from_slice(from),
        (Src::Slice(from), Dst::Uninit(to)) => {
            assert_eq!(from.len(), to.len());
            for (slot, &value) in to.iter_mut().zip(from) {
                slot.write(value);
            }
        }
        (Src::Scalar(value), Dst::Init(to)) => to.fill(value),
        (Src::Scalar(value), Dst::Uninit(to)) => to.fill(std::mem::MaybeUninit::new(value)),
        (Src::Dst, _) => unreachable!("a copy has a source"),
    }
}

/// Shows `visit` the elements in row-major order.
pub(super) fn read<T: Element>(data: &[T], layout: &Layout, mut visit: impl FnMut(&[T])) {
    let mut reader = Reader {
        src: Src::Slice(data),
        layout: Some(layout),
        tile: None,
    };
    let runs = Runs::new(layout.shape(), [reader.layout]);
    let longest = if runs.steps() == [1] {
        usize::MAX
    } else {
        TILE
    };
    runs.at_most(longest)
        .for_each(|[run]| visit(reader.slice(run)));
}

/// Fills a new buffer with `formula` of inputs that need no cutting into runs.
#[inline(always)]
pub(crate) fn fill<T: Element, const N: usize>(
    formula: impl Formula<T, N>,
    srcs: [Src<'_, T>; N],
    out: &mut Fresh<'_, T>,
) -> Result<()> {
    // SAFETY: a formula fills its output.
    formula.run(srcs, unsafe { out.writer().host_dst() }?);
    Ok(())
}

/// Runs `kernel` over every element of `out`.
///
/// # Safety
/// `kernel` fills the `Dst` that it is given.
#[inline]
pub(super) unsafe fn map<T: Element, const N: usize>(
    inputs: [Input<'_, T>; N],
    out: Output<'_, T>,
    kernel: impl Fn([Src<'_, T>; N], Dst<'_, T>),
) -> Result<()> {
    // SAFETY: both paths pass every position of the layout to `kernel`, and a new buffer has no others.
    let mut dst = unsafe { out.writer.host_dst() }?;
    let Some(range) = out.layout.range() else {
        return map_runs(inputs, dst, out.layout, &kernel);
    };
    let mut srcs = [Src::Dst; N];
    for (src, input) in srcs.iter_mut().zip(inputs) {
        *src = match input {
            Input::Array(array) if array.is_contiguous() && array.len() == range.len() => {
                Src::Slice(array.as_slice()?)
            }
            Input::Array(array) if array.len() == 1 => {
                Src::Scalar(array.storage.host()?[array.layout.offset()])
            }
            Input::Array(_) => return map_runs(inputs, dst, out.layout, &kernel),
            Input::Scalar(value) => Src::Scalar(value),
            Input::Output => Src::Dst,
        };
    }
    kernel(srcs, part(&mut dst, range));
    Ok(())
}

#[inline(never)]
fn map_runs<T: Element, const N: usize>(
    inputs: [Input<'_, T>; N],
    mut dst: Dst<'_, T>,
    layout: &Layout,
    kernel: &Kernel<'_, T, N>,
) -> Result<()> {
    const { assert!(N <= MAX_INPUTS) };
    let mut readers: [_; N] = std::array::from_fn(|_| Reader {
        src: Src::Dst,
        layout: None,
        tile: None,
    });
    let mut layouts = [None, None, None, Some(layout)];
    for ((reader, input), layout) in readers.iter_mut().zip(inputs).zip(&mut layouts) {
        *reader = Reader::new(input)?;
        *layout = reader.layout;
    }
    let runs = Runs::new(layout.shape(), layouts);
    let longest = if runs.steps().iter().all(|step| matches!(step, 0 | 1)) {
        usize::MAX
    } else {
        TILE
    };
    let mut tile = None;
    for [input_runs @ .., target] in runs.at_most(longest) {
        let mut srcs = [Src::Dst; N];
        for ((src, reader), run) in srcs.iter_mut().zip(&mut readers).zip(input_runs) {
            *src = reader.src(run);
        }
        match &mut dst {
            Dst::Init(data) if target.step != 1 => {
                let tile = gather(data, target, tile.get_or_insert([T::ZERO; TILE]));
                kernel(srcs, Dst::Init(tile));
                for (i, &value) in tile.iter().enumerate() {
                    data[target.at(i)] = value;
                }
            }
            dst => kernel(srcs, part(dst, target.range())),
        }
    }
    Ok(())
}

/// Fills a new array with `value` of three inputs of any types. Pass scalars for those not needed.
pub(crate) fn zip<A: Element, B: Element, C: Element, T: Element>(
    (a, b, c): (Input<'_, A>, Input<'_, B>, Input<'_, C>),
    out: Output<'_, T>,
    mut value: impl FnMut(A, B, C) -> T,
) -> Result<()> {
    let (mut a, mut b, mut c) = (Reader::new(a)?, Reader::new(b)?, Reader::new(c)?);
    let runs = Runs::new(
        out.layout.shape(),
        [a.layout, b.layout, c.layout, Some(out.layout)],
    );
    assert!(out.layout.is_contiguous());
    // SAFETY: the runs cover the layout, and each reader gives a value for every slot of a run.
    let slots = unsafe { out.writer.host_uninit() }?;
    for [run_a, run_b, run_c, target] in runs.at_most(TILE) {
        let values = a
            .slice(run_a)
            .iter()
            .zip(b.slice(run_b))
            .zip(c.slice(run_c));
        for (slot, ((&a, &b), &c)) in slots[target.range()].iter_mut().zip(values) {
            slot.write(value(a, b, c));
        }
    }
    Ok(())
}
