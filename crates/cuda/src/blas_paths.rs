//! Where cuBLAS may be.

use std::{
    env::{self, consts::EXE_SUFFIX},
    fs,
    path::{Path, PathBuf},
};

pub(crate) const VARIABLE: &str = "NDSPACE_CUBLAS";

const NAMES: &[&str] = if cfg!(windows) {
    &["cublas64_13.dll", "cublas64_12.dll", "cublas64_11.dll"]
} else {
    &[
        "libcublas.so",
        "libcublas.so.13",
        "libcublas.so.12",
        "libcublas.so.11",
    ]
};

/// Where wheels put it, below a directory of Python packages.
const IN_WHEELS: &[&str] = if cfg!(windows) {
    &[
        r"nvidia\cu13\bin\x86_64",
        r"nvidia\cublas\bin",
        r"torch\lib",
    ]
} else {
    &["nvidia/cu13/lib", "nvidia/cublas/lib"]
};

pub(crate) fn is_turned_off() -> bool {
    env::var_os(VARIABLE).is_some_and(|setting| setting == "0")
}

/// The libraries to try, in order, or why there are none. A bare name is for the system's loader
/// to find.
pub(crate) fn candidates() -> Result<Vec<PathBuf>, String> {
    let setting = env::var_os(VARIABLE).unwrap_or_default();
    if is_turned_off() {
        return Err(format!("{VARIABLE} is 0"));
    }
    if !setting.to_string_lossy().contains(std::path::is_separator) {
        let wheels = package_directories()
            .flat_map(|packages| IN_WHEELS.iter().map(move |below| packages.join(below)))
            .flat_map(libraries_in);
        let mut all = Vec::from_iter(NAMES.iter().map(PathBuf::from));
        for library in wheels {
            if !all.contains(&library) {
                all.push(library);
            }
        }
        return Ok(all);
    }
    let named = PathBuf::from(&setting);
    let found = match named.is_file() {
        true => vec![named],
        false => libraries_in(named).collect(),
    };
    if found.is_empty() {
        return Err(format!(
            "{VARIABLE}={setting:?} is neither a file nor a directory with one of {}",
            NAMES.join(", ")
        ));
    }
    Ok(found)
}

/// The cuBLASLt that came with a cuBLAS, unless that is a bare name.
pub(crate) fn companion(library: &Path) -> Option<PathBuf> {
    let name = library
        .file_name()
        .filter(|_| !is_bare(library))?
        .to_str()?;
    Some(library.with_file_name(name.replacen("cublas", "cublasLt", 1)))
}

pub(crate) fn is_bare(library: &Path) -> bool {
    library.components().count() == 1
}

fn libraries_in(directory: PathBuf) -> impl Iterator<Item = PathBuf> {
    let paths = NAMES.iter().map(move |name| directory.join(name));
    paths.filter(|path| path.is_file())
}

/// Where the user's Pythons find their packages, without running one.
fn package_directories() -> impl Iterator<Item = PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(paths);
    let personal = paths("HOME").map(|home| home.join(".local"));
    let python = if cfg!(windows) { "python" } else { "python3" };
    let on_path = paths("PATH")
        .filter(move |bin| bin.join(format!("{python}{EXE_SUFFIX}")).is_file())
        .flat_map(|bin| {
            let prefix = match bin.ends_with("bin") || bin.ends_with("Scripts") {
                true => bin.with_file_name(""),
                false => bin,
            };
            // Debian's pip installs under `/usr/local` for the Python in `/usr`.
            [prefix.join("local"), prefix]
        });
    let prefixes = active.chain(personal).chain(on_path);
    paths("PYTHONPATH").chain(prefixes.flat_map(|prefix| packages_under(&prefix)))
}

/// A relative path is left out, since it would load code from wherever the program was started.
fn paths(variable: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let list = Vec::from_iter(env::split_paths(&env::var_os(variable).unwrap_or_default()));
    list.into_iter().filter(|path| path.is_absolute())
}

fn packages_under(prefix: &Path) -> Vec<PathBuf> {
    if cfg!(windows) {
        return vec![prefix.join(r"Lib\site-packages")];
    }
    let entries = fs::read_dir(prefix.join("lib")).into_iter().flatten();
    let mut found: Vec<_> = (entries.flatten())
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"))
        .flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)))
        .collect();
    // The choice must not depend on the order of a directory.
    found.sort();
    found
}
