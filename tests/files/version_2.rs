//! Checkpoints of what version 1 cannot hold: absent and 8-bit moments, groups and 16-bit weights.

use std::{fs, path::Path};

use ndspace::{
    DType,
    files::Safetensors,
    optim::{Group, Moments},
    prelude::*,
};
use tempfile::tempdir;

use crate::support::{Net, VERSION_1, assert_says, bits, rewrite, train};

/// `Run::new(0)` after three steps. Never rewrite it: every later release must open it.
const VERSION_2: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/files/fixtures/version-2.safetensors"
);

/// A frozen layer in `bf16`, and a layer whose weight has 8-bit moments and whose bias has a group.
struct Run {
    model: [Linear; 2],
    adam: Adam,
}

impl Run {
    fn new(seed: u64) -> Result<Self> {
        let (init, odd) = (&mut Init::new(seed, &Device::cpu()), seed as f64);
        let mut model = [Linear::new(2, 65, init)?, Linear::new(65, 64, init)?];
        model[0].freeze();
        model[0].weight.freeze_as(DType::BF16)?;
        let group = Group::new("biases")
            .lr_scale(2.0 + odd)
            .weight_decay(0.25 * odd);
        let adam = Adam::with_moments(&model, 0.01, Moments::EightBit)?.weight_decay(0.1);
        let adam = adam.group(&model, group, |name, _| name.ends_with("bias"))?;
        Ok(Self { model, adam })
    }

    fn train(&mut self, steps: usize) -> Result<Vec<f32>> {
        let (x, workspace) = (
            Array::from_fn([3, 2], |i| i as f32 / 4.0)?,
            Workspace::new(&Config::learning())?,
        );
        let step = |_| {
            self.adam.backward_step(
                &mut self.model,
                &workspace.enter(),
                |[first, last], scope| {
                    Tape::train(scope)
                        .input(&x)
                        .through(first)?
                        .through(last)?
                        .square()?
                        .mean()
                },
            )
        };
        (0..steps).map(step).collect()
    }

    fn save(&self, file: &Path) -> Result<()> {
        Checkpoint::save(file, &self.model, &self.adam, self.adam.steps())
    }
}

fn version(file: &Path) -> Result<String> {
    Ok(Safetensors::open(file)?.metadata()["ndspace.checkpoint"].clone())
}

#[test]
fn a_resumed_run_equals_an_unbroken_one() -> Result<()> {
    let folder = tempdir().unwrap();
    let [half, whole, rest] = &["half", "whole", "rest"].map(|name| folder.path().join(name));
    let (mut run, mut other) = (Run::new(0)?, Run::new(1)?);
    run.train(3)?;
    run.save(half)?;
    assert_eq!(
        Checkpoint::resume(half, &mut other.model, &mut other.adam)?,
        Some(3)
    );
    assert_eq!(other.train(3)?, run.train(3)?);
    run.save(whole)?;
    other.save(rest)?;
    assert!(fs::read(rest).unwrap() == fs::read(whole).unwrap());
    Ok(())
}

#[test]
fn version_2_opens_with_every_value_and_trains_on() -> Result<()> {
    let (folder, mut saved) = (tempdir().unwrap(), Run::new(1)?);
    assert_eq!(
        Checkpoint::open(VERSION_2)?.restore(&mut saved.model, &mut saved.adam)?,
        3
    );
    let copy = &folder.path().join("copy");
    saved.save(copy)?;
    let [mut old, mut new] = [Safetensors::open(VERSION_2)?, Safetensors::open(copy)?];
    assert!(old.names().eq(new.names()));
    assert_eq!(old.metadata(), new.metadata());
    let (codes, cpu) = ("optimizer.1.weight.exp_avg_sq.codes", &Device::cpu());
    assert_eq!(
        old.read::<u8>(codes, cpu)?.to_vec()?,
        new.read::<u8>(codes, cpu)?.to_vec()?
    );

    // The codes still mean what they meant. Instruction sets differ in the last bits.
    let want = Run::new(0)?.train(6)?;
    for (got, want) in saved.train(3)?.into_iter().zip(&want[3..]) {
        assert!((got / want - 1.0).abs() < 1e-2, "{got} and {want}");
    }
    Ok(())
}

#[test]
fn the_oldest_version_that_holds_a_run_is_written() -> Result<()> {
    let (folder, mut net) = (tempdir().unwrap(), Net::new(0, &Device::cpu())?);
    let file = &folder.path().join("run");
    let saved = |net: &Net, optimizer: &dyn Optimizer| {
        Checkpoint::save(file, net, optimizer, 0).and_then(|()| version(file))
    };
    let adam = Adam::new(&net, 0.1)?;
    assert_eq!(saved(&net, &adam)?, "1");
    assert_eq!(
        saved(&net, &adam.group(&net, Group::new("all"), |_, _| true)?)?,
        "2"
    );
    assert_eq!(
        saved(&net, &Adam::with_moments(&net, 0.1, Moments::EightBit)?)?,
        "2"
    );
    net.hidden.freeze();
    assert_eq!(saved(&net, &Sgd::new(&net, 0.1)?)?, "1");
    assert_eq!(saved(&net, &Adam::new(&net, 0.1)?)?, "2");
    let names = Vec::from_iter(Safetensors::open(file)?.names().map(String::from));
    let has = |part| names.iter().any(|name| name.contains(part));
    assert!(has("out.weight.exp_avg") && !has("hidden.weight.exp_avg"));
    net.hidden.weight.freeze_as(DType::F16)?;
    assert_eq!(saved(&net, &Sgd::new(&net, 0.1)?)?, "2");
    Ok(())
}

#[test]
fn what_is_frozen_may_differ_between_saving_and_restoring() -> Result<()> {
    let (folder, cpu) = (tempdir().unwrap(), &Device::cpu());
    let file = &folder.path().join("run");
    let mut net = Net::new(0, cpu)?;
    net.hidden.freeze();
    let mut adam = Adam::new(&net, 0.1)?;
    train(&mut net, &mut adam, 0..1)?;
    Checkpoint::save(file, &net, &adam, 1)?;

    let mut other = Net::new(1, cpu)?;
    other.out.freeze();
    let mut resumed = Adam::new(&other, 0.1)?;
    Checkpoint::resume(file, &mut other, &mut resumed)?;
    for (net, adam) in [(&mut net, &mut adam), (&mut other, &mut resumed)] {
        net.unfreeze();
        train(net, adam, 1..2)?;
    }
    assert_eq!(bits(&other), bits(&net));

    // Version 1 has moments for everything, and no groups.
    net.hidden.freeze();
    let mut adam = Adam::new(&net, 0.1)?.group(&net, Group::new("all"), |_, _| true)?;
    Checkpoint::open(VERSION_1)?.restore(&mut net, &mut adam)?;
    assert_eq!(adam.state()?.params[0].1.len(), 2);
    rewrite(VERSION_1, file, |arrays, _| {
        let never = Array::full([], 0i64).unwrap().into();
        arrays.insert("optimizer.hidden.weight.step".into(), never);
    })?;
    Checkpoint::open(file)?.restore(&mut net, &mut adam)?;
    assert!(adam.state()?.params[0].1.is_empty());
    Ok(())
}

#[test]
fn another_optimiser_is_refused_with_the_remedy() -> Result<()> {
    let Run { mut model, .. } = Run::new(1)?;
    let before = bits(&model);
    for (moments, facts) in [
        (Moments::Full, ["8-bit", "Moments::EightBit"]),
        (Moments::EightBit, ["group.biases", "add that group"]),
    ] {
        let mut adam = Adam::with_moments(&model, 0.5, moments)?;
        assert_says(
            Checkpoint::open(VERSION_2)?.restore(&mut model, &mut adam),
            &facts,
        );
        assert_eq!(
            (bits(&model), adam.steps(), adam.lr()),
            (before.clone(), 0, 0.5)
        );
    }
    let mut net = Net::new(0, &Device::cpu())?;
    let mut adam = Adam::with_moments(&net, 0.1, Moments::EightBit)?;
    assert_says(
        Checkpoint::open(VERSION_1)?.restore(&mut net, &mut adam),
        &["Moments::Full"],
    );

    // Only a parameter that never trained may lack its moments.
    let folder = tempdir().unwrap();
    let file = &folder.path().join("run");
    rewrite(VERSION_1, file, |arrays, metadata| {
        arrays.retain(|name, _| !name.starts_with("optimizer.out.bias.exp_avg"));
        metadata.insert("ndspace.checkpoint".into(), "2".into());
    })?;
    let mut adam = Adam::new(&net, 0.1)?;
    assert_says(
        Checkpoint::open(file)?.restore(&mut net, &mut adam),
        &["parameter 3", "exp_avg"],
    );
    train(&mut net, &mut adam, 0..1).map(drop)
}
