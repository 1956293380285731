use std::fs;

use tempfile::tempdir;

use crate::{
    data::{idx, table},
    support::{assert_refused, epochs, losses, train},
};

#[test]
fn the_cnn_learns_the_digits_and_resumes_bit_for_bit() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    let unbroken = epochs(here, "--model cnn --lr 0.01 --epochs 4");
    assert!(
        unbroken[3]["test_accuracy"].as_f64() >= Some(0.93),
        "{}",
        unbroken[3]
    );

    let first = losses(
        here,
        "--model cnn --lr 0.01 --epochs 1 --save run --no-workspace",
    );
    let second = losses(here, "--epochs 2 --resume run");
    assert_eq!(
        [&first[0], &second[0]],
        [0, 1]
            .map(|epoch| unbroken[epoch]["loss"].to_string())
            .each_ref()
    );
    assert_refused(
        &mut train(here, "--model mlp --resume run"),
        &["does not fit"],
    );
}

#[test]
fn the_cnn_takes_its_size_from_the_images_and_refuses_other_data() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    let write = |example: &[usize]| {
        let images = idx(
            &[&[2], example].concat(),
            &vec![9; 2 * example.iter().product::<usize>()],
        );
        for part in ["train", "t10k"] {
            fs::write(here.join(format!("{part}-images-idx3-ubyte")), &images).unwrap();
            fs::write(
                here.join(format!("{part}-labels-idx1-ubyte")),
                idx(&[2], &[0, 1]),
            )
            .unwrap();
        }
    };
    let flags = "--model cnn --data . --epochs 1";
    write(&[5, 11]);
    assert_eq!(epochs(here, flags).len(), 1);
    for example in [&[3, 11][..], &[64], &[4, 4, 3]] {
        write(example);
        assert_refused(
            &mut train(here, flags),
            &["--model cnn", &format!("{example:?}")],
        );
    }
    fs::write(here.join("t.csv"), table()).unwrap();
    assert_refused(
        &mut train(here, "--model cnn --data t.csv --label species"),
        &["images", "--model mlp"],
    );
    assert_refused(&mut train(here, "--model rnn"), &["rnn", "mlp, cnn"]);
}
