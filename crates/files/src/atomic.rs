//! Replaces a file so that its name always leads to a whole one, old or new.
//!
//! The content goes to a draft beside the file, which is flushed to the disk and then renamed.
//! A writer holds a lock on its draft, so a draft without one is what a killed writer left.

use std::{
    ffi::OsString,
    fs::{self, File, TryLockError},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use ndspace_arena::Result;
use ndspace_array::bail;

use crate::{encode::write_error, source::within};

pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    within(&path.display().to_string(), || {
        // Through a symbolic link, it is the target that is replaced.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let old = fs::metadata(&path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) || path.file_name().is_none() {
            bail!(
                Io,
                "cannot write: this is a folder or a device; name a file"
            );
        }
        let draft = Draft::beside(&path).map_err(write_error)?;
        if let Some(old) = old {
            // Some file systems have no permissions to keep.
            let _ = draft.file.set_permissions(old.permissions());
        }
        let mut out = BufWriter::new(&draft.file);
        write(&mut out)?;
        out.flush().map_err(write_error)?;
        drop(out);
        draft.publish(&path).map_err(write_error)
    })
}

struct Draft {
    file: File,
    path: PathBuf,
    published: bool,
}

impl Draft {
    fn beside(target: &Path) -> io::Result<Self> {
        for slot in 0..1000 {
            let mut name = OsString::from(".");
            name.push(target.file_name().unwrap_or_default());
            name.push(format!(".{slot}.tmp"));
            let path = target.with_file_name(name);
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
                    published: false,
                });
            }
        }
        Err(io::Error::other("too many .tmp drafts lie beside the file"))
    }

    fn publish(mut self, target: &Path) -> io::Result<()> {
        self.file.sync_all()?;
        fs::rename(&self.path, target)?;
        self.published = true;
        sync_folder(target.parent().filter(|path| *path != Path::new("")))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.published {
            let _ = fs::remove_file(&self.path);
        }
    }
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

/// Makes a rename durable, on the systems that can flush a folder.
fn sync_folder(folder: Option<&Path>) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder.unwrap_or(Path::new("."))).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        other => other,
    }
}
