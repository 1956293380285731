//! The way from a call to a GPU. The docs of `ndspace-cuda` say how to write a kernel for it.
//!
//! Each module here holds the [`CudaKernel`]s of the calls of that name in the parent module.
//! One of a few lines may stay beside its call. `lanes` shares out the work along an axis.
//!
//! | Op | Runs as |
//! |---|---|
//! | A matrix product | One call of cuBLAS, after a launch that copies any bias |
//! | One that cuBLAS cannot read, one with a 16-bit weight, a small one with a bias, or a batch of many short calls | Our tiled kernel, which adds the bias on the way |
//! | Convolution and its gradients | The same tiled product, which gathers pixels as it reads them. Groups of one or two channels take a plain loop |
//! | Attention | Fused kernels that skip the tiles that a causal mask hides. A head that is wider than 64 computes its scores once for every 64 columns |
//! | Element-wise ops, copies and `fuse` | A thread takes four neighbouring elements, with 16-byte accesses where they are adjacent and aligned |
//! | Reductions, softmax, cross-entropy, norms and `cumsum` | Lanes that are few and long are cut into parts, so 16 million elements take at least 256 blocks in any shape |
//! | Optimisers and `clip_norm` | Up to 32 small tensors share a launch, except with 8-bit moments or in `backward_step` |

/// The parameters of a launch. An operand becomes its address, which is null for `None`.
macro_rules! parameters {
    ($($value:expr),* $(,)?) => { &[$($crate::backend::cuda::Parameter::from($value)),*] };
}

mod attention;
mod conv;
mod cumsum;
mod depth_split;
mod elementwise;
mod fuse;
mod gather;
mod lanes;
mod logic;
mod matmul;
mod multinomial;
mod norm;
mod optim;
mod pool;
mod reduce;
mod scatter;
mod softmax;
mod sort;
mod stream;
mod tiled_loss;

use ndspace_arena::Result;
use ndspace_cuda::{Gpu, KernelArgument};
use ndspace_ops::{DType, Element};

pub(super) use ndspace_cuda::{Address, GpuScratch, LaunchGrid};
pub(super) use stream::target;

use lanes::Lanes;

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

/// `PACK` in `packs.cuh`.
const PACK: usize = 4;

/// The type whose kernel moves elements of `dtype`.
pub(super) fn moved_as(dtype: DType) -> DType {
    match dtype.size() {
        1 => DType::U8,
        2 => DType::BF16,
        4 => DType::U32,
        _ => DType::I64,
    }
}

/// The type whose kernel adds elements of `dtype`.
fn summed_as(dtype: DType) -> DType {
    match dtype {
        DType::I32 => DType::U32,
        _ => dtype,
    }
}

/// The bits of `value`, rounded to `dtype`.
fn float_bits(dtype: DType, value: f64) -> u64 {
    match dtype {
        DType::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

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

/// `WalkOf` in `common.cuh`: `N` strided operands, in the row-major order of one shape.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Walk<const N: usize = 4> {
    pub(super) count: usize,
    pub(super) rank: usize,
    dims: [usize; MAX_RANK],
    pub(super) strides: [[isize; N]; MAX_RANK],
}

impl<const N: usize> Walk<N> {
    /// Each layout must broadcast to `shape`.
    pub(super) fn new(shape: &Shape, layouts: [Option<&Layout>; N]) -> Self {
        let (dims, strides) = Runs::new(shape, layouts).axes();
        Self {
            count: shape.size(),
            rank: dims.iter().take_while(|&&dim| dim != 1).count(),
            dims,
            strides,
        }
    }
}

impl<'a, const N: usize> From<&'a Walk<N>> for Parameter<'a> {
    fn from(walk: &'a Walk<N>) -> Self {
        Self::of(walk)
    }
}

/// `PackedWalk` in `packs.cuh`: a [`Walk`] in `count` packs, which lie along its innermost axis.
#[derive(Clone, Copy)]
#[repr(C)]
struct PackedWalk<const N: usize> {
    count: usize,
    adjacent: usize,
    packs_per_row: usize,
    row_len: usize,
    steps: [isize; N],
    rows: Walk<N>,
}

impl<const N: usize> PackedWalk<N> {
    fn new(shape: &Shape, layouts: [Option<&Layout>; N]) -> Self {
        Self::in_packs_of(PACK, shape, layouts)
    }

    fn in_packs_of(len: usize, shape: &Shape, layouts: [Option<&Layout>; N]) -> Self {
        let mut rows = Walk::new(shape, layouts);
        let (row_len, steps) = (rows.dims[0], rows.strides[0]);
        rows.dims.rotate_left(1);
        rows.strides.rotate_left(1);
        (rows.count, rows.rank) = (rows.count / row_len.max(1), rows.rank.saturating_sub(1));
        let packs_per_row = row_len.div_ceil(len);
        let is_adjacent = |n: usize| layouts[n].is_none() || steps[n] == 1;
        let is_contiguous = rows.count == 1 && (0..N).all(is_adjacent);
        Self {
            count: rows.count * packs_per_row,
            adjacent: if is_contiguous { row_len / len } else { 0 },
            packs_per_row,
            row_len,
            steps,
            rows,
        }
    }

    fn grid(&self) -> LaunchGrid {
        LaunchGrid::each(self.count)
    }
}

impl<'a, const N: usize> From<&'a PackedWalk<N>> for Parameter<'a> {
    fn from(walk: &'a PackedWalk<N>) -> Self {
        Self::of(walk)
    }
}

/// What `WalkedPack` in `packs.cuh` reads: an array or, if `start` is null, `number`.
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
