//! Maps the program's own code, whose pages otherwise fault when they first run.
//!
//! A warm-up cannot do that for what only a frozen workspace runs, such as a refusal.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use crate::blocks::pages;

/// Maps every page of the executable or library that holds this function. Before Linux 5.14 it does
/// nothing.
pub(crate) fn prefault() {
    // SAFETY: the callback only reads what it is given.
    unsafe { libc::dl_iterate_phdr(Some(prefault_if_ours), ptr::null_mut()) };
}

unsafe extern "C" fn prefault_if_ours(
    object: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a loaded object, which has this many headers.
    let (base, headers) = unsafe {
        let object = &*object;
        if object.dlpi_phdr.is_null() {
            return 0;
        }
        let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        (object.dlpi_addr as usize, headers)
    };
    let loaded = headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
    let segments = loaded.map(|it| {
        let start = base.wrapping_add(it.p_vaddr as usize);
        start..start + it.p_filesz as usize
    });
    let own = (prefault as *const ()).addr();
    let is_ours = segments.clone().any(|segment| segment.contains(&own));
    for segment in segments.filter(|_| is_ours) {
        let start = segment.start - segment.start % pages::page_size();
        let first = ptr::without_provenance_mut(start);
        // SAFETY: this advice changes no content, and a kernel that declines it does no harm.
        unsafe { libc::madvise(first, segment.end - start, libc::MADV_POPULATE_READ) };
    }
    c_int::from(is_ours)
}
