//! The ids to train on, from a text or a `.npy` file.

use std::path::Path;

use ndspace::{
    checkpoint::Progress,
    files::{read_npy, read_text},
    prelude::*,
};

use super::flags::Flags;
use crate::{model::settings::Settings, tokenizer::Tokenizer};

/// The tokens in a row of a text, unless the model's context is shorter.
const TEXT_CONTEXT: usize = 128;

/// Rows of `context + 1` ids, which are taken in order and start again after the last.
pub struct Rows {
    ids: Vec<u32>,
    context: usize,
    /// From the start of a row to that of the next. In a text, a row's last id starts the next.
    stride: usize,
    next: usize,
}

impl Rows {
    pub fn read(flags: &Flags, settings: &Settings) -> Result<Self> {
        match (&flags.text, &flags.tokens) {
            (Some(file), _) => Self::of_text(file, flags, settings),
            (_, Some(file)) => Self::of_tokens(file, flags.batch, settings),
            _ => unreachable!("the command line asks for one of them"),
        }
    }

    fn of_text(file: &Path, flags: &Flags, settings: &Settings) -> Result<Self> {
        let ids = Tokenizer::load(flags.base())?.encode(&read_text(file)?)?;
        let (batch, context) = (flags.batch, TEXT_CONTEXT.min(settings.context));
        let rows = Self {
            ids,
            context,
            stride: context,
            next: 0,
        };
        if rows.len() < batch {
            let (found, needed) = (rows.ids.len(), batch as u128 * context as u128 + 1);
            return Err(refusal(
                file,
                format!(
                    "the text has {found} tokens, and one batch of {batch} × {context} needs {needed}; \
                 add text or lower --batch"
                ),
            ));
        }
        match rows
            .ids
            .iter()
            .find(|&&id| id as usize >= settings.vocabulary)
        {
            Some(id) => Err(refusal(
                file,
                format!(
                    "vocab.json gives the id {id}, but the model's vocabulary has {} ids",
                    settings.vocabulary
                ),
            )),
            None => Ok(rows),
        }
    }

    fn of_tokens(file: &Path, batch: usize, settings: &Settings) -> Result<Self> {
        let table: Array<i64> = read_npy(file, &Device::cpu()).map_err(|error| {
            // The library's remedy is for a program, and not for the user of this one.
            match error.to_string().split_once(", which cannot be read as") {
                Some((cause, _)) => {
                    Error::new(error.kind(), format!("{cause}; save the ids as integers"))
                }
                None => error,
            }
        })?;
        let (most, vocabulary) = (settings.context, settings.vocabulary);
        let &[rows, stride @ (2..)] = table.shape() else {
            let shape = table.shape();
            return Err(refusal(
                file,
                format!("its shape is {shape:?}, not [rows, context + 1]"),
            ));
        };
        if stride > most + 1 {
            return Err(refusal(
                file,
                format!(
                    "a row has {stride} ids, but the model's context of {most} allows {}",
                    most + 1
                ),
            ));
        } else if rows < batch {
            return Err(refusal(
                file,
                format!(
                    "it has {rows} rows, and one batch needs {batch}; add rows or lower --batch"
                ),
            ));
        }
        let ids = table.as_slice()?;
        if let Some(at) = ids
            .iter()
            .position(|id| !(0..vocabulary as i64).contains(id))
        {
            let (id, row, column) = (ids[at], at / stride, at % stride);
            return Err(refusal(
                file,
                format!(
                    "the id {id} at [{row}, {column}] is outside the model's vocabulary of {vocabulary} ids"
                ),
            ));
        }
        let ids = ids.iter().map(|&id| id as u32).collect();
        Ok(Self {
            ids,
            context: stride - 1,
            stride,
            next: 0,
        })
    }

    pub fn len(&self) -> usize {
        let after_first = self.ids.len().checked_sub(self.context + 1);
        after_first.map_or(0, |ids| ids / self.stride + 1)
    }

    pub fn context(&self) -> usize {
        self.context
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.ids)
    }

    /// An id of the next batch.
    pub fn id(&self, row: usize, at: usize) -> u32 {
        self.ids[(self.next + row) % self.len() * self.stride + at]
    }

    pub fn advance(&mut self, rows: usize) {
        self.next = (self.next + rows) % self.len();
    }

    /// Adds what [`resume`](Self::resume) needs.
    pub fn noted_in(&self, progress: Progress) -> Progress {
        progress
            .note("data.row", self.next)
            .note("data.digest", self.digest())
    }

    /// Goes on where a saved run stopped, and tells whether that had the same data.
    pub fn resume(&mut self, saved: &Progress) -> bool {
        let same = saved.notes.get("data.digest") == Some(&self.digest());
        let row = saved
            .notes
            .get("data.row")
            .and_then(|row| row.parse::<usize>().ok());
        self.next = row.filter(|_| same).unwrap_or(0) % self.len();
        same
    }

    /// FNV-1a over whole ids, which unlike the standard hasher is the same in every release.
    fn digest(&self) -> String {
        let add = |hash: u64, &id: &u32| (hash ^ u64::from(id)).wrapping_mul(0x100_0000_01b3);
        format!("{:016x}", self.ids.iter().fold(0xcbf2_9ce4_8422_2325, add))
    }
}

fn refusal(file: &Path, cause: String) -> Error {
    Error::new(ErrorKind::Argument, format!("{}: {cause}", file.display()))
}
