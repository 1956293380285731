use std::{
    collections::BTreeMap,
    fmt,
    io::{self, Seek, SeekFrom, Write},
    path::Path,
};

use ndspace_arena::{Error, ErrorKind, Result};
use ndspace_array::{AnyArray, Array, Element, bail};
use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipError, write::SimpleFileOptions};

use super::header;
use crate::{
    Info, Place, Source, atomic,
    encode::{named, write_error},
    source::{INFLATE_LIMIT, Stream, expect_bytes, inflate, listed, quoted, read_error, within},
};

/// An open `.npz` archive, compressed or not. Each array is read when asked for.
///
/// ```
/// # use {ndspace_arena::*, ndspace_array::*};
/// # mod ndspace { pub use ndspace_files as files; }
/// use ndspace::files::Npz;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("file");
/// let (x, labels) = (Array::full([2, 3], 1.5f32)?, Array::full([2], 7u32)?);
/// Npz::save(&path, [("x", AnyArray::from(&x)), ("labels", AnyArray::from(&labels))])?;
/// assert_eq!(Npz::open(&path)?.read::<u32>("labels", &Device::cpu())?, labels);
/// # Ok::<(), Error>(())
/// ```
pub struct Npz {
    name: String,
    archive: ZipArchive<Box<dyn Stream>>,
    members: BTreeMap<String, usize>,
}

impl Npz {
    /// Opens `file`, unless its compressed arrays together exceed 4 GiB.
    pub fn open(file: impl Into<Source>) -> Result<Self> {
        Self::open_with_limit(file, INFLATE_LIMIT)
    }

    /// Opens `file`, unless its compressed arrays together exceed `limit` bytes.
    pub fn open_with_limit(file: impl Into<Source>, limit: u64) -> Result<Self> {
        let source = file.into();
        let name = source.name();
        source.parse(|stream, len| {
            let mut archive = ZipArchive::new(stream).map_err(zip_error)?;
            let (mut members, mut plain, mut inflated) = (BTreeMap::new(), 0u64, 0u64);
            for index in 0..archive.len() {
                let member = archive.by_index_raw(index).map_err(zip_error)?;
                let total = match member.compression() {
                    CompressionMethod::Stored => &mut plain,
                    _ => &mut inflated,
                };
                *total = total.saturating_add(member.size());
                let name = String::from_utf8_lossy(member.name_raw());
                // The archiver of macOS adds a shadow of each file.
                if let Some(name) = name.strip_suffix(".npy")
                    && !name.starts_with("__MACOSX/")
                {
                    members.insert(name.into(), index);
                }
            }
            if plain > len {
                bail!(Format, "it has {len} bytes, but its members claim {plain}");
            } else if inflated > limit {
                bail!(
                    Format,
                    "it would inflate to {inflated} bytes, and the limit is {limit}; \
                     `Npz::open_with_limit` sets another"
                );
            } else if members.is_empty() && !archive.is_empty() {
                bail!(Format, "this zip archive holds no .npy file");
            }
            Ok(Self {
                name,
                archive,
                members,
            })
        })
    }

    /// The arrays' names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    /// The shape and type of one array.
    pub fn info(&mut self, name: &str) -> Result<Info> {
        self.member(name, |info, _, _| Ok(info))
    }

    /// Reads one array as `T`, like [`read_npy`](crate::read_npy).
    pub fn read<'s, T: Element>(
        &mut self,
        name: &str,
        to: impl Into<Place<'s>>,
    ) -> Result<Array<'s, T>> {
        self.member(name, |info, data, compressed| {
            if compressed {
                let data = inflate(data, info.bytes(), u64::MAX)?;
                return info.read(&mut data.as_slice(), &to.into());
            }
            let array = info.read(data, &to.into())?;
            // Reading past the end verifies the checksum.
            inflate(data, 0, 0).map(|_| array)
        })
    }

    /// Writes named arrays as `numpy.savez` does, [atomically](crate#saving).
    pub fn save<'s>(
        file: impl AsRef<Path>,
        arrays: impl IntoIterator<Item = (impl Into<String>, impl Into<AnyArray<'s>>)>,
    ) -> Result<()> {
        let method = CompressionMethod::Stored;
        atomic::replace(file.as_ref(), |out| write(&named(arrays)?, method, out))
    }

    /// Writes named arrays as `numpy.savez_compressed` does, [atomically](crate#saving).
    pub fn save_compressed<'s>(
        file: impl AsRef<Path>,
        arrays: impl IntoIterator<Item = (impl Into<String>, impl Into<AnyArray<'s>>)>,
    ) -> Result<()> {
        let method = CompressionMethod::Deflated;
        atomic::replace(file.as_ref(), |out| write(&named(arrays)?, method, out))
    }

    /// Gives `body` a member's checked header, its data, and whether that is compressed.
    fn member<R>(
        &mut self,
        name: &str,
        body: impl FnOnce(Info, &mut dyn io::Read, bool) -> Result<R>,
    ) -> Result<R> {
        let Some(&index) = self.members.get(name) else {
            let (file, name, names) = (&self.name, quoted(name), listed(self.names()));
            bail!(Argument, "{file}: no array is named {name}; it has {names}");
        };
        within(&format!("{}: array {}", self.name, quoted(name)), || {
            let mut member = self.archive.by_index(index).map_err(zip_error)?;
            let (info, header_bytes) = header::read(&mut member)?;
            expect_bytes(info.bytes(), member.size().saturating_sub(header_bytes))?;
            let compressed = member.compression() != CompressionMethod::Stored;
            body(info, &mut member, compressed)
        })
    }
}

impl fmt::Debug for Npz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Npz({}: {})", self.name, listed(self.names()))
    }
}

fn zip_error(error: ZipError) -> Error {
    let cause = match error {
        ZipError::Io(error) => return read_error(error),
        other => other.to_string().replace(char::is_control, " "),
    };
    let message = format!("the file is truncated, or is not a .npz archive: {cause}");
    Error::new(ErrorKind::Format, message)
}

fn write(
    arrays: &[(String, AnyArray<'_>)],
    method: CompressionMethod,
    out: impl Write + Seek,
) -> Result<()> {
    let failed = |error: ZipError| write_error(error.into());
    // As NumPy does, since a member's size is not known before it is compressed.
    let options = SimpleFileOptions::default().large_file(true);
    let mut archive = ZipWriter::new(FailsOnce {
        out: Some(out),
        position: 0,
        end: 0,
    });
    for (name, array) in arrays {
        let (name, options) = (format!("{name}.npy"), options.compression_method(method));
        archive.start_file(name, options).map_err(failed)?;
        super::write(array, &mut archive)?;
    }
    match archive.finish().map_err(failed)?.out {
        Some(_) => Ok(()),
        None => bail!(Io, "cannot write the whole archive"),
    }
}

/// A writer that discards everything after its first error.
///
/// A dropped `ZipWriter` tries to finish its archive, and prints if that fails too.
struct FailsOnce<W> {
    out: Option<W>,
    position: u64,
    end: u64,
}

impl<W> FailsOnce<W> {
    fn attempt(&mut self, step: impl FnOnce(&mut W) -> io::Result<()>) -> io::Result<()> {
        let result = self.out.as_mut().map_or(Ok(()), step);
        result.inspect_err(|_| self.out = None)
    }
}

impl<W: Write> Write for FailsOnce<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        self.attempt(|out| out.write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush)
    }
}

impl<W: Seek> Seek for FailsOnce<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(at) => at,
            SeekFrom::End(by) => self.end.saturating_add_signed(by),
            SeekFrom::Current(by) => self.position.saturating_add_signed(by),
        };
        self.attempt(|out| out.seek(to).map(drop))?;
        Ok(self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_space_at_any_byte_is_an_error() {
        let arrays = named([("a", Array::full([9], 1u8).unwrap())]).unwrap();
        for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
            let mut whole = io::Cursor::new(Vec::new());
            write(&arrays, method, &mut whole).unwrap();
            for space in 0..whole.get_ref().len() {
                let disk = io::Cursor::new(vec![0; space].into_boxed_slice());
                assert_eq!(
                    write(&arrays, method, disk).unwrap_err().kind(),
                    ErrorKind::Io
                );
            }
        }
    }
}
