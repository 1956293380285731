use std::{
    fmt,
    path::Path,
    str::FromStr,
    sync::{Mutex, PoisonError},
};

use ndspace_arena::{Error, Memory, Result};
#[cfg(feature = "cuda")]
use ndspace_cuda::Gpu;

use crate::bail;

/// Where arrays live and ops run. It is a value that you pass: there is no global default.
///
/// Nothing looks for a CUDA library until a GPU is asked for, and only that GPU gets a context.
///
/// ```
/// # use ndspace_array::{Array, Device};
/// let device = Device::parse("auto")?;
/// if let Some(reason) = device.fallback_reason() {
///     eprintln!("using the CPU: {reason}");
/// }
/// let x = Array::full([4], 2.0f32)?.to_device(&device)?;
/// assert_eq!(x.square()?.sum()?, 16.0);
/// # Ok::<(), ndspace_arena::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    heap: Memory,
    fallback_reason: Option<&'static String>,
}

/// A visible GPU, as [`Device::list`] reports it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuInfo {
    /// The `N` of `cuda:N`.
    pub ordinal: u32,
    /// The product name.
    pub name: String,
    /// The size of its memory.
    pub total_bytes: usize,
    /// How much of that is free. It is unknown only if the GPU is not in use by this process and
    /// the driver's management library (NVML) is missing.
    pub free_bytes: Option<usize>,
    /// The newest CUDA version that the driver supports, as major and minor.
    pub cuda_version: (u32, u32),
}

/// The CPU.
impl Default for Device {
    fn default() -> Self {
        Self::cpu()
    }
}

impl Device {
    /// The host's processor and memory.
    #[inline]
    pub fn cpu() -> Self {
        Self {
            heap: Memory::host(),
            fallback_reason: None,
        }
    }

    /// The visible GPU of that number, or an error that names the cause.
    ///
    /// `CUDA_VISIBLE_DEVICES` is read by the first request that it does not hide every GPU from.
    /// Later changes to it have no effect.
    pub fn cuda(ordinal: u32) -> Result<Self> {
        #[cfg(feature = "cuda")]
        return Ok(Self::of(Gpu::open(ordinal)?.memory()));
        #[cfg(not(feature = "cuda"))]
        bail!(Device, "cuda:{ordinal} is not available: {NOT_BUILT}")
    }

    /// The first GPU if it can be used, else the CPU. [`fallback_reason`](Self::fallback_reason)
    /// says why not.
    pub fn auto() -> Self {
        Self::cuda(0).unwrap_or_else(|error| cpu_because(error.to_string()))
    }

    /// The device of that name, in any letter case: `cpu`, `cuda`, `cuda:N` or `auto`.
    pub fn parse(name: &str) -> Result<Self> {
        let plain = name.trim().to_ascii_lowercase();
        let digits = plain
            .strip_prefix("cuda:")
            .filter(|rest| !rest.starts_with('+'));
        match (
            plain.as_str(),
            digits.and_then(|digits| digits.parse().ok()),
        ) {
            ("cpu", _) => Ok(Self::cpu()),
            ("auto", _) => Ok(Self::auto()),
            ("cuda", _) => Self::cuda(0),
            (_, Some(ordinal)) => Self::cuda(ordinal),
            _ => bail!(
                Device,
                "unknown device {name:?}; the valid forms are `cpu`, `cuda`, `cuda:N` and `auto`"
            ),
        }
    }

    /// The visible GPUs, or an error that says why there are none. None of them gets a context.
    pub fn list() -> Result<Vec<GpuInfo>> {
        #[cfg(feature = "cuda")]
        return Ok(Vec::from_iter(ndspace_cuda::list()?.into_iter().map(
            |gpu| GpuInfo {
                ordinal: gpu.ordinal,
                name: gpu.name,
                total_bytes: gpu.total_bytes,
                free_bytes: gpu.free_bytes,
                cuda_version: gpu.cuda_version,
            },
        )));
        #[cfg(not(feature = "cuda"))]
        bail!(Device, "CUDA is not available: {NOT_BUILT}")
    }

    /// Why [`auto`](Self::auto) gave the CPU, if it did.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.fallback_reason.map(String::as_str)
    }

    /// Whether this is the CPU.
    #[inline]
    pub fn is_cpu(&self) -> bool {
        self.heap == Memory::host()
    }

    /// Host memory that this device copies to and from directly, for `Config::on`. Arrays in it
    /// are on the CPU. For the CPU it is ordinary memory.
    pub fn pinned(&self) -> Memory {
        #[cfg(feature = "cuda")]
        if let Some(gpu) = self.gpu() {
            return gpu.pinned();
        }
        Memory::host()
    }

    /// Waits until the device has done all its queued work, as any read of a value does, and
    /// reports a label or index that it found out of range.
    pub fn synchronize(&self) -> Result<()> {
        #[cfg(feature = "cuda")]
        if let Some(gpu) = self.gpu() {
            return gpu.synchronize();
        }
        Ok(())
    }

    /// Whether matrix products on this device go to cuBLAS. [`cublas`](Self::cublas) says why not.
    pub fn uses_cublas(&self) -> bool {
        !self.is_cpu() && self.cublas().is_ok()
    }

    /// The cuBLAS that computes this device's matrix products: its path, or only its name if the
    /// system's loader found it. The variable `NDSPACE_CUBLAS` can name the file or its directory, by a path
    /// with a `/`.
    ///
    /// Otherwise the library path is tried, and then the `nvidia-cublas` wheels in `PYTHONPATH`, the
    /// active virtual or conda environment, `~/.local`, and beside each `python3` on the `PATH`. A
    /// version that is too new for the driver or the GPU is passed over. The choice holds until the
    /// process ends.
    ///
    /// # Errors
    /// If none is in use. The error names each library that was tried, and why it failed.
    pub fn cublas(&self) -> Result<&'static Path> {
        #[cfg(feature = "cuda")]
        if let Some(gpu) = self.gpu() {
            return gpu.cublas();
        }
        bail!(Device, "{self} does not use cuBLAS, which needs a GPU")
    }

    /// Lets cuBLAS compute later `f32` products on tensor cores, with factors rounded to TF32's ten
    /// bits of mantissa. It is off at first, and holds for every user of this GPU in the process.
    ///
    /// Sums stay in `f32`. It changes nothing for `f64`, on the CPU, without cuBLAS, or below compute capability 8.0.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    pub fn set_tf32(&self, allowed: bool) {
        #[cfg(feature = "cuda")]
        if let Some(gpu) = self.gpu() {
            gpu.set_tf32(allowed);
        }
    }

    /// The device that computes on `memory`.
    #[inline]
    pub(crate) fn of(memory: Memory) -> Self {
        Self {
            heap: memory.device().map_or(Memory::host(), |_| memory),
            fallback_reason: None,
        }
    }

    /// The device's plain allocator.
    #[inline]
    pub(crate) fn heap(&self) -> Memory {
        self.heap
    }

    /// The GPU whose memory this is. Another source may claim the same number.
    #[cfg(feature = "cuda")]
    #[inline]
    pub(crate) fn gpu(&self) -> Option<&'static Gpu> {
        Gpu::opened(self.heap.device()?).filter(|gpu| gpu.memory() == self.heap)
    }
}

#[cfg(not(feature = "cuda"))]
const NOT_BUILT: &str = "ndspace was built without its `cuda` feature; turn that on";

/// The CPU, with this as its [`Device::fallback_reason`].
pub fn cpu_because(reason: String) -> Device {
    Device {
        fallback_reason: Some(intern(reason)),
        ..Device::cpu()
    }
}

/// Keeps each distinct reason for good, so that a `Device` stays a plain value.
fn intern(reason: String) -> &'static String {
    static REASONS: Mutex<Vec<&'static String>> = Mutex::new(Vec::new());
    let mut reasons = REASONS.lock().unwrap_or_else(PoisonError::into_inner);
    let known = reasons.iter().copied().find(|known| **known == reason);
    known.unwrap_or_else(|| {
        let kept = &*Box::leak(Box::new(reason));
        reasons.push(kept);
        kept
    })
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.heap == other.heap
    }
}

impl Eq for Device {}

impl From<&Device> for Memory {
    fn from(device: &Device) -> Self {
        device.heap
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::parse(name)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.heap.device() {
            None => f.pad("cpu"),
            Some(_) => self.heap.fmt(f),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}

impl fmt::Display for GpuInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cuda:{}: {}, ", self.ordinal, self.name)?;
        match self.free_bytes {
            Some(free) => write!(f, "{} of {} MiB free", free >> 20, self.total_bytes >> 20),
            None => write!(f, "{} MiB", self.total_bytes >> 20),
        }
    }
}
