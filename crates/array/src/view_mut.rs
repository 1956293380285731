//! Writing into an array, or into a part of it.

use std::{fmt, ops::RangeBounds};

use ndspace_arena::{Result, raw::Home};
use ndspace_ops::{Binary, Element, Number};

use crate::{
    Array, Device, Operand,
    array::not_contiguous,
    backend::{
        Input, Output,
        elementwise::{CopyCall, FormulaCall},
    },
    context::OpContext,
    geometry::Layout,
    ops::Arg,
    ops::flat,
    storage::Writer,
};

/// A part of an [`Array`], borrowed for writing. Writes go through to the array.
///
/// It also has the operators `+=`, `-=`, `*=` and `/=`.
///
/// ```
/// # use {ndspace_arena::*, ndspace_array::*};
/// let mut grid = Array::<i32>::zeros([2, 3])?;
/// grid.view_mut()?.index(0, 1)?.assign(5)?;
/// let mut right = grid.slice_mut(1, 1..)?;
/// right += 1;
/// assert_eq!(grid.to_vec()?, [0, 1, 1, 5, 6, 6]);
/// # Ok::<(), Error>(())
/// ```
pub struct ViewMut<'a, T = f32> {
    writer: Writer<'a, T>,
    layout: Layout,
}

impl<T: Element> Array<'_, T> {
    /// The whole array, for writing. If its buffer is shared or broadcast, it is copied first.
    #[track_caller]
    pub fn view_mut(&mut self) -> Result<ViewMut<'_, T>> {
        let (writer, layout) = self.writer("view_mut")?;
        Ok(ViewMut {
            writer,
            layout: *layout,
        })
    }

    /// `range` along `axis`, for writing. See [`view_mut`](Self::view_mut).
    #[track_caller]
    pub fn slice_mut(
        &mut self,
        axis: usize,
        range: impl RangeBounds<usize>,
    ) -> Result<ViewMut<'_, T>> {
        self.view_mut()?.slice(axis, range)
    }

    /// Overwrites the elements with a number, or with an array that broadcasts to this shape.
    ///
    /// This array keeps its buffer and home, so state crosses cycles this way without allocating.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let workspace = Workspace::new(&Config::learning().forbid_heap_after(0))?;
    /// let mut state = Array::full([4], 1.0f32)?;
    /// for _ in 0..3 {
    ///     let scope = workspace.enter();
    ///     let next = state.within(&scope) * 2.0;
    ///     state.assign(&next)?;
    /// }
    /// assert_eq!(state.to_vec()?, [8.0; 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("fill", "copy_"))]
    #[track_caller]
    pub fn assign<'t>(&mut self, from: impl Operand<'t, T>) -> Result<()> {
        let source = from.into_arg();
        if (source.array()).is_some_and(|from| flat::try_assign(self, from)) {
            return Ok(());
        }
        let context = OpContext::of("assign", self);
        source.check_fits(&context, self.dims())?;
        let from = source.input();
        if self.is_writable() {
            let out = self.output(context.op)?;
            return context.run(CopyCall { from, out });
        }
        *self = context.compute(self.dims(), |out| context.run(CopyCall { from, out }))?;
        context.note_copy_on_write(self);
        Ok(())
    }

    /// Overwrites the element at `index`.
    #[track_caller]
    pub fn set(&mut self, index: impl AsRef<[usize]>, value: T) -> Result<()> {
        self.view_mut()?.set(index, value)
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// A shorter borrow of the same view, so that it can be narrowed more than once.
    pub fn reborrow(&mut self) -> ViewMut<'_, T> {
        ViewMut {
            writer: self.writer.reborrow(),
            layout: self.layout,
        }
    }

    /// Narrows the view, as [`Array::slice`] does.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice_step(axis, range, 1)
    }

    /// Narrows the view, as [`Array::slice_step`] does.
    pub fn slice_step(
        self,
        axis: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self> {
        Ok(Self {
            layout: self.layout.slice("slice", axis, range, step)?,
            ..self
        })
    }

    /// Narrows the view, as [`Array::index`] does.
    pub fn index(self, axis: usize, index: usize) -> Result<Self> {
        Ok(Self {
            layout: self.layout.index("index", axis, index)?,
            ..self
        })
    }

    /// Overwrites the elements with a number, or with an array that broadcasts to this shape.
    pub fn assign<'t>(&mut self, from: impl Operand<'t, T>) -> Result<()> {
        let (context, source) = (self.context("assign"), from.into_arg());
        source.check_fits(&context, self.layout.shape())?;
        let (from, out) = (source.input(), self.output());
        context.run(CopyCall { from, out })
    }

    /// Overwrites the element at `index`.
    pub fn set(&mut self, index: impl AsRef<[usize]>, value: T) -> Result<()> {
        let index = index.as_ref();
        self.layout.position("set", index)?;
        index
            .iter()
            .try_fold(self.reborrow(), |view, &i| view.index(0, i))?
            .assign(value)
    }

    /// The elements of a contiguous view on the CPU.
    pub fn as_slice_mut(&mut self) -> Result<&mut [T]> {
        let range =
            (self.layout.range()).ok_or_else(|| not_contiguous("as_slice_mut", &self.layout))?;
        Ok(&mut self.writer.reborrow().host()?[range])
    }

    /// A view has no home, and its ops take no memory.
    fn context(&self, op: &'static str) -> OpContext<'static> {
        OpContext::at(op, Home::HEAP, Device::of(self.writer.buffer().memory()))
    }

    fn output(&mut self) -> Output<'_> {
        Output {
            buffer: self.writer.reborrow().elements_mut(),
            layout: &self.layout,
        }
    }
}

impl<T: Number> ViewMut<'_, T> {
    pub(crate) fn update(
        &mut self,
        op: &'static str,
        formula: Binary,
        rhs: Arg<'_, '_, T>,
    ) -> Result<()> {
        let context = self.context(op);
        rhs.check_fits(&context, self.layout.shape())?;
        context.run(FormulaCall {
            formula: formula.into(),
            inputs: &[Input::Output, rhs.input()],
            out: self.output(),
        })
    }
}

impl<T: Element> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ViewMut(shape={:?}, dtype={})", self.shape(), T::DTYPE)
    }
}
