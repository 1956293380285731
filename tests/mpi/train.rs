//! `train --mpi`.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use tempfile::tempdir;

use crate::{
    mpirun,
    support::{assert_close, epochs, epochs_of, example},
};

/// A job with a rank for each of `flags`.
fn ranks(folder: &Path, flags: &[&str]) -> Command {
    let mut command = mpirun("-n 1");
    for (rank, flags) in flags.iter().enumerate() {
        if rank > 0 {
            command.args([":", "-n", "1"]);
        }
        command.arg(example("train")).args(["--mpi", "--json"]);
        command.args(flags.split_whitespace());
    }
    command.current_dir(folder);
    command
}

#[test]
fn ranks_give_one_workers_losses() {
    let folder = tempdir().unwrap();
    let alone = epochs(folder.path(), "--epochs 2");
    for count in [1, 2, 3] {
        let together = epochs_of(&mut ranks(folder.path(), &vec!["--epochs 2"; count]));
        assert_eq!(together[0]["workers"], count);
        assert_close(&together, &alone);
    }
}

#[test]
fn ranks_that_differ_are_refused_before_the_first_step() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    for (name, rows) in [("short.csv", 20), ("long.csv", 25)] {
        let rows = String::from_iter((0..rows).map(|i| format!("{i},{}\n", i % 2)));
        fs::write(here.join(name), format!("x,y\n{rows}")).unwrap();
    }
    epochs(here, "--epochs 1 --save run");
    for (flags, fact) in [
        (
            ["--hidden 8", "--hidden 9"],
            "rank 1 has parameter `0.weight` of f32 [9, 64]",
        ),
        (
            ["--data short.csv --label y", "--data long.csv --label y"],
            "rank 1 has 20 rows",
        ),
        (["--epochs 2", "--epochs 3"], "rank 1 has --epochs 3"),
        (["", "--resume run"], "rank 1 has 1 epochs"),
        (["", "--data missing"], "missing"),
    ] {
        let output = ranks(here, &flags).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(message.contains(fact), "{message}");
    }
}

#[test]
fn a_killed_rank_ends_the_job_and_the_checkpoint_resumes() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    for victim in [0, 1] {
        let mut job = ranks(here, &["--hidden 16 --epochs 1000000 --save run"; 2])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(job.stdout.take().unwrap()).lines();
        lines.nth(1).unwrap().unwrap();
        kill(job.id(), victim);
        lines.for_each(drop);
        let output = job.wait_with_output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success());
        assert!(
            message.contains(&format!("rank {victim} with PID")),
            "{message}"
        );

        let saved = ndspace::checkpoint::Checkpoint::open(here.join("run")).unwrap();
        let next = saved.progress().position + 1;
        let flags = format!("--resume run --epochs {next}");
        let on_ranks = epochs_of(&mut ranks(here, &[flags.as_str(); 3]));
        assert!(next > 2 && on_ranks[0]["epoch"] == next);
        assert_close(&on_ranks, &epochs(here, &flags));
    }
}

/// Kills that child of `launcher` which is rank `victim`.
fn kill(launcher: u32, victim: usize) {
    let children = Command::new("pgrep")
        .args(["-P", &launcher.to_string()])
        .output();
    let children = String::from_utf8(children.unwrap().stdout).unwrap();
    let is_victim = |pid: &&str| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap();
        String::from_utf8_lossy(&environment).contains(&format!("OMPI_COMM_WORLD_RANK={victim}\0"))
    };
    let pid = children.lines().find(is_victim).unwrap();
    assert!(
        Command::new("kill")
            .args(["-KILL", pid])
            .status()
            .unwrap()
            .success()
    );
}
