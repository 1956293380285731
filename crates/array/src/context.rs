use std::panic::Location;

use ndspace_arena::{
    Memory, Result,
    raw::{Home, Request, SharedBuffer},
};
use ndspace_ops::{DType, Element};

use crate::{
    Array, Device,
    backend::Output,
    bail,
    geometry::{Layout, Shape},
    storage::Fresh,
};

/// One call of an op: its name, the user's line, and where its results and temporaries go.
#[derive(Clone)]
pub(crate) struct OpContext<'s> {
    pub(crate) op: &'static str,
    pub(crate) home: Home<'s>,
    pub(crate) device: Device,
    caller: &'static Location<'static>,
    heap_is_asked_for: bool,
}

impl<'s> OpContext<'s> {
    /// The context of an op whose first operand is `array`.
    #[inline]
    #[track_caller]
    pub(crate) fn of<T: Element>(op: &'static str, array: &Array<'s, T>) -> Self {
        Self {
            op,
            home: array.home,
            device: array.device(),
            caller: Location::caller(),
            heap_is_asked_for: false,
        }
    }

    /// The context of an op whose operands are all on the CPU, and whose newest home is `home`.
    #[inline]
    #[track_caller]
    pub(crate) fn on_host(op: &'static str, home: Home<'s>) -> Self {
        Self {
            op,
            home,
            device: Device::cpu(),
            caller: Location::caller(),
            heap_is_asked_for: false,
        }
    }

    /// The context of a constructor or a move, whose destination the user named. `device` says whose
    /// heap is meant when `home` is the heap.
    #[inline]
    #[track_caller]
    pub(crate) fn at(op: &'static str, home: Home<'s>, device: Device) -> Self {
        let device = home.memory().map_or(device, Device::of);
        Self {
            op,
            home,
            device,
            caller: Location::caller(),
            heap_is_asked_for: true,
        }
    }

    /// Adds an operand, whose home wins if its cycle began later.
    #[inline(always)]
    pub(crate) fn and<T: Element>(mut self, array: &Array<'s, T>) -> Result<Self> {
        self.admit(array)?;
        self.home = self.home.newest(array.home);
        Ok(self)
    }

    /// Checks that `array` is on this context's device.
    #[inline(always)]
    pub(crate) fn admit<T: Element>(&self, array: &Array<'_, T>) -> Result<()> {
        if self.device.is_cpu() && array.is_on_host() {
            return Ok(());
        }
        same_device(self.op, &self.device, &array.device())
    }

    #[inline(always)]
    pub(crate) fn allocate(&self, shape: &Shape, dtype: DType) -> Result<Fresh<'s>> {
        self.allocate_counted(shape, shape.size(), dtype)
    }

    /// As `allocate`, for a caller that has counted the `len` elements of `shape`.
    #[inline(always)]
    pub(crate) fn allocate_counted(
        &self,
        shape: &Shape,
        len: usize,
        dtype: DType,
    ) -> Result<Fresh<'s>> {
        if self.device.is_cpu()
            && let Some(bytes) = len.checked_mul(dtype.size())
            && let Some(buffer) = SharedBuffer::allocate_fast(self.home, bytes)
        {
            return Ok(Fresh::new(self.accept(buffer)?));
        }
        Ok(Fresh::new(self.clone().allocate_slow(shape, dtype)?))
    }

    #[inline(never)]
    fn allocate_slow(self, shape: &Shape, dtype: DType) -> Result<SharedBuffer<'s>> {
        let op = self.op;
        let Some(bytes) = shape.size().checked_mul(dtype.size()) else {
            bail!(
                OutOfMemory,
                "{op}: shape {shape:?} of {dtype} needs more bytes than can be addressed"
            );
        };
        let request = self.request(shape, bytes);
        self.accept(SharedBuffer::allocate(
            self.home,
            self.device.heap(),
            &request,
        )?)
    }

    fn request<'a>(&self, shape: &'a Shape, bytes: usize) -> Request<'a> {
        Request {
            bytes,
            op: self.op,
            shape,
            caller: self.caller,
            heap_is_asked_for: self.heap_is_asked_for,
        }
    }

    /// Reports that a write could not use its array's buffer, and took a new one for `copy`.
    pub(crate) fn note_copy_on_write<T: Element>(&self, copy: &Array<'_, T>) {
        let request = self.request(copy.dims(), copy.len() * size_of::<T>());
        if request.bytes > 0 {
            self.home.note_copy_on_write(&request);
        }
    }

    /// Checks that a new buffer is on this context's device.
    #[inline(always)]
    fn accept(&self, buffer: SharedBuffer<'s>) -> Result<SharedBuffer<'s>> {
        let is_on_host = self.device.is_cpu() && buffer.device().is_none();
        if !is_on_host {
            same_home(self.op, self.device.clone(), buffer.memory())?;
        }
        Ok(buffer)
    }

    /// A new row-major array that `kernel` fills.
    #[inline(always)]
    pub(crate) fn compute<T: Element>(
        &self,
        shape: &Shape,
        kernel: impl FnOnce(Output<'_>) -> Result<()>,
    ) -> Result<Array<'s, T>> {
        Ok(self.compute_with(shape, kernel)?.0)
    }

    /// As `compute`, for a kernel with a second result.
    #[inline(always)]
    pub(crate) fn compute_with<T: Element, R>(
        &self,
        shape: &Shape,
        kernel: impl FnOnce(Output<'_>) -> Result<R>,
    ) -> Result<(Array<'s, T>, R)> {
        let fresh = self.allocate(shape, T::DTYPE)?;
        let layout = Layout::row_major(shape);
        let (storage, second) = fresh.fill(
            #[inline(always)]
            |buffer| {
                kernel(Output {
                    buffer,
                    layout: &layout,
                })
            },
        )?;
        Ok((
            Array {
                storage,
                home: self.home,
                layout,
            },
            second,
        ))
    }
}

#[inline(never)]
fn same_home(op: &str, device: Device, memory: Memory) -> Result<()> {
    let home_device = Device::of(memory);
    if home_device != device {
        bail!(
            Device,
            "{op}: the operands are on {device} but their scope is on {home_device}; \
             move them with `to_device_in`, or make the workspace with `Config::on`"
        );
    }
    Ok(())
}

#[inline]
fn same_device(op: &str, first: &Device, second: &Device) -> Result<()> {
    if first != second {
        bail!(
            Device,
            "{op}: one operand is on {first} and another on {second}; move one with `to_device`"
        );
    }
    Ok(())
}
