use std::fs;

use tempfile::tempdir;

use crate::{
    data::table,
    support::{assert_refused, epochs, losses, train},
};

#[test]
fn a_resumed_run_equals_an_unbroken_one_bit_for_bit() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    fs::write(here.join("t.csv"), table()).unwrap();
    let recipe = "--seed 7 --batch 50 --hidden 24,12 --lr 0.003";
    for data in ["", "--data t.csv --label species"] {
        let unbroken = losses(here, &format!("{data} {recipe} --epochs 4 --save whole"));
        let first = losses(here, &format!("{data} {recipe} --epochs 2 --save half"));
        // The recipe need not be repeated, but may be.
        for again in ["", recipe] {
            let second = losses(
                here,
                &format!("{data} {again} --epochs 4 --resume half --save rest"),
            );
            assert_eq!([&first[..], &second].concat(), unbroken);
            assert!(fs::read(here.join("rest")).unwrap() == fs::read(here.join("whole")).unwrap());
        }
        let slower = losses(here, &format!("{data} --lr 1e-4 --epochs 4 --resume half"));
        assert_ne!(slower, unbroken[2..]);
    }
}

#[test]
fn epochs_is_the_total() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    epochs(here, "--hidden 8 --epochs 2 --save run");
    assert!(epochs(here, "--epochs 2 --resume run").is_empty());
    let more = epochs(here, "--epochs 3 --resume run --save run");
    assert!(more.len() == 1 && more[0]["epoch"] == 3);
}

#[test]
fn a_run_that_fails_leaves_its_checkpoint_whole() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    epochs(here, "--hidden 8 --epochs 1 --save run");
    let before = fs::read(here.join("run")).unwrap();

    let facts = [
        "run",
        "\"model.0.weight\" has shape [8, 64], not [9, 64]",
        "\"model.2.weight\"",
    ];
    assert_refused(
        &mut train(here, "--resume run --save run --hidden 9"),
        &facts,
    );
    assert_refused(
        &mut train(here, "--resume run --save run --lr 1e30"),
        &["loss"],
    );
    #[cfg(unix)]
    {
        // A limit on file sizes fails a write half-way, as a full disk does.
        let script = "trap '' XFSZ; ulimit -f 4; exec \"$0\" --resume run --save run";
        let mut limited = std::process::Command::new("sh");
        limited
            .args(["-c", script])
            .arg(crate::support::example("train"))
            .current_dir(here);
        assert_refused(&mut limited, &["run", "cannot write"]);
    }
    assert!(fs::read(here.join("run")).unwrap() == before);
    assert_eq!(fs::read_dir(here).unwrap().count(), 1, "a draft was left");
}
