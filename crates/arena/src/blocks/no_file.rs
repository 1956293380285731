//! Stands in for `file.rs` without the `mapped-files` feature. Its types have no values.

use std::ptr::NonNull;

use crate::{Config, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum MappedFile {}

pub(crate) struct FileMapping(MappedFile);

impl FileMapping {
    pub(crate) fn new(file: &MappedFile, _: usize) -> Result<Self> {
        match *file {}
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        match self.0 {}
    }
}

impl Config {
    pub(crate) fn maps_a_named_file(&self) -> bool {
        false
    }
}
