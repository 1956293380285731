//! Counts the instructions of the smallest benchmarks with callgrind: `cargo bench --bench instructions`.
//!
//! A count repeats exactly where a time of nanoseconds does not. This file stands alone and uses
//! only the released API, so that `revisions.py` can build it against any revision.

use std::{env, fs, hint::black_box, io, process::Command};

use ndspace::prelude::*;

type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// Takes a number of steps.
type Case = fn(u64) -> Result<()>;

const STEPS: u64 = 1000;
const CASES: [(&str, Case); 6] = [
    ("regression step, planned", |n| {
        regression(n, &Config::planned())
    }),
    ("regression step, learning", |n| {
        regression(n, &Config::learning())
    }),
    ("&a + &b, 100 elements", |n| {
        in_one_scope(n, |a, b, _| Ok(a + b).map(|sum| _ = black_box(&sum)))
    }),
    ("a.sum(), 100 elements", |n| {
        in_one_scope(n, |a, _, _| a.sum().map(|sum| _ = black_box(sum)))
    }),
    ("allocate and free an array of 16", |n| {
        in_one_scope(n, |_, _, scope| {
            Array::<f32>::zeros_in([16], scope).map(|array| _ = black_box(&array))
        })
    }),
    ("allocate and free a scratch of 16", |n| {
        in_one_scope(n, |_, _, scope| {
            scope
                .scratch(16, 0f32)
                .map(|scratch| _ = black_box(&scratch))
        })
    }),
];

fn main() -> Outcome<()> {
    if let [_, mode, case, steps] = &Vec::from_iter(env::args())[..]
        && mode == "run"
    {
        ndspace::set_threads(1);
        return Ok(CASES[case.parse::<usize>()?].1(steps.parse()?)?);
    }
    if let Err(error) = Command::new("valgrind").arg("--version").output()
        && error.kind() == io::ErrorKind::NotFound
    {
        // A plain `cargo bench` goes on to the other benchmarks.
        eprintln!("No instructions were counted, because valgrind is not installed.");
        return Ok(());
    }
    for (case, (name, _)) in CASES.iter().enumerate() {
        // The difference leaves out the start and the cycles in which a workspace learns.
        let extra = instructions(case, 2 * STEPS)? - instructions(case, STEPS)?;
        println!("{name}: {:.0} instructions", extra as f64 / STEPS as f64);
    }
    Ok(())
}

fn instructions(case: usize, steps: u64) -> Outcome<u64> {
    let profile = env::current_exe()?.with_extension("callgrind");
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind"])
        .arg(format!("--callgrind-out-file={}", profile.display()))
        .arg(env::current_exe()?)
        .args(["run", &case.to_string(), &steps.to_string()])
        .status()?;
    if !status.success() {
        return Err(format!("callgrind ended with {status}").into());
    }
    let profile = fs::read_to_string(profile)?;
    let total = profile
        .lines()
        .find_map(|line| line.strip_prefix("summary: "));
    Ok(total.ok_or("callgrind's profile has no summary")?.parse()?)
}

/// The step of `ours/training.rs`: 32 rows of 10 features, and Adam.
fn regression(steps: u64, config: &Config) -> Result<()> {
    let (init, rng) = (&mut Init::new(0, &Device::cpu()), &mut Rng::seed(0));
    let mut model = Sequential::new().then(Linear::new(10, 1, init)?);
    let (x, y) = (
        Array::rand([16, 32, 10], rng)?,
        Array::rand([16, 32, 1], rng)?,
    );
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    let workspace = Workspace::new(config)?;
    for batch in (0..16).cycle().take(steps as usize) {
        workspace.scoped(|scope| {
            let input = Tape::train(scope).input(&x.index(0, batch)?);
            let loss = model.forward(&input)?.mse(&y.index(0, batch)?)?;
            black_box(loss.item()?);
            loss.backward(&mut grads)
        })?;
        adam.step(&mut model, &mut grads)?;
    }
    Ok(())
}

fn in_one_scope(
    steps: u64,
    step: impl for<'s> Fn(&Array<'s>, &Array<'s>, &'s Scope) -> Result<()>,
) -> Result<()> {
    let rng = &mut Rng::seed(0);
    let pair = [Array::rand([100], rng)?, Array::rand([100], rng)?];
    let workspace = Workspace::new(&Config::learning())?;
    // The first cycle sizes the workspace.
    for steps in [1, steps] {
        let scope = workspace.enter();
        let [a, b] = pair.each_ref().map(|array| array.within(&scope));
        for _ in 0..steps {
            step(black_box(&a), black_box(&b), &scope)?;
        }
    }
    Ok(())
}
