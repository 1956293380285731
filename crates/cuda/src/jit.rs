//! Has the driver compile PTX for a GPU.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString},
    ptr,
};

use ndspace_arena::{Error, Result};

use crate::{
    driver::{Function, JitOption, Module},
    gpu::{Card, call},
};

/// These need the card's context to be current.
impl Card {
    /// An error carries the compiler's log.
    pub(crate) fn compile(self, ptx: &str) -> Result<Module> {
        let (ptx, mut module, mut log) = (terminated(ptx), ptr::null_mut(), [0u8; 2048]);
        let mut options = [
            JitOption::CU_JIT_ERROR_LOG_BUFFER,
            JitOption::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let room = ptr::without_provenance_mut(log.len() - 1);
        let mut values = [log.as_mut_ptr().cast(), room];
        // SAFETY: the text ends in NUL, each option has its value, and the log has that room.
        let compiled = unsafe {
            let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
            call!(
                self,
                cuModuleLoadDataEx(&mut module, ptx.as_ptr().cast(), 2, options, values)
            )
        };
        let log = CStr::from_bytes_until_nul(&log).expect("its last byte is not lent");
        match (compiled, log.to_string_lossy().trim()) {
            (Ok(()), _) => Ok(module),
            (Err(error), "") => Err(error),
            (Err(error), log) => Err(Error::new(
                error.kind(),
                format!("{error}; its compiler says: {log}"),
            )),
        }
    }

    /// The kernel of that name in one of this card's modules.
    pub(crate) fn function(self, module: Module, entry: &str) -> Result<Function> {
        let (entry, mut function) = (terminated(entry), ptr::null_mut());
        // SAFETY: the name ends in NUL, and modules are never unloaded.
        unsafe {
            call!(
                self,
                cuModuleGetFunction(&mut function, module, entry.as_ptr())
            )
        }?;
        Ok(function)
    }
}

fn terminated(text: &str) -> CString {
    CString::new(text).expect("PTX is text")
}
