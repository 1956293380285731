//! One Adam step, forward to update, in ndspace and in candle, on one thread.
//!
//! Both start from the same weights, see the same batches, and must agree on the losses before
//! anything is timed. Each sample starts afresh, so that candle is not timed on denormal moments.

use std::time::{Duration, Instant};

use candle_core::{Device as CandleDevice, Tensor};
use candle_nn::{AdamW, Optimizer as _, ParamsAdamW};
use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use ndspace::prelude::*;

const BATCHES: usize = 100;
/// Steps from one start. Adam's moments stay normal for about an epoch of real data.
const RUN: u64 = 200;

/// A classifier if there are several outputs, else a regression.
struct Problem {
    layers: Vec<Linear>,
    batches: Vec<(Array<'static>, Target<Array<'static>, Array<'static, u32>>)>,
}

enum Target<V, L> {
    Values(V),
    Labels(L),
}

type Step<'a> = Box<dyn FnMut(usize) -> f32 + 'a>;

impl Problem {
    fn new(sizes: &[usize], rows: usize) -> Result<Self> {
        let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
        let layers = sizes
            .windows(2)
            .map(|pair| Linear::new(pair[0], pair[1], init))
            .collect::<Result<_>>()?;
        let batch = |_| {
            let target = match sizes[sizes.len() - 1] {
                1 => Target::Values(Array::rand([rows, 1], rng)?),
                classes => Target::Labels(Array::from_fn([rows], |_| rng.below(classes) as u32)?),
            };
            Ok((Array::rand([rows, sizes[0]], rng)?, target))
        };
        Ok(Self {
            layers,
            batches: (0..BATCHES).map(batch).collect::<Result<_>>()?,
        })
    }

    fn ndspace(&self, config: &Config) -> Step<'_> {
        let mut model = self.layers.clone();
        let (mut grads, mut adam) = (
            Grads::new(&model).unwrap(),
            Adam::new(&model, 1e-3).unwrap(),
        );
        let workspace = Workspace::new(config).unwrap();
        Box::new(move |n| {
            let (x, target) = &self.batches[n % BATCHES];
            let loss = workspace.scoped(|scope| {
                let mut y = model[0].forward(&Tape::train(scope).input(x))?;
                for layer in &model[1..] {
                    y = layer.forward(&y.relu()?)?;
                }
                let loss = match target {
                    Target::Values(values) => y.mse(values)?,
                    Target::Labels(labels) => y.cross_entropy(labels)?,
                };
                let value = loss.item()?;
                loss.backward(&mut grads).map(|()| value)
            });
            adam.step(&mut model, &mut grads).unwrap();
            loss.unwrap()
        })
    }

    fn candle(&self) -> Step<'_> {
        let var = |param: &Param| candle_core::Var::from_tensor(&tensor(param.value())).unwrap();
        let vars: Vec<_> = self
            .layers
            .iter()
            .map(|l| [var(&l.weight), var(l.bias.as_ref().unwrap())])
            .collect();
        let layer = |[w, b]: &[candle_core::Var; 2]| {
            candle_nn::Linear::new(w.as_tensor().clone(), Some(b.as_tensor().clone()))
        };
        let model: Vec<_> = vars.iter().map(layer).collect();
        let mut adam = AdamW::new(
            vars.concat(),
            ParamsAdamW {
                lr: 1e-3,
                weight_decay: 0.0,
                ..Default::default()
            },
        )
        .unwrap();
        let convert = |(x, target): &(Array, Target<Array, Array<u32>>)| match target {
            Target::Values(values) => (tensor(x), Target::Values(tensor(values))),
            Target::Labels(labels) => (tensor(x), Target::Labels(tensor(labels))),
        };
        let batches: Vec<_> = self.batches.iter().map(convert).collect();
        let mut step = move |n: usize| {
            let (x, target) = &batches[n % BATCHES];
            let mut y = x.apply(&model[0])?;
            for layer in &model[1..] {
                y = y.relu()?.apply(layer)?;
            }
            let loss = match target {
                Target::Values(values) => candle_nn::loss::mse(&y, values)?,
                Target::Labels(labels) => candle_nn::loss::cross_entropy(&y, labels)?,
            };
            adam.backward_step(&loss)?;
            loss.to_scalar()
        };
        Box::new(move |n| step(n).unwrap())
    }
}

fn tensor<T: ndspace::Element + candle_core::WithDType>(array: &Array<T>) -> Tensor {
    Tensor::from_slice(array.as_slice().unwrap(), array.shape(), &CandleDevice::Cpu).unwrap()
}

/// The time of `count` steady steps, in runs of at most `RUN` from a fresh start.
fn time<'a>(count: u64, start: impl Fn() -> Step<'a>) -> Duration {
    let run = |first: u64| {
        let mut step = start();
        (0..3).for_each(|n| _ = step(n));
        let begun = Instant::now();
        (0..RUN.min(count - first)).for_each(|n| _ = std::hint::black_box(step(3 + n as usize)));
        begun.elapsed()
    };
    (0..count).step_by(RUN as usize).map(run).sum()
}

fn steps(criterion: &mut Criterion) {
    for (name, sizes, rows) in [
        ("mlp", &[784, 256, 128, 10][..], 64),
        ("regression", &[10, 1], 32),
    ] {
        let problem = Problem::new(sizes, rows).unwrap();
        let (mut ours, mut theirs) = (problem.ndspace(&Config::learning()), problem.candle());
        for n in 0..20 {
            let (ours, theirs) = (ours(n), theirs(n));
            assert!(
                (ours - theirs).abs() <= 1e-3 * theirs,
                "{name}, step {n}: loss {ours} against candle's {theirs}"
            );
        }
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat).sample_size(20);
        group.bench_function("ndspace", |b| {
            b.iter_custom(|n| time(n, || problem.ndspace(&Config::learning())))
        });
        group.bench_function("ndspace, no workspace", |b| {
            b.iter_custom(|n| time(n, || problem.ndspace(&Config::bypass())))
        });
        group.bench_function("candle", |b| {
            b.iter_custom(|n| time(n, || problem.candle()))
        });
    }
}

criterion_group! {
    name = benches;
    config = {
        ndspace_peers::tune_process();
        Criterion::default().warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(3))
    };
    targets = steps
}
criterion_main!(benches);
