//! Checks, before training, the files that the run will write.

use std::{
    fs,
    path::{Path, PathBuf},
};

use ndspace::prelude::*;

use super::flags::Flags;

/// Refuses a file that cannot be written or must not be replaced, and tells what `--save` replaces.
pub fn check(flags: &Flags) -> Result<Option<String>> {
    let [save, report, resume] =
        [&flags.save, &flags.report, &flags.resume].map(|file| file.as_deref().map(resolved));
    let data = flags.data.as_deref().map_or(Vec::new(), data_files);
    let targets = [
        ("--save", &flags.save, &save),
        ("--report", &flags.report, &report),
    ];
    for (flag, given, target) in targets {
        let (Some(given), Some(target)) = (given, target) else {
            continue;
        };
        let refusal = |cause: &str| {
            let message = format!("{flag} {}: {cause}", given.display());
            Error::new(ErrorKind::Argument, message)
        };
        let is_checkpoint = || Some(target) == save.as_ref() || Checkpoint::open(target).is_ok();
        if data.iter().any(|file| target.starts_with(file)) {
            return Err(refusal("this would replace the data; name another file"));
        } else if flag == "--report" && is_checkpoint() {
            return Err(refusal(
                "this would replace a checkpoint; name another file",
            ));
        } else if target.is_dir() {
            return Err(refusal("cannot write: this is a folder; name a file"));
        } else if given.is_file() || !given.exists() {
            let folder = target.parent().unwrap_or(target);
            tempfile::tempfile_in(folder).map_err(|error| {
                refusal(&format!(
                    "cannot write in {}: {}",
                    folder.display(),
                    error.kind()
                ))
            })?;
        }
    }
    let replaced = flags
        .save
        .as_ref()
        .filter(|file| file.is_file() && save != resume);
    Ok(replaced.and_then(|file| match Checkpoint::open(file) {
        Ok(old) => Some(format!(
            "--save replaces the checkpoint of an earlier run, which {} holds at epoch {}",
            file.display(),
            old.progress().position
        )),
        Err(_) if file.metadata().ok()?.len() == 0 => None,
        Err(_) => Some(format!(
            "--save replaces {}, which is no checkpoint",
            file.display()
        )),
    }))
}

/// The table, or the IDX files in the folder.
fn data_files(data: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(data) else {
        return vec![resolved(data)];
    };
    let is_idx = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.trim_end_matches(".gz").ends_with("-ubyte")
    };
    let files = entries.flatten().filter(is_idx);
    files.map(|entry| resolved(&entry.path())).collect()
}

/// The one name of the file behind `path`, which need not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    let start = std::path::absolute(path).unwrap_or(path.into());
    // The limit ends a loop of links.
    let path = std::iter::successors(Some(start), follow).take(40).last();
    let path = path.expect("the start is the first");
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or(path)
}
