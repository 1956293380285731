//! The folder of `--save`: a checkpoint, and beside it a model or adapters as Hugging Face has them.

use std::{fs, io, path::Path};

use ndspace::{checkpoint::save_model, prelude::*};

use super::{data::Rows, flags::Flags, output::note, trainer::Trainer};
use crate::model::adapters;

pub const CHECKPOINT: &str = "checkpoint.safetensors";
const WEIGHTS: &str = "model.safetensors";
/// What a model needs beside its weights.
const COPIED: [&str; 5] = [
    "config.json",
    "vocab.json",
    "merges.txt",
    "tokenizer.json",
    "tokenizer_config.json",
];

/// Refuses, before any work, folders that cannot be used or must not be replaced.
pub fn check(flags: &Flags) -> Result<()> {
    if flags.base().join(adapters::SETTINGS).exists() {
        let message = format!(
            "--weights {}: it holds adapters; name their model, or go on with --resume",
            flags.base().display()
        );
        return Err(Error::new(ErrorKind::Argument, message));
    }
    let Some(folder) = &flags.save else {
        return Ok(());
    };
    let refusal = |cause: &str| {
        Err(Error::new(
            ErrorKind::Argument,
            format!("--save {}: {cause}", folder.display()),
        ))
    };
    let is =
        |other: &Path| folder.exists() && folder.canonicalize().ok() == other.canonicalize().ok();
    let is_resumed = flags.resume.as_deref().is_some_and(is);
    let earlier = Checkpoint::open(folder.join(CHECKPOINT)).ok();
    let ours = [CHECKPOINT, WEIGHTS, adapters::SETTINGS, adapters::WEIGHTS];
    let taken = ours
        .iter()
        .chain(&COPIED)
        .find(|name| folder.join(name).symlink_metadata().is_ok());
    if is(flags.base()) && !is_resumed {
        return refusal("this would replace the model of --weights; name another folder");
    } else if let (Some(name), None) = (taken, &earlier) {
        return refusal(&format!(
            "this would replace its {name}, which no run saved; name another folder"
        ));
    }
    let whole = std::path::absolute(folder)?;
    let existing = whole
        .ancestors()
        .find(|path| path.symlink_metadata().is_ok())
        .unwrap_or(&whole);
    if !existing.is_dir() {
        return refusal(&format!("{} is no folder", existing.display()));
    } else if let Err(error) = tempfile::tempfile_in(existing) {
        return refusal(&format!(
            "cannot write in {}: {}",
            existing.display(),
            error.kind()
        ));
    }
    if let (Some(earlier), false) = (earlier, is_resumed) {
        let (folder, step) = (folder.display(), earlier.progress().position);
        note(&format!(
            "--save replaces an earlier run, which {folder} holds at step {step}"
        ));
    }
    Ok(())
}

/// Writes the folder of `--save`, if there is one. The checkpoint alone suffices to resume, and each
/// large file is replaced whole or not at all.
pub fn save(flags: &Flags, trainer: &mut Trainer, rows: &Rows) -> Result<()> {
    let Some(folder) = &flags.save else {
        return Ok(());
    };
    let Trainer { model, adam, .. } = trainer;
    require_finite(model, adam.steps())?;
    fs::create_dir_all(folder).map_err(cannot_write(folder))?;
    let progress = rows.noted_in(flags.progress(adam.steps())?);
    Checkpoint::save(folder.join(CHECKPOINT), model, adam, progress)?;

    // An earlier run may have been of the other kind, whose files `gpt2` must not find.
    let stale = if let Some(lora) = flags.lora()? {
        model.0.save_adapters(folder)?;
        update(
            &folder.join(adapters::SETTINGS),
            format!("{:#}\n", lora.json()).as_bytes(),
        )?;
        [&[WEIGHTS][..], &COPIED].concat()
    } else {
        for name in COPIED {
            if let Ok(content) = fs::read(flags.base().join(name)) {
                update(&folder.join(name), &content)?;
            }
        }
        save_model(folder.join(WEIGHTS), &model.0)?;
        vec![adapters::SETTINGS, adapters::WEIGHTS]
    };
    let mut stale = stale
        .iter()
        .map(|name| folder.join(name))
        .filter(|file| file.exists());
    stale.try_for_each(|file| fs::remove_file(&file).map_err(cannot_write(&file)))
}

/// A step's loss cannot tell, since it is computed before the update.
fn require_finite(model: &impl Module, step: u64) -> Result<()> {
    let mut broken = None;
    model.visit(Name::ROOT, &mut |name, param| {
        if !(param.value().iter()).is_ok_and(|mut values| values.all(f32::is_finite)) {
            broken.get_or_insert_with(|| name.to_string());
        }
    });
    broken.map_or(Ok(()), |name| {
        let message =
            format!("after step {step}, `{name}` is not finite, so it is not saved; lower --lr");
        Err(Error::new(ErrorKind::Gradient, message))
    })
}

/// Leaves a file alone that is right already, so that a later save cannot damage it.
fn update(file: &Path, content: &[u8]) -> Result<()> {
    if fs::read(file).is_ok_and(|old| old == content) {
        return Ok(());
    }
    fs::write(file, content).map_err(cannot_write(file))
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        Error::new(
            ErrorKind::Io,
            format!("{}: cannot write: {error}", path.display()),
        )
    }
}
