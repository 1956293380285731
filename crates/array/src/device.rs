use std::{fmt, str::FromStr};

use ndspace_arena::{Error, Memory, Result};

use crate::bail;

/// Where arrays live and ops run. It is a value that you pass: there is no global default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    heap: Memory,
}

impl Device {
    /// The host's processor and memory.
    #[inline]
    pub fn cpu() -> Self {
        Self {
            heap: Memory::host(),
        }
    }

    /// The device of that name, in any letter case: `cpu`.
    pub fn parse(name: &str) -> Result<Self> {
        if !name.trim().eq_ignore_ascii_case("cpu") {
            bail!(Device, "unknown device {name:?}; the valid form is `cpu`");
        }
        Ok(Self::cpu())
    }

    /// The device that computes on `memory`.
    #[inline]
    pub(crate) fn of(memory: Memory) -> Self {
        if memory.device().is_none() {
            Self::cpu()
        } else {
            Self { heap: memory }
        }
    }

    /// The device's plain allocator.
    #[inline]
    pub(crate) fn heap(&self) -> Memory {
        self.heap
    }
}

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
