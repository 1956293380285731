//! Finds the router that an address belongs to, in two loads and without a lock.
//!
//! A segment is made of whole granules, so no granule holds both its bytes and another allocator's.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

use super::router::Router;

pub(super) const GRANULE: usize = 2 << 20;
const GRANULES_PER_LEAF: usize = 1 << 14;

type Leaf = [AtomicPtr<Router>; GRANULES_PER_LEAF];

/// They cover 48 bits, above which no system maps unasked. A leaf is never freed.
static LEAVES: [AtomicPtr<Leaf>; 1 << 13] = [const { AtomicPtr::new(ptr::null_mut()) }; _];

#[inline]
fn entry(granule: usize) -> Option<&'static AtomicPtr<Router>> {
    let leaf = LEAVES.get(granule / GRANULES_PER_LEAF)?;
    // SAFETY: a leaf is initialised before it is published, and lives for ever.
    let leaf = unsafe { leaf.load(Ordering::Acquire).as_ref() }?;
    Some(&leaf[granule % GRANULES_PER_LEAF])
}

#[inline]
pub(super) fn find(address: usize) -> Option<NonNull<Router>> {
    NonNull::new(entry(address / GRANULE)?.load(Ordering::Acquire))
}

/// The entries of a range of addresses, which are cleared when this drops.
pub(super) struct Ownership(Range<usize>);

impl Ownership {
    /// `None` if the table cannot cover `addresses`, which are whole granules.
    pub(super) fn claim(addresses: Range<usize>, router: *const Router) -> Option<Self> {
        let ownership = Self(addresses.start / GRANULE..addresses.end / GRANULE);
        for granule in ownership.0.clone() {
            let entry =
                entry(granule).or_else(|| add_leaf(granule).and_then(|()| entry(granule)))?;
            entry.store(router.cast_mut(), Ordering::Release);
        }
        Some(ownership)
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        for entry in self.0.clone().filter_map(entry) {
            entry.store(ptr::null_mut(), Ordering::Release);
        }
    }
}

#[cold]
fn add_leaf(granule: usize) -> Option<()> {
    let (slot, layout) = (
        LEAVES.get(granule / GRANULES_PER_LEAF)?,
        Layout::new::<Leaf>(),
    );
    // SAFETY: the size is not zero. Zeros are null pointers.
    let leaf = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?.as_ptr();
    let (success, failure) = (Ordering::AcqRel, Ordering::Acquire);
    if (slot.compare_exchange(ptr::null_mut(), leaf.cast(), success, failure)).is_err() {
        // SAFETY: another thread was first, so nobody has seen this one.
        unsafe { alloc::dealloc(leaf, layout) };
    }
    Some(())
}
