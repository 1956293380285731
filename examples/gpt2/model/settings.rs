//! A folder's `config.json`.

use std::path::{Path, PathBuf};

use ndspace::{files::read_text, prelude::*};
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Settings {
    pub vocabulary: usize,
    pub context: usize,
    pub width: usize,
    pub inner: usize,
    pub blocks: usize,
    pub heads: usize,
    pub eps: f64,
    pub end_of_text: Option<u64>,
}

impl Settings {
    pub fn read(folder: &Path) -> Result<Self> {
        let json = Json::read(folder.join("config.json"))?;
        json.require([
            ("model_type", "gpt2".into()),
            ("activation_function", "gelu_new".into()),
            ("scale_attn_weights", true.into()),
            ("scale_attn_by_inverse_layer_idx", false.into()),
            ("tie_word_embeddings", true.into()),
        ])?;
        let (width, heads) = (json.count("n_embd")?, json.count("n_head")?);
        if width % heads != 0 {
            return Err(json.error(format!("{heads} heads do not fit a width of {width}")));
        }
        Ok(Self {
            vocabulary: json.count("vocab_size")?,
            context: json.count("n_positions")?,
            width,
            inner: json.count("n_inner").unwrap_or(4 * width),
            blocks: json.count("n_layer")?,
            heads,
            eps: json.value["layer_norm_epsilon"].as_f64().unwrap_or(1e-5),
            end_of_text: json.value["eos_token_id"].as_u64(),
        })
    }
}

/// A file of settings, which its errors name.
pub struct Json {
    path: PathBuf,
    pub value: Value,
}

impl Json {
    pub fn read(path: PathBuf) -> Result<Self> {
        let value = Value::Null;
        let empty = Self { path, value };
        match serde_json::from_str(&read_text(&empty.path)?) {
            Ok(value) => Ok(Self { value, ..empty }),
            Err(cause) => Err(empty.error(cause.to_string())),
        }
    }

    pub fn count(&self, key: &str) -> Result<usize> {
        let count = self.value[key]
            .as_u64()
            .filter(|n| (1..1 << 24).contains(n));
        let wrong = || self.error(format!("`{key}` is missing or no count; is this GPT-2?"));
        count.map(|count| count as usize).ok_or_else(wrong)
    }

    /// Checks that each key has its value, if it is there at all.
    pub fn require<const N: usize>(&self, supported: [(&str, Value); N]) -> Result<()> {
        for (key, value) in supported {
            if let Some(found) = self.value.get(key).filter(|found| **found != value) {
                return Err(
                    self.error(format!("`{key}` is {found}, and only {value} is supported"))
                );
            }
        }
        Ok(())
    }

    pub fn error(&self, cause: String) -> Error {
        Error::new(
            ErrorKind::Format,
            format!("{}: {cause}", self.path.display()),
        )
    }
}
