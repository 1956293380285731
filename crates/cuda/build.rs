//! Lists the committed PTX, so that a new kernel file needs no line in Rust.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=ptx");
    let mut lines = Vec::new();
    for entry in fs::read_dir("ptx")? {
        let path = std::path::absolute(entry?.path())?;
        if path.extension().is_some_and(|extension| extension == "ptx") {
            lines.push(format!("include_str!({path:?}),"));
        }
    }
    lines.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(
        Path::new(&out).join("ptx.rs"),
        format!("&[{}]", lines.concat()),
    )
}
