use std::fs;

use ndspace::{checkpoint::Progress, files::Safetensors, prelude::*};
use tempfile::tempdir;

use crate::{
    reader,
    support::{Net, VERSION_1, assert_says, bits, rewrite, train},
};

#[test]
fn a_resumed_run_equals_an_unbroken_one_with_every_optimiser() -> Result<()> {
    // `odd` gives settings that a resumed optimiser must take from the file.
    type Make = fn(&Net, f64) -> Result<Box<dyn Optimizer>>;
    let optimizers: [Make; 3] = [
        |net, odd| {
            Ok(Box::new(
                Adam::new(net, 1.0)?
                    .betas(0.9 - odd, 0.99 - odd)
                    .eps(1e-8 + odd)
                    .weight_decay(odd),
            ))
        },
        |net, odd| {
            Ok(Box::new(
                Sgd::with_momentum(net, 1.0, 0.9 - odd)?.weight_decay(odd),
            ))
        },
        |net, _| Ok(Box::new(Sgd::new(net, 1.0)?)),
    ];
    let (folder, cpu) = (tempdir().unwrap(), &Device::cpu());
    let [half, whole, rest] = &["half", "whole", "rest"].map(|name| folder.path().join(name));
    for make in optimizers {
        let mut net = Net::new(0, cpu)?;
        let optimizer = &mut *make(&net, 0.1 / 3.0)?;
        // A layer that joins late has a step count of its own.
        net.hidden.freeze();
        train(&mut net, optimizer, 0..1)?;
        net.unfreeze();
        train(&mut net, optimizer, 1..2)?;
        Checkpoint::save(half, &net, optimizer, 2)?;
        let losses = train(&mut net, optimizer, 2..4)?;
        Checkpoint::save(whole, &net, optimizer, 4)?;

        let mut other = Net::new(1, cpu)?;
        let optimizer = &mut *make(&other, 0.0)?;
        assert_eq!(Checkpoint::resume(half, &mut other, optimizer)?, Some(2));
        assert_eq!(train(&mut other, optimizer, 2..4)?, losses);
        assert_eq!(bits(&other), bits(&net));
        Checkpoint::save(rest, &other, optimizer, 4)?;
        assert!(fs::read(rest).unwrap() == fs::read(whole).unwrap());
    }
    Ok(())
}

#[test]
fn version_1_opens_with_every_value_and_trains_on() -> Result<()> {
    let cpu = &Device::cpu();
    let mut net = Net::new(1, cpu)?;
    let mut adam = Adam::new(&net, 1.0)?;
    let mut checkpoint = Checkpoint::open(VERSION_1)?;
    assert_eq!(
        checkpoint.progress(),
        &Progress::at(2).seed(9).note("batch", 16)
    );
    assert_eq!(checkpoint.restore(&mut net, &mut adam)?, 2);
    assert_eq!((adam.steps(), adam.lr()), (14, 0.016));

    let (mut file, state) = (Safetensors::open(VERSION_1)?, adam.state()?);
    for (name, array) in [
        ("model.out.weight", net.out.weight.value()),
        ("model.centre", &net.centre.value()),
        (
            "optimizer.hidden.weight.exp_avg",
            &state.params[0].1["exp_avg"],
        ),
        (
            "optimizer.out.bias.exp_avg_sq",
            &state.params[3].1["exp_avg_sq"],
        ),
    ] {
        assert_eq!(
            array.to_vec()?,
            file.read::<f32>(name, cpu)?.to_vec()?,
            "{name}"
        );
    }
    assert!(state.params.iter().all(|(steps, _)| *steps == 14));
    let losses = train(&mut net, &mut adam, 2..4)?;
    assert!(losses[1] < losses[0] && losses[0] < 0.55, "{losses:?}");
    Ok(())
}

#[test]
fn a_failed_restore_names_its_cause_and_changes_nothing() -> Result<()> {
    let folder = tempdir().unwrap();
    let file = &folder.path().join("run");
    let mut net = Net::new(1, &Device::cpu())?;
    let mut adam = Adam::new(&net, 1.0)?;
    let before = (bits(&net), format!("{adam:?}"));
    let mut refused = |checkpoint: Result<Checkpoint>, cause| {
        assert_says(
            checkpoint.and_then(|mut open| open.restore(&mut net, &mut adam)),
            &["run", cause],
        );
        assert_eq!((bits(&net), format!("{adam:?}")), before);
    };
    for (key, value, cause) in [
        ("ndspace.checkpoint", "3", "version 3 is newer"),
        ("position", "-1", "\"position\" cannot be \"-1\""),
        ("optimizer", "sgd", "its optimiser is \"sgd\", not \"adam\""),
        ("optimizer.beta2", "1.5", "beta2"),
        ("optimizer.lr", "NaN", "lr"),
        ("steps", "18446744073709551615", "steps"),
    ] {
        rewrite(VERSION_1, file, |_, metadata| {
            drop(metadata.insert(key.into(), value.into()))
        })?;
        refused(Checkpoint::open(file), cause);
    }
    rewrite(VERSION_1, file, |arrays, _| {
        drop(arrays.remove("optimizer.out.bias.exp_avg"))
    })?;
    refused(
        Checkpoint::open(file),
        "\"optimizer.out.bias.exp_avg\" is missing",
    );
    let negative = Array::full([], -1i64)?.into();
    rewrite(VERSION_1, file, |arrays, _| {
        drop(arrays.insert("optimizer.out.bias.step".into(), negative))
    })?;
    refused(Checkpoint::open(file), "is -1");

    // The header was sound when it was read, and the last array fails.
    let bytes = fs::read(VERSION_1).unwrap();
    fs::write(file, &bytes).unwrap();
    let open = Checkpoint::open(file);
    fs::write(file, &bytes[..bytes.len() - 1]).unwrap();
    refused(open, "truncated");
    Ok(())
}

#[test]
fn an_optimiser_of_another_model_is_not_saved() -> Result<()> {
    let (folder, net) = (tempdir().unwrap(), Net::new(0, &Device::cpu())?);
    let file = &folder.path().join("run");
    let saved = Checkpoint::save(file, &net, &Adam::new(&net.hidden, 0.1)?, 1);
    assert_says(saved, &["4 parameters", "optimiser 2"]);
    let saved = Checkpoint::save(file, &net.hidden, &Adam::new(&net.out, 0.1)?, 1);
    assert_says(saved, &["[8, 3]", "[2, 8]"]);
    assert!(!file.exists());
    Ok(())
}

#[test]
fn random_changes_to_a_header_load_whole_or_not_at_all() {
    let (good, rng) = (fs::read(VERSION_1).unwrap(), &mut Rng::seed(3));
    let header = u64::from_le_bytes(good[..8].try_into().unwrap()) as usize;
    let digits: Vec<_> = (8..8 + header)
        .filter(|&at| good[at].is_ascii_digit())
        .collect();
    let loads = (0..600).filter(|case| {
        let mut bytes = good.clone();
        // Most changes to other bytes only break the JSON.
        match case % 2 {
            0 => bytes[digits[rng.below(digits.len())]] = b"0123456789-.e"[rng.below(13)],
            _ => bytes[rng.below(8 + header)] = rng.below(128) as u8,
        }
        reader::checkpoint(&bytes)
    });
    assert!((1..600).contains(&loads.count()));
}
