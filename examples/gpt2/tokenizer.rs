//! GPT-2's byte-level pair encoding, from a folder's `vocab.json` and `merges.txt`.

use std::{collections::HashMap, path::Path};

use ndspace::{files::read_text, prelude::*};
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

const END_OF_TEXT: &str = "<|endoftext|>";

pub struct Tokenizer {
    ids: HashMap<Vec<u8>, u32>,
    bytes: HashMap<u32, Vec<u8>>,
    /// Lower ranks merge first.
    ranks: HashMap<[Vec<u8>; 2], usize>,
}

impl Tokenizer {
    pub fn load(folder: &Path) -> Result<Self> {
        // The files spell printable bytes as themselves, and the others as U+0100 onwards.
        let (plain, shifted): (Vec<u8>, Vec<u8>) =
            (0..=255).partition(|b| matches!(b, 33..=126 | 161..=172 | 174..));
        let byte_of: HashMap<char, u8> = plain
            .into_iter()
            .map(|b| (b.into(), b))
            .chain(('\u{100}'..).zip(shifted))
            .collect();
        let unspell =
            |token: &str| Vec::from_iter(token.chars().filter_map(|c| byte_of.get(&c).copied()));

        let path = folder.join("vocab.json");
        let vocabulary: HashMap<String, u32> =
            serde_json::from_str(&read_text(&path)?).map_err(|error| {
                Error::new(ErrorKind::Format, format!("{}: {error}", path.display()))
            })?;
        let merges = read_text(folder.join("merges.txt"))?;
        let merges = merges
            .lines()
            .filter(|line| !line.starts_with("#version"))
            .filter_map(|line| line.split_once(' '));
        Ok(Self {
            ids: vocabulary
                .iter()
                .map(|(token, &id)| (unspell(token), id))
                .collect(),
            bytes: vocabulary
                .iter()
                .map(|(token, &id)| (id, unspell(token)))
                .collect(),
            ranks: merges
                .map(|(a, b)| [unspell(a), unspell(b)])
                .zip(0..)
                .collect(),
        })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        for (n, mut rest) in text.split(END_OF_TEXT).enumerate() {
            if n > 0 {
                ids.push(self.id(END_OF_TEXT.as_bytes())?);
            }
            while !rest.is_empty() {
                let word;
                (word, rest) = rest.split_at(word_len(rest));
                for token in self.merge(word) {
                    ids.push(self.id(&token)?);
                }
            }
        }
        Ok(ids)
    }

    /// A token's bytes, which may be a part of a character.
    pub fn decode(&self, id: u32) -> &[u8] {
        self.bytes
            .get(&id)
            .map_or("\u{fffd}".as_bytes(), Vec::as_slice)
    }

    fn id(&self, token: &[u8]) -> Result<u32> {
        self.ids.get(token).copied().ok_or_else(|| {
            let token = String::from_utf8_lossy(token);
            Error::new(
                ErrorKind::Format,
                format!("vocab.json lacks the token {token:?}"),
            )
        })
    }

    fn merge(&self, word: &str) -> Vec<Vec<u8>> {
        let mut parts: Vec<_> = word.bytes().map(|byte| vec![byte]).collect();
        let rank = |pair: &[Vec<u8>]| self.ranks.get(<&[_; 2]>::try_from(pair).ok()?).copied();
        while let Some((_, at)) = parts
            .windows(2)
            .zip(0..)
            .filter_map(|(pair, at)| Some((rank(pair)?, at)))
            .min()
        {
            let second = parts.remove(at + 1);
            parts[at].extend(second);
        }
        parts
    }
}

#[derive(PartialEq)]
enum Class {
    Letter,
    Number,
    Space,
    Other,
}

fn class(c: char) -> Class {
    match c.general_category_group() {
        GeneralCategoryGroup::Letter => Class::Letter,
        GeneralCategoryGroup::Number => Class::Number,
        _ if c.is_whitespace() => Class::Space,
        _ => Class::Other,
    }
}

/// The length of the first word: a contraction, a run of one class with the blank before it, or
/// white space up to the last character before the next word.
fn word_len(text: &str) -> usize {
    if let Some(contraction) = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d"]
        .iter()
        .find(|c| text.starts_with(**c))
    {
        return contraction.len();
    }
    let start = usize::from(
        text.strip_prefix(' ')
            .is_some_and(|rest| rest.starts_with(|c| class(c) != Class::Space)),
    );
    let kind = text[start..].chars().next().map(class);
    let end = text[start..]
        .find(|c| Some(class(c)) != kind)
        .map_or(text.len(), |len| start + len);
    match text[..end].char_indices().next_back() {
        Some((last, _)) if kind == Some(Class::Space) && last > 0 && end < text.len() => last,
        _ => end,
    }
}
