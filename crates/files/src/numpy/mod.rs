//! NumPy's `.npy`, which holds one array, and `.npz`, a zip archive of those.

mod header;
mod npz;

use std::{io::Write, path::Path};

use ndspace_arena::Result;
use ndspace_array::{AnyArray, Array, Element};
pub use npz::Npz;

use crate::{
    Place, Source, atomic,
    encode::{write_elements, write_error},
    source::expect_bytes,
};

/// Reads a `.npy` file as `T`, [converting](crate#conversions) it if need be.
///
/// The result is row-major whatever the file's order. Arrays of objects, text, dates, records or
/// complex numbers are refused.
///
/// ```
/// # use {ndspace_arena::*, ndspace_array::*};
/// # mod ndspace { pub use ndspace_files as files; }
/// use ndspace::files::{read_npy, save_npy};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("file");
/// save_npy(&path, &Array::full([2], 0.5f64)?)?;
/// let x: Array<f32> = read_npy(&path, &Device::cpu())?;
/// assert_eq!(x.to_vec()?, [0.5, 0.5]);
/// # Ok::<(), Error>(())
/// ```
pub fn read_npy<'s, T: Element>(
    file: impl Into<Source>,
    to: impl Into<Place<'s>>,
) -> Result<Array<'s, T>> {
    file.into().parse(|mut stream, len| {
        let (info, header_bytes) = header::read(&mut stream)?;
        expect_bytes(info.bytes(), len.saturating_sub(header_bytes))?;
        info.read(&mut stream, &to.into())
    })
}

/// Writes `array` as a `.npy` file, [atomically](crate#saving).
pub fn save_npy<T: Element>(file: impl AsRef<Path>, array: &Array<'_, T>) -> Result<()> {
    atomic::replace(file.as_ref(), |out| write(&array.clone().into(), out))
}

fn write(array: &AnyArray<'_>, out: &mut dyn Write) -> Result<()> {
    out.write_all(&header::of(array)?).map_err(write_error)?;
    write_elements(array, out)
}
