//! Elements on their way out: little-endian and row-major, whatever the array's layout and device.

use std::io::{self, Write};

use ndspace_arena::{Error, ErrorKind, Result};
use ndspace_array::{AnyArray, Array, DType, Device, Element, bail, bf16, f16};

use crate::{source::quoted, stored::CHUNK_BYTES};

pub(crate) fn write_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot write: {error}"))
}

/// Collects what a caller wants saved, sorted by name.
pub(crate) fn named<'s, N: Into<String>, A: Into<AnyArray<'s>>>(
    arrays: impl IntoIterator<Item = (N, A)>,
) -> Result<Vec<(String, AnyArray<'s>)>> {
    let owned = |(name, array): (N, A)| (name.into(), array.into());
    let mut arrays: Vec<_> = arrays.into_iter().map(owned).collect();
    arrays.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    if let Some(pair) = arrays.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        bail!(Argument, "two arrays are named {}", quoted(&pair[0].0));
    }
    Ok(arrays)
}

pub(crate) fn write_elements(array: &AnyArray<'_>, out: &mut dyn Write) -> Result<()> {
    let array = array.clone();
    match array.dtype() {
        DType::Bool => write(&array.downcast()?, out, |value: bool| [value.into()]),
        DType::U8 => write(&array.downcast()?, out, u8::to_le_bytes),
        DType::I32 => write(&array.downcast()?, out, i32::to_le_bytes),
        DType::U32 => write(&array.downcast()?, out, u32::to_le_bytes),
        DType::I64 => write(&array.downcast()?, out, i64::to_le_bytes),
        DType::F16 => write(&array.downcast()?, out, f16::to_le_bytes),
        DType::BF16 => write(&array.downcast()?, out, bf16::to_le_bytes),
        DType::F32 => write(&array.downcast()?, out, f32::to_le_bytes),
        DType::F64 => write(&array.downcast()?, out, f64::to_le_bytes),
        other => bail!(Argument, "{other} has no form in files"),
    }
}

fn write<const N: usize, T: Element>(
    array: &Array<'_, T>,
    out: &mut dyn Write,
    to_bytes: impl Fn(T) -> [u8; N] + Copy,
) -> Result<()> {
    let downloaded;
    let values = if array.device() != Device::cpu() {
        downloaded = array.to_vec()?;
        &downloaded
    } else if array.is_contiguous() {
        array.as_slice()?
    } else {
        return write_chunks(array.iter()?.map(to_bytes), out);
    };
    write_chunks(values.iter().copied().map(to_bytes), out)
}

fn write_chunks<const N: usize>(
    mut elements: impl Iterator<Item = [u8; N]>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut chunk = Vec::new();
    loop {
        chunk.clear();
        chunk.extend(elements.by_ref().take(CHUNK_BYTES / N));
        if chunk.is_empty() {
            return Ok(());
        }
        out.write_all(chunk.as_flattened()).map_err(write_error)?;
    }
}
