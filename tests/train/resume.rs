use std::fs;

use ndspace::files::Safetensors;
use tempfile::tempdir;

use crate::{
    data::table,
    support::{assert_refused, epochs, losses, notes, train},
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
    // In an epoch of one step, the loss is computed before the weights break.
    for lr in ["1e38", "1e39"] {
        let flags = format!("--resume run --save run --epochs 2 --batch 9999 --lr {lr}");
        assert_refused(&mut train(here, &flags), &["not finite", "--lr"]);
    }
    #[cfg(unix)]
    assert_refused(
        &mut crate::support::train_on_a_full_disk(here, "--resume run --save run"),
        &["run", "cannot write"],
    );
    assert!(fs::read(here.join("run")).unwrap() == before);
    assert_eq!(fs::read_dir(here).unwrap().count(), 1, "a draft was left");
}

fn swap_features(table: &str) -> String {
    let swap = |line: &str| {
        let cells = Vec::from_iter(line.split(','));
        format!("{},{},{}\n", cells[1], cells[0], cells[2])
    };
    table.lines().map(swap).collect()
}

#[test]
fn another_table_is_refused_with_the_difference() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    let (named, flags) = (table(), "--data t.csv --label 3 --hidden 8");
    let bare = named.split_once('\n').unwrap().1.to_owned();
    let cases = [
        (
            &named,
            swap_features(&named),
            r#"feature 1 was "grams", and is "metres""#,
        ),
        (
            &named,
            named.replace("Adélie", "Rock"),
            r#"class 1 was "Adélie", and is "Gentoo""#,
        ),
        (
            &named,
            named.replace(",0.", "e-3,0.").replace(",-0.", "e-3,-0."),
            r#"column "grams" had mean"#,
        ),
        (
            &bare,
            swap_features(&bare),
            r#"column "1" holds what column "2" held"#,
        ),
    ];
    for (old, new, difference) in cases {
        fs::write(here.join("t.csv"), old).unwrap();
        epochs(here, &format!("{flags} --epochs 1 --save run"));
        fs::write(here.join("t.csv"), new).unwrap();
        let resume = format!("{flags} --resume run");
        assert_refused(&mut train(here, &resume), &["run", difference]);
    }
    assert_refused(&mut train(here, "--resume run"), &["feature 1"]);
}

#[test]
fn another_split_is_warned_of() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    let flags = "--data t.csv --label species --hidden 8 --epochs 1";
    let resume = |more: &str| notes(here, &format!("{flags} --epochs 2 --resume run {more}"));
    fs::write(here.join("t.csv"), table()).unwrap();
    epochs(here, &format!("{flags} --save run"));
    assert_eq!(resume(""), "");
    assert!(resume("--seed 1").contains("with --seed 0, not 1"));
    fs::write(here.join("t.csv"), table() + "5000,0,King\n").unwrap();
    assert!(resume("").contains("other rows"));

    // The digits have a fixed split.
    epochs(here, "--hidden 8 --epochs 1 --save digits");
    assert_eq!(notes(here, "--epochs 2 --resume digits --seed 1"), "");
}

#[test]
fn a_checkpoint_without_notes_on_its_data_still_resumes() -> ndspace::Result<()> {
    let folder = tempdir().unwrap();
    let here = folder.path();
    let flags = "--data t.csv --label species --hidden 8";
    fs::write(here.join("t.csv"), table()).unwrap();
    let unbroken = losses(here, &format!("{flags} --epochs 2"));
    epochs(here, &format!("{flags} --epochs 1 --save run"));

    let (mut file, cpu) = (
        Safetensors::open(here.join("run"))?,
        &ndspace::Device::cpu(),
    );
    let (mut metadata, mut arrays) = (file.metadata().clone(), Vec::new());
    metadata.retain(|key, _| !key.starts_with("note.data."));
    for name in Vec::from_iter(file.names().map(String::from)) {
        let array: ndspace::AnyArray = match name.ends_with(".step") {
            true => file.read::<i64>(&name, cpu)?.into(),
            false => file.read::<f32>(&name, cpu)?.into(),
        };
        arrays.push((name, array));
    }
    Safetensors::save_with_metadata(here.join("old"), arrays, &metadata)?;
    let resume = format!("{flags} --epochs 2 --resume old");
    assert_eq!(losses(here, &resume), unbroken[1..]);
    assert!(notes(here, &resume).contains("does not note its table"));
    assert!(notes(here, &format!("{resume} --seed 1")).contains("--seed 0"));
    Ok(())
}
