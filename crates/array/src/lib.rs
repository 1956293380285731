//! The array type of [ndspace](https://docs.rs/ndspace). Depend on `ndspace`: only what it
//! re-exports from here is stable.
//!
//! An op flows one way through this crate. A method in `ops` checks shapes, and an `OpContext`
//! decides where the result goes. The op then describes its work as a call over plain views, which
//! `dispatch` starts on the operands' device. The calls and their loops are in `backend`.

mod any;
mod array;
mod backend;
mod borrow;
mod construct;
mod context;
mod device;
mod dispatch;
mod display;
mod geometry;
#[cfg(feature = "ndarray")]
mod interop;
mod migrate;
mod ops;
mod parts;
mod random;
mod ranges;
mod slices;
mod storage;
mod view_mut;
mod views;
mod ziggurat;

pub use any::AnyArray;
pub use array::Array;
pub use device::{Device, GpuInfo};
pub use geometry::{Axes, MAX_RANK};
pub use ndspace_ops::{DType, Element, Float, Number, bf16, f16, set_threads, threads};
pub use ops::{Condition, IntegerAbs, Term, TermOperand};
pub use ops::{ConvOptions, Mask, Operand, Pair, PoolOptions};
pub use ops::{Replacement, SortOrder};
pub use random::Rng;
pub use view_mut::ViewMut;

/// The fused and in-place forms that autograd and the optimisers are built from. They may change
/// in any release.
#[doc(hidden)]
pub mod raw {
    pub use crate::device::cpu_because;
    pub use crate::geometry::Shape;
    pub use crate::migrate::upload_in;
    pub use crate::ops::raw::*;
    pub use crate::parts::{Geometry, join, split};
    pub use crate::slices::{read_range, write_range};
    pub use crate::storage::AnyStorage;
    pub use ndspace_arena::{Error, ErrorKind};
    pub use ndspace_ops::{
        AdamStep, Binary, Keeps, SgdStep, SingleThreaded, Unary, for_each_unary, helped_parts,
    };

    /// The shape of `x`, as a value that can be kept without allocating.
    #[inline]
    pub fn shape_of<'a, T: crate::Element>(x: &'a crate::Array<'_, T>) -> &'a Shape {
        x.dims()
    }

    /// The one element of `x`, without axes, if `x` only repeats it.
    pub fn repeated_element<'s, T: crate::Element>(
        x: &crate::Array<'s, T>,
    ) -> Option<crate::Array<'s, T>> {
        let mut axes = x.shape().iter().zip(x.layout.strides());
        let repeats = axes.all(|(&len, &stride)| len == 1 || stride == 0);
        let first = (0..x.ndim()).try_fold(x.clone(), |x, _| x.index(0, 0));
        first.ok().filter(|_| repeats)
    }
}

/// Returns an error of the given kind with a formatted message.
#[doc(hidden)]
#[macro_export]
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::raw::Error::new($crate::raw::ErrorKind::$kind, format!($($message)+)))
    };
}
