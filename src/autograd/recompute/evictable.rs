//! A buffer that the workspace may evict, with the type of its elements.
#![allow(unsafe_code)]

use ndspace_arena::raw::{Repeating, Role, Tracked, Tracker};
use ndspace_array::raw::AnyStorage;

use crate::DType;

/// Only initialised elements of `dtype` are ever put in: the handle is private, and all handles to
/// one buffer come from the one that first named it.
pub(in crate::autograd) struct Evictable<'s> {
    handle: Tracked<'s>,
    dtype: DType,
}

impl<'s> Evictable<'s> {
    /// Names a value that cannot be made again, unless it could end before the cycle does.
    pub(super) fn constant(tracker: Tracker<'s>, storage: &AnyStorage<'_>) -> Option<Self> {
        let (handle, dtype) = (tracker.constant(storage.buffer())?, storage.dtype());
        Some(Self { handle, dtype })
    }

    /// Names each of `parts`, which `work` makes from `inputs`. They are evicted together.
    pub(super) fn results<'a, 'b: 'a>(
        tracker: Tracker<'s>,
        parts: impl Iterator<Item = &'a AnyStorage<'b>> + Clone,
        work: u64,
        inputs: impl Iterator<Item = &'a Self>,
    ) -> impl Iterator<Item = Self>
    where
        's: 'a,
    {
        let lens = parts.clone().map(|part| part.buffer().len());
        let first = tracker.result(lens, work, inputs.map(|input| &input.handle));
        let handles = std::iter::successors(Some(first), Tracked::next_part);
        handles.zip(parts).map(|(handle, part)| Self {
            handle,
            dtype: part.dtype(),
        })
    }

    pub(super) fn belongs_to(&self, tracker: Tracker<'_>) -> bool {
        self.handle.belongs_to(tracker)
    }

    /// Another handle, for an op that has the value in `storage` now.
    pub(super) fn hold(&self, role: Role, storage: &AnyStorage<'_>) -> Self {
        assert_eq!(storage.dtype(), self.dtype);
        Self {
            handle: self.handle.hold(role, storage.buffer()),
            dtype: self.dtype,
        }
    }

    /// The elements, unless they were evicted.
    pub(super) fn get(&self) -> Option<AnyStorage<'s>> {
        // SAFETY: `hold` and `put` let in only buffers of initialised elements of this type.
        (self.handle.get()).map(|buffer| unsafe { AnyStorage::from_buffer(buffer, self.dtype) })
    }

    /// Puts the value back, and says whether `storage` can be this value's.
    pub(super) fn put(&self, storage: &AnyStorage<'_>) -> bool {
        storage.dtype() == self.dtype && self.handle.put(storage.buffer())
    }

    /// See [`Tracked::announce_read`].
    pub(super) fn announce_read(&self) {
        self.handle.announce_read();
    }

    /// See [`Tracked::repeat`].
    #[track_caller]
    pub(super) fn repeat(&self) -> crate::Result<Repeating<'s>> {
        self.handle.repeat()
    }
}
