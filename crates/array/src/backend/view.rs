//! The operands of a call: an address, a layout and an element type.

use std::{mem::MaybeUninit, ops::Range, slice};

use ndspace_ops::{DType, Element};

use crate::{
    geometry::{Layout, Shape},
    storage::{Elements, ElementsMut},
};

/// An operand that a kernel reads.
#[derive(Clone, Copy)]
pub(crate) struct PlainView<'a> {
    /// The whole buffer.
    pub(crate) buffer: Elements<'a>,
    pub(crate) layout: &'a Layout,
}

impl<'a> PlainView<'a> {
    #[inline]
    pub(super) fn dtype(&self) -> DType {
        self.buffer.dtype()
    }

    #[inline]
    pub(super) fn shape(&self) -> &'a Shape {
        self.layout.shape()
    }

    /// The length of the last axis.
    #[inline]
    pub(super) fn columns(&self) -> usize {
        *self.shape().last().expect("the operand has an axis")
    }

    /// The elements of a contiguous operand.
    #[inline(always)]
    pub(crate) fn elements(&self) -> Elements<'a> {
        self.buffer.part(range_of(self.layout))
    }

    /// The values of a contiguous operand on the CPU.
    #[inline]
    pub(super) fn values<T: Element>(&self) -> &'a [T] {
        &self.buffer.values()[range_of(self.layout)]
    }
}

/// An operand of an element-wise kernel. It has any layout, and broadcasts to the output's shape.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    View(PlainView<'a>),
    /// One element on the host, whatever the device.
    Number(Elements<'a>),
    /// What the output holds now.
    Output,
}

impl<'a> Input<'a> {
    #[inline(always)]
    pub(crate) fn number<T: Element>(value: &'a T) -> Self {
        Self::Number(Elements::of(slice::from_ref(value)))
    }

    /// The memory that is read, unless that is the output.
    #[inline(always)]
    pub(super) fn buffer(&self) -> Option<Elements<'a>> {
        match *self {
            Self::View(PlainView { buffer, .. }) | Self::Number(buffer) => Some(buffer),
            Self::Output => None,
        }
    }

    #[inline(always)]
    pub(super) fn layout(&self) -> Option<&'a Layout> {
        match self {
            Self::View(view) => Some(view.layout),
            Self::Number(_) | Self::Output => None,
        }
    }
}

/// Where a kernel writes: all of a new row-major buffer, or a part of an existing one.
pub(crate) struct Output<'a> {
    /// The whole buffer.
    pub(crate) buffer: ElementsMut<'a>,
    pub(crate) layout: &'a Layout,
}

impl<'a> Output<'a> {
    #[inline]
    pub(super) fn dtype(&self) -> DType {
        self.buffer.dtype()
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.layout.shape().size()
    }

    /// The elements of a contiguous output.
    #[inline(always)]
    pub(crate) fn elements(self) -> ElementsMut<'a> {
        self.buffer.into_part(range_of(self.layout))
    }

    /// The values of an existing, contiguous array on the CPU.
    #[inline]
    pub(crate) fn values<T: Element>(self) -> &'a mut [T] {
        &mut self.buffer.values()[range_of(self.layout)]
    }

    /// Has `kernel` fill a new array on the CPU.
    #[inline(always)]
    pub(super) fn fill<T: Element>(
        self,
        kernel: impl FnOnce(&'a mut [MaybeUninit<T>]) -> &'a mut [T],
    ) {
        self.buffer.fill(kernel);
    }
}

#[inline(always)]
fn range_of(layout: &Layout) -> Range<usize> {
    layout.range().expect("the op made it contiguous")
}

/// How much working space a call needs.
#[derive(Clone, Copy)]
pub(crate) struct ScratchSize {
    pub(crate) dtype: DType,
    pub(crate) len: usize,
}

impl ScratchSize {
    pub(super) const NONE: Self = Self::of::<u8>(0);

    #[inline(always)]
    pub(super) const fn of<T: Element>(len: usize) -> Self {
        let dtype = T::DTYPE;
        Self { dtype, len }
    }
}

/// The working space that a call asked for, if any.
pub(crate) struct ScratchView<'a>(pub(crate) Option<ElementsMut<'a>>);

impl<'a> ScratchView<'a> {
    #[inline]
    pub(super) fn slots<T: Element>(self) -> &'a mut [MaybeUninit<T>] {
        self.0.map(|room| room.slots().0).unwrap_or_default()
    }
}
