//! Bad input that only a kernel can see. The kernel skips it and leaves a record, which travels
//! with the next read, so that checking costs no wait.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};

use ndspace_arena::{Error, ErrorKind, Result};

use crate::{
    Address,
    driver::Stream,
    gpu::{Card, Gpu, call},
};

/// `Fault` in `kernels/common.cuh`.
#[derive(Default)]
#[repr(C)]
struct Fault {
    kind: u32,
    value: u32,
    position: u64,
    limit: u64,
}

const NONE: u32 = 0;
const BAD_LABEL: u32 = 1;
const BAD_GATHER: u32 = 3;
const BAD_SCATTER: u32 = 4;
const BAD_WEIGHT: u32 = 5;
const FEW_WEIGHTS: u32 = 6;

pub(crate) struct FaultRecord {
    address: Address,
    /// Whether a kernel that could write the record was queued since the last look.
    armed: AtomicBool,
}

impl FaultRecord {
    pub(crate) fn new(card: Card, stream: Stream) -> Result<Self> {
        let record = Self {
            address: card.allocate(size_of::<Fault>())?,
            armed: AtomicBool::new(false),
        };
        record.clear(card, stream)?;
        Ok(record)
    }

    fn clear(&self, card: Card, stream: Stream) -> Result<()> {
        // SAFETY: the record has this size.
        unsafe {
            call!(
                card,
                cuMemsetD8Async(self.address.0, 0, size_of::<Fault>(), stream)
            )
        }
    }
}

impl Gpu {
    /// Lends the address of the `Fault` record to code that launches a kernel with it.
    pub fn checking(&self, launch: impl FnOnce(Address) -> Result<()>) -> Result<()> {
        let launched = launch(self.fault.address);
        self.fault.armed.store(true, Ordering::Release);
        launched
    }

    /// Waits for the compute stream, and takes the fault if there is one.
    pub(crate) fn drain(&self) -> Result<()> {
        let (record, mut fault, mut copied) = (&self.fault, Fault::default(), Ok(()));
        // SAFETY: the record is a `Fault`, and the wait ends the copy before `fault` is used.
        unsafe {
            if record.armed.swap(false, Ordering::Acquire) {
                let to = (&raw mut fault).cast();
                copied = call!(
                    self,
                    cuMemcpyDtoHAsync_v2(to, record.address.0, size_of::<Fault>(), self.stream)
                );
            }
            call!(self, cuStreamSynchronize(self.stream))?;
        }
        copied?;
        let Fault {
            kind,
            value,
            position,
            limit,
        } = fault;
        let what = match kind {
            NONE => return Ok(()),
            BAD_LABEL => format!(
                "cross_entropy: label {value} in row {position} is out of range for {limit} classes; labels count from 0"
            ),
            BAD_WEIGHT => format!(
                "multinomial: class {limit} in row {position} has weight {:?}; weights are finite and \
                 not negative, so pass logits through `softmax`",
                f32::from_bits(value)
            ),
            FEW_WEIGHTS => format!(
                "multinomial: row {position} has {value} positive weights, and the draws need {limit}"
            ),
            _ => format!(
                "{}: index {value} at position {position} is out of range for an axis of length {limit}",
                match kind {
                    BAD_GATHER => "gather",
                    BAD_SCATTER => "scatter_add",
                    _ => "take",
                }
            ),
        };
        record.clear(self.card(), self.stream)?;
        let message = format!("{what} (an earlier op on {self} skipped it)");
        let kind = match kind {
            BAD_WEIGHT | FEW_WEIGHTS => ErrorKind::Argument,
            _ => ErrorKind::Index,
        };
        Err(Error::new(kind, message))
    }
}
