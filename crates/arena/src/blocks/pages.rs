//! Host memory that is mapped straight from the system, and advice about pages.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::{fmt, io};

use memmap2::{MmapOptions, MmapRaw};

pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// Whether [`discard`] does anything on this system.
pub(crate) const CAN_DISCARD: bool = cfg!(all(target_os = "linux", not(miri)));

/// An anonymous mapping. Dropping it returns its pages at once, whatever the state of the heap.
pub(super) struct Pages {
    map: MmapRaw,
    /// Address space that is skipped, and never touched, so that huge pages fit from the start.
    padding: usize,
    len: usize,
}

impl Pages {
    /// Pages that become resident as they are touched.
    pub(super) fn new(len: usize) -> Option<Self> {
        Self::with_options(len, &mut MmapOptions::new())
    }

    /// Pages that are about to be written. Small ones are far cheaper to fault in all at once.
    pub(super) fn for_writing(len: usize) -> Option<Self> {
        if len >= HUGE_PAGE {
            return Self::new(len);
        }
        Self::with_options(len, MmapOptions::new().populate())
    }

    fn with_options(len: usize, options: &mut MmapOptions) -> Option<Self> {
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE } else { 1 };
        let map = MmapRaw::from(
            options
                .len(len.checked_add(alignment - 1)?)
                .map_anon()
                .ok()?,
        );
        let padding = map.as_ptr().addr().wrapping_neg() % alignment;
        let pages = Self { map, padding, len };
        ask_for_huge_pages(pages.start(), len);
        Some(pages)
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        let start = self.map.as_mut_ptr().wrapping_add(self.padding);
        NonNull::new(start).expect("nothing is mapped at address zero")
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }
}

/// The size of an ordinary page, where pages [can be discarded](CAN_DISCARD).
pub(crate) fn page_size() -> usize {
    #[cfg(all(target_os = "linux", not(miri)))]
    // SAFETY: the call only reads a constant of the system.
    if let Ok(size) = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }) {
        return size;
    }
    64 << 10
}

/// The start and the bytes of the pages of this size that lie wholly in a range, if any do.
fn whole_pages(start: NonNull<u8>, bytes: usize, page: usize) -> Option<(*mut u8, usize)> {
    let padding = start.addr().get().wrapping_neg() % page;
    let whole = bytes.saturating_sub(padding) / page * page;
    (whole > 0).then(|| (start.as_ptr().wrapping_add(padding), whole))
}

/// Returns to the system the pages that lie wholly in a range.
///
/// # Safety
///
/// The caller owns the range, which is host memory whose content is not needed.
pub(crate) unsafe fn discard(start: NonNull<u8>, bytes: usize) {
    if let Some(_pages) = whole_pages(start, bytes, page_size()) {
        #[cfg(all(target_os = "linux", not(miri)))]
        // SAFETY: the pages lie inside the range, so losing their content harms nobody.
        unsafe {
            libc::madvise(_pages.0.cast(), _pages.1, libc::MADV_DONTNEED);
        }
    }
}

/// Keeps huge pages out of a mapping, so that touching a byte makes one small page resident.
pub(crate) fn refuse_huge_pages(_start: NonNull<u8>, _bytes: usize) {
    #[cfg(all(target_os = "linux", not(miri)))]
    // SAFETY: this advice changes no content.
    unsafe {
        libc::madvise(_start.as_ptr().cast(), _bytes, libc::MADV_NOHUGEPAGE);
    }
}

/// Asks for the huge pages that lie wholly in a new allocation. They make far fewer faults.
pub(crate) fn ask_for_huge_pages(start: NonNull<u8>, bytes: usize) {
    if let Some(_pages) = whole_pages(start, bytes, HUGE_PAGE) {
        #[cfg(all(target_os = "linux", not(miri)))]
        // SAFETY: this advice changes no content, and a kernel that declines it does no harm.
        unsafe {
            libc::madvise(_pages.0.cast(), _pages.1, libc::MADV_HUGEPAGE);
        }
    }
}

/// Makes the pages under a range resident, by writing to each.
///
/// # Safety
///
/// The caller owns the range, which is host memory whose content is not needed.
pub(crate) unsafe fn prefault(start: NonNull<u8>, bytes: usize) {
    const SMALLEST_PAGE: usize = 4 << 10;
    for offset in (0..bytes)
        .step_by(SMALLEST_PAGE)
        .chain(bytes.checked_sub(1))
    {
        // SAFETY: the byte lies in the range.
        unsafe { start.add(offset).write_volatile(0) };
    }
}

/// Keeps the pages under a range in memory until they are unmapped.
pub(crate) fn lock(_start: NonNull<u8>, _bytes: usize) -> io::Result<()> {
    #[cfg(unix)]
    // SAFETY: the call changes no content.
    if unsafe { libc::mlock(_start.as_ptr().cast(), _bytes) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// Undoes [`lock`], so that the pages can be discarded.
pub(crate) fn unlock(_start: NonNull<u8>, _bytes: usize) {
    #[cfg(unix)]
    // SAFETY: the call changes no content.
    unsafe {
        libc::munlock(_start.as_ptr().cast(), _bytes);
    }
}

/// The bytes that the process may lock, if that is limited.
pub(crate) fn lock_limit() -> Option<impl fmt::Display> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        let mut limit = libc::rlimit {
            rlim_cur: libc::RLIM_INFINITY,
            rlim_max: libc::RLIM_INFINITY,
        };
        // SAFETY: the call only writes to the struct.
        unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
        (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)
    }
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    None::<u64>
}
