//! A process that is killed while it saves leaves a whole checkpoint.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use ndspace::prelude::*;

const FILE: &str = "NDSPACE_TEST_CHECKPOINT";

fn model() -> Result<(Param, Sgd)> {
    let model = Param::new(Array::zeros([20_000])?);
    Sgd::new(&model, 0.1).map(|sgd| (model, sgd))
}

#[test]
#[ignore = "the process that `two_hundred_kills_leave_whole_files` kills"]
fn saver() -> Result<()> {
    let Some(file) = env::var_os(FILE) else {
        return Ok(());
    };
    let (mut model, sgd) = model()?;
    for epoch in 1..10_000 {
        let start = Instant::now();
        model.assign(epoch as f32)?;
        Checkpoint::save(&file, &model, &sgd, epoch)?;
        println!("\nsaved in {}", start.elapsed().as_micros());
    }
    Ok(())
}

#[test]
fn two_hundred_kills_leave_whole_files() -> Result<()> {
    let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::seed(0));
    let file = folder.path().join("run");
    let (mut model, mut sgd) = model()?;
    let mut caught_writing = 0;
    for _ in 0..200 {
        let mut saver = Command::new(env::current_exe().unwrap())
            .args(["--exact", "kills::saver", "--ignored", "--nocapture"])
            .env(FILE, &file)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        // The moment is drawn from the length of a save, whatever this machine's speed.
        let mut lines = BufReader::new(saver.stdout.take().unwrap()).lines();
        let micros = lines.find_map(|line| line.unwrap().strip_prefix("saved in ")?.parse().ok());
        thread::sleep(Duration::from_micros(rng.below(micros.unwrap()) as u64));
        saver.kill().unwrap();
        saver.wait().unwrap();

        let epoch = Checkpoint::resume(&file, &mut model, &mut sgd)?.unwrap();
        assert!(model.value().iter()?.all(|value| value == epoch as f32));
        let drafts = fs::read_dir(&folder).unwrap().count() - 1;
        assert!(drafts <= 1 || cfg!(not(unix)), "drafts pile up");
        caught_writing += drafts;
    }
    assert!(caught_writing > 0, "no kill came in the middle of a save");
    Ok(())
}
