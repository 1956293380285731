//! A device that has been chosen: its context, streams and fixed memory.
#![allow(unsafe_code)]

use std::{
    fmt, ptr,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock, atomic::AtomicBool},
};

use ndspace_arena::Result;

use crate::{
    Address,
    batch::WaitingUpdates,
    blas_library::Blas,
    driver::{Attribute, Context, Event, Stream},
    fault::FaultRecord,
    gate::{self, Loaded, unavailable},
    launch::LoadedKernels,
    memory::Pinned,
    releases::Releases,
    transfer::{StagingRing, Uploads},
};

/// The compute capability that the committed PTX is for.
const OLDEST_GPU: (i32, i32) = (6, 0);

/// Calls a function of the driver for something with the fields `loaded` and `ordinal`.
macro_rules! call {
    ($on:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $on.loaded.check($on.ordinal, stringify!($function), ($on.loaded.driver.$function)($($argument),*))
    };
}
pub(crate) use call;

/// A visible device, which need not have a context.
#[derive(Clone, Copy)]
pub(crate) struct Card {
    pub(crate) loaded: &'static Loaded,
    pub(crate) ordinal: u32,
    pub(crate) handle: i32,
}

impl Card {
    pub(crate) fn new(loaded: &'static Loaded, ordinal: u32) -> Result<Self> {
        let mut card = Self {
            loaded,
            ordinal,
            handle: 0,
        };
        // SAFETY: the pointer is to a live integer.
        unsafe { call!(card, cuDeviceGet(&mut card.handle, ordinal as i32)) }?;
        Ok(card)
    }

    pub(crate) fn capability(self) -> Result<(i32, i32)> {
        use Attribute::{
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as MAJOR,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as MINOR,
        };
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the pointers are to live integers.
        unsafe {
            call!(self, cuDeviceGetAttribute(&mut major, MAJOR, self.handle))?;
            call!(self, cuDeviceGetAttribute(&mut minor, MINOR, self.handle))?;
        }
        Ok((major, minor))
    }

    pub(crate) fn new_stream(self) -> Result<Stream> {
        const NON_BLOCKING: u32 = 1;
        let mut stream = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { call!(self, cuStreamCreate(&mut stream, NON_BLOCKING)) }?;
        Ok(stream)
    }

    /// An event for which a thread sleeps instead of spinning.
    pub(crate) fn new_event(self) -> Result<Event> {
        const BLOCKING_AND_UNTIMED: u32 = 1 | 2;
        let mut event = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { call!(self, cuEventCreate(&mut event, BLOCKING_AND_UNTIMED)) }?;
        Ok(event)
    }
}

/// Gives the thread its previous context back, from which another CUDA library takes its device.
#[must_use]
pub(crate) struct CurrentContext {
    loaded: &'static Loaded,
    context: Context,
}

impl CurrentContext {
    fn push(card: Card, context: Context) -> Result<Self> {
        // SAFETY: the context stays retained for longer than the guard lives.
        unsafe { call!(card, cuCtxPushCurrent_v2(context)) }?;
        let loaded = card.loaded;
        Ok(Self { loaded, context })
    }
}

impl Drop for CurrentContext {
    fn drop(&mut self) {
        // SAFETY: this answers the push, on the same thread, since a `Context` is not `Send`.
        unsafe { (self.loaded.driver.cuCtxPopCurrent_v2)(&mut self.context) };
    }
}

/// A GPU with a context. It stays open until the process ends, and any thread may use it.
pub struct Gpu {
    pub(crate) loaded: &'static Loaded,
    pub(crate) ordinal: u32,
    pub(crate) capability: (i32, i32),
    pub(crate) stream: Stream,
    pub(crate) kernels: RwLock<LoadedKernels>,
    /// cuBLAS, or why there is none.
    pub(crate) blas: OnceLock<Result<Blas, String>>,
    pub(crate) tf32: AtomicBool,
    pub(crate) staging: Mutex<StagingRing>,
    pub(crate) uploads: Mutex<Uploads>,
    pub(crate) releases: Mutex<Option<Releases>>,
    pub(crate) fault: FaultRecord,
    pub(crate) waiting: WaitingUpdates,
    pub(crate) pinned: Pinned,
    context: Context,
    scratch: Mutex<Address>,
}

// SAFETY: the driver's handles may be used on any thread, and are never destroyed. What is not
// thread-safe (the staging memory, the cuBLAS handle) is behind a lock.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

impl Gpu {
    /// The visible device of that number. Only it gets a context.
    pub fn open(ordinal: u32) -> Result<&'static Self> {
        static OPENING: Mutex<()> = Mutex::new(());
        let loaded = gate::open().map_err(|cause| unavailable(ordinal, cause))?;
        let Some(place) = loaded.gpus.get(ordinal as usize) else {
            let (last, hint) = (loaded.gpus.len() - 1, gate::visibility_hint());
            let cause = format!("there is no such device; the last one{hint} is cuda:{last}");
            return Err(unavailable(ordinal, cause));
        };
        let _opening = lock(&OPENING);
        if let Some(gpu) = place.get() {
            return Ok(gpu);
        }
        let gpu = Self::new(Card::new(loaded, ordinal)?)?;
        Ok(place.get_or_init(|| gpu))
    }

    /// The device of that number, if it is open. This never reaches the driver.
    #[inline]
    pub fn opened(ordinal: u32) -> Option<&'static Self> {
        gate::loaded()?.gpus.get(ordinal as usize)?.get()
    }

    fn new(card: Card) -> Result<Self> {
        let capability @ (major, minor) = card.capability()?;
        if capability < OLDEST_GPU {
            let cause =
                format!("its compute capability is {major}.{minor}, and the kernels need 6.0");
            return Err(unavailable(card.ordinal, cause));
        }
        let mut context = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { call!(card, cuDevicePrimaryCtxRetain(&mut context, card.handle)) }?;
        Self::furnish(card, context, capability).inspect_err(|_| {
            // SAFETY: this answers the call above, and nothing made in the context is left in use.
            unsafe { (card.loaded.driver.cuDevicePrimaryCtxRelease_v2)(card.handle) };
        })
    }

    fn furnish(card: Card, context: Context, capability: (i32, i32)) -> Result<Self> {
        let _current = CurrentContext::push(card, context)?;
        let kernels = LoadedKernels::new(card)?;
        let stream = card.new_stream()?;
        Ok(Self {
            loaded: card.loaded,
            ordinal: card.ordinal,
            capability,
            stream,
            kernels: RwLock::new(kernels),
            blas: OnceLock::new(),
            tf32: AtomicBool::new(false),
            staging: Mutex::new(StagingRing::new(card)?),
            uploads: Mutex::new(Uploads::new(card)?),
            releases: Mutex::new(None),
            fault: FaultRecord::new(card, stream)?,
            waiting: WaitingUpdates::default(),
            pinned: Pinned(card),
            context,
            scratch: Mutex::new(card.allocate(GpuScratch::BYTES)?),
        })
    }

    pub(crate) fn card(&self) -> Card {
        self.pinned.0
    }

    /// Every entry point asks this before it takes a lock, which in a forked child might be held
    /// for ever.
    pub(crate) fn check_process(&self) -> Result<()> {
        (self.loaded.check_process()).map_err(|cause| unavailable(self.ordinal, cause))
    }

    /// Checks the process, and makes the context current while the guard lives.
    pub(crate) fn make_current(&self) -> Result<CurrentContext> {
        self.check_process()?;
        CurrentContext::push(self.card(), self.context)
    }

    /// As `make_current`, for anything that must come after all the work that was asked for so far.
    pub(crate) fn bind(&self) -> Result<CurrentContext> {
        let current = self.make_current()?;
        self.launch_waiting_updates()?;
        Ok(current)
    }

    /// Device memory for partial results.
    pub fn scratch(&self) -> Result<GpuScratch<'_>> {
        self.check_process()?;
        Ok(GpuScratch(lock(&self.scratch)))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("cuda:{}", self.ordinal))
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu({self})")
    }
}

/// A GPU's scratch memory, which belongs to the work that is queued while this guard lives.
#[derive(Debug)]
pub struct GpuScratch<'a>(MutexGuard<'a, Address>);

impl GpuScratch<'_> {
    /// Its size.
    pub const BYTES: usize = 256 << 10;

    /// Its start.
    pub fn address(&self) -> Address {
        *self.0
    }
}

/// The state behind our locks is whole between any two driver calls, so a panic spoils nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
