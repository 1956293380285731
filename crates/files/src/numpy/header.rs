//! The header of a `.npy` file: a Python dictionary with three known keys.
//!
//! It is parsed without recursion and without a general Python parser, so that time and memory stay
//! small whatever the file claims.

use std::io::Read;

use ndspace_arena::Result;
use ndspace_array::{AnyArray, bail};

use crate::{
    Info, Stored,
    source::{quoted, read_bytes, read_error},
};

const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// All that version 1 can hold. Only record types, which are refused, need more.
const MAX_BYTES: u32 = u16::MAX as u32;

const TYPES: [(&str, Stored); 12] = [
    ("b1", Stored::Bool),
    ("u1", Stored::U8),
    ("i1", Stored::I8),
    ("u2", Stored::U16),
    ("i2", Stored::I16),
    ("u4", Stored::U32),
    ("i4", Stored::I32),
    ("u8", Stored::U64),
    ("i8", Stored::I64),
    ("f2", Stored::F16),
    ("f4", Stored::F32),
    ("f8", Stored::F64),
];

/// What the header says, and how many bytes it took.
pub(super) fn read(stream: &mut dyn Read) -> Result<(Info, u64)> {
    let [magic @ .., major, minor] = read_bytes::<8>(stream)?;
    if magic.starts_with(b"PK") {
        bail!(Format, "this is a zip archive, not a .npy file; use `Npz`");
    } else if magic != *MAGIC {
        let start = magic.escape_ascii();
        bail!(
            Format,
            "this is not a .npy file: it starts with \"{start}\""
        );
    }
    let (len, prefix) = match (major, minor) {
        (1, 0) => (u16::from_le_bytes(read_bytes(stream)?).into(), 10),
        (2 | 3, 0) => (u32::from_le_bytes(read_bytes(stream)?), 12),
        _ => bail!(
            Format,
            "it has .npy version {major}.{minor}, and this release reads 1.0 to 3.0"
        ),
    };
    if len > MAX_BYTES {
        bail!(
            Format,
            "its header claims {len} bytes, and the limit is {MAX_BYTES}"
        );
    }
    let mut text = vec![0; len as usize];
    stream.read_exact(&mut text).map_err(read_error)?;
    let text = String::from_utf8_lossy(&text);
    let Some((descr, column_major, shape)) = Tokens(&text).dictionary() else {
        bail!(
            Format,
            "the .npy header is invalid: {}",
            quoted(text.trim())
        );
    };
    let mut info = Info::new(stored(descr)?, &shape)?;
    info.big_endian = descr.starts_with('>');
    info.column_major = column_major;
    Ok((info, prefix + u64::from(len)))
}

fn stored(descr: &str) -> Result<Stored> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    if let Some(&(_, stored)) = TYPES.iter().find(|(known, _)| *known == code) {
        return Ok(stored);
    }
    let content = match code.chars().next() {
        Some('O') => "pickled Python objects, which are never loaded",
        Some('[' | 'V') => "records",
        Some('U' | 'S') => "text",
        Some('M' | 'm') => "dates or durations",
        Some('c') => "complex numbers",
        _ => &format!("the unknown type {}", quoted(descr)),
    };
    bail!(
        Format,
        "it holds {content}; save plain numbers, as with `array.astype('float32')`"
    )
}

/// The text that is still to be parsed.
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    fn dictionary(mut self) -> Option<(&'a str, bool, Vec<usize>)> {
        let (mut descr, mut column_major, mut shape) = (None, None, None);
        self.expect("{")?;
        while self.expect("}").is_none() {
            let key = self.string()?;
            self.expect(":")?;
            match key {
                // A list of fields is refused, so the rest does not matter.
                "descr" if self.expect("[").is_some() => return Some(("[", false, Vec::new())),
                "descr" => descr = Some(self.string()?),
                "fortran_order" => column_major = Some(self.boolean()?),
                "shape" => shape = Some(self.tuple()?),
                _ => return None,
            }
            self.expect(",");
        }
        self.0
            .trim()
            .is_empty()
            .then_some((descr?, column_major?, shape?))
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn string(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|q| self.expect(q).is_some())?;
        let (text, rest) = self.0.split_once(quote)?;
        self.0 = rest;
        Some(text)
    }

    fn boolean(&mut self) -> Option<bool> {
        let yes = self.expect("True").map(|()| true);
        yes.or_else(|| self.expect("False").map(|()| false))
    }

    fn tuple(&mut self) -> Option<Vec<usize>> {
        self.expect("(")?;
        let (items, rest) = self.0.split_once(')')?;
        self.0 = rest;
        // Python 2 wrote long integers with an `L`.
        let length = |item: &str| item.trim().trim_end_matches('L').parse().ok();
        // NumPy allows 64 axes.
        let lengths = items.trim().split_terminator(',').map(length);
        lengths
            .collect::<Option<Vec<_>>>()
            .filter(|all| all.len() <= 64)
    }
}

/// The version 1.0 header of `array`.
pub(super) fn of(array: &AnyArray<'_>) -> Result<Vec<u8>> {
    let stored = Stored::of(array.dtype())?;
    let Some((code, _)) = TYPES.iter().find(|(_, known)| *known == stored) else {
        bail!(
            Argument,
            "NumPy has no {stored}; `cast` the array to f32, which is exact, or save it as safetensors"
        );
    };
    let order = if stored.size() == 1 { '|' } else { '<' };
    let shape: String = array.shape().iter().map(|n| format!("{n}, ")).collect();
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64 bytes, after a newline.
    let width = (10 + text.len() + 1).next_multiple_of(64) - 10 - 1;
    let text = format!("{text:width$}\n");
    let len = (text.len() as u16).to_le_bytes();
    Ok([&MAGIC[..], &[1, 0], &len, text.as_bytes()].concat())
}
