//! Copies between the host and a device.
#![allow(unsafe_code)]

use std::{mem::MaybeUninit, ptr::NonNull, slice};

use ndspace_arena::Result;

use crate::{
    Address,
    driver::{Event, NOT_READY, Stream},
    gpu::{Card, Gpu, call, lock},
};

const SEGMENT_BYTES: usize = 1 << 20;
const SEGMENTS: usize = 4;

/// A pinned ring through which small writes join the compute stream without a wait.
pub(crate) struct StagingRing {
    start: NonNull<u8>,
    /// Each follows the last copy out of its segment.
    emptied: [Event; SEGMENTS],
    segment: usize,
    used: usize,
}

impl StagingRing {
    pub(crate) fn new(card: Card) -> Result<Self> {
        let mut emptied = [std::ptr::null_mut(); SEGMENTS];
        for event in &mut emptied {
            *event = card.new_event()?;
        }
        Ok(Self {
            start: card.allocate_pinned(SEGMENTS * SEGMENT_BYTES)?,
            emptied,
            segment: 0,
            used: 0,
        })
    }

    /// Up to `wanted` bytes that no copy is reading. It waits only if the device is a whole ring behind.
    fn take(&mut self, gpu: &Gpu, wanted: usize) -> Result<&mut [MaybeUninit<u8>]> {
        if self.used == SEGMENT_BYTES {
            let next = (self.segment + 1) % SEGMENTS;
            // SAFETY: the handles are this device's.
            unsafe {
                call!(gpu, cuEventRecord(self.emptied[self.segment], gpu.stream))?;
                match (gpu.loaded.driver.cuEventQuery)(self.emptied[next]) {
                    NOT_READY => call!(gpu, cuEventSynchronize(self.emptied[next]))?,
                    code => gpu.loaded.check(gpu.ordinal, "cuEventQuery", code)?,
                }
            }
            (self.segment, self.used) = (next, 0);
        }
        let offset = self.segment * SEGMENT_BYTES + self.used;
        let len = wanted.min(SEGMENT_BYTES - self.used);
        self.used += len;
        // SAFETY: the range is inside the ring, and unused since the segment was emptied.
        Ok(unsafe { slice::from_raw_parts_mut(self.start.add(offset).as_ptr().cast(), len) })
    }
}

/// The second stream, and the events on either side of a copy on it.
pub(crate) struct Uploads {
    stream: Stream,
    may_start: Event,
    done: Event,
}

impl Uploads {
    pub(crate) fn new(card: Card) -> Result<Self> {
        Ok(Self {
            stream: card.new_stream()?,
            may_start: card.new_event()?,
            done: card.new_event()?,
        })
    }
}

/// What an upload knows of the kernels that may still read an earlier array in its place.
#[derive(Clone, Copy)]
enum LastUse {
    Unknown,
    /// They were queued before the ring's buffer was dropped.
    InRing,
}

impl Gpu {
    /// Queues a copy of `values`. Only one of more than 2 MiB is waited for.
    ///
    /// # Safety
    /// `to` is this device's, has room for the values, and is the caller's to write.
    pub unsafe fn write(&self, values: &[u8], to: Address) -> Result<()> {
        // SAFETY: bytes may be seen as `MaybeUninit`, and the caller vouches for `to`.
        unsafe {
            match size_of_val(values) {
                len if len > 2 * SEGMENT_BYTES => self.copy_beside(values, to, LastUse::Unknown),
                len => self.stage(slice::from_raw_parts(values.as_ptr().cast(), len), to),
            }
        }
    }

    unsafe fn stage(&self, mut bytes: &[MaybeUninit<u8>], mut to: Address) -> Result<()> {
        let _current = self.bind()?;
        let mut staging = lock(&self.staging);
        while !bytes.is_empty() {
            let room = staging.take(self, bytes.len())?;
            let len = room.len();
            room.copy_from_slice(&bytes[..len]);
            // SAFETY: the room is not written again until the segment's event has passed.
            unsafe {
                call!(
                    self,
                    cuMemcpyHtoDAsync_v2(to.0, room.as_ptr().cast(), len, self.stream)
                )
            }?;
            (bytes, to) = (&bytes[len..], to.offset(len));
        }
        Ok(())
    }

    /// Copies `values` on the second stream, beside the work that other threads have queued since
    /// the last use of `to`, and returns when they have arrived. It is fastest from pinned memory.
    ///
    /// # Safety
    /// As for [`write`](Self::write), and `to` is a new buffer of a circular workspace.
    pub unsafe fn upload(&self, values: &[u8], to: Address) -> Result<()> {
        // SAFETY: the caller vouches for `to`.
        unsafe { self.copy_beside(values, to, LastUse::InRing) }
    }

    unsafe fn copy_beside(&self, values: &[u8], to: Address, last_use: LastUse) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let _current = self.bind()?;
        let uploads = lock(&self.uploads);
        let Uploads {
            stream,
            may_start,
            done,
        } = *uploads;
        // SAFETY: the caller vouches for `to`, and every way out waits for the copy of `values`.
        unsafe {
            match last_use {
                LastUse::InRing => self.follow_last_use(stream, to, values.len())?,
                LastUse::Unknown => {
                    call!(self, cuEventRecord(may_start, self.stream))?;
                    call!(self, cuStreamWaitEvent(stream, may_start, 0))?;
                }
            }
            call!(
                self,
                cuMemcpyHtoDAsync_v2(to.0, values.as_ptr().cast(), size_of_val(values), stream)
            )?;
            match call!(self, cuEventRecord(done, stream)) {
                Ok(()) => call!(self, cuEventSynchronize(done)),
                Err(_) => call!(self, cuStreamSynchronize(stream)),
            }
        }
    }

    /// Fills `to` once all queued work is done, and reports what [`synchronize`](Self::synchronize) does.
    ///
    /// # Safety
    /// `from` is this device's, and will hold that many bytes by then.
    pub unsafe fn read(&self, from: Address, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        let _current = self.bind()?;
        if !to.is_empty() {
            // SAFETY: the caller vouches for `from`, and `drain` waits for the copy even if it fails.
            unsafe {
                call!(
                    self,
                    cuMemcpyDtoHAsync_v2(
                        to.as_mut_ptr().cast(),
                        from.0,
                        size_of_val(to),
                        self.stream
                    )
                )
            }?;
        }
        self.drain()
    }

    /// Waits for all queued work, and reports a bad label or index that it came across.
    pub fn synchronize(&self) -> Result<()> {
        let _current = self.bind()?;
        self.drain()
    }
}
