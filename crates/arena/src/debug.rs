//! Modes that trade speed for finding faults.

use std::env;
use std::ffi::OsStr;

use crate::{Config, Error, ErrorKind, Result};

const VARIABLE: &str = "NDSPACE_DEBUG";
/// Reads as NaN in a float of any width, and as -1 in a signed integer.
pub(crate) const POISON: u8 = 0xFF;

/// A mode for finding faults, set by [`Config::debug`], or for every new workspace by the
/// environment variable `NDSPACE_DEBUG`, which takes a list such as `spill,poison`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DebugMode {
    /// `spill`: there is no block, whatever the spill policy. Each array is an allocation of
    /// exactly its size, so that sanitizers and valgrind see overruns.
    SpillEverything,
    /// `bypass`: as [`Config::bypass`]. It overrides the other modes.
    Bypass,
    /// `poison`: new and freed bytes are set to `0xFF`, which is NaN in a float. Device memory and
    /// named files are left alone.
    Poison,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DebugModes {
    pub(crate) spills_everything: bool,
    pub(crate) bypasses: bool,
    pub(crate) poisons: bool,
}

impl DebugModes {
    /// The modes of `config` and of the environment together.
    pub(crate) fn in_force(config: &Config) -> Result<Self> {
        let mut modes = match env::var_os(VARIABLE) {
            Some(list) => config.debug.with_list(&list)?,
            None => config.debug,
        };
        modes.poisons &= config.memory.device().is_none() && !config.maps_a_named_file();
        Ok(modes)
    }

    pub(crate) fn with(mut self, mode: DebugMode) -> Self {
        match mode {
            DebugMode::SpillEverything => self.spills_everything = true,
            DebugMode::Bypass => self.bypasses = true,
            DebugMode::Poison => self.poisons = true,
        }
        self
    }

    fn with_list(self, list: &OsStr) -> Result<Self> {
        let words = list.to_string_lossy().to_ascii_lowercase();
        words
            .split([',', ' '])
            .try_fold(self, |modes, word| match word.trim() {
                "" | "off" => Ok(modes),
                "spill" => Ok(modes.with(DebugMode::SpillEverything)),
                "bypass" => Ok(modes.with(DebugMode::Bypass)),
                "poison" => Ok(modes.with(DebugMode::Poison)),
                _ => {
                    let message = format!(
                        "{VARIABLE}={list:?} has the unknown mode {word:?}; use spill, bypass or \
                         poison, separated by commas, or off"
                    );
                    Err(Error::new(ErrorKind::Config, message))
                }
            })
    }
}
