//! One launch for the same kernel on many tensors, as in an optimiser's step.
//!
//! A launch costs more than the update of a small tensor. So such an update waits in its [`Gpu`] for
//! others of its kind. Every other use of the GPU first launches those that wait, and so none can tell.
#![allow(unsafe_code)]

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering},
};

use ndspace_arena::Result;
use ndspace_ops::DType;

use crate::{Address, Gpu, KernelArgument, LaunchGrid, THREADS, gpu::lock};

/// Updates of this many elements keep the GPU busy for longer than a launch takes.
const WORTH_A_LAUNCH: usize = 1 << 22;

/// `Tensor` in `kernels/optim.cu`: contiguous arrays of one length and type.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct BatchedTensor {
    /// What is read, or null.
    pub source: Address,
    /// What is read and written, and then nulls.
    pub targets: [Address; 3],
    /// The number of elements.
    pub count: usize,
    /// The bits of numbers of the arrays' type.
    pub constants: [u64; 10],
}

impl BatchedTensor {
    /// One with no arrays.
    pub const EMPTY: Self = Self {
        source: Address::NULL,
        targets: [Address::NULL; 3],
        count: 0,
        constants: [0; 10],
    };

    /// Whether this writes something that `other` uses.
    fn writes_into(&self, other: &Self, dtype: DType) -> bool {
        let end = |start: Address, count: usize| start.offset(count * dtype.size()).0;
        let mut written = self.targets.iter().filter(|&&at| at != Address::NULL);
        written.any(|&ours| {
            let mut used = other.targets.iter().chain([&other.source]);
            used.any(|&at| at.0 < end(ours, self.count) && ours.0 < end(at, other.count))
        })
    }
}

/// `Batch` in `kernels/optim.cu`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TensorBatch {
    ends: [u32; Self::CAPACITY],
    tensors: [BatchedTensor; Self::CAPACITY],
    len: usize,
}

// The limit of a kernel's parameters, with room for one more.
const _: () = assert!(size_of::<TensorBatch>() + size_of::<Address>() <= 4096);

impl TensorBatch {
    const CAPACITY: usize = 32;
    const BLOCKS_PER_TENSOR: usize = 1000;
    /// The most blocks that a batch has.
    pub const MOST_BLOCKS: usize = Self::CAPACITY * Self::BLOCKS_PER_TENSOR;
    /// One with no tensors.
    pub const EMPTY: Self = Self {
        ends: [0; Self::CAPACITY],
        tensors: [BatchedTensor::EMPTY; Self::CAPACITY],
        len: 0,
    };

    /// # Panics
    /// If the batch is full.
    pub fn push(&mut self, tensor: BatchedTensor) {
        // A thread takes four elements at a time.
        let blocks = (tensor.count.div_ceil(4 * THREADS)).min(Self::BLOCKS_PER_TENSOR);
        self.ends[self.len] = (self.grid().0 + blocks) as u32;
        self.tensors[self.len] = tensor;
        self.len += 1;
    }

    /// Whether there is no room for another tensor.
    pub fn is_full(&self) -> bool {
        self.len == Self::CAPACITY
    }

    /// The blocks of all its tensors.
    pub fn grid(&self) -> LaunchGrid {
        LaunchGrid(self.ends[..self.len].last().map_or(0, |&end| end as usize))
    }

    fn tensors(&self) -> &[BatchedTensor] {
        &self.tensors[..self.len]
    }
}

struct Updates {
    kernel: (&'static str, DType),
    batch: TensorBatch,
}

/// The updates that have been asked for, and not launched yet.
pub(crate) struct WaitingUpdates {
    /// It is cleared after the launch, so that no thread's work can overtake that.
    any: AtomicBool,
    updates: Mutex<Updates>,
}

impl Default for WaitingUpdates {
    fn default() -> Self {
        let (kernel, batch) = (("", DType::F32), TensorBatch::EMPTY);
        Self {
            any: AtomicBool::new(false),
            updates: Mutex::new(Updates { kernel, batch }),
        }
    }
}

impl Gpu {
    /// Queues the kernel `name`, whose one parameter is a [`TensorBatch`], on `tensor`. Neighbouring
    /// calls for one kernel share a launch.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_batched(
        &self,
        name: &'static str,
        dtype: DType,
        tensor: BatchedTensor,
    ) -> Result<()> {
        let _current = self.make_current()?;
        let updates = &mut *lock(&self.waiting.updates);
        // The tensors of a launch are in no order.
        let clashes = |other| tensor.writes_into(other, dtype) || other.writes_into(&tensor, dtype);
        if updates.kernel != (name, dtype) || updates.batch.tensors().iter().any(clashes) {
            self.launch_updates(updates)?;
        }
        updates.kernel = (name, dtype);
        updates.batch.push(tensor);
        self.waiting.any.store(true, Ordering::Release);
        let elements: usize = updates.batch.tensors().iter().map(|it| it.count).sum();
        if updates.batch.is_full() || elements >= WORTH_A_LAUNCH {
            self.launch_updates(updates)?;
        }
        Ok(())
    }

    /// The context is current.
    pub(crate) fn launch_waiting_updates(&self) -> Result<()> {
        match self.waiting.any.load(Ordering::Acquire) {
            true => self.launch_updates(&mut lock(&self.waiting.updates)),
            false => Ok(()),
        }
    }

    fn launch_updates(&self, Updates { kernel, batch }: &mut Updates) -> Result<()> {
        let ((name, dtype), arguments) = (*kernel, [KernelArgument::of(batch)]);
        // SAFETY: the callers of `launch_batched` vouch for the tensors. Those are still there, since a
        // reuse or a release of their memory would have come here first.
        let launched = unsafe { self.launch_in_context(name, dtype, batch.grid(), &arguments) };
        batch.len = 0;
        self.waiting.any.store(false, Ordering::Release);
        launched
    }
}
