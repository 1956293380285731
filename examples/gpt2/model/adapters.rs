//! LoRA on every `Linear` of GPT-2, in a folder as Python's `peft` has it.

use std::path::{Path, PathBuf};

use ndspace::{checkpoint::LoadOptions, files::Safetensors, nn::Adapters, prelude::*};
use serde_json::{Value, json};

use super::{Gpt2, settings::Json};

pub const SETTINGS: &str = "adapter_config.json";
pub const WEIGHTS: &str = "adapter_model.safetensors";
const PREFIX: &str = "base_model.model.transformer.";

pub struct Lora {
    /// The folder of the model that the adapters are for.
    pub base: PathBuf,
    pub rank: usize,
    pub alpha: f64,
}

impl Lora {
    /// The settings of the adapters in `folder`, if it holds any.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        if !folder.join(SETTINGS).exists() {
            return Ok(None);
        }
        let json = Json::read(folder.join(SETTINGS))?;
        json.require([("use_rslora", false.into()), ("alpha_pattern", json!({}))])?;
        let base = &json.value["base_model_name_or_path"];
        let Some(base) = base
            .as_str()
            .map(PathBuf::from)
            .filter(|base| base.is_dir())
        else {
            return Err(json.error(format!(
                "`base_model_name_or_path` is {base}, which is no folder; set it to the model's"
            )));
        };
        let rank = json.count("r")?;
        let alpha = json.value["lora_alpha"].as_f64().unwrap_or(8.0);
        Ok(Some(Self { base, rank, alpha }))
    }

    /// The content of [`SETTINGS`].
    pub fn json(&self) -> Value {
        json!({
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": self.base.to_string_lossy(),
            "r": self.rank,
            "lora_alpha": self.alpha,
            "target_modules": ["c_attn", "c_proj", "c_fc"],
            "fan_in_fan_out": true,
        })
    }
}

impl Gpt2 {
    pub fn add_adapters(&mut self, lora: &Lora, init: &mut Init) -> Result<()> {
        let layers = (self.blocks.iter_mut()).flat_map(|b| {
            [
                &mut b.qkv,
                &mut b.attention_out,
                &mut b.mlp_in,
                &mut b.mlp_out,
            ]
        });
        for layer in layers {
            layer.add_lora(lora.rank, lora.alpha, init)?;
        }
        Ok(())
    }

    pub fn load_adapters(&mut self, folder: &Path) -> Result<()> {
        let options = LoadOptions::new().strip_prefix(PREFIX);
        options
            .load(folder.join(WEIGHTS), &mut Adapters::of(self)?)
            .map(drop)
    }

    pub fn save_adapters(&mut self, folder: &Path) -> Result<()> {
        let mut arrays = Vec::new();
        Adapters::of(self)?.visit(Name::ROOT, &mut |name, param| {
            arrays.push((format!("{PREFIX}{name}"), param.stored()));
        });
        Safetensors::save(folder.join(WEIGHTS), arrays)
    }
}
