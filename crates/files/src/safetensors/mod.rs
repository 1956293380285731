//! safetensors. The official crate parses, checks and describes the header. The data is streamed
//! here, because that crate needs the whole file in memory and does not flush what it writes.

mod index;
mod other_formats;

use std::{
    collections::BTreeMap,
    fmt,
    io::{Read, Seek, SeekFrom, Write},
    path::Path,
};

use ndspace_arena::{Error, ErrorKind, Result};
use ndspace_array::{AnyArray, Array, Element, bail};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use self::index::Index;
use crate::{
    Info, Place, Source, Stored, atomic,
    encode::{named, write_elements, write_error},
    source::{Stream, expect_bytes, listed, quoted, read_bytes, read_error, within},
};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

const TYPES: [(Dtype, Stored); 13] = [
    (Dtype::BOOL, Stored::Bool),
    (Dtype::U8, Stored::U8),
    (Dtype::I8, Stored::I8),
    (Dtype::U16, Stored::U16),
    (Dtype::I16, Stored::I16),
    (Dtype::U32, Stored::U32),
    (Dtype::I32, Stored::I32),
    (Dtype::U64, Stored::U64),
    (Dtype::I64, Stored::I64),
    (Dtype::F16, Stored::F16),
    (Dtype::BF16, Stored::Bf16),
    (Dtype::F32, Stored::F32),
    (Dtype::F64, Stored::F64),
];

/// An open safetensors file: named arrays and text metadata.
///
/// Opening reads and checks the header alone. Each array is read when asked for, straight into its
/// place. A model that is split into shards opens as one file.
///
/// ```
/// # use {ndspace_arena::*, ndspace_array::*};
/// # mod ndspace { pub use ndspace_files as files; }
/// use ndspace::files::Safetensors;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("file");
/// let (x, y) = (Array::full([2, 3], 1.5f32)?, Array::ones([2])?);
/// Safetensors::save(&path, [("x", &x), ("y", &y)])?;
///
/// let mut file = Safetensors::open(&path)?;
/// assert_eq!(file.info("y")?.shape(), [2]);
/// assert_eq!(file.read::<f32>("x", &Device::cpu())?, x);
/// # Ok::<(), Error>(())
/// ```
pub struct Safetensors {
    name: String,
    shards: Vec<Shard>,
    /// With the number of each one's shard.
    tensors: BTreeMap<String, (usize, TensorInfo)>,
    metadata: BTreeMap<String, String>,
}

struct Shard {
    name: String,
    stream: Box<dyn Stream>,
    data_start: u64,
}

impl Safetensors {
    /// Opens `file`, and checks that its header describes exactly the bytes that follow.
    ///
    /// A name that ends in `.index.json` is an index of shards, which are all opened and checked.
    /// A folder stands for its `model.safetensors`, or else its `model.safetensors.index.json`.
    /// A shard that is missing, or that the index places outside its folder, is an error. Symbolic
    /// links are followed.
    pub fn open(file: impl Into<Source>) -> Result<Self> {
        let source = file.into();
        match source.on_disk() {
            Some(folder) if folder.is_dir() => Self::open(index::weights_in(folder)?),
            Some(path) if source.name().ends_with(".index.json") => Self::open_shards(path),
            _ => Self::open_one(source),
        }
    }

    fn open_one(source: Source) -> Result<Self> {
        let name = source.name();
        source.parse(|mut stream, len| {
            let mut header = vec![0; header_bytes(&mut stream, len, name.as_ref())? as usize];
            stream.read_exact(&mut header).map_err(read_error)?;
            let data_start = 8 + header.len() as u64;
            let header: Metadata = serde_json::from_slice(&header).map_err(invalid_header)?;
            expect_bytes(header.data_len() as u64, len - data_start)?;
            let tensors = header.tensors().into_iter();
            Ok(Self {
                name: name.clone(),
                shards: vec![Shard {
                    name,
                    stream,
                    data_start,
                }],
                tensors: tensors.map(|(name, t)| (name, (0, t.clone()))).collect(),
                metadata: header.metadata().clone().into_iter().flatten().collect(),
            })
        })
    }

    fn open_shards(index: &Path) -> Result<Self> {
        let Index { shards, metadata } = Index::read(index)?;
        let mut all = Self {
            name: index.display().to_string(),
            shards: Vec::new(),
            tensors: BTreeMap::new(),
            metadata,
        };
        for (number, (path, arrays)) in shards.into_iter().enumerate() {
            if path.try_exists().is_ok_and(|exists| !exists) {
                let (index, shard) = (&all.name, path.display());
                bail!(Io, "{index}: its shard {shard} is missing; download it too");
            }
            let mut shard = within(&all.name, || Self::open_one(path.into()))?;
            for array in arrays {
                if let Some((_, tensor)) = shard.tensors.remove(&array) {
                    all.tensors.insert(array, (number, tensor));
                } else if !shard.metadata.contains_key(&array) {
                    let (index, shard, array) = (&all.name, &shard.name, quoted(&array));
                    bail!(
                        Format,
                        "{index}: its shard {shard} lacks {array}; are they of the same download?"
                    );
                }
            }
            // As in `transformers`, an array that the index forgot is still there.
            for (array, (_, tensor)) in shard.tensors {
                all.tensors.entry(array).or_insert((number, tensor));
            }
            all.metadata.extend(shard.metadata);
            all.shards.extend(shard.shards);
        }
        Ok(all)
    }

    /// What errors call the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arrays' names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// Each further name of a shared array, with its name among [`names`](Self::names). Both read it.
    ///
    /// Python's `safetensors.torch.save_model` stores such an array once, and notes its other names
    /// in the metadata.
    pub fn aliases(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.metadata.iter().map(|(key, value)| (&**key, &**value));
        pairs.filter(|&(alias, name)| {
            !self.tensors.contains_key(alias) && self.tensors.contains_key(name)
        })
    }

    /// The text that the writer added.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The shape and type of one array.
    pub fn info(&self, name: &str) -> Result<Info> {
        let (shard, tensor) = self.find(name)?;
        within(&self.shards[shard].context(name), || {
            match TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype) {
                Some(&(_, stored)) => Info::new(stored, &tensor.shape),
                None => bail!(Format, "its type {} cannot be read", tensor.dtype),
            }
        })
    }

    /// Reads one array as `T`, [converting](crate#conversions) it if need be.
    pub fn read<'s, T: Element>(
        &mut self,
        name: &str,
        to: impl Into<Place<'s>>,
    ) -> Result<Array<'s, T>> {
        let info = self.info(name)?;
        let (shard, tensor) = self.find(name)?;
        let offset = tensor.data_offsets.0 as u64;
        let shard = &mut self.shards[shard];
        within(&shard.context(name), || {
            let start = SeekFrom::Start(shard.data_start + offset);
            shard.stream.seek(start).map_err(read_error)?;
            info.read(&mut shard.stream, &to.into())
        })
    }

    /// Writes named arrays to `file`, [atomically](crate#saving).
    pub fn save<'s>(
        file: impl AsRef<Path>,
        arrays: impl IntoIterator<Item = (impl Into<String>, impl Into<AnyArray<'s>>)>,
    ) -> Result<()> {
        Self::save_with_metadata(file, arrays, &BTreeMap::new())
    }

    /// As [`save`](Self::save), with text of your own in the header.
    pub fn save_with_metadata<'s>(
        file: impl AsRef<Path>,
        arrays: impl IntoIterator<Item = (impl Into<String>, impl Into<AnyArray<'s>>)>,
        metadata: &BTreeMap<String, String>,
    ) -> Result<()> {
        atomic::replace(file.as_ref(), |out| write(named(arrays)?, metadata, out))
    }

    fn find(&self, name: &str) -> Result<(usize, &TensorInfo)> {
        let shared = || self.tensors.get(self.metadata.get(name)?);
        let Some((shard, tensor)) = self.tensors.get(name).or_else(shared) else {
            let (file, name, names) = (&self.name, quoted(name), listed(self.names()));
            bail!(Argument, "{file}: no array is named {name}; it has {names}");
        };
        Ok((*shard, tensor))
    }
}

impl Shard {
    fn context(&self, name: &str) -> String {
        format!("{}: array {}", self.name, quoted(name))
    }
}

impl fmt::Debug for Safetensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Safetensors({}: {})", self.name, listed(self.names()))
    }
}

fn header_bytes(stream: &mut Box<dyn Stream>, len: u64, path: &Path) -> Result<u64> {
    let first = read_bytes(stream)?;
    let claimed = u64::from_le_bytes(first);
    // Some zip archives start like a length within the limit.
    if claimed > MAX_HEADER_BYTES || first.starts_with(b"PK\x03\x04") {
        let (mut start, mut rest) = (first.to_vec(), stream.take(other_formats::START_BYTES));
        rest.read_to_end(&mut start).map_err(read_error)?;
        let kind = other_formats::identify(&start, path).unwrap_or_else(|| {
            format!("its header claims {claimed} bytes, and the limit is {MAX_HEADER_BYTES}")
        });
        bail!(Format, "this is not a safetensors file: {kind}");
    }
    if claimed + 8 > len {
        bail!(
            Format,
            "the file is truncated: it has {len} bytes, and its header alone claims {claimed}"
        );
    }
    Ok(claimed)
}

fn invalid_header(cause: impl fmt::Display) -> Error {
    // The cause may quote the file.
    let cause = cause.to_string().replace(char::is_control, " ");
    let message = format!("the safetensors header is invalid: {cause:.300}");
    Error::new(ErrorKind::Format, message)
}

fn write(
    mut arrays: Vec<(String, AnyArray<'_>)>,
    metadata: &BTreeMap<String, String>,
    out: &mut dyn Write,
) -> Result<()> {
    // The widest elements come first, so that every array is aligned for readers that map the file.
    arrays.sort_by_key(|(_, array)| std::cmp::Reverse(array.dtype().size()));
    let (mut tensors, mut end) = (Vec::new(), 0usize);
    for (name, array) in &arrays {
        if name == "__metadata__" {
            bail!(Argument, "the format reserves the name {name:?}");
        }
        let stored = Stored::of(array.dtype())?;
        let start = end;
        end = end.saturating_add(Info::new(stored, array.shape())?.bytes() as usize);
        let known = TYPES.iter().find(|(_, known)| *known == stored);
        let info = TensorInfo {
            dtype: known.expect("every stored type is listed").0,
            shape: array.shape().into(),
            data_offsets: (start, end),
        };
        tensors.push((name.clone(), info));
    }
    let metadata = (!metadata.is_empty()).then(|| metadata.clone().into_iter().collect());
    let header = Metadata::new(metadata, tensors).map_err(invalid_header)?;
    // Sorted keys give the same bytes for the same content.
    let mut header = serde_json::to_value(header).map_err(invalid_header)?;
    header.sort_all_objects();
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    let len = header.len() as u64;
    if len > MAX_HEADER_BYTES {
        bail!(
            Argument,
            "names and metadata take {len} bytes, and the limit is {MAX_HEADER_BYTES}"
        );
    }
    out.write_all(&len.to_le_bytes()).map_err(write_error)?;
    out.write_all(&header).map_err(write_error)?;
    arrays
        .iter()
        .try_for_each(|(_, array)| write_elements(array, out))
}
