//! The files that `--save` and `--report` name.

use std::fs;

use crate::{
    data::{table, unpacked_digits},
    support::*,
};

#[test]
fn what_must_not_or_cannot_be_written_is_refused_before_training() {
    let folder = unpacked_digits(str::to_owned);
    let here = folder.path();
    fs::write(here.join("t.csv"), table()).unwrap();
    fs::create_dir(here.join("sub")).unwrap();
    epochs(here, "--data . --hidden 8 --epochs 1 --save run");
    #[cfg(unix)]
    for (link, target) in [("link", "t.csv"), ("lost", "nowhere/run")] {
        std::os::unix::fs::symlink(target, here.join(link)).unwrap();
    }
    let cases = [
        ("--data t.csv --label 3 --save t.csv", "the data"),
        ("--data t.csv --label 3 --report sub/../t.csv", "the data"),
        ("--data . --save t10k-labels-idx1-ubyte", "the data"),
        ("--resume run --report ./run", "a checkpoint"),
        ("--report run", "a checkpoint"),
        ("--save new --report sub/../new", "a checkpoint"),
        ("--save nowhere/run", "cannot write in"),
        ("--report nowhere/step.html", "cannot write in"),
        ("--save sub", "a folder"),
        #[cfg(unix)]
        ("--data t.csv --label 3 --save link", "the data"),
        #[cfg(unix)]
        ("--save lost", "cannot write in"),
    ];
    for (flags, cause) in cases {
        assert_refused(&mut train(here, flags), &[cause]);
        assert_eq!(train(here, flags).output().unwrap().stdout, b"", "{flags}");
    }
    assert_eq!(fs::read_to_string(here.join("t.csv")).unwrap(), table());
}

#[test]
fn replacing_an_earlier_runs_checkpoint_is_noted() {
    let folder = tempfile::tempdir().unwrap();
    let save = |flags| notes(folder.path(), &format!("--hidden 8 --save run {flags}"));
    assert_eq!(save("--epochs 1"), "");
    assert_eq!(save("--epochs 2 --resume ./run"), "");
    let note = save("--epochs 1");
    assert!(
        note.contains("earlier run") && note.contains("epoch 2"),
        "{note}"
    );
}

#[cfg(unix)]
#[test]
fn a_failed_report_leaves_the_old_one_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (here, flags) = (folder.path(), "--hidden 8 --epochs 1 --report step.html");
    fs::write(here.join("step.html"), "old").unwrap();
    assert_refused(&mut train_on_a_full_disk(here, flags), &["step.html"]);
    assert_eq!(fs::read_to_string(here.join("step.html")).unwrap(), "old");
    assert_eq!(fs::read_dir(here).unwrap().count(), 1, "a draft was left");

    let mut to_a_pipe = train(here, "--hidden 8 --epochs 1 --report /dev/stdout");
    let printed = String::from_utf8(to_a_pipe.output().unwrap().stdout).unwrap();
    assert!(printed.contains("<table"));
}
