//! Long runs that must stay flat: `cargo bench --bench soak`.
//!
//! It reads resident memory from `/proc`, so it needs Linux. It fails if memory grows; times are
//! only reported.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{fs, thread};

use ndspace::prelude::*;

/// Room for the noise of thread stacks and allocator caches. Leaking a byte per cycle exceeds it.
const TOLERANCE_KIB: i64 = 1024;

fn resident_kib() -> i64 {
    let status = fs::read_to_string("/proc/self/status").expect("this benchmark needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let number = line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok());
    number.expect("the status has a VmRSS line")
}

/// Runs `step`, and says whether memory stayed where it was after the first tenth of the steps.
fn stays_flat(name: &str, steps: usize, mut step: impl FnMut(usize) -> Result<()>) -> Result<bool> {
    let (start, tenth) = (Instant::now(), steps / 10);
    let mut samples = Vec::with_capacity(10);
    for first in (0..steps).step_by(tenth) {
        (first..first + tenth).try_for_each(&mut step)?;
        samples.push(resident_kib());
    }
    let growth = samples
        .iter()
        .fold(0, |most, kib| most.max(kib - samples[0]));
    let seconds = start.elapsed().as_secs_f64();
    println!("{name:<44} {:>12} {growth:>10} {seconds:>8.1}", samples[0]);
    Ok(growth <= TOLERANCE_KIB)
}

fn many_cycles() -> Result<bool> {
    let workspace = Workspace::new(&Config::learning())?;
    stays_flat("10 million cycles", 10_000_000, |cycle| {
        let scope = workspace.enter();
        black_box(Array::full_in([1 + cycle % 64], 1.0f32, &scope)?.relu()?);
        Ok(())
    })
}

fn one_long_scope() -> Result<bool> {
    // A first cycle, in which every array spills, and then one in the block.
    let workspace = Workspace::new(&Config::learning())?;
    let mut is_flat = true;
    for name in [
        "one scope of 10 million ops, learning",
        "one scope of 10 million ops, learned",
    ] {
        let scope = workspace.enter();
        let mut x = Array::full_in([64], 1.0f32, &scope)?;
        is_flat &= stays_flat(name, 10_000_000, |_| {
            x = x.relu()?;
            Ok(())
        })?;
    }
    Ok(is_flat)
}

/// Three large arrays a cycle outside any block, as spills or on the heap.
fn large_arrays() -> Result<bool> {
    const LEN: usize = 2 << 20;
    // Once it has freed a large allocation, glibc serves smaller ones from its heap.
    drop(black_box(vec![0u8; 24 << 20]));
    let limited = Config::strict(1 << 20).limit(48 << 20);
    let mut all_hold = true;
    for (name, config, spread) in [
        ("2,000 cycles of three 8 MiB spills", &limited, 1),
        ("the same, of 2 to 8 MiB", &limited, LEN / 4 * 3),
        ("the same, of 8 MiB on the heap", &Config::bypass(), 1),
    ] {
        let (before, mut most) = (resident_kib(), 0);
        let (workspace, mut rng) = (Workspace::new(config)?, Rng::seed(0));
        let is_flat = stays_flat(name, 2000, |_| {
            let scope = workspace.enter();
            let mut make = || Array::full_in([LEN - rng.below(spread)], 1.0f32, &scope);
            let _arrays = [make()?, make()?, make()?];
            most = most.max(resident_kib() - before);
            Ok(())
        })?;
        // With varying sizes the cached pages come and go, so only the limit bounds them.
        all_hold &= (is_flat || spread > 1) && most <= (48 + 4) << 10;
    }
    Ok(all_hold)
}

fn overlapping_guards() -> Result<bool> {
    let workspace = Workspace::new(&Config::learning())?;
    let mut previous = workspace.enter();
    let is_flat = stays_flat(
        "1 million requests whose guards overlap",
        1_000_000,
        |step| {
            let scope = workspace.enter();
            black_box(Array::full_in([1 + step % 64], 1.0f32, &scope)?.relu()?);
            previous = scope;
            Ok(())
        },
    )?;
    Ok(is_flat && workspace.stats().spills < 1000)
}

fn short_lived_threads() -> Result<bool> {
    let work = || {
        let scope = Workspace::named("WORKER", &Config::strict(1 << 20))?.enter();
        Array::full_in([1 << 18], 1.0f32, &scope).map(drop)
    };
    stays_flat("1,000 threads with 1 MiB each", 1000, |_| {
        thread::spawn(work).join().expect("no worker panics")
    })
}

fn slow_readers() -> Result<bool> {
    const LEN: usize = 16_384;
    let config = Config::circular(8 * LEN * 4).spill(Spill::Wait(Duration::from_secs(60)));
    let ring = Workspace::new(&config)?;
    // Unbounded, so that only the ring holds the producer back.
    let (sender, batches) = crossbeam_channel::unbounded::<(f32, Array<'static>)>();
    thread::scope(|threads| {
        for pause in [100, 200, 500, 2000] {
            let batches = batches.clone();
            threads.spawn(move || {
                for (stamp, batch) in batches {
                    thread::sleep(Duration::from_micros(pause));
                    assert!(batch.iter().is_ok_and(|mut all| all.all(|x| x == stamp)));
                }
            });
        }
        stays_flat("20,000 batches to 4 slow readers", 20_000, move |step| {
            let (scope, stamp) = (ring.enter(), step as f32);
            let batch = Array::full_in([LEN - step % 7 * 1000], stamp, &scope)?;
            sender.send((stamp, batch.lease()?)).expect("it is open");
            Ok(())
        })
    })
}

fn random_lengths() -> Result<bool> {
    let mut worst = 0f64;
    for seed in 0..10 {
        let (workspace, mut rng) = (Workspace::new(&Config::learning())?, Rng::seed(seed));
        for _ in 0..10_000 {
            let scope = workspace.enter();
            let x = Array::full_in([1 + rng.below(512), 16], 1.0f32, &scope)?;
            black_box(x.relu()?.sum_axis(0)?);
        }
        let stats = workspace.stats();
        worst = worst.max(stats.capacity as f64 / stats.required_bytes as f64);
    }
    println!("\n10,000 cycles of random lengths 1 to 512, worst of 10 seeds:");
    println!("  the block is {worst:.2} times the largest cycle's need");
    Ok(worst <= 1.5)
}

/// Nanoseconds to replace the oldest of `live` arrays: the best of several runs.
fn replacement_cost(live: usize) -> Result<f64> {
    const STEPS: usize = 300_000;
    const LENGTHS: [usize; 7] = [16, 1, 64, 10, 32, 48, 5];
    let scope = Workspace::new(&Config::strict(64 << 20).spill(Spill::Fail))?.enter();
    let mut lengths = LENGTHS.into_iter().cycle();
    let mut make = || Array::<f32>::zeros_in([lengths.next().unwrap_or(0)], &scope);
    let mut held = (0..live).map(|_| make()).collect::<Result<Vec<_>>>()?;
    let mut best = f64::INFINITY;
    for _ in 0..9 {
        let start = Instant::now();
        for _ in 0..STEPS / live {
            for array in &mut held {
                *array = make()?;
            }
        }
        best = best.min(start.elapsed().as_secs_f64() * 1e9 / STEPS as f64);
    }
    Ok(best)
}

fn main() -> Result<ExitCode> {
    println!("{:<44} resident KiB growth KiB  seconds", "");
    let runs = [
        many_cycles,
        one_long_scope,
        short_lived_threads,
        slow_readers,
        overlapping_guards,
        large_arrays,
        random_lengths,
    ];
    let mut all_hold = true;
    for run in runs {
        all_hold &= run()?;
    }
    println!("\nlive arrays  ns to make and drop one");
    for live in [10, 100, 1000, 10_000, 100_000] {
        println!("{live:>11}  {:>6.1}", replacement_cost(live)?);
    }
    if all_hold {
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!(
        "memory grew by more than {TOLERANCE_KIB} KiB or past a limit, spills did not stop, or a \
         block is over 1.5 times its need"
    );
    Ok(ExitCode::FAILURE)
}
