//! Replaces a file so that its name always leads to a whole one, old or new.
//!
//! The content goes to a draft beside the file, which is flushed to the disk and then renamed.
//! A writer holds a lock on its draft, so a draft without one is what a killed writer left.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

/// A draft's name repeats this much of its file's, which may already be as long as a name can be.
const MAX_STEM_BYTES: usize = 100;
/// Linux's own limit.
const MAX_LINKS: usize = 40;

/// The next content of a file. Dropping it leaves the file as it was.
#[derive(Debug)]
pub struct Draft {
    file: File,
    path: PathBuf,
    target: PathBuf,
    published: bool,
}

impl Draft {
    /// Starts an empty draft of `target`. Through a symbolic link, the file behind it is replaced.
    pub fn of(target: &Path) -> io::Result<Self> {
        let old = fs::metadata(target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) || target.file_name().is_none() {
            return Err(io::Error::other(
                "this is a folder or a device; name a file",
            ));
        }
        let draft = Self::beside(follow_links(target)?)?;
        if let Some(old) = old {
            // Some file systems have no permissions to keep.
            let _ = draft.file.set_permissions(old.permissions());
        }
        Ok(draft)
    }

    /// Where the content goes.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts the draft in its file's place, durably.
    pub fn publish(mut self) -> io::Result<()> {
        sync(&self.file)?;
        fs::rename(&self.path, &self.target)?;
        self.published = true;
        sync_folder(self.target.parent().filter(|path| *path != Path::new("")))
    }

    fn beside(target: PathBuf) -> io::Result<Self> {
        for slot in 0..1000 {
            let path = target.with_file_name(draft_name(&target, slot));
            remove_if_abandoned(&path);
            let file = match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                other => other?,
            };
            // Until it is locked, another writer may take it for abandoned.
            let contested = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            if !contested && is_at(&file, &path) != Some(false) {
                return Ok(Self {
                    file,
                    path,
                    target,
                    published: false,
                });
            }
        }
        Err(io::Error::other("too many .tmp drafts lie beside the file"))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.published {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Unlike `canonicalize`, this also follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..=MAX_LINKS {
        match fs::read_link(&path) {
            Ok(next) => path.set_file_name(next),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

fn draft_name(target: &Path, slot: u32) -> OsString {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    let fits = |&(at, c): &(usize, char)| at + c.len_utf8() <= MAX_STEM_BYTES;
    let stem: String = name
        .char_indices()
        .take_while(fits)
        .map(|(_, c)| c)
        .collect();
    format!(".{stem}.{slot}.tmp").into()
}

fn remove_if_abandoned(path: &Path) {
    if path.is_file()
        && let Ok(file) = File::open(path)
        && file.try_lock().is_ok()
        && is_at(&file, path) == Some(true)
    {
        let _ = fs::remove_file(path);
    }
}

/// Whether `path` still names `file`, where the system can tell.
#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> Option<bool> {
    use std::os::unix::fs::MetadataExt;
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    let open = identity(file.metadata().ok()?);
    Some(fs::symlink_metadata(path).is_ok_and(|named| identity(named) == open))
}

#[cfg(not(unix))]
fn is_at(_: &File, _: &Path) -> Option<bool> {
    None
}

fn sync(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| sync_plainly(file, error))
}

/// On macOS `sync_all` asks for `F_FULLFSYNC`, which network shares refuse. Any other error stands:
/// a second `fsync` can succeed although the data is lost.
#[cfg(unix)]
fn sync_plainly(file: &File, error: io::Error) -> io::Result<()> {
    use rustix::io::Errno;
    let refusals = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::INVAL];
    match Errno::from_io_error(&error) {
        Some(code) if refusals.contains(&code) => Ok(rustix::fs::fsync(file)?),
        _ => Err(error),
    }
}

#[cfg(not(unix))]
fn sync_plainly(_: &File, error: io::Error) -> io::Result<()> {
    Err(error)
}

/// Makes a rename durable, on the systems that can flush a folder.
fn sync_folder(folder: Option<&Path>) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder.unwrap_or(Path::new("."))).and_then(|folder| sync(&folder)) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        other => other,
    }
}

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    #[test]
    fn a_refused_full_sync_falls_back_to_fsync_but_a_failed_one_does_not() {
        let file = tempfile::tempfile().unwrap();
        let after = |file, code: Errno| super::sync_plainly(file, code.into());
        assert!(after(&file, Errno::NOTSUP).is_ok() && after(&file, Errno::NOTTY).is_ok());
        assert!(after(&file, Errno::IO).is_err());
        // A pipe cannot be synced, which shows that `fsync` is really called.
        let pipe = std::os::fd::OwnedFd::from(std::io::pipe().unwrap().1).into();
        assert!(after(&pipe, Errno::NOTSUP).is_err());
    }
}
