//! Arrays as the arguments of a kernel.

use ndspace_arena::raw::Buffer;
use ndspace_cuda::Address;
use ndspace_ops::Element;

use crate::{
    Array,
    backend::{Input, Output},
    geometry::{Layout, MAX_RANK, Runs, Shape},
};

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

/// What `operand` in `common.cuh` reads: an array or, if `start` is null, `number`.
#[derive(Clone, Copy)]
pub(super) struct Source<'a, T> {
    pub(super) start: Address,
    pub(super) number: T,
    pub(super) layout: Option<&'a Layout>,
}

impl<'a, T: Element> Source<'a, T> {
    pub(super) fn number(number: T) -> Self {
        Self {
            start: Address::NULL,
            number,
            layout: None,
        }
    }

    /// An input of a kernel that does not work in place.
    pub(super) fn of(input: Input<'a, T>) -> Self {
        match input {
            Input::Array(array) => Self::array(start(array), &array.layout),
            Input::Scalar(number) => Self::number(number),
            Input::Output => unreachable!("only formulas work in place"),
        }
    }

    pub(super) fn array(start: Address, layout: &'a Layout) -> Self {
        Self {
            start,
            number: T::ZERO,
            layout: Some(layout),
        }
    }
}

/// The first element of `x`, or null if it has none.
pub(super) fn start<T: Element>(x: &Array<'_, T>) -> Address {
    first::<T>(x.storage.buffer(), &x.layout)
}

/// The first element of `out`, or null if it has none.
///
/// # Safety
/// The caller queues work that fills all of a new buffer, or fails the op that it is for.
pub(super) unsafe fn target<T: Element>(out: Output<'_, T>) -> Address {
    // SAFETY: the caller's duty is the same.
    first::<T>(unsafe { out.writer.device_dst() }, out.layout)
}

fn first<T>(buffer: &Buffer<'_>, layout: &Layout) -> Address {
    assert!(buffer.device().is_some(), "the caller checks devices");
    match layout.shape().size() {
        0 => Address::NULL,
        _ => Address::of(buffer.as_ptr()).offset::<T>(layout.offset()),
    }
}
