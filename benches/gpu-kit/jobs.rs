//! The worker's jobs on any device and of any size. `torch_device_worker.py` has their twins.

use std::time::Instant;

use ndspace::{files::Safetensors, prelude::*};

use crate::job::{Block, Job, Outcome, boxed, time};
use crate::ours::networks::{convolutional, dense};
use crate::ours::training::{Problem, train, transformer};
use crate::{load_weights, patterns::checksum, sweep};

/// `words` are the kind of job, `f32` or `tf32`, and its arguments.
pub fn make(config: &Config, device: &Device, words: &[&str]) -> Outcome<Box<dyn Job>> {
    let config = &config.clone().on(device);
    device.set_tf32(words.get(1) == Some(&"tf32"));
    let job = match *words {
        ["sweep", _, op, axis, a, b, _] => sweep::case(config, device, "f32", [op, axis, a, b]),
        ["train", _, kind, sizes, _, file] => {
            train(config, problem(kind, &numbers(sizes)?, file, device)?)
        }
        ["layer", _, op, pass, _, file] => {
            let layer = Layered {
                workspace: Workspace::new(config)?,
                file: Safetensors::open(file)?,
                device: device.clone(),
                backward: pass == "backward",
            };
            layer.named(op)
        }
        ["loader", _, shape, workers] => loading(config, device, &numbers(shape)?, workers),
        _ => Err(format!("unknown job {words:?}").into()),
    }?;
    let device = device.clone();
    Ok(Box::new(Awaited { job, device }))
}

fn numbers(list: &str) -> Outcome<Vec<usize>> {
    Ok(list.split(',').map(str::parse).collect::<Result<_, _>>()?)
}

/// A job whose time lasts until the device is done.
struct Awaited {
    job: Box<dyn Job>,
    device: Device,
}

impl Job for Awaited {
    fn run(&mut self, steps: u64) -> Outcome<Block> {
        self.device.synchronize()?;
        let begun = Instant::now();
        let (_, result) = self.job.run(steps)?;
        self.device.synchronize()?;
        Ok((begun.elapsed(), result))
    }

    /// The job's own counts, or else the capacity of the process's workspaces.
    fn memory(&mut self) -> Outcome<Vec<usize>> {
        let mut counts = self.job.memory()?;
        if counts.is_empty() {
            let workspaces = Workspace::report().workspaces;
            counts.push(workspaces.iter().map(|entry| entry.stats.capacity).sum());
        }
        Ok(counts)
    }
}

/// A model of these sizes, with the file's weights and batches.
fn problem(kind: &str, sizes: &[usize], file: &str, device: &Device) -> Outcome<Problem> {
    let (init, mut file) = (&mut Init::new(0, device), Safetensors::open(file)?);
    let mut problem = if let ("transformer", &[alphabet, width, heads, blocks]) = (kind, sizes) {
        let windows: Array<u32> = file.read("windows", device)?;
        let size = transformer::Size {
            alphabet,
            context: windows.shape()[2] - 1,
            width,
            heads,
            blocks,
            recompute: false,
        };
        Problem::Transformer(transformer::Transformer::new(&size, init)?, windows)
    } else {
        let inputs: Array = file.read("inputs", device)?;
        let net = match kind {
            "mlp" => dense(Sequential::new(), sizes, init)?,
            "cnn" => convolutional(sizes, inputs.shape()[3], init)?,
            _ => return Err(format!("unknown model {kind} of sizes {sizes:?}").into()),
        };
        Problem::Classifier(net, inputs, file.read("targets", device)?)
    };
    load_weights(problem.module(), &mut file, device)?;
    Ok(problem)
}

/// One op on a file's operands, alone or with a loss and the gradients of all of them.
struct Layered {
    workspace: Workspace,
    file: Safetensors,
    device: Device,
    backward: bool,
}

impl Layered {
    fn named(self, op: &str) -> Outcome<Box<dyn Job>> {
        let padded = ConvOptions::new().padding(1);
        match op {
            "matmul" => self.job(|[a, b]| a.matmul(b)),
            "conv2d" => self.job(move |[x, weight]| x.conv2d(weight, None, padded)),
            "attention" => self.job(|[q, k, v]| q.attention(k, v, Mask::Causal)),
            "layer_norm" => self.job(|[x, weight, bias]| x.layer_norm(weight, bias, 1e-5)),
            _ => Err(format!("unknown layer {op}").into()),
        }
    }

    fn job<const N: usize>(
        mut self,
        op: impl for<'s> Fn(&[Var<'s>; N]) -> Result<Var<'s>> + 'static,
    ) -> Outcome<Box<dyn Job>> {
        let mut read = |name: &str| self.file.read::<f32>(name, &self.device);
        let operands: Vec<Array<'static>> = (0..N)
            .map(|n| read(&n.to_string()))
            .collect::<Result<_>>()?;
        let target = self.backward.then(|| read("target")).transpose()?;
        let step = move |with_checksum: bool| {
            self.workspace.scoped(|scope| {
                let results = if let Some(target) = &target {
                    let inputs = std::array::from_fn(|n| Tape::train(scope).watch(&operands[n]));
                    let loss = op(&inputs)?.mse(target)?;
                    &loss.gradients(inputs.each_ref())?[..]
                } else {
                    let inputs = std::array::from_fn(|n| Tape::eval(scope).input(&operands[n]));
                    &[op(&inputs)?.value().clone()]
                };
                let summed = results.iter().filter(|_| with_checksum);
                summed.map(magnitude).sum::<Result<f64>>()
            })
        };
        let result = step(true)?;
        // The workspace settles.
        time(2, || step(false))?;
        boxed(move |steps| Ok((time(steps, || step(false))?, result)))
    }
}

/// A checksum in which nothing cancels. It takes no memory from the workspace.
fn magnitude(result: &Array<'_>) -> Result<f64> {
    let values: Vec<_> = result.to_vec()?.into_iter().map(f32::abs).collect();
    Ok(checksum(&values))
}

/// An epoch a step, which reads each loss. With `resident` for workers, the data is on the device.
fn loading(
    config: &Config,
    device: &Device,
    shape: &[usize],
    workers: &str,
) -> Outcome<Box<dyn Job>> {
    let &[batches, rows, width] = shape else {
        return Err(format!("{shape:?} is not batches, rows and width").into());
    };
    let (home, workers) = match workers {
        "resident" => (device, 0),
        count => (&Device::cpu(), count.parse()?),
    };
    let rng = &mut Rng::seed(0);
    let inputs = Array::<f32>::rand([batches * rows, width], rng)?.to_device(home)?;
    let labels = Array::from_fn([batches * rows], |_| rng.below(10) as u32)?.to_device(home)?;
    let loader = Loader::new((inputs, labels), rows, device)?;
    let mut loader = loader.shuffle(0).workers(workers);
    let init = &mut Init::new(0, device);
    let mut model = dense(Sequential::new(), &[width, width, 10], init)?;
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-5)?);
    let workspace = Workspace::new(config)?;
    boxed(move |epochs| {
        let mut latest = 0.0;
        let time = time(epochs, || {
            for batch in loader.epoch(adam.steps()) {
                let (x, y) = batch?;
                workspace.scoped(|scope| {
                    let scores = model.forward(&Tape::train(scope).input(&x))?;
                    let loss = scores.cross_entropy(&y)?;
                    latest = loss.item()?;
                    loss.backward(&mut grads)
                })?;
                adam.step(&mut model, &mut grads)?;
            }
            Result::<_>::Ok(())
        })?;
        Ok((time, latest.into()))
    })
}
