//! Facts about the visible devices, found without giving any a context.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_char, c_void},
    ptr,
    sync::OnceLock,
};

use libloading::Library;
use ndspace_arena::{Error, ErrorKind, Result};

use crate::{
    gate,
    gpu::{Card, Gpu, call},
};

/// One visible device.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The `N` of `cuda:N`.
    pub ordinal: u32,
    /// The product name.
    pub name: String,
    /// The size of its memory.
    pub total_bytes: usize,
    /// How much of that is free, if it can be known without a new context.
    pub free_bytes: Option<usize>,
    /// The newest CUDA version that the driver supports, as major and minor.
    pub cuda_version: (u32, u32),
}

/// The visible devices, or why there are none.
pub fn list() -> Result<Vec<Listing>> {
    let refusal = |cause| Error::new(ErrorKind::Device, format!("CUDA is not available: {cause}"));
    let loaded = gate::open().map_err(refusal)?;
    let cards = (0..loaded.gpus.len() as u32).map(|ordinal| Card::new(loaded, ordinal));
    cards.map(|card| describe(card?)).collect()
}

fn describe(card: Card) -> Result<Listing> {
    let (mut name, mut bus, mut total_bytes) = ([0u8; 256], [0u8; 32], 0);
    // SAFETY: the driver is told of one byte less than each buffer has, so both end in NUL.
    unsafe {
        call!(
            card,
            cuDeviceGetName(name.as_mut_ptr().cast(), 255, card.handle)
        )?;
        call!(
            card,
            cuDeviceGetPCIBusId(bus.as_mut_ptr().cast(), 31, card.handle)
        )?;
        call!(card, cuDeviceTotalMem_v2(&mut total_bytes, card.handle))?;
    }
    let text = |bytes| CStr::from_bytes_until_nul(bytes).expect("it ends in NUL");
    let free_bytes = match Gpu::opened(card.ordinal) {
        Some(gpu) => {
            let (mut free, mut total) = (0, 0);
            let _current = gpu.bind()?;
            // SAFETY: the pointers are to live integers.
            unsafe { call!(gpu, cuMemGetInfo_v2(&mut free, &mut total)) }?;
            Some(free)
        }
        None => free_bytes_by_nvml(text(&bus)),
    };
    let version = card.loaded.version as u32;
    Ok(Listing {
        ordinal: card.ordinal,
        name: text(&name).to_string_lossy().into_owned(),
        total_bytes,
        free_bytes,
        cuda_version: (version / 1000, version % 1000 / 10),
    })
}

/// `cuMemGetInfo` needs a context, which takes hundreds of megabytes. The management library that
/// comes with the driver does not. It numbers devices differently, hence the bus address.
fn free_bytes_by_nvml(bus: &CStr) -> Option<usize> {
    type Init = unsafe extern "C" fn() -> u32;
    type Find = unsafe extern "C" fn(*const c_char, *mut *mut c_void) -> u32;
    type Query = unsafe extern "C" fn(*mut c_void, *mut [u64; 3]) -> u32;
    const NAME: &str = if cfg!(windows) {
        "nvml.dll"
    } else {
        "libnvidia-ml.so.1"
    };
    static NVML: OnceLock<Option<Library>> = OnceLock::new();

    let (mut device, mut total_free_used) = (ptr::null_mut(), [0; 3]);
    // SAFETY: a library of this name is trusted to be NVIDIA's, whose `nvml.h` has these signatures.
    let found = unsafe {
        let nvml = NVML.get_or_init(|| {
            let nvml = Library::new(NAME).ok()?;
            let status = nvml.get::<Init>("nvmlInit_v2").ok()?();
            (status == 0).then_some(nvml)
        });
        let find = nvml
            .as_ref()?
            .get::<Find>("nvmlDeviceGetHandleByPciBusId_v2")
            .ok()?;
        let query = nvml
            .as_ref()?
            .get::<Query>("nvmlDeviceGetMemoryInfo")
            .ok()?;
        find(bus.as_ptr(), &mut device) == 0 && query(device, &mut total_free_used) == 0
    };
    found.then_some(total_free_used[1] as usize)
}
