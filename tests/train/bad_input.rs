use std::fs;

use tempfile::tempdir;

use crate::{
    data::{idx, table, unpacked_digits},
    support::{assert_refused, train},
};

#[test]
fn bad_flags_get_one_line() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("t.csv"), table()).unwrap();
    let cases: [(&str, &[&str]); 21] = [
        ("--bogus", &["--bogus"]),
        ("--epochs", &["--epochs"]),
        ("--epochs 0", &["--epochs", "above 0"]),
        ("--batch 0", &["--batch", "above 0"]),
        ("--batch -3", &["--batch", "-3"]),
        ("--hidden 8,,4", &["--hidden", "8,,4"]),
        ("--hidden 0", &["--hidden"]),
        ("--hidden 9999999999999999", &["9999999999999999"]),
        ("--hidden 18446744073709551615", &["18446744073709551615"]),
        ("--lr nan", &["--lr"]),
        ("--lr -1", &["--lr"]),
        ("--lr 1e30", &["loss", "--lr"]),
        ("--seed x", &["--seed"]),
        ("--data nowhere", &["nowhere"]),
        ("--data .", &["train-images-idx3-ubyte"]),
        ("--data t.csv", &["t.csv", "--label"]),
        (
            "--data t.csv --label kind",
            &["t.csv", "\"kind\"", "\"species\""],
        ),
        ("--label kind", &["--data"]),
        ("--resume nothing", &["nothing", "cannot read"]),
        ("--resume t.csv", &["t.csv", "not a safetensors file"]),
        ("--save nowhere/run", &["nowhere/run", "cannot write"]),
    ];
    for (flags, facts) in cases {
        assert_refused(&mut train(folder.path(), flags), facts);
    }
}

#[test]
fn bad_idx_files_are_named() {
    let (images, labels) = ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte");
    let gzipped = include_bytes!("../../examples/train/digits/t10k-images-idx3-ubyte.gz");
    let cases = [
        (images, vec![], "empty"),
        (images, b"<html>Not found</html>".into(), "not an IDX file"),
        (images, gzipped[..4000].into(), "truncated"),
        (images, idx(&[359, 8, 8], &[0; 100]), "22976 bytes"),
        (
            images,
            idx(&[u32::MAX as usize; 3], &[]),
            "more elements than",
        ),
        (images, idx(&[359, 4, 4], &[0; 359 * 16]), "[4, 4]"),
        (images, idx(&[0, 8, 8], &[]), "no images"),
        (labels, idx(&[358], &[0; 358]), "359 images"),
        (labels, idx(&[359], &[200; 359]), "label 200"),
    ];
    for (name, bytes, cause) in cases {
        let folder = unpacked_digits(str::to_owned);
        fs::write(folder.path().join(name), bytes).unwrap();
        assert_refused(&mut train(folder.path(), "--data ."), &[name, cause]);
    }
}
