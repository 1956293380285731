//! Writes a file whole or not at all, and puts its name into any error.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use ndspace_arena::{Result, raw::Draft};

use crate::{encode::write_error, source::within};

pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    within(&path.display().to_string(), || {
        let draft = Draft::of(path).map_err(write_error)?;
        let mut out = BufWriter::new(draft.file());
        write(&mut out)?;
        out.flush().map_err(write_error)?;
        drop(out);
        draft.publish().map_err(write_error)
    })
}
