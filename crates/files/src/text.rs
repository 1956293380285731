//! From bytes in any common encoding to text with `\n` line ends.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use ndspace_arena::Result;
use ndspace_array::bail;

use crate::source::{Source, read_error};

const MAX_BYTES: u64 = 1 << 30;

/// Reads a text file of at most 1 GiB in UTF-8, UTF-16 or Latin-1. Line ends become `\n`, and
/// byte-order marks go.
pub fn read_text(file: impl Into<Source>) -> Result<String> {
    file.into().parse(|mut stream, len| {
        if len > MAX_BYTES {
            bail!(
                Format,
                "it has {len} bytes, and the limit for text is {MAX_BYTES}"
            );
        }
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).map_err(read_error)?;
        decode(bytes)
    })
}

pub(crate) fn decode(bytes: Vec<u8>) -> Result<String> {
    let zeros_at = |parity: usize| {
        let bytes = bytes.iter().take(400).skip(parity).step_by(2);
        bytes.clone().filter(|&&byte| byte == 0).count() * 2 > bytes.count()
    };
    let mut text = match bytes.as_slice() {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            bail!(
                Format,
                "this is a workbook or an archive; save it as plain text or CSV"
            )
        }
        [0x1f, 0x8b, ..] => bail!(Format, "this file is gzipped; unpack it first"),
        [0xff, 0xfe, ..] => utf16(&bytes, UTF_16LE)?,
        [0xfe, 0xff, ..] => utf16(&bytes, UTF_16BE)?,
        _ if zeros_at(1) => utf16(&bytes, UTF_16LE)?,
        _ if zeros_at(0) => utf16(&bytes, UTF_16BE)?,
        _ => String::from_utf8(bytes).unwrap_or_else(|error| mixed(error.as_bytes())),
    };
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    // Joined files carry byte-order marks past the start, and DOS ended a file with Ctrl-Z.
    let invisible = ['\u{feff}', '\u{200b}', '\u{1a}'];
    if text.contains(invisible) {
        text = text.replace(invisible, "");
    }
    if text.contains('\0') {
        bail!(
            Format,
            "this is not text in UTF-8, UTF-16 or Latin-1: it holds zero bytes"
        );
    }
    Ok(text)
}

fn utf16(bytes: &[u8], encoding: &'static Encoding) -> Result<String> {
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        Some(text) => Ok(text.into()),
        None => bail!(
            Format,
            "it starts as UTF-16 text, but is truncated or damaged"
        ),
    }
}

/// UTF-8 where it is valid, and Latin-1 elsewhere, as in a file that several programs added to.
fn mixed(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text += &WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0;
    }
    text
}
