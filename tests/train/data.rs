use std::{fs, path::Path};

use ndspace::{files::read_idx, prelude::*};
use tempfile::{TempDir, tempdir};

use crate::support::{assert_refused, epochs, losses, train};

const NAMES: [&str; 4] = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
];
const DIGITS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/train/digits");

pub fn idx(shape: &[usize], data: &[u8]) -> Vec<u8> {
    let lengths = shape.iter().flat_map(|&len| (len as u32).to_be_bytes());
    [
        &[0, 0, 8, shape.len() as u8],
        &lengths.collect::<Vec<_>>()[..],
        data,
    ]
    .concat()
}

/// A folder with the digits, not gzipped.
pub fn unpacked_digits(rename: fn(&str) -> String) -> TempDir {
    let folder = tempdir().unwrap();
    for name in NAMES {
        let array: Array<u8> = read_idx(format!("{DIGITS}/{name}.gz"), &Device::cpu()).unwrap();
        let bytes = idx(array.shape(), array.as_slice().unwrap());
        fs::write(folder.path().join(rename(name)), bytes).unwrap();
    }
    folder
}

/// Three classes that the first two features tell apart, on very different scales.
pub fn table() -> String {
    let rng = &mut Rng::seed(1);
    let row = |row: usize| {
        let (class, mut noise) = (row % 3, || rng.normal::<f64>());
        let grams = 5000.0 + 800.0 * class as f64 + 100.0 * noise();
        let metres = 0.01 * (class % 2) as f64 + 0.002 * noise();
        format!(
            "{grams:.1},{metres:.5},{}\n",
            ["Adélie", "Gentoo", "King"][class]
        )
    };
    format!(
        "grams,metres,species\n{}",
        (0..150).map(row).collect::<String>()
    )
}

#[test]
fn idx_folders_in_any_spelling_give_the_embedded_run() {
    let expected = losses(Path::new("."), "--epochs 1");
    assert_eq!(losses(Path::new(DIGITS), "--epochs 1 --data ."), expected);
    for rename in [str::to_owned, |name: &str| name.replace("-idx", ".idx")] {
        assert_eq!(
            losses(unpacked_digits(rename).path(), "--epochs 1 --data ."),
            expected
        );
    }
}

#[test]
fn a_table_is_learned_and_its_spelling_does_not_matter() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    fs::write(here.join("clean.csv"), table()).unwrap();
    let german = format!(
        "Pinguine\r\n\r\n{}",
        table().replace(',', ";").replace('.', ",")
    );
    fs::write(
        here.join("excel.csv"),
        german.chars().map(|c| c as u8).collect::<Vec<_>>(),
    )
    .unwrap();

    let last = epochs(here, "--data clean.csv --label species")
        .pop()
        .unwrap();
    assert_eq!(last["steps"], 2);
    assert!(last["test_accuracy"].as_f64() >= Some(0.95), "{last}");
    let other = epochs(here, "--data excel.csv --label SPECIES")
        .pop()
        .unwrap();
    assert_eq!(other["loss"], last["loss"]);

    fs::write(here.join("remarks.csv"), table().replace('\n', ",seen\n")).unwrap();
    let output = train(here, "--epochs 1 --data remarks.csv --label species")
        .output()
        .unwrap();
    assert!(output.status.success());
    assert_eq!(
        output.stderr,
        b"note: column \"seen\" holds no numbers and is left out\n"
    );
}

#[test]
fn flags_settle_what_a_table_leaves_open() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    fs::write(here.join("t.csv"), "id;x;y\n7;1,200;a\nB2;3,400;b\n8;5;b\n").unwrap();
    let flags = "--epochs 1 --data t.csv --label y";
    assert_refused(
        &mut train(here, flags),
        &["t.csv", "line 2, column 2", "decimal mark"],
    );
    let flags = format!("{flags} --decimal comma");
    assert_refused(&mut train(here, &flags), &["line 3, column 1", "ignore"]);
    assert_eq!(epochs(here, &format!("{flags} --ignore id")).len(), 1);
}

#[test]
fn classes_are_printed_with_their_counts_and_doubts() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("t.csv"), table() + "5000,0,NA\n").unwrap();
    let mut command = train(folder.path(), "--epochs 1 --data t.csv --label species");
    let output = command.output().unwrap();
    let [text, notes] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    let classes = "classes: Adélie (50), Gentoo (50), King (50), NA (1)\n";
    assert!(text.contains(classes), "{text}");
    assert!(notes.starts_with("note: line 152, column 3") && notes.contains("missing value"));
}
