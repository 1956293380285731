//! Each reader, run to its end on any bytes. The fuzz targets in `fuzz/` share these.
//!
//! Each gives whether the file was accepted, and panics if a promise is broken.

use ndspace_arena::Result;
use ndspace_array::Device;
use ndspace_files::{Csv, Npz, Safetensors, Source, read_idx, read_npy};

fn accepts(bytes: &[u8], read: impl FnOnce(Source) -> Result<()>) -> bool {
    let result = read(Source::bytes("input", bytes.to_vec()));
    if let Err(error) = &result {
        let message = error.to_string();
        assert!(
            message.starts_with("input: ") && !message.contains('\n'),
            "{message}"
        );
    }
    result.is_ok()
}

pub fn idx(bytes: &[u8]) -> bool {
    accepts(bytes, |file| {
        read_idx::<f32>(file, &Device::cpu()).map(drop)
    })
}

pub fn npy(bytes: &[u8]) -> bool {
    accepts(bytes, |file| {
        read_npy::<u32>(file, &Device::cpu()).map(drop)
    }) | accepts(bytes, |file| {
        read_npy::<f32>(file, &Device::cpu()).map(drop)
    })
}

pub fn npz(bytes: &[u8]) -> bool {
    accepts(bytes, |file| {
        let mut file = Npz::open_with_limit(file, 1 << 24)?;
        for name in file.names().map(String::from).collect::<Vec<_>>() {
            if let Ok(array) = file.read::<f32>(&name, &Device::cpu()) {
                assert_eq!(array.shape(), file.info(&name).unwrap().shape());
            }
        }
        Ok(())
    })
}

pub fn safetensors(bytes: &[u8]) -> bool {
    accepts(bytes, |file| {
        let mut file = Safetensors::open(file)?;
        for name in file.names().map(String::from).collect::<Vec<_>>() {
            // What the header has promised must be there.
            if let Ok(info) = file.info(&name) {
                assert_eq!(
                    file.read::<f32>(&name, &Device::cpu()).unwrap().shape(),
                    info.shape()
                );
            }
        }
        Ok(())
    })
}

pub fn csv(bytes: &[u8]) -> bool {
    let read = |label| {
        accepts(bytes, |file| {
            let table = Csv::labelled_by(label).read(file)?;
            let split = table.split(0.2, 0).unwrap();
            assert_eq!(
                split.train.1.len() + split.test.1.len(),
                table.labels().len()
            );
            for (inputs, labels) in [split.train, split.test] {
                assert!(inputs.iter()?.all(f32::is_finite));
                assert!(
                    labels
                        .iter()?
                        .all(|label| (label as usize) < table.classes().len())
                );
            }
            Ok(())
        })
    };
    read("y") | read("1")
}
