//! A model's folder, and the index that tells which of its shards holds each array.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use ndspace_arena::Result;
use ndspace_array::bail;
use serde_json::Value;

use crate::{
    read_text,
    source::{quoted, within},
};

/// What Hugging Face calls a model's weights, best first. The pickles are there to be named in an error.
const WEIGHTS: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];

pub(super) fn weights_in(folder: &Path) -> Result<PathBuf> {
    let mut files = WEIGHTS.iter().map(|name| folder.join(name));
    // A link whose target is gone counts, so that the error names it.
    match files.find(|file| file.symlink_metadata().is_ok()) {
        Some(file) => Ok(file),
        None => bail!(
            Io,
            "{}: this is a folder without {} or {}; name a file",
            folder.display(),
            WEIGHTS[0],
            WEIGHTS[1]
        ),
    }
}

pub(super) struct Index {
    /// The names of the arrays in each shard.
    pub(super) shards: BTreeMap<PathBuf, Vec<String>>,
    pub(super) metadata: BTreeMap<String, String>,
}

impl Index {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        within(&path.display().to_string(), || Self::parse(&text, path))
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let index: Value = match serde_json::from_str(text) {
            Ok(index) => index,
            Err(cause) => bail!(Format, "the index is not valid JSON: {cause}"),
        };
        let Some(map) = index["weight_map"].as_object() else {
            bail!(
                Format,
                "this is no index of shards: it has no \"weight_map\""
            );
        };
        let mut shards = BTreeMap::<_, Vec<_>>::new();
        for (array, shard) in map {
            let Some(shard) = shard.as_str().filter(|shard| !shard.is_empty()) else {
                bail!(Format, "the index names no file for {}", quoted(array));
            };
            if !stays_inside(shard) {
                bail!(
                    Format,
                    "the shard {} of {} is outside the index's folder; name it without `..` or a root",
                    quoted(shard),
                    quoted(array)
                );
            }
            let arrays = shards.entry(path.with_file_name(shard)).or_default();
            arrays.push(array.clone());
        }
        let entries = index["metadata"].as_object().into_iter().flatten();
        let text = |(key, value): (&String, &Value)| Some((key.clone(), value.as_str()?.into()));
        Ok(Self {
            shards,
            metadata: entries.filter_map(text).collect(),
        })
    }
}

/// Judged by the text, and alike on every system. Links are followed later, because Hugging Face's
/// cache makes each file of a folder a link to a place outside it.
fn stays_inside(shard: &str) -> bool {
    let goes_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    !shard.contains(['\\', ':']) && Path::new(shard).components().all(goes_down)
}
