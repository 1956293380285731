//! Pretrained models against what `downloaded.py` has recorded. `.ci/models` fetches their weights
//! and runs these.

#[path = "../../benches/models/minilm.rs"]
mod minilm;
#[path = "../../benches/models/resnet.rs"]
mod resnet;

use std::{env, path::PathBuf};

use ndspace::{checkpoint::load_model, prelude::*};

use self::{
    minilm::{MiniLm, sentence_embeddings},
    resnet::ResNet18,
};
use crate::{harness::Fixture, llama::Llama};

fn folder(variable: &str) -> PathBuf {
    let folder = env::var_os(variable);
    (folder.unwrap_or_else(|| panic!("{variable} is not set; run `.ci/models`"))).into()
}

/// The largest difference, as a share of the largest magnitude in `want`.
fn error(got: &Array<'_>, want: &Array<'_>) -> Result<f32> {
    assert_eq!(got.shape(), want.shape());
    Ok(got.sub(want)?.abs()?.max()? / want.abs()?.max()?)
}

#[test]
#[ignore = "it needs downloaded weights"]
fn minilm_embeds_a_padded_batch() -> Result<()> {
    let (model, unmatched) = MiniLm::load(&folder("NDSPACE_MINILM"), &Device::cpu())?;
    assert!(unmatched.missing.is_empty(), "{unmatched:?}");
    let unused = [
        "embeddings.position_ids",
        "pooler.dense.bias",
        "pooler.dense.weight",
    ];
    assert_eq!(unmatched.unused, unused);

    let mut fixture = Fixture::open("downloaded");
    let ids = fixture.array::<u32>("minilm/ids");
    let (keep, scope) = (
        ids.not_equal(0)?,
        Workspace::new(&Config::learning())?.enter(),
    );
    let states = model.forward(Tape::eval(&scope), &ids, &keep)?;
    let sampled = states.value().slice_step(2, .., 48)?;
    assert!(error(&sampled, &fixture.array("minilm/states"))? < 1e-4);
    let want = fixture.array("minilm/embeddings");
    assert!(error(sentence_embeddings(&states, &keep)?.value(), &want)? < 1e-4);

    let unmasked = model.forward(Tape::eval(&scope), &ids, &Array::ones(ids.shape())?)?;
    let unmasked = sentence_embeddings(&unmasked, &keep)?;
    assert!(
        error(unmasked.value(), &want)? > 0.1,
        "the mask must matter"
    );
    Ok(())
}

#[test]
#[ignore = "it needs downloaded weights"]
fn resnet18_fine_tunes_with_frozen_batch_norms() -> Result<()> {
    let mut model = ResNet18::new(&mut Init::blank(&Device::cpu()))?;
    load_model(folder("NDSPACE_RESNET18"), &mut model)?;
    model.set_mode(Mode::Eval);
    model.visit_mut(Name::ROOT, &mut |name, param| {
        if ["bn", "downsample.1"]
            .iter()
            .any(|it| name.to_string().contains(it))
        {
            param.freeze();
        }
    });

    let mut fixture = Fixture::open("downloaded");
    let images = fixture.array::<u8>("resnet18/images").cast::<f32>()? / 64.0 - 2.0;
    let labels = fixture.array::<u32>("resnet18/labels");
    let losses = fixture.array::<f32>("resnet18/losses").to_vec()?;
    assert!(
        losses[losses.len() - 1] < 0.8 * losses[0],
        "the reference must learn"
    );
    let (mut grads, mut sgd) = (Grads::new(&model)?, Sgd::with_momentum(&model, 1e-4, 0.9)?);
    let workspace = Workspace::new(&Config::learning())?;
    let options = CrossEntropyOptions::new().label_smoothing(0.1);
    for (step, want) in losses.into_iter().enumerate() {
        let got = workspace.scoped(|scope| {
            let logits = model.forward(&Tape::train(scope).input(&images))?;
            let loss = logits.cross_entropy_with(&labels, &options)?;
            let value = loss.item()?;
            loss.backward(&mut grads).map(|()| value)
        })?;
        assert!(
            (got - want).abs() <= 1e-3 * want,
            "step {step}: {got} against {want}"
        );
        sgd.step(&mut model, &mut grads)?;
    }
    // Running statistics that had moved would show here.
    let scope = workspace.enter();
    let logits = model.forward(&Tape::eval(&scope).input(&images))?;
    let sampled = logits.value().slice_step(1, .., 10)?;
    assert!(error(&sampled, &fixture.array("resnet18/logits"))? < 1e-3);
    Ok(())
}

/// The most memory that this process has had resident.
#[cfg(target_os = "linux")]
fn peak_resident_mib() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak
        .and_then(|kib| kib.trim().parse::<f64>().ok())
        .expect("Linux reports it")
        / 1024.0)
}

/// It measures the process, so it must run alone.
#[test]
#[ignore = "it needs downloaded weights"]
fn smollm2_generates_from_bf16_within_300_mib() -> Result<()> {
    let mut fixture = Fixture::open("smollm2");
    let [prompt, want] = ["prompt", "ids"].map(|name| fixture.array::<u32>(name));
    let model = Llama::load(&folder("NDSPACE_SMOLLM2"))?;
    let (ids, logits) = model.greedy(prompt.as_slice()?, want.len())?;
    assert_eq!(ids, want.to_vec()?);
    assert!(error(&logits.slice_step(1, .., 256)?, &fixture.array("logits"))? < 1e-4);
    #[cfg(target_os = "linux")]
    {
        let peak = peak_resident_mib()?;
        println!("{peak:.1} MiB were resident at most");
        assert!(peak < 300.0);
    }
    Ok(())
}
