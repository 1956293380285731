//! Moving arrays between scopes and the heap.

use ndspace_arena::{Result, Scope, raw::Home};
use ndspace_ops::Element;

use crate::{Array, Device, site::Site};

impl<'s, T: Element> Array<'s, T> {
    /// The same data with `scope` as its home, so that results go there. Nothing is copied.
    pub fn within(&self, scope: &'s Scope) -> Self {
        Self {
            home: Home::of(scope),
            ..self.clone()
        }
    }

    /// This array on the heap of its device, free of every scope. It is copied unless it is there
    /// already.
    #[track_caller]
    pub fn detach(&self) -> Result<Array<'static, T>> {
        self.move_to(&Site::at("detach", Home::HEAP, self.device()))
    }

    /// This array in another open scope, usually an outer one. It is copied unless that workspace
    /// owns it already.
    #[track_caller]
    pub fn leverage_to<'t>(&self, scope: &'t Scope) -> Result<Array<'t, T>> {
        self.move_to(&Site::at("leverage_to", Home::of(scope), self.device()))
    }

    /// This array on the heap of `device`. It is copied unless it is there already.
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Array<'static, T>> {
        self.move_to(&Site::at("to_device", Home::HEAP, device.clone()))
    }

    /// Shares a buffer of a circular workspace beyond its scope and thread, without a copy.
    ///
    /// The ring does not reuse the bytes until the last handle drops. Results of a lease go to the
    /// heap. A heap array can be leased too; an array of any other workspace is an error.
    pub fn lease(&self) -> Result<Array<'static, T>> {
        Ok(Array {
            storage: self.storage.lease()?,
            home: Home::HEAP,
            layout: self.layout,
        })
    }

    fn move_to<'t>(&self, site: &Site<'t>) -> Result<Array<'t, T>> {
        site.admit(self)?;
        match self.storage.share_in(site.home) {
            Some(storage) => Ok(Array {
                storage,
                home: site.home,
                layout: self.layout,
            }),
            None => self.copy_to(site),
        }
    }
}
