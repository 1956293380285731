//! Finding kernels in the committed PTX, and queueing them.
#![allow(unsafe_code)]

use std::{collections::HashMap, ffi::c_void, marker::PhantomData, ptr, sync::PoisonError};

use ndspace_arena::{Error, ErrorKind, Result};
use ndspace_ops::DType;

use crate::{
    driver::{Function, Module},
    gpu::{Card, Gpu},
};

const PTX: &[&str] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

/// The most parameters that a kernel has.
pub const MOST_ARGUMENTS: usize = 24;

/// The threads in every block: `THREADS` in `kernels/common.cuh`.
pub const THREADS: usize = 256;

/// How many blocks a launch has. With none, it does nothing.
#[derive(Clone, Copy, Debug)]
pub struct LaunchGrid(pub usize);

impl LaunchGrid {
    /// For a kernel that loops with `FOR_EACH(i, count)`.
    pub fn each(count: usize) -> Self {
        // Enough to fill any GPU a few times over.
        Self(count.div_ceil(THREADS).min(4096))
    }

    /// For a kernel that gives each of `items` a `Team` of `size` threads.
    pub fn teams(items: usize, size: u32) -> Self {
        Self(items.div_ceil(THREADS / size as usize))
    }

    /// The size of a `Team` that shares `len` values: a power of two, up to a block.
    pub fn team_size(len: usize) -> u32 {
        (len / 4).clamp(1, THREADS).next_power_of_two() as u32
    }
}

/// A borrowed value for a kernel's parameter.
#[derive(Clone, Copy, Debug)]
pub struct KernelArgument<'a> {
    value: *const c_void,
    size: usize,
    borrow: PhantomData<&'a ()>,
}

impl<'a> KernelArgument<'a> {
    /// Borrows `value`.
    pub fn of<T: ?Sized>(value: &'a T) -> Self {
        Self {
            value: ptr::from_ref(value).cast(),
            size: size_of_val(value),
            borrow: PhantomData,
        }
    }
}

#[derive(Clone, Copy)]
struct LoadedKernel {
    function: Function,
    /// The size of each parameter, then zeros.
    sizes: [u16; MOST_ARGUMENTS],
}

/// What a device has loaded so far. A file is compiled when the first of its kernels is used.
pub(crate) struct LoadedKernels {
    modules: [Option<Module>; PTX.len()],
    found: HashMap<(&'static str, DType), LoadedKernel>,
}

impl LoadedKernels {
    /// Loads the shortest file, so that a GPU which cannot run our kernels is not opened at all.
    pub(crate) fn new(card: Card) -> Result<Self> {
        let mut kernels = Self {
            modules: [None; PTX.len()],
            found: HashMap::new(),
        };
        let entry = (PTX.iter().enumerate())
            .min_by_key(|(_, text)| text.len())
            .and_then(|(file, text)| {
                Some((file, text.split_once(".entry ")?.1.split_once('(')?.0))
            });
        let (file, entry) = entry.expect("each file has a kernel");
        kernels.function(card, file, entry)?;
        Ok(kernels)
    }

    fn function(&mut self, card: Card, file: usize, entry: &str) -> Result<Function> {
        let module = self.modules[file].map_or_else(|| card.compile(PTX[file]), Ok)?;
        self.modules[file] = Some(module);
        card.function(module, entry)
    }
}

/// The file that has this entry point, and the sizes of its parameters.
fn find(entry: &str) -> Option<(usize, [u16; MOST_ARGUMENTS])> {
    let heading = format!(".entry {entry}(");
    let mut files = PTX.iter().enumerate();
    let (file, (_, rest)) =
        files.find_map(|(file, text)| Some((file, text.split_once(&heading)?)))?;
    let mut sizes = [0; MOST_ARGUMENTS];
    // Each is `.param .u64 name` or `.param .align 8 .b8 name[bytes]`.
    for (i, parameter) in rest.split_once(')')?.0.split(',').enumerate() {
        *sizes.get_mut(i)? = match parameter.split_once('[') {
            Some((_, bytes)) => bytes.trim().trim_end_matches(']').parse().ok()?,
            None => {
                parameter
                    .split_whitespace()
                    .nth(1)?
                    .get(2..)?
                    .parse::<u16>()
                    .ok()?
                    / 8
            }
        };
    }
    Some((file, sizes))
}

impl Gpu {
    /// Queues the kernel `name`, as compiled for `dtype`. After its first use this neither waits
    /// nor allocates.
    ///
    /// # Safety
    /// Each argument has the type of its parameter. The kernel stays within live buffers of this
    /// device, and writes only valid values, to those that are the caller's to write.
    ///
    /// # Panics
    /// If there is no such kernel, or its parameters have other sizes.
    pub unsafe fn launch(
        &self,
        name: &'static str,
        dtype: DType,
        grid: LaunchGrid,
        arguments: &[KernelArgument<'_>],
    ) -> Result<()> {
        let _current = self.bind()?;
        // SAFETY: the caller vouches for it.
        unsafe { self.launch_in_context(name, dtype, grid, arguments) }
    }

    /// # Safety
    /// As for `launch`. The context is current.
    pub(crate) unsafe fn launch_in_context(
        &self,
        name: &'static str,
        dtype: DType,
        grid: LaunchGrid,
        arguments: &[KernelArgument<'_>],
    ) -> Result<()> {
        let blocks = match i32::try_from(grid.0) {
            Ok(0) => return Ok(()),
            Ok(blocks) => blocks as u32,
            Err(_) => {
                let message = format!(
                    "{name}: {} blocks are too many for {self}; split the array",
                    grid.0
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        };
        let kernel = self.kernel(name, dtype)?;
        let (mut values, mut sizes) = ([ptr::null_mut(); MOST_ARGUMENTS], [0; MOST_ARGUMENTS]);
        for (i, argument) in arguments.iter().enumerate() {
            (values[i], sizes[i]) = (argument.value.cast_mut(), argument.size as u16);
        }
        assert_eq!(
            sizes, kernel.sizes,
            "the sizes of the arguments of {name}_{dtype}"
        );
        let (function, values, threads) = (kernel.function, values.as_mut_ptr(), THREADS as u32);
        // SAFETY: the driver copies one value of the checked size for each parameter, and the
        // caller vouches for what the kernel does with them.
        let code = unsafe {
            (self.loaded.driver.cuLaunchKernel)(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                self.stream,
                values,
                ptr::null_mut(),
            )
        };
        self.loaded.check(self.ordinal, name, code)
    }

    fn kernel(&self, name: &'static str, dtype: DType) -> Result<LoadedKernel> {
        let kernels = self.kernels.read().unwrap_or_else(PoisonError::into_inner);
        let found = kernels.found.get(&(name, dtype)).copied();
        drop(kernels);
        found.map_or_else(|| self.load(name, dtype), Ok)
    }

    #[cold]
    fn load(&self, name: &'static str, dtype: DType) -> Result<LoadedKernel> {
        let entry = format!("{name}_{dtype}");
        let Some((file, sizes)) = find(&entry) else {
            panic!("the PTX has no kernel {entry}; run `.ci/cuda generate`");
        };
        let mut kernels = self.kernels.write().unwrap_or_else(PoisonError::into_inner);
        let function = kernels.function(self.card(), file, &entry)?;
        let kernel = LoadedKernel { function, sizes };
        kernels.found.insert((name, dtype), kernel);
        Ok(kernel)
    }
}
