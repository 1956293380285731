//! The way from a call to a GPU. The docs of `ndspace-cuda` say how to write a kernel for it.
//!
//! Each module here holds the [`CudaKernel`]s of the calls in the parent's module of that name.
//! One of a few lines may stay beside its call.

/// The parameters of a launch. An operand becomes its address, which is null for `None`.
macro_rules! parameters {
    ($($value:expr),* $(,)?) => { &[$($crate::backend::cuda::Parameter::from($value)),*] };
}

mod along_axis;
mod attention;
mod conv;
mod cumsum;
mod elementwise;
mod fuse;
mod gather;
mod logic;
mod matmul;
mod multinomial;
mod norm;
mod optim;
mod pool;
mod reduce;
mod softmax;
mod sort;
mod stream;
mod tiled_loss;

use ndspace_arena::Result;
use ndspace_cuda::{Gpu, KernelArgument};
use ndspace_ops::{DType, Element};

pub(super) use ndspace_cuda::{Address, GpuScratch, LaunchGrid};
pub(super) use stream::target;

use super::{Input, Output, PlainView, ScratchSize, ScratchView};
use crate::{
    geometry::{Layout, MAX_RANK, Runs, Shape},
    storage::Elements,
};

/// How a GPU carries out a call.
pub(crate) trait CudaKernel {
    /// The working space that `queue` needs.
    #[inline(always)]
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(ScratchSize::NONE)
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()>;
}

/// The compute stream of one GPU.
#[derive(Clone, Copy)]
pub(crate) struct Cuda(pub(crate) &'static Gpu);

/// The first of `elements`, or null if there are none.
pub(super) fn address(elements: Elements<'_>) -> Address {
    assert!(!elements.is_on_host(), "the op checks devices");
    match elements.len() {
        0 => Address::NULL,
        _ => Address::of(elements.start()),
    }
}

/// The part of a buffer of `len` elements that starts with the first of `layout`.
fn from_first(layout: &Layout, len: usize) -> std::ops::Range<usize> {
    match layout.shape().size() {
        0 => 0..0,
        _ => layout.offset()..len,
    }
}

impl PlainView<'_> {
    pub(super) fn len(&self) -> usize {
        self.shape().size()
    }

    /// The first element, or null if there is none.
    pub(super) fn address(&self) -> Address {
        address(self.buffer.part(from_first(self.layout, self.buffer.len())))
    }
}

impl Output<'_> {
    /// The first element, or null if there is none.
    pub(super) fn into_address(self) -> Address {
        let part = from_first(self.layout, self.buffer.len());
        target(self.buffer.into_part(part))
    }

    pub(super) fn reborrow(&mut self) -> Output<'_> {
        Output {
            buffer: self.buffer.part(0..self.buffer.len()),
            layout: self.layout,
        }
    }
}

/// The value of one of a kernel's parameters.
#[derive(Clone, Copy)]
pub(super) enum Parameter<'a> {
    /// The first `size` bytes of `word`.
    Word {
        word: Word,
        size: usize,
    },
    Borrowed(KernelArgument<'a>),
}

#[derive(Clone, Copy)]
#[repr(align(8))]
pub(super) struct Word([u8; 8]);

impl<'a> Parameter<'a> {
    /// A structure or an array, which has the layout that the kernel declares.
    pub(super) fn of<T: Copy>(value: &'a T) -> Self {
        Self::Borrowed(KernelArgument::of(value))
    }

    /// `value`, rounded to `dtype`.
    pub(super) fn float(dtype: DType, value: f64) -> Self {
        with_float!(dtype, T => Self::word(&T::from_f64(value).to_ne_bytes()))
    }

    fn word(bytes: &[u8]) -> Self {
        let (mut word, size) = (Word([0; 8]), bytes.len());
        word.0[..size].copy_from_slice(bytes);
        Self::Word { word, size }
    }
}

macro_rules! parameter_from {
    ($($type:ty: |$value:ident| $bytes:expr;)*) => {$(
        impl From<$type> for Parameter<'_> {
            fn from($value: $type) -> Self {
                Self::word(&$bytes.to_ne_bytes())
            }
        }
    )*};
}
parameter_from! {
    bool: |value| u8::from(value);
    u32: |value| value;
    usize: |value| value;
    isize: |value| value;
    Address: |address| u64::from(address);
    PlainView<'_>: |view| u64::from(view.address());
    Output<'_>: |out| u64::from(out.into_address());
}

impl<T: Into<Self>> From<Option<T>> for Parameter<'_> {
    fn from(operand: Option<T>) -> Self {
        operand.map_or(Address::NULL.into(), T::into)
    }
}

/// `Walk` in `common.cuh`: up to four strided operands, in the row-major order of one shape.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Walk {
    pub(super) count: usize,
    pub(super) rank: usize,
    dims: [usize; MAX_RANK],
    pub(super) strides: [[isize; 4]; MAX_RANK],
}

impl Walk {
    /// Each layout must broadcast to `shape`.
    pub(super) fn new(shape: &Shape, layouts: [Option<&Layout>; 4]) -> Self {
        let (dims, strides) = Runs::new(shape, layouts).axes();
        Self {
            count: shape.size(),
            rank: dims.iter().take_while(|&&dim| dim != 1).count(),
            dims,
            strides,
        }
    }
}

impl<'a> From<&'a Walk> for Parameter<'a> {
    fn from(walk: &'a Walk) -> Self {
        Self::of(walk)
    }
}

/// What `operand` in `common.cuh` reads: an array or, if `start` is null, `number`.
#[derive(Clone, Copy)]
pub(super) struct WalkedOperand<'a> {
    pub(super) start: Address,
    pub(super) number: Parameter<'a>,
    pub(super) layout: Option<&'a Layout>,
}

impl<'a> WalkedOperand<'a> {
    /// An input of a kernel that does not work in place.
    pub(super) fn of(input: Input<'a>) -> Self {
        match input {
            Input::View(view) => Self::at(view.address(), view.dtype(), Some(view.layout)),
            Input::Number(number) => Self {
                number: Parameter::word(stream::host_bytes(number)),
                ..Self::unused(number.dtype())
            },
            Input::Output => unreachable!("only formulas work in place"),
        }
    }

    pub(super) fn unused(dtype: DType) -> Self {
        Self::at(Address::NULL, dtype, None)
    }

    pub(super) fn at(start: Address, dtype: DType, layout: Option<&'a Layout>) -> Self {
        Self {
            start,
            number: Parameter::word(&[0; 8][..dtype.size()]),
            layout,
        }
    }
}

/// A launch that gives each row to a team of threads.
pub(super) struct RowTeams {
    pub(super) rows: usize,
    pub(super) cols: usize,
    pub(super) team: u32,
    pub(super) grid: LaunchGrid,
}

impl RowTeams {
    /// For `len` elements in rows of `cols`.
    pub(super) fn new(len: usize, cols: usize) -> Self {
        let (rows, team) = (len / cols.max(1), LaunchGrid::team_size(cols));
        let grid = LaunchGrid::teams(rows, team);
        Self {
            rows,
            cols,
            team,
            grid,
        }
    }
}
