//! Element types as files store them, and their conversion on the way in.

use std::{fmt, io::Read};

use ndspace_arena::Result;
use ndspace_array::{Array, DType, Device, Element, bail, bf16, f16, raw::Shape};

use crate::{Place, source::read_error};

/// Bytes pass through a buffer that stays in the cache, so no array exists twice.
pub(crate) const CHUNK_BYTES: usize = 128 << 10;

/// An element type in a file. Files know more of them than arrays do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Stored {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Stored {
    /// The size of one element in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// The type that an array of `dtype` is written as.
    pub(crate) fn of(dtype: DType) -> Result<Self> {
        Ok(match dtype {
            DType::Bool => Self::Bool,
            DType::U8 => Self::U8,
            DType::I32 => Self::I32,
            DType::U32 => Self::U32,
            DType::I64 => Self::I64,
            DType::F16 => Self::F16,
            DType::BF16 => Self::Bf16,
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            _ => bail!(Argument, "{dtype} has no form in files"),
        })
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What a file says about one array.
#[derive(Clone, Debug)]
pub struct Info {
    shape: Vec<usize>,
    stored: Stored,
    bytes: u64,
    pub(crate) big_endian: bool,
    pub(crate) column_major: bool,
}

impl Info {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The element type.
    pub fn stored(&self) -> Stored {
        self.stored
    }

    /// A little-endian, row-major array.
    pub(crate) fn new(stored: Stored, shape: &[usize]) -> Result<Self> {
        let elements = match Shape::new("the header is refused", shape) {
            Ok(shape) => shape.size() as u64,
            Err(error) => bail!(Format, "{:.300}", error.to_string()),
        };
        let Some(bytes) = elements.checked_mul(stored.size() as u64) else {
            bail!(
                Format,
                "shape {shape:?} of {stored} needs more bytes than can be addressed"
            );
        };
        Ok(Self {
            shape: shape.into(),
            stored,
            bytes,
            big_endian: false,
            column_major: false,
        })
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Reads the elements. The caller has checked that the file holds as many bytes as they need.
    pub(crate) fn read<'s, T: Element>(
        &self,
        data: &mut dyn Read,
        place: &Place<'s>,
    ) -> Result<Array<'s, T>> {
        let (from, to) = (self.stored, Stored::of(T::DTYPE)?);
        if from.is_float() && !to.is_float() || to == Stored::Bool && from != to {
            bail!(
                Argument,
                "it holds {from}, which cannot be read as {to}; read it as f32 or f64 and `cast` it"
            );
        }
        if !self.column_major {
            return place.fill(&self.shape, &mut |out| self.decode(data, out));
        }
        let reversed: Vec<_> = self.shape.iter().rev().copied().collect();
        let columns =
            Place::from(&Device::cpu()).fill(&reversed, &mut |out| self.decode(data, out))?;
        place.fill(&self.shape, &mut |out| {
            let rows = columns.t();
            out.iter_mut().zip(rows.iter()?).for_each(|(o, v)| *o = v);
            Ok(())
        })
    }

    fn decode<T: Element>(&self, data: &mut dyn Read, out: &mut [T]) -> Result<()> {
        let size = self.stored.size();
        let mut buffer = vec![0; out.len().saturating_mul(size).min(CHUNK_BYTES)];
        for out in out.chunks_mut(CHUNK_BYTES / size) {
            let bytes = &mut buffer[..out.len() * size];
            data.read_exact(bytes).map_err(read_error)?;
            if self.big_endian {
                bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            convert(self.stored, bytes, out)?;
        }
        Ok(())
    }
}

fn convert<T: Element>(stored: Stored, bytes: &[u8], out: &mut [T]) -> Result<()> {
    match stored {
        Stored::Bool => integers(bytes, out, |[byte]| byte != 0)?,
        Stored::U8 => integers(bytes, out, u8::from_le_bytes)?,
        Stored::I8 => integers(bytes, out, i8::from_le_bytes)?,
        Stored::U16 => integers(bytes, out, u16::from_le_bytes)?,
        Stored::I16 => integers(bytes, out, i16::from_le_bytes)?,
        Stored::U32 => integers(bytes, out, u32::from_le_bytes)?,
        Stored::I32 => integers(bytes, out, i32::from_le_bytes)?,
        Stored::U64 => integers(bytes, out, u64::from_le_bytes)?,
        Stored::I64 => integers(bytes, out, i64::from_le_bytes)?,
        Stored::F16 => floats(bytes, out, f16::from_le_bytes),
        Stored::Bf16 => floats(bytes, out, bf16::from_le_bytes),
        Stored::F32 => floats(bytes, out, f32::from_le_bytes),
        Stored::F64 => floats(bytes, out, f64::from_le_bytes),
    }
    Ok(())
}

fn floats<const N: usize, F: Element, T: Element>(
    bytes: &[u8],
    out: &mut [T],
    parse: impl Fn([u8; N]) -> F,
) {
    for (out, bytes) in out.iter_mut().zip(bytes.as_chunks().0) {
        *out = parse(*bytes).cast();
    }
}

fn integers<const N: usize, I: Into<i128>, T: Element>(
    bytes: &[u8],
    out: &mut [T],
    parse: impl Fn([u8; N]) -> I,
) -> Result<()> {
    let to_float = Stored::of(T::DTYPE)?.is_float();
    for (out, bytes) in out.iter_mut().zip(bytes.as_chunks().0) {
        let value: i128 = parse(*bytes).into();
        *out = match i64::try_from(value) {
            Ok(value) if to_float || value.cast::<T>().cast::<i64>() == value => value.cast(),
            _ if to_float => T::from_f64(value as f64),
            _ => bail!(
                Argument,
                "it holds {value}, which does not fit {}; read it as a wider type",
                T::DTYPE
            ),
        };
    }
    Ok(())
}
