//! The pinned ring through which rows on the CPU reach a loader's GPU.
//!
//! A dataset sees only the device's ring. The loader attaches this one to it for the length
//! of a `gather`, so that a dataset which wraps arrays needs no code for devices.

use std::cell::RefCell;

use ndspace_arena::raw::attachment;
use ndspace_array::raw;

use crate::{Array, Config, Device, Element, Result, Scope, Spill, Workspace};

type Attached = RefCell<Option<Staging>>;

#[derive(Clone)]
pub(super) struct Staging {
    ring: Workspace,
    works_ahead: bool,
}

/// Takes the pinned ring off the device's ring again.
pub(super) struct Loan<'s>(&'s Attached);

impl Staging {
    /// `None` for the CPU.
    pub(super) fn for_device(
        device: &Device,
        use_ring: bool,
        works_ahead: bool,
    ) -> Result<Option<Self>> {
        if device.is_cpu() {
            return Ok(None);
        }
        let config = if use_ring {
            // It grows to the largest array of a batch, since `send` is done with each on return.
            Config::circular(1)
                .spill(Spill::Reallocate)
                .on(device.pinned())
        } else {
            Config::bypass()
        };
        let ring = Workspace::new(&config)?;
        Ok(Some(Self { ring, works_ahead }))
    }

    pub(super) fn lend(staging: Option<Self>, ring: &Scope) -> Loan<'_> {
        let attached: &Attached = attachment(ring);
        attached.replace(staging);
        Loan(attached)
    }

    pub(super) fn lent_to(ring: &Scope) -> Option<Self> {
        attachment::<Attached>(ring).borrow().clone()
    }

    pub(super) fn ring(&self) -> &Workspace {
        &self.ring
    }

    /// A worker waits for the second stream. The training thread must not wait, so its copies join
    /// the compute stream.
    pub(super) fn send<'s, T: Element>(
        &self,
        rows: &Array<'_, T>,
        to: &'s Scope,
    ) -> Result<Array<'s, T>> {
        if self.works_ahead {
            raw::upload_in(rows, to)
        } else {
            rows.to_device_in(to)
        }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.take();
    }
}
