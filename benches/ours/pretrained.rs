//! ResNet-18, MiniLM and single convolutions, for `peers/networks.py`. Each file holds the inputs.

#[path = "../models/minilm.rs"]
mod minilm;
#[path = "../models/resnet.rs"]
mod resnet;

use ndspace::{checkpoint::load_model, files::Safetensors, prelude::*};

use self::minilm::{MiniLm, sentence_embeddings};
use self::resnet::ResNet18;
use crate::job::{Job, Outcome, boxed, time};
use crate::patterns::checksum;

/// Repeats `forward`, which gives its result's checksum if it is asked to.
fn infer(
    config: &Config,
    forward: impl Fn(&Scope, bool) -> Result<f64> + 'static,
) -> Outcome<Box<dyn Job>> {
    let workspace = Workspace::new(config)?;
    // Apart, so that every cycle of the timed workspace is the same.
    let sum = Workspace::new(&Config::bypass())?.scoped(|scope| forward(scope, true))?;
    boxed(move |steps| {
        Ok((
            time(steps, || workspace.scoped(|scope| forward(scope, false)))?,
            sum,
        ))
    })
}

fn checked(result: &Array<'_>, asked: bool) -> Result<f64> {
    Ok(if asked {
        checksum(&result.abs()?.to_vec()?)
    } else {
        0.0
    })
}

fn resnet18(folder: &str) -> Result<ResNet18> {
    let mut model = ResNet18::new(&mut Init::blank(&Device::cpu()))?;
    load_model(folder, &mut model)?;
    Ok(model)
}

pub fn make(config: &Config, kind: &str, file: &str, words: &[&str]) -> Outcome<Box<dyn Job>> {
    let (mut file, cpu) = (Safetensors::open(file)?, &Device::cpu());
    match (kind, words) {
        ("resnet18", [folder]) => {
            let (model, images): (_, Array) = (resnet18(folder)?, file.read("images", cpu)?);
            infer(config, move |scope, asked| {
                checked(
                    model.forward(&Tape::eval(scope).input(&images))?.value(),
                    asked,
                )
            })
        }
        ("minilm", [folder]) => {
            let (model, _) = MiniLm::load(folder.as_ref(), cpu)?;
            let ids: Array<u32> = file.read("ids", cpu)?;
            let keep = ids.not_equal(0)?;
            infer(config, move |scope, asked| {
                let states = model.forward(Tape::eval(scope), &ids, &keep)?;
                checked(sentence_embeddings(&states, &keep)?.value(), asked)
            })
        }
        ("conv", [stride, groups]) => {
            let [images, weight]: [Array; 2] =
                [file.read("images", cpu)?, file.read("weight", cpu)?];
            let options = ConvOptions::new()
                .stride(stride.parse::<usize>()?)
                .groups(groups.parse()?);
            let options = options.padding(weight.shape()[3] / 2);
            infer(config, move |scope, asked| {
                let [x, weight] = [&images, &weight].map(|it| Tape::eval(scope).input(it));
                checked(x.conv2d(&weight, None, options)?.value(), asked)
            })
        }
        ("learn", [folder]) => {
            let (mut model, images): (_, Array) = (resnet18(folder)?, file.read("images", cpu)?);
            let labels: Array<u32> = file.read("labels", cpu)?;
            let (mut grads, workspace) = (Grads::new(&model)?, Workspace::new(config)?);
            let (mut sgd, mut value) = (Sgd::with_momentum(&model, 1e-4, 0.9)?, 0.0);
            boxed(move |steps| {
                let time = time(steps, || {
                    workspace.scoped(|scope| {
                        let logits = model.forward(&Tape::train(scope).input(&images))?;
                        let loss = logits.cross_entropy(&labels)?;
                        value = loss.item()?;
                        loss.backward(&mut grads)
                    })?;
                    sgd.step(&mut model, &mut grads)
                })?;
                Ok((time, value.into()))
            })
        }
        _ => Err(format!("unknown job {kind:?} with {words:?}").into()),
    }
}
