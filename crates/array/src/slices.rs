//! Copies between an array, on any device, and the host's own memory.

use std::slice;

use ndspace_arena::{Result, raw::Home};
use ndspace_ops::Element;

use crate::{
    Array,
    backend::{
        Output,
        elementwise::CopyCall,
        transfer::{DownloadCall, UploadCall},
    },
    context::OpContext,
    geometry::Layout,
    storage::{Elements, ElementsMut},
};

impl<T: Element> Array<'_, T> {
    /// The context of a read, whose copy of a strided array takes nothing from a workspace.
    #[inline(always)]
    pub(crate) fn reading(&self) -> OpContext<'static> {
        OpContext::at("read", Home::HEAP, self.device())
    }

    /// The element at a position in the buffer.
    #[inline]
    pub(crate) fn read_one(&self, position: usize) -> Result<T> {
        let mut value = T::ZERO;
        self.reading().run(DownloadCall {
            from: self.storage.elements().part(position..position + 1),
            to: ElementsMut::of(slice::from_mut(&mut value)),
        })?;
        Ok(value)
    }

    /// Copies all elements, in row-major order, to as many on the host.
    pub(crate) fn read_all(&self, to: ElementsMut<'_>) -> Result<()> {
        let context = self.reading();
        if self.is_on_host() {
            let (from, layout) = (self.as_input(), &Layout::row_major(self.dims()));
            let out = Output { buffer: to, layout };
            return context.run(CopyCall { from, out });
        }
        let x = self.dense(&context)?;
        let from = x.as_view().elements();
        context.run(DownloadCall { from, to })
    }
}

impl OpContext<'_> {
    /// Copies `values` to as many elements on this op's device.
    #[inline]
    pub(crate) fn upload<T: Element>(&self, values: &[T], to: ElementsMut<'_>) -> Result<()> {
        self.run(UploadCall {
            from: Elements::of(values),
            to,
            on_second_stream: false,
        })
    }
}

/// Fills `to` with the elements of `x` from number `first` on, in row-major order.
///
/// # Panics
/// If `x` has too few.
pub fn read_range<T: Element>(x: &Array<'_, T>, first: usize, to: &mut [T]) -> Result<()> {
    if !x.is_contiguous() {
        return read_range(&x.contiguous()?, first, to);
    }
    x.reading().run(DownloadCall {
        from: x.as_view().elements().part(first..first + to.len()),
        to: ElementsMut::of(to),
    })
}

/// Overwrites the elements of `x` from number `first` on, in row-major order.
///
/// # Panics
/// If `x` has too few.
#[track_caller]
pub fn write_range<T: Element>(x: &mut Array<'_, T>, first: usize, values: &[T]) -> Result<()> {
    let context = OpContext::of("write", x);
    let all = x.dense_output(context.op)?.elements();
    context.upload(values, all.into_part(first..first + values.len()))
}
