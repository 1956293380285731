//! The kernels that every device provides.

#[cfg(feature = "cuda")]
mod cuda;
mod host;
mod image;
pub(crate) mod sequence;

use ndspace_arena::Result;
use ndspace_ops::{AdamStep, Element, Extreme, Float, Formula, Number, Reduce, SgdStep};

#[cfg(feature = "cuda")]
pub(crate) use cuda::Cuda;
pub(crate) use host::{Host, fill, zip};
pub(crate) use image::ImageBackend;

use crate::{Array, array::not_contiguous, geometry::Layout, site::Site, storage::Writer};

/// Calls a method on the back end of a device. Its trait is [`Backend`], or any other in scope
/// that both back ends implement.
macro_rules! dispatch {
    ($device:expr, $method:ident($($argument:expr),* $(,)?)) => {{
        #[allow(unused_imports)]
        use $crate::backend::Backend as _;
        #[cfg(feature = "cuda")]
        let result = match $device.gpu() {
            None => $crate::backend::Host.$method($($argument),*),
            Some(gpu) => $crate::backend::Cuda(gpu).$method($($argument),*),
        };
        #[cfg(not(feature = "cuda"))]
        let result = {
            let _: &$crate::Device = &$device;
            $crate::backend::Host.$method($($argument),*)
        };
        result
    }};
}
pub(crate) use dispatch;

/// An operand of an element-wise kernel. It broadcasts to the output's shape.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a, T> {
    Array(&'a Array<'a, T>),
    Scalar(T),
    /// What the output holds now.
    Output,
}

/// Where a kernel writes: all of a new row-major buffer, or a part of an existing one.
pub(crate) struct Output<'a, T> {
    pub(crate) writer: Writer<'a, T>,
    pub(crate) layout: &'a Layout,
}

impl<'a, T: Element> Output<'a, T> {
    #[cfg(feature = "cuda")]
    pub(crate) fn reborrow(&mut self) -> Output<'_, T> {
        Output {
            writer: self.writer.reborrow(),
            layout: self.layout,
        }
    }

    /// The elements of an existing, contiguous array on the CPU.
    #[inline(always)]
    pub(crate) fn host_slice(self) -> Result<&'a mut [T]> {
        let range = self
            .layout
            .range()
            .ok_or_else(|| not_contiguous("as_slice_mut", self.layout))?;
        Ok(&mut self.writer.host()?[range])
    }
}

/// The `compare` kernel of CUDA knows these by their order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
}

/// `a · b + bias`, for each matrix in the leading axes, which `a` and `b` have in common.
/// The strides of the last two axes are not negative.
pub(crate) struct Product<'a, T> {
    pub(crate) a: &'a Array<'a, T>,
    pub(crate) b: &'a Array<'a, T>,
    /// Contiguous, one per column.
    pub(crate) bias: Option<&'a Array<'a, T>>,
    /// Adds to the output instead of overwriting it.
    pub(crate) accumulate: bool,
}

/// No method has a default, so a new kernel cannot forget a device.
///
/// The caller has checked shapes and devices. Arrays are contiguous and outputs new, unless a
/// method takes an [`Input`] or says otherwise. `dims` views an array as `[outer, axis, inner]`.
/// A GPU only queues the work, and reports an error in the data at the next read.
pub(crate) trait Backend {
    /// The element at a position in the buffer of `x`.
    fn get<T: Element>(&self, x: &Array<'_, T>, position: usize) -> Result<T>;

    /// Shows the host the elements of `x`, of any layout, in row-major order.
    fn read<T: Element>(&self, x: &Array<'_, T>, visit: impl FnMut(&[T])) -> Result<()>;

    fn write<T: Element>(&self, values: &[T], out: Output<'_, T>) -> Result<()>;

    /// Calls `value` on the host, once per position and in order.
    fn generate<T: Element>(&self, value: impl FnMut(usize) -> T, out: Output<'_, T>)
    -> Result<()>;

    fn copy<T: Element>(&self, x: Input<'_, T>, out: Output<'_, T>) -> Result<()>;

    fn map<T: Element, const N: usize>(
        &self,
        formula: impl Formula<T, N>,
        inputs: [Input<'_, T>; N],
        out: Output<'_, T>,
    ) -> Result<()>;

    fn cast<T: Element, U: Element>(&self, x: Input<'_, T>, out: Output<'_, U>) -> Result<()>;

    fn compare<T: Element>(
        &self,
        how: Comparison,
        inputs: [Input<'_, T>; 2],
        out: Output<'_, bool>,
    ) -> Result<()>;

    fn select<T: Element>(
        &self,
        mask: Input<'_, bool>,
        inputs: [Input<'_, T>; 2],
        out: Output<'_, T>,
    ) -> Result<()>;

    /// Folds all of `x`, of any layout, without taking memory from a workspace.
    fn fold<T: Number>(&self, how: Reduce, x: &Array<'_, T>) -> Result<T>;

    fn reduce<T: Number>(
        &self,
        how: Reduce,
        x: &Array<'_, T>,
        dims: [usize; 3],
        out: Output<'_, T>,
    ) -> Result<()>;

    fn arg_reduce<T: Number>(
        &self,
        how: Extreme,
        x: &Array<'_, T>,
        dims: [usize; 3],
        out: Output<'_, u32>,
    ) -> Result<()>;

    fn dot<T: Float>(&self, a: &Array<'_, T>, b: &Array<'_, T>) -> Result<T>;

    /// `out` is contiguous and may exist. Working space comes from `site`.
    fn matmul<T: Float>(
        &self,
        site: &Site<'_>,
        product: Product<'_, T>,
        out: Output<'_, T>,
    ) -> Result<()>;

    /// Along the last axis.
    fn softmax<T: Float>(&self, x: &Array<'_, T>, log: bool, out: Output<'_, T>) -> Result<()>;

    /// The loss of each row, and `scale` times its gradient. A label out of range is an error.
    fn cross_entropy<T: Float>(
        &self,
        logits: &Array<'_, T>,
        labels: &Array<'_, u32>,
        losses: Output<'_, T>,
        grad: Option<(T, Output<'_, T>)>,
    ) -> Result<()>;

    /// `out[o, i, k] = x[o, indices[i], k]`. An index out of range is an error.
    fn gather<T: Element>(
        &self,
        x: &Array<'_, T>,
        dims: [usize; 3],
        indices: &Array<'_, u32>,
        out: Output<'_, T>,
    ) -> Result<()>;

    /// `out[o, indices[i], k] += x[o, i, k]`, in the order of `i`. `dims` describes `out`, which exists.
    fn scatter_add<T: Number>(
        &self,
        x: &Array<'_, T>,
        dims: [usize; 3],
        indices: &Array<'_, u32>,
        out: Output<'_, T>,
    ) -> Result<()>;

    /// Updates the parameter and its two moments, which exist.
    fn adam<T: Float>(
        &self,
        step: &AdamStep,
        grad: &Array<'_, T>,
        state: [Output<'_, T>; 3],
    ) -> Result<()>;

    /// Updates the parameter and its velocity, which exist.
    fn sgd<T: Float>(
        &self,
        step: &SgdStep,
        grad: &Array<'_, T>,
        param: Output<'_, T>,
        velocity: Option<Output<'_, T>>,
    ) -> Result<()>;
}
