//! Moving arrays between scopes, the heap and devices.

use ndspace_arena::{Result, Scope, raw::Home};
use ndspace_ops::Element;

use crate::{Array, Device, backend::transfer::UploadCall, context::OpContext, storage::Elements};

impl<'s, T: Element> Array<'s, T> {
    /// The same data with `scope` as its home, so that results go there. Nothing is copied.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let x = Array::full([4], 2.0f32)?;
    /// let scope = Workspace::new(&Config::learning())?.enter();
    /// assert!(x.within(&scope).sqrt()?.is_attached());
    /// assert!(!x.sqrt()?.is_attached()); // a heap fallback
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use = "the array itself keeps its home"]
    #[inline]
    pub fn within(&self, scope: &'s Scope) -> Self {
        Self {
            home: Home::of(scope),
            ..self.clone()
        }
    }

    /// This array on the heap of its device, free of every scope. It is copied unless it is there
    /// already.
    ///
    /// It has nothing to do with gradients: PyTorch's `detach` is `Var::stop_gradient`.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let workspace = Workspace::new(&Config::learning())?;
    /// let kept = workspace.scoped(|scope| Array::full_in([4], 2.0f32, scope)?.detach())?;
    /// assert_eq!(kept.sum()?, 8.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn detach(&self) -> Result<Array<'static, T>> {
        self.move_to(&OpContext::at("detach", Home::HEAP, self.device()))
    }

    /// This array in another open scope, usually an outer one. It is copied unless that workspace
    /// owns it already.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let outer = Workspace::named("run", &Config::learning())?.enter();
    /// let kept = {
    ///     let inner = Workspace::named("step", &Config::learning())?.enter();
    ///     Array::full_in([4], 2.0f32, &inner)?.leverage_to(&outer)?
    /// };
    /// assert_eq!(kept.workspace_id(), Some("run"));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn leverage_to<'t>(&self, scope: &'t Scope) -> Result<Array<'t, T>> {
        self.move_to(&OpContext::at(
            "leverage_to",
            Home::of(scope),
            self.device(),
        ))
    }

    /// This array on the heap of `device`. It is copied unless it is there already.
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Array<'static, T>> {
        self.transfer(&OpContext::at("to_device", Home::HEAP, device.clone()))
    }

    /// This array in `scope`, on that scope's device. It is copied unless that workspace owns it
    /// already. This is how a steady step feeds a GPU, or reads from one, without allocating.
    #[track_caller]
    pub fn to_device_in<'t>(&self, scope: &'t Scope) -> Result<Array<'t, T>> {
        self.transfer(&OpContext::scope("to_device_in", scope))
    }

    /// Shares a buffer of a circular workspace beyond its scope and thread, without a copy.
    ///
    /// The ring does not reuse the bytes until the last handle drops. Results of a lease go to the
    /// heap. A heap array can be leased too; an array of any other workspace is an error.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let ring = Workspace::new(&Config::circular(1 << 20))?;
    /// let batch = ring.scoped(|scope| Array::full_in([4], 2.0f32, scope)?.lease())?;
    /// assert_eq!(std::thread::spawn(move || batch.sum()).join().unwrap()?, 8.0);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn lease(&self) -> Result<Array<'static, T>> {
        Ok(Array {
            storage: self.storage.lease()?,
            home: Home::HEAP,
            layout: self.layout,
        })
    }

    fn transfer<'t>(&self, context: &OpContext<'t>) -> Result<Array<'t, T>> {
        match (self.is_on_host(), context.device.is_cpu()) {
            _ if self.device() == context.device => self.move_to(context),
            (false, false) => self.to_device(&Device::cpu())?.transfer(context),
            (false, true) => context.compute(self.dims(), |out| self.read_all(out.buffer)),
            (true, _) if self.is_contiguous() => context.compute(self.dims(), |out| {
                context.upload(self.as_slice()?, out.buffer)
            }),
            (true, _) => {
                let mut values = self.iter()?;
                context.generate(self.shape(), |_| values.next().expect("one per position"))
            }
        }
    }

    fn move_to<'t>(&self, context: &OpContext<'t>) -> Result<Array<'t, T>> {
        context.admit(self)?;
        match self.storage.share_in(context.home) {
            Some(storage) => Ok(Array {
                storage,
                home: context.home,
                layout: self.layout,
            }),
            None => self.copy_to(context),
        }
    }
}

/// As [`Array::to_device_in`], for a thread that works ahead of the one that computes: a contiguous
/// array goes to a GPU's ring on the second stream, and this thread waits until it has arrived.
#[track_caller]
pub fn upload_in<'t, T: Element>(x: &Array<'_, T>, scope: &'t Scope) -> Result<Array<'t, T>> {
    let context = OpContext::scope("upload", scope);
    if context.device.is_cpu() || !context.home.is_ring() {
        return x.transfer(&context);
    }
    context.compute(x.dims(), |out| {
        context.run(UploadCall {
            from: Elements::of(x.as_slice()?),
            to: out.buffer,
            on_second_stream: true,
        })
    })
}
