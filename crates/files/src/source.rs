//! Where a file's bytes come from, and how its name gets into errors.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Cursor, Read, Seek},
    path::{Path, PathBuf},
};

use ndspace_arena::{Error, ErrorKind, Result};
use ndspace_array::bail;

/// The most bytes that a compressed file may inflate to, unless its reader is told otherwise: 4 GiB.
pub(crate) const INFLATE_LIMIT: u64 = 4 << 30;

/// What a reader reads: any path, or [bytes](Self::bytes) in memory.
pub struct Source {
    path: PathBuf,
    bytes: Option<Box<dyn Stream>>,
}

pub(crate) trait Stream: Read + Seek + Send + Sync {}

impl<S: Read + Seek + Send + Sync> Stream for S {}

impl Source {
    /// A file's content, such as `include_bytes!` gives. Errors call it `name`.
    pub fn bytes(name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            path: name.into(),
            bytes: Some(Box::new(Cursor::new(bytes))),
        }
    }

    pub(crate) fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// The path, unless the content is in memory.
    pub(crate) fn on_disk(&self) -> Option<&Path> {
        self.bytes.is_none().then_some(&self.path)
    }

    /// Runs `parse` on the content and its length, and puts the file's name before any error.
    pub(crate) fn parse<R>(
        self,
        parse: impl FnOnce(Box<dyn Stream>, u64) -> Result<R>,
    ) -> Result<R> {
        within(&self.name(), || {
            let (stream, len) = self.open()?;
            parse(stream, len)
        })
    }

    fn open(self) -> Result<(Box<dyn Stream>, u64)> {
        let mut stream = match self.bytes {
            Some(bytes) => bytes,
            None => Box::new(open(&self.path)?),
        };
        let len = stream.seek(io::SeekFrom::End(0)).map_err(read_error)?;
        if len == 0 {
            bail!(Format, "the file is empty");
        }
        stream.rewind().map_err(read_error)?;
        Ok((stream, len))
    }
}

impl<P: AsRef<Path>> From<P> for Source {
    fn from(path: P) -> Self {
        Self {
            path: path.as_ref().into(),
            bytes: None,
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.path).finish()
    }
}

fn open(path: &Path) -> Result<File> {
    // Asked first, because opening a pipe would wait for a writer.
    let kind = fs::metadata(path).map_err(read_error)?.file_type();
    if kind.is_dir() {
        bail!(Io, "this is a folder, not a file");
    } else if !kind.is_file() {
        bail!(Io, "this is a pipe or a device; save its content to a file");
    }
    File::open(path).map_err(read_error)
}

/// Runs `body`, and puts `context` before the message of its error.
pub(crate) fn within<R>(context: &str, body: impl FnOnce() -> Result<R>) -> Result<R> {
    body().map_err(|error| prefixed(context, &error))
}

fn prefixed(context: &str, error: &Error) -> Error {
    Error::new(error.kind(), format!("{context}: {error:?}"))
}

pub(crate) fn read_error(error: io::Error) -> Error {
    use io::ErrorKind::{InvalidData, InvalidInput, OutOfMemory, UnexpectedEof};
    let (kind, message) = match error.kind() {
        UnexpectedEof => (ErrorKind::Format, "the file is truncated".into()),
        InvalidData | InvalidInput => (ErrorKind::Format, format!("the file is damaged: {error}")),
        OutOfMemory => (ErrorKind::OutOfMemory, "no memory to read it into".into()),
        _ => (ErrorKind::Io, format!("cannot read: {error}")),
    };
    Error::new(kind, message)
}

pub(crate) fn read_bytes<const N: usize>(reader: &mut dyn Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map_err(read_error)?;
    Ok(bytes)
}

/// The rest of a compressed stream, which claims to be `claimed` bytes long.
///
/// Only inflating can prove the claim, so memory grows with the bytes that really come.
pub(crate) fn inflate(reader: &mut dyn Read, claimed: u64, limit: u64) -> Result<Vec<u8>> {
    if claimed > limit {
        bail!(
            Format,
            "it would inflate to {claimed} bytes, and the limit is {limit}; unpack it first"
        );
    }
    let mut bytes = Vec::new();
    // One byte more shows a surplus, and makes the decoder verify its checksum.
    let mut reader = reader.take(claimed.saturating_add(1));
    reader.read_to_end(&mut bytes).map_err(read_error)?;
    expect_bytes(claimed, bytes.len() as u64)?;
    Ok(bytes)
}

/// Compares the data that a header describes with the data that follows it.
pub(crate) fn expect_bytes(claimed: u64, found: u64) -> Result<()> {
    if found < claimed {
        bail!(
            Format,
            "the file is truncated: its header describes {claimed} bytes of data, and {found} follow"
        );
    } else if found > claimed {
        bail!(
            Format,
            "its header describes {claimed} bytes of data, but more follow"
        );
    }
    Ok(())
}

/// A file's own text in a message: quoted, on one line, and short.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first few of `names`, quoted.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(12).map(quoted).collect();
    match names.count() {
        0 if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
