//! The criterion suite: `cargo bench --bench suite [-- FILTER]`. It runs on one thread.

#[allow(dead_code)]
#[path = "shared/job.rs"]
mod job;
mod ours;
#[path = "shared/patterns.rs"]
mod patterns;

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use ndspace::prelude::*;

use job::{Job, Outcome, boxed, time};
use ours::training::{Problem, train};
use ours::{arrays, memory};

/// Times one job for each workspace. A job is only made if the filter selects it.
fn compare(
    criterion: &mut Criterion,
    name: &str,
    throughput: Option<Throughput>,
    configs: &[(&str, Config)],
    make: impl Fn(&Config) -> Outcome<Box<dyn Job>>,
) {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    if let Some(throughput) = throughput {
        group.throughput(throughput);
    }
    for (label, config) in configs {
        let mut job = None;
        group.bench_function(*label, |bencher| {
            let job = job.get_or_insert_with(|| make(config).expect("the job starts"));
            bencher.iter_custom(|steps| job.run(steps).expect("the job runs").0);
        });
    }
}

fn with_and_without() -> [(&'static str, Config); 2] {
    [
        ("workspace", Config::learning()),
        ("no workspace", Config::bypass()),
    ]
}

fn policies() -> [(&'static str, Config); 6] {
    [
        ("strict", Config::strict(16 << 20)),
        ("learning", Config::learning()),
        ("planned", Config::planned()),
        ("circular", Config::circular(16 << 20)),
        ("spilling", Config::strict(0)),
        ("no workspace", Config::bypass()),
    ]
}

fn allocation(criterion: &mut Criterion) {
    // A plan is for a cycle that repeats, and these last as long as criterion likes.
    let mut unplanned = policies().to_vec();
    unplanned.retain(|&(name, _)| name != "planned");
    for (bytes, live) in [(64, 1), (4096, 1), (4096, 1000)] {
        let name = format!("allocate/{bytes} bytes, {live} live");
        let make = |config: &Config| memory::allocate(config, bytes, live);
        compare(criterion, &name, None, &unplanned, make);
    }
    let arrays = Some(Throughput::Elements(32));
    compare(
        criterion,
        "allocate/a cycle of 32 arrays",
        arrays,
        &policies(),
        |config| {
            cycles(config, |scope| {
                let mut last = Array::<f32>::zeros_in([1], scope)?;
                for n in 1..32 {
                    last = black_box(Array::zeros_in([8 * n], scope)?);
                }
                drop(last);
                Ok(())
            })
        },
    );
}

/// One cycle a step.
fn cycles(config: &Config, body: impl Fn(&Scope) -> Result<()> + 'static) -> Outcome<Box<dyn Job>> {
    let workspace = Workspace::new(config)?;
    boxed(move |steps| Ok((time(steps, || workspace.scoped(&body))?, 0.0)))
}

fn scopes(criterion: &mut Criterion) {
    let empty = |config: &Config| cycles(config, |_| Ok(()));
    compare(criterion, "scope/an empty cycle", None, &policies(), empty);
    let configs = &with_and_without();
    compare(criterion, "scope/entering again", None, configs, |config| {
        let workspace = Workspace::new(config)?;
        boxed(move |steps| {
            let _open = workspace.enter();
            Ok((time(steps, || workspace.scoped(|_| Ok(())))?, 0.0))
        })
    });
}

/// Without a workspace the array is on the heap already, and nothing is copied.
fn leaving_a_scope(criterion: &mut Criterion) {
    for way in ["detach", "leverage_to"] {
        for len in [100, 1 << 16] {
            compare(
                criterion,
                &format!("{way}/{len}"),
                None,
                &with_and_without(),
                |config| {
                    let (outer, inner) = (Workspace::new(config)?, Workspace::new(config)?);
                    boxed(move |steps| {
                        let (outer, inner) = (outer.enter(), inner.enter());
                        let x = Array::<f32>::ones_in([len], &inner)?;
                        let time = match way {
                            "detach" => time(steps, || x.detach())?,
                            _ => time(steps, || x.leverage_to(&outer))?,
                        };
                        Ok((time, 0.0))
                    })
                },
            );
        }
    }
}

/// One thread fills batches and leases them to another, which reads them.
fn ring(criterion: &mut Criterion) {
    for len in [256, 64 * 784] {
        let bytes = len * size_of::<f32>();
        let wait = Spill::Wait(Duration::from_secs(60));
        let configs = [
            ("workspace", Config::circular(16 * bytes).spill(wait)),
            ("no workspace", Config::bypass()),
        ];
        let throughput = Some(Throughput::Bytes(bytes as u64));
        compare(
            criterion,
            &format!("ring/{len}"),
            throughput,
            &configs,
            |config| {
                let ring = Workspace::new(config)?;
                boxed(move |steps| {
                    let (sender, batches) = crossbeam_channel::bounded::<Array>(8);
                    let reader = thread::spawn(|| batches.into_iter().map(|x| x.sum()).sum());
                    let begun = Instant::now();
                    for _ in 0..steps {
                        sender.send(ring.scoped(|scope| Array::ones_in([len], scope)?.lease())?)?;
                    }
                    drop(sender);
                    let total: Result<f32> = reader.join().expect("the reader does not panic");
                    Ok((begun.elapsed(), total?.into()))
                })
            },
        );
    }
}

fn elementwise(criterion: &mut Criterion) {
    let configs = &with_and_without();
    compare(criterion, "add/100", None, configs, |config| {
        arrays::add(config, 100)
    });
    for len in [1 << 12, 1 << 16, 1 << 20] {
        let throughput = Some(Throughput::Elements(64 * len as u64));
        let make = |config: &Config| arrays::chain(config, len, false);
        compare(
            criterion,
            &format!("chain of 64/{len}"),
            throughput,
            configs,
            make,
        );
    }
}

fn matrices(shapes: [[usize; 2]; 2]) -> Result<[Array<'static>; 2]> {
    let rng = &mut Rng::seed(0);
    Ok([Array::randn(shapes[0], rng)?, Array::randn(shapes[1], rng)?])
}

fn reductions(criterion: &mut Criterion) {
    type Reduction = for<'s> fn(&Array<'s>, &Array<'s>) -> Result<Array<'s>>;
    let reductions: [(&str, Reduction); 4] = [
        ("sum of all", |x, _| x.sum_axis([0, 1])),
        ("sum of rows", |x, _| x.sum_axis(1)),
        ("sum of columns", |x, _| x.sum_axis(0)),
        ("max of rows", |x, _| x.max_axis(1)),
    ];
    for (name, op) in reductions {
        for [rows, columns] in [[64, 10], [1024, 1024]] {
            let name = format!("reduce/{name}, {rows}x{columns}");
            let throughput = Some(Throughput::Elements((rows * columns) as u64));
            compare(
                criterion,
                &name,
                throughput,
                &with_and_without(),
                |config| arrays::per_cycle(config, matrices([[rows, columns], [0, 0]])?, op),
            );
        }
    }
}

/// An element of the throughput is a floating-point operation.
fn matmul(criterion: &mut Criterion) {
    for [m, k, n] in [[32, 10, 1], [64, 784, 256], [257, 511, 383], [1024; 3]] {
        let name = format!("matmul/{m}x{k}x{n}");
        let throughput = Some(Throughput::Elements((2 * m * k * n) as u64));
        let make = |config: &Config| arrays::matmul(config, matrices([[m, k], [k, n]])?);
        compare(criterion, &name, throughput, &with_and_without(), make);
    }
}

fn steps(criterion: &mut Criterion) {
    for model in ["regression", "mlp", "cnn", "lstm", "transformer"] {
        let make = |config: &Config| train(config, Problem::new(model)?);
        compare(
            criterion,
            &format!("step/{model}"),
            None,
            &with_and_without(),
            make,
        );
    }
}

fn main() {
    ndspace::set_threads(1);
    let mut criterion = Criterion::default()
        .sample_size(20)
        .nresamples(10_000)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    let groups = [
        allocation,
        scopes,
        leaving_a_scope,
        ring,
        elementwise,
        reductions,
        matmul,
        steps,
    ];
    groups.iter().for_each(|group| group(&mut criterion));
    criterion.final_summary();
}
