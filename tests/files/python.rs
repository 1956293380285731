//! Files go to Python and back. `.ci/python` runs this, and `interop.py` is the other side.

use std::{env, fs, path::Path, process::Command};

use ndspace::{
    AnyArray, Element,
    checkpoint::{load_model, save_model},
    files::{Info, Npz, Safetensors, Stored, read_npy, save_npy},
    prelude::*,
};

use crate::support::{Net, assert_says, train};

fn python(step: &str, folder: &Path) {
    let python = env::var_os("NDSPACE_PYTHON").expect("run this through .ci/python");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/files/interop.py");
    let status = Command::new(python)
        .args([script, step])
        .arg(folder)
        .status();
    assert!(status.unwrap().success(), "interop.py {step}");
}

/// Reads one array from each of Python's files, and gives the copy for our archives.
fn echo<T: Element>(folder: &Path, name: &str, info: &Info) -> Result<AnyArray<'static>> {
    let (theirs, cpu) = (
        |file: &str| folder.join("python").join(file),
        &Device::cpu(),
    );
    let array: Array<T> = Safetensors::open(theirs("all.safetensors"))?.read(name, cpu)?;
    let mut copies = Vec::new();
    // NumPy has no bf16 of its own.
    if info.stored() != Stored::Bf16 {
        for form in ["v1", "v2", "v3", "fortran", "big"] {
            copies.push(read_npy::<T>(theirs(&format!("{name}.{form}.npy")), cpu)?);
        }
        for file in ["plain.npz", "compressed.npz"] {
            copies.push(Npz::open(theirs(file))?.read(name, cpu)?);
        }
    }
    for copy in copies {
        // As text, since NaN differs from itself.
        let text =
            |array: &Array<T>| format!("{:?} {:?}", array.shape(), array.as_slice().unwrap());
        assert_eq!(text(&copy), text(&array), "{name}");
    }
    save_npy(folder.join(format!("{name}.npy")), &array)?;
    Ok(array.into())
}

#[test]
#[ignore = "needs Python: run .ci/python"]
fn python_and_we_read_each_others_files() -> Result<()> {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), &Device::cpu());
    let folder = folder.path();
    let theirs = &folder.join("python");
    fs::create_dir(theirs).unwrap();
    python("write", theirs);

    let (all, mut arrays) = (
        Safetensors::open(theirs.join("all.safetensors"))?,
        Vec::new(),
    );
    for name in all.names() {
        let info = &all.info(name)?;
        let echo = match info.stored() {
            Stored::Bool => echo::<bool>,
            Stored::U8 => echo::<u8>,
            Stored::I8 | Stored::I16 | Stored::U16 | Stored::I32 => echo::<i32>,
            Stored::U32 => echo::<u32>,
            Stored::I64 => echo::<i64>,
            Stored::F16 | Stored::Bf16 | Stored::F32 => echo::<f32>,
            _ => echo::<f64>,
        };
        arrays.push((name, echo(folder, name, info)?));
    }
    Safetensors::save_with_metadata(
        folder.join("all.safetensors"),
        arrays.clone(),
        all.metadata(),
    )?;
    Npz::save(folder.join("plain.npz"), arrays.clone())?;
    Npz::save_compressed(folder.join("compressed.npz"), arrays)?;
    assert_says(
        read_npy::<f32>(theirs.join("objects.npy"), cpu),
        &["pickled"],
    );

    let init = &mut Init::new(0, cpu);
    let mut mlp = Sequential::new()
        .then(Linear::new(4, 4, init)?)
        .then(Relu)
        .then(Linear::new(4, 2, init)?);
    load_model(theirs.join("mlp.safetensors"), &mut mlp)?;
    save_model(folder.join("mlp.safetensors"), &mlp)?;
    Workspace::new(&Config::learning())?.scoped(|scope| {
        let inputs = read_npy(theirs.join("inputs.npy"), scope)?;
        save_npy(
            folder.join("outputs.npy"),
            mlp.forward(&Tape::eval(scope).input(&inputs))?.value(),
        )
    })?;

    let mut net = Net::new(0, cpu)?;
    let mut adam = Adam::new(&net, 0.1)?;
    train(&mut net, &mut adam, 0..1)?;
    Checkpoint::save(folder.join("run.safetensors"), &net, &adam, 1)?;
    python("check", folder);
    Ok(())
}
