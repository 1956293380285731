use std::borrow::Cow;

use ndspace_arena::{Error, ErrorKind, Result, raw::Home};
use ndspace_ops::Element;

use crate::{
    Device,
    backend::{Input, Output, PlainView, elementwise::CopyCall},
    bail,
    context::OpContext,
    geometry::{Layout, Runs, Shape, StridedRun},
    storage::{ElementsMut, Storage, Writer, fill_vec},
};

/// An n-dimensional array that cannot outlive the scope `'s`. `Array<'static>` needs no scope.
///
/// An array is a counted handle: `clone`, [`t`](Self::t), [`reshape`](Self::reshape) and slices
/// share the buffer and allocate nothing. It is still a value: a write copies first if the buffer
/// is shared.
///
/// Each array has a **home**, a scope or the heap, where the results of its ops go. With several
/// operands, the home whose cycle began last wins.
///
/// Methods return [`Result`]. The operators `+ - * /` panic with the same message, and reuse the
/// buffer of an operand that is passed by value. Masks, which are arrays of `bool`, have `& | !`.
///
/// ```
/// # use {ndspace_arena::*, ndspace_array::*};
/// let weights = Array::from_slice([2, 2], &[1.0f32, -1.0, 2.0, -2.0])?; // on the heap
/// let workspace = Workspace::new(&Config::learning())?;
/// let means = workspace.scoped(|scope| {
///     let x = Array::from_fn_in([3, 2], |i| i as f32, scope)?;
///     let y = (x.matmul(&weights)? + 1.0).relu()?; // in the scope, as `x` is
///     y.mean_axis(0)?.detach()
/// })?;
/// assert_eq!(means.to_vec()?, [9.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// A method's error names the op and the facts. Its [`kind`](Error::kind) is
/// [`Shape`](ErrorKind::Shape) or [`Index`](ErrorKind::Index) for a shape, axis or index that does not
/// fit, and [`Device`](ErrorKind::Device) for operands on different devices or a CPU-only method on a
/// GPU. Whatever makes an array can also fail for want of memory, as its home's
/// [`Config`](ndspace_arena::Config) decides.
#[derive(Clone)]
pub struct Array<'s, T = f32> {
    pub(crate) storage: Storage<'s, T>,
    pub(crate) home: Home<'s>,
    pub(crate) layout: Layout,
}

impl<'s, T: Element> Array<'s, T> {
    /// The length of each axis.
    #[doc(alias = "dims")]
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of axes.
    #[doc(alias = "rank")]
    #[inline]
    pub fn ndim(&self) -> usize {
        self.dims().rank()
    }

    /// The number of elements.
    #[doc(alias("numel", "size"))]
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.shape().size()
    }

    /// Whether some axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the elements lie in row-major order without gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// Where the elements are.
    #[inline]
    pub fn device(&self) -> Device {
        if self.is_on_host() {
            return Device::cpu();
        }
        Device::of(self.storage.buffer().memory())
    }

    /// Whether a workspace owns the buffer, in its block or as a spill.
    pub fn is_attached(&self) -> bool {
        self.storage.buffer().is_attached()
    }

    /// The name of the workspace that owns the buffer, if one does and it has a name.
    pub fn workspace_id(&self) -> Option<&str> {
        self.storage.buffer().workspace_id()
    }

    /// The elements of a [contiguous](Self::contiguous) array on the CPU.
    ///
    /// # Errors
    ///
    /// If the array is strided or on a GPU. [`to_vec`](Self::to_vec) takes both.
    #[inline]
    pub fn as_slice(&self) -> Result<&[T]> {
        let range = self
            .layout
            .range()
            .ok_or_else(|| not_contiguous("as_slice", &self.layout))?;
        Ok(&self.storage.host()?[range])
    }

    /// The elements of an array on the CPU, for writing. A shared or strided array is copied first.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let mut x = Array::from_slice([3], &[3u32, 1, 2])?;
    /// x.as_slice_mut()?.sort_unstable();
    /// assert_eq!(x.as_slice()?, [1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("as_mut_slice", "map_inplace", "mapv_inplace"))]
    #[track_caller]
    pub fn as_slice_mut(&mut self) -> Result<&mut [T]> {
        self.storage.host()?;
        Ok(self.dense_output("as_slice_mut")?.values())
    }

    /// The elements in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = Vec::new();
        values.try_reserve_exact(self.len()).map_err(|_| {
            let message = format!(
                "to_vec: no memory for shape {:?} of {}",
                self.shape(),
                T::DTYPE
            );
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
        fill_vec(&mut values, self.len(), |room| self.read_all(room))?;
        Ok(values)
    }

    /// Copies the elements in row-major order to `out`, from any device. It allocates only for a
    /// strided array on a GPU.
    pub fn copy_to_slice(&self, out: &mut [T]) -> Result<()> {
        if out.len() != self.len() {
            bail!(
                Shape,
                "copy_to_slice: shape {:?} has {} elements, but the slice {}",
                self.shape(),
                self.len(),
                out.len()
            );
        }
        self.read_all(ElementsMut::of(out))
    }

    /// The elements of an array on the CPU, in row-major order.
    pub fn iter(&self) -> Result<impl Iterator<Item = T> + '_> {
        let data = self.storage.host()?;
        let values = move |[run]: [StridedRun; 1]| (0..run.len).map(move |i| data[run.at(i)]);
        Ok(Runs::new(self.dims(), [Some(&self.layout)]).flat_map(values))
    }

    /// The element at `index`, which has one entry per axis.
    pub fn get(&self, index: impl AsRef<[usize]>) -> Result<T> {
        let position = self.layout.position("get", index.as_ref())?;
        self.read_one(position)
    }

    /// The only element. It is an error if there are more or none.
    pub fn item(&self) -> Result<T> {
        if self.len() != 1 {
            bail!(
                Shape,
                "item: shape {:?} has {} elements, not 1; reduce it or use `get`",
                self.shape(),
                self.len()
            );
        }
        self.read_one(self.layout.offset())
    }

    /// A row-major copy in this array's home, which shares its buffer with nothing.
    ///
    /// A `clone` or a view shares the buffer, keeps all of it alive, and copies at its first write.
    #[doc(alias = "to_owned")]
    #[track_caller]
    pub fn copy(&self) -> Result<Self> {
        self.copy_to(&OpContext::of("copy", self))
    }

    /// This array if it is contiguous, else a row-major copy in its home.
    #[track_caller]
    pub fn contiguous(&self) -> Result<Self> {
        self.dense(&OpContext::of("contiguous", self))
            .map(Cow::into_owned)
    }

    #[inline]
    pub(crate) fn is_on_host(&self) -> bool {
        self.storage.buffer().device().is_none()
    }

    #[inline]
    pub(crate) fn dims(&self) -> &Shape {
        self.layout.shape()
    }

    /// This array as a kernel's operand.
    #[inline(always)]
    pub(crate) fn as_view(&self) -> PlainView<'_> {
        PlainView {
            buffer: self.storage.elements(),
            layout: &self.layout,
        }
    }

    /// This array as an element-wise kernel's operand.
    #[inline(always)]
    pub(crate) fn as_input(&self) -> Input<'_> {
        Input::View(self.as_view())
    }

    /// A view of the same buffer, in the same home.
    #[inline]
    pub(crate) fn view(&self, layout: Layout) -> Self {
        Self {
            storage: self.storage.clone(),
            home: self.home,
            layout,
        }
    }

    #[inline(never)]
    pub(crate) fn copy_to<'t>(&self, context: &OpContext<'t>) -> Result<Array<'t, T>> {
        context.admit(self)?;
        context.compute(self.dims(), |out| {
            let from = self.as_input();
            context.run(CopyCall { from, out })
        })
    }

    /// This array, row-major, for a kernel that reads slices.
    #[inline]
    pub(crate) fn dense(&self, context: &OpContext<'s>) -> Result<Cow<'_, Self>> {
        if self.is_contiguous() {
            Ok(Cow::Borrowed(self))
        } else {
            self.copy_to(context).map(Cow::Owned)
        }
    }

    /// Whether a write would change this array alone, and each element once.
    #[inline]
    pub(crate) fn is_writable(&self) -> bool {
        self.storage.buffer().is_unique() && !self.layout.overlaps()
    }

    /// Whether the buffer can be given to a contiguous result of this shape that goes to `home`.
    #[inline]
    pub(crate) fn can_be_reused(&self, home: Home<'_>) -> bool {
        let buffer = self.storage.buffer();
        self.is_contiguous() && buffer.is_unique() && buffer.lies_in(home)
    }

    /// Sole access to the buffer, after a copy to this array's home if others would see a write.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn writer(&mut self, op: &'static str) -> Result<(Writer<'_, T>, &Layout)> {
        if !self.is_writable() {
            self.replace_with_copy(op)?;
        }
        let writer = self.storage.writer().expect("the buffer is not shared");
        Ok((writer, &self.layout))
    }

    /// This array as a kernel's output, which is copied first as for `writer`.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn output(&mut self, op: &'static str) -> Result<Output<'_>> {
        let (writer, layout) = self.writer(op)?;
        let buffer = writer.elements_mut();
        Ok(Output { buffer, layout })
    }

    /// As `output`, and row-major.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn dense_output(&mut self, op: &'static str) -> Result<Output<'_>> {
        if !(self.is_contiguous() && self.storage.buffer().is_unique()) {
            self.replace_with_copy(op)?;
        }
        let writer = self.storage.writer().expect("the buffer is not shared");
        let (buffer, layout) = (writer.elements_mut(), &self.layout);
        Ok(Output { buffer, layout })
    }

    #[cold]
    #[track_caller]
    fn replace_with_copy(&mut self, op: &'static str) -> Result<()> {
        let context = OpContext::of(op, self);
        *self = self.copy_to(&context)?;
        context.note_copy_on_write(self);
        Ok(())
    }
}

#[cold]
pub(crate) fn not_contiguous(op: &str, layout: &Layout) -> Error {
    let (shape, strides) = (layout.shape(), layout.strides());
    let message = format!(
        "{op}: shape {shape:?} with strides {strides:?} is not contiguous; call `contiguous` first"
    );
    Error::new(ErrorKind::Shape, message)
}

const _: () = assert!(size_of::<Array<'static>>() <= 128);
