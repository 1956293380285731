use tempfile::tempdir;

use crate::support::{assert_close, assert_refused, epochs, losses, train};

#[test]
fn workers_give_one_workers_losses() {
    let folder = tempdir().unwrap();
    // 1,437 examples leave a last batch of 29, and of 1.
    for recipe in [
        "--epochs 2",
        "--epochs 2 --model cnn --hidden 8 --batch 359",
    ] {
        let alone = epochs(folder.path(), recipe);
        for count in [2, 3] {
            let together = epochs(folder.path(), &format!("{recipe} --workers {count}"));
            assert_eq!(together[0]["workers"], count);
            assert_close(&together, &alone);
        }
    }
}

#[test]
fn a_checkpoint_resumes_under_any_number_of_workers() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    let unbroken = epochs(here, "--hidden 16 --epochs 3 --workers 2");
    epochs(
        here,
        "--hidden 16 --epochs 1 --workers 2 --save run --report step.svg",
    );
    assert!(here.join("step.svg").exists());
    for count in [1, 3] {
        let rest = epochs(here, &format!("--epochs 3 --resume run --workers {count}"));
        assert_close(&rest, &unbroken[1..]);
    }
    let same = losses(here, "--epochs 3 --resume run --workers 2");
    assert_eq!(same[1], unbroken[2]["loss"].to_string());
}

#[test]
fn rank_zero_alone_prints() {
    let folder = tempdir().unwrap();
    let lines = |flags: &str| {
        let output = train(folder.path(), &format!("--hidden 8 --epochs 2 {flags}")).output();
        String::from_utf8(output.unwrap().stdout)
            .unwrap()
            .lines()
            .count()
    };
    assert_eq!((lines("--workers 3"), lines("")), (7, 7));
}

#[test]
fn faults_end_the_job_in_one_line() {
    let folder = tempdir().unwrap();
    for (flags, fact) in [
        (
            "--workers 3 --hidden 8 --save nowhere/run",
            "worker 0 of 3: ",
        ),
        ("--workers 0", "above 0"),
        ("--workers 5000", "1 to 1024"),
        ("--workers 2 --mpi", "--mpi"),
        #[cfg(not(feature = "mpi"))]
        ("--mpi", "--features mpi"),
    ] {
        assert_refused(&mut train(folder.path(), flags), &[fact]);
    }
}
