//! Input of the wrong kind, or past a stated limit, is refused with its cause.

use std::fs::{self, File};

use ndspace_arena::Result;
use ndspace_array::Device;
use ndspace_files::{Csv, Npz, Split, read_npy, read_text};
use zip::CompressionMethod::Stored;

use crate::support::{allocated, assert_refused, npy, npz, source};

#[track_caller]
fn assert_names<T>(result: Result<T>, facts: &[&str]) {
    let message = result.err().expect("it should fail").to_string();
    for fact in facts {
        assert!(message.contains(fact), "no {fact:?} in: {message}");
    }
}

#[test]
fn a_file_past_its_limit_is_not_read() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("huge");
    // It is sparse, and so takes no room.
    File::create(&path)?.set_len((2 << 30) + 1)?;
    let ((), bytes) = allocated(|| {
        let table = Csv::labelled_by("y").read(&path);
        assert_names(table, &["2147483649 bytes", "2147483648"]);
        assert_names(read_text(&path), &["2147483649 bytes", "1073741824"]);
    });
    assert!(bytes < 1 << 20);
    assert_names(read_text(folder.path()), &["folder"]);
    Ok(())
}

#[test]
fn a_table_has_at_most_65536_classes() {
    let read = |classes: usize| {
        let rows: String = (0..classes).map(|n| format!("1,c{n}\n2,c{n}\n")).collect();
        Csv::labelled_by("y").read(source(format!("x,y\n{rows}")))
    };
    assert_eq!(read(65_536).unwrap().classes().len(), 65_536);
    assert_names(read(65_537), &["line 131074", "65536 classes"]);
}

#[test]
fn an_idx_folder_has_finite_pixels_and_few_enough_classes() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let read = |pixel: f32, label: i32| {
        let images = [
            [0, 0, 0x0D, 2],
            [0, 0, 0, 1],
            [0, 0, 0, 1],
            pixel.to_be_bytes(),
        ];
        let labels = [[0, 0, 0x0C, 1], [0, 0, 0, 1], label.to_be_bytes()];
        for part in ["train", "t10k"] {
            let path = |name: &str| folder.path().join(format!("{part}-{name}-ubyte"));
            fs::write(path("images-idx3"), images.as_flattened())?;
            fs::write(path("labels-idx1"), labels.as_flattened())?;
        }
        Split::from_idx_folder(folder.path())
    };
    assert_eq!(read(0.5, 2)?.classes.len(), 3);
    assert_names(read(f32::NAN, 2), &["train-images", "image 0 holds NaN"]);
    assert_names(read(0.5, 65_536), &["train-labels", "label 65536"]);
    let file = folder.path().join("train-images-idx3-ubyte");
    assert_names(Split::from_idx_folder(&file), &["not a folder"]);
    Ok(())
}

#[test]
fn an_archive_is_told_from_an_array_and_lists_its_names() -> Result<()> {
    let (archive, cpu) = (npz(&npy(1, "'|u1'", "()", &[7]), Stored), &Device::cpu());
    assert_refused("use `Npz`", || read_npy::<u8>(source(&archive), cpu));
    let missing = Npz::open(source(&archive))?.read::<u8>("y", cpu);
    assert_names(missing, &["the.file", "named \"y\"", "\"x\""]);
    Ok(())
}
