//! IDX, the format of MNIST: two zero bytes, a type, a rank, big-endian lengths, then the data.

use std::io::{BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use ndspace_arena::Result;
use ndspace_array::{Array, Element, bail};

use crate::{
    Info, Place, Source, Stored,
    source::{INFLATE_LIMIT, expect_bytes, inflate, read_bytes, read_error},
};

/// Reads an IDX file, gzipped or not. A gzipped one may inflate to 4 GiB.
pub fn read_idx<'s, T: Element>(
    file: impl Into<Source>,
    to: impl Into<Place<'s>>,
) -> Result<Array<'s, T>> {
    Ok(read(file.into(), &to.into())?.0)
}

pub(crate) fn read<'s, T: Element>(
    source: Source,
    place: &Place<'s>,
) -> Result<(Array<'s, T>, Stored)> {
    source.parse(|stream, len| {
        let mut stream = BufReader::new(stream);
        // Browsers unpack a download and keep its name, so only the content tells.
        if stream
            .fill_buf()
            .map_err(read_error)?
            .starts_with(b"\x1f\x8b")
        {
            let mut stream = MultiGzDecoder::new(stream);
            let info = header(&mut stream)?;
            let data = inflate(&mut stream, info.bytes(), INFLATE_LIMIT)?;
            Ok((info.read(&mut data.as_slice(), place)?, info.stored()))
        } else {
            let info = header(&mut stream)?;
            let header_bytes = 4 + 4 * info.shape().len() as u64;
            expect_bytes(info.bytes(), len.saturating_sub(header_bytes))?;
            Ok((info.read(&mut stream, place)?, info.stored()))
        }
    })
}

fn header(stream: &mut dyn Read) -> Result<Info> {
    let magic = read_bytes(stream)?;
    let stored = match magic {
        [0, 0, 0x08, _] => Stored::U8,
        [0, 0, 0x09, _] => Stored::I8,
        [0, 0, 0x0b, _] => Stored::I16,
        [0, 0, 0x0c, _] => Stored::I32,
        [0, 0, 0x0d, _] => Stored::F32,
        [0, 0, 0x0e, _] => Stored::F64,
        _ => bail!(
            Format,
            "this is not an IDX file: it starts with \"{}\"",
            magic.escape_ascii()
        ),
    };
    let shape = (0..magic[3])
        .map(|_| Ok(u32::from_be_bytes(read_bytes(stream)?) as usize))
        .collect::<Result<Vec<_>>>()?;
    let mut info = Info::new(stored, &shape)?;
    info.big_endian = true;
    Ok(info)
}
