//! Blocks that are mapped files.
//!
//! A write to a mapped page that the disk has no room for raises a signal. So every byte is
//! reserved before it is mapped, when a full disk can still be an error.
#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, io, process};

use memmap2::{MmapOptions, MmapRaw};

#[cfg(all(target_os = "linux", not(miri)))]
use crate::blocks::fork::PrivateInChildren;
use crate::{Config, Error, ErrorKind, Result};

/// The file that holds a workspace's block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum MappedFile {
    /// One without a name, in this directory.
    TemporaryIn(Arc<Path>),
    Named(Arc<Path>),
}

impl Config {
    /// Keeps the block in a temporary file in `directory`, so that it can be larger than RAM.
    ///
    /// The file has no name, and vanishes with the block or the process. Its space is reserved
    /// when the block is made, so a full disk is an error then. Spills still go to RAM.
    ///
    /// On Linux, a forked child's writes are its own, but it sees the parent's later writes to the
    /// pages that it has not written. On other systems the two share the block.
    pub fn map_temp_file(mut self, directory: impl AsRef<Path>) -> Self {
        self.file = Some(MappedFile::TemporaryIn(directory.as_ref().into()));
        self
    }

    /// Keeps a block of fixed size at the start of the file at `path`, which stays afterwards.
    ///
    /// A missing file is created and a short one extended; none is shortened or cleared. The file
    /// is locked, so a second workspace on it is an error. A forked child shares the block.
    ///
    /// # Safety
    ///
    /// While a workspace with this config or a lease from it is alive, nothing else may write to
    /// the file or shorten it, in this process or another. Arrays would change under their readers.
    pub unsafe fn map_file(mut self, path: impl AsRef<Path>) -> Self {
        self.file = Some(MappedFile::Named(path.as_ref().into()));
        self
    }

    pub(crate) fn maps_a_named_file(&self) -> bool {
        matches!(self.file, Some(MappedFile::Named(_)))
    }
}

/// A page-aligned, writable mapping.
pub(crate) struct FileMapping {
    /// First, so that it is dropped before the mapping and the file.
    #[cfg(all(target_os = "linux", not(miri)))]
    _private_in_children: Option<PrivateInChildren>,
    map: MmapRaw,
    /// Holds the lock.
    file: File,
    process: u32,
}

impl Drop for FileMapping {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting shares the file.
        // For the same reason, a forked child must leave the lock alone.
        if process::id() == self.process {
            let _ = self.file.unlock();
        }
    }
}

impl FileMapping {
    pub(crate) fn new(file: &MappedFile, bytes: usize) -> Result<Self> {
        let map = |opened: File| {
            reserve(&opened, bytes as u64)?;
            let map = MmapOptions::new().len(bytes).map_raw(&opened)?;
            Ok(Self {
                #[cfg(all(target_os = "linux", not(miri)))]
                _private_in_children: matches!(file, MappedFile::TemporaryIn(_))
                    // SAFETY: the other fields outlive this one.
                    .then(|| unsafe { PrivateInChildren::new(&map, &opened) }),
                map,
                file: opened,
                process: process::id(),
            })
        };
        file.open().and_then(map).map_err(|cause: io::Error| {
            let message = format!("cannot map {bytes} bytes of {file}: {cause}");
            Error::new(ErrorKind::Io, message)
        })
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        NonNull::new(self.map.as_mut_ptr()).expect("nothing is mapped at address zero")
    }
}

impl MappedFile {
    fn open(&self) -> io::Result<File> {
        let path = match self {
            Self::TemporaryIn(directory) => return tempfile::tempfile_in(directory),
            Self::Named(path) => path,
        };
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // The lock only catches mistakes, so a file system without locks is no reason to refuse.
        if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::other(
                "another workspace or program has locked it",
            ));
        }
        Ok(file)
    }
}

impl fmt::Display for MappedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TemporaryIn(directory) => write!(f, "a temporary file in {directory:?}"),
            Self::Named(path) => write!(f, "the file {path:?}"),
        }
    }
}

/// Gives the first `bytes` of the file their place on the disk, or leaves its length as it was.
fn reserve(file: &File, bytes: u64) -> io::Result<()> {
    let before = file.metadata()?.len();
    allocate_space(file, bytes).inspect_err(|_| drop(file.set_len(before)))
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn allocate_space(file: &File, bytes: u64) -> io::Result<()> {
    use std::mem::MaybeUninit;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    // A hopeless request would fill the disk, for every other program too, before it failed.
    let missing = bytes.saturating_sub(file.metadata()?.blocks() * 512);
    let mut disk = MaybeUninit::uninit();
    // SAFETY: the descriptor is open, and the call fills the struct when it succeeds.
    let disk = unsafe {
        (libc::fstatvfs(file.as_raw_fd(), disk.as_mut_ptr()) == 0).then(|| disk.assume_init())
    };
    if let Some(disk) = disk.filter(|disk| disk.f_blocks > 0)
        && let free = disk.f_bavail.saturating_mul(disk.f_frsize)
        && free < missing
    {
        return Err(io::Error::other(format!(
            "the disk has only {free} bytes free"
        )));
    }

    // Passing this limit is a signal too.
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: the call only writes to the struct.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if bytes > limit.rlim_cur {
        let message = format!("`ulimit -f` allows files of {} bytes", limit.rlim_cur);
        return Err(io::Error::other(message));
    }

    let bytes = i64::try_from(bytes).map_err(|_| io::ErrorKind::FileTooLarge)?;
    loop {
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes) } {
            0 => return Ok(()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
fn allocate_space(mut file: &File, bytes: u64) -> io::Result<()> {
    use std::io::{Read, Seek};

    let missing = bytes.saturating_sub(file.seek(io::SeekFrom::End(0))?);
    io::copy(&mut io::repeat(0).take(missing), &mut file)?;
    file.sync_data()
}
