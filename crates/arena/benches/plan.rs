//! What a plan costs and saves on cycles of 10,000 buffers, against the online placer, and
//! what each packing effort does to the pause after a first cycle.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use ndspace_arena::pack::Effort;
use ndspace_arena::{Config, Result, Workspace};

const BUFFERS: usize = 10_000;

/// Each step puts a buffer of so many bytes in a slot, and then frees what was there.
type Cycle = Vec<(usize, usize)>;

fn cycle(mut slot: impl FnMut(usize, usize) -> usize) -> Cycle {
    let mut state = 1u64;
    let mut random = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 33) as usize
    };
    let step = |index| (slot(index, random()), 64 * (1 + random() % 256));
    (0..BUFFERS).map(step).collect()
}

/// Seconds spent in the cycle, and in ending it.
fn run(workspace: &Workspace, cycle: &Cycle) -> Result<(f64, f64)> {
    let scope = workspace.enter();
    let mut held: Vec<_> = (0..BUFFERS).map(|_| None).collect();
    let start = Instant::now();
    for &(slot, bytes) in cycle {
        held[slot] = Some(scope.scratch(bytes, MaybeUninit::<u8>::uninit())?);
    }
    drop(held);
    let end = Instant::now();
    drop(scope);
    Ok(((end - start).as_secs_f64(), end.elapsed().as_secs_f64()))
}

fn main() -> Result<()> {
    // Every other buffer is saved on the way up, and replaced in reverse on the way down.
    let training = |index: usize, _| (index % 2) * index.min(BUFFERS - index);
    let cycles = [
        ("forward and backward", cycle(training)),
        ("random, 30 alive", cycle(|_, random| random % 30)),
        ("random, 1,000 alive", cycle(|_, random| random % 1000)),
    ];
    println!("cycle                 config    first end ms  block / peak  ns a buffer");
    for (name, cycle) in &cycles {
        for (kind, config) in [
            ("learning", Config::learning()),
            ("planned", Config::planned()),
        ] {
            let workspace = Workspace::new(&config)?;
            let first_end = 1e3 * run(&workspace, cycle)?.1;
            let steady = (0..50).try_fold(f64::INFINITY, |best, _| {
                run(&workspace, cycle).map(|(seconds, _)| best.min(seconds))
            })?;
            let (stats, each) = (workspace.stats(), steady * 1e9 / BUFFERS as f64);
            let ratio = stats.capacity as f64 / stats.peak_live_bytes as f64;
            println!("{name:<21} {kind:<8}  {first_end:>12.1}  {ratio:>12.3}  {each:>11.1}");
        }
    }
    efforts(&cycles[1].1)
}

fn efforts(cycle: &Cycle) -> Result<()> {
    let with = |effort| Config::planned().packing_effort(effort);
    println!("\nbuffers  effort      pause ms  block / peak");
    for buffers in [1000, BUFFERS] {
        for (name, config) in [
            ("default", Config::planned()),
            ("5 ms", with(Effort::Time(Duration::from_millis(5)))),
            ("no steps", with(Effort::Steps(0))),
            ("no plan", Config::learning()),
        ] {
            let mut runs = Vec::new();
            for _ in 0..5 {
                let workspace = Workspace::new(&config)?;
                let pause = 1e3 * run(&workspace, &cycle[..buffers].to_vec())?.1;
                let stats = workspace.stats();
                runs.push((pause, stats.capacity as f64 / stats.peak_live_bytes as f64));
            }
            runs.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (pause, ratio) = runs[runs.len() / 2];
            println!("{buffers:>7}  {name:<10}  {pause:>8.2}  {ratio:>12.3}");
        }
    }
    Ok(())
}
