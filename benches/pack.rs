//! How low and how fast the packer packs, beside first fit in order of size.
//!
//! `cargo bench --bench pack`

#[path = "../tests/pack/problems.rs"]
mod problems;

use std::cmp::Reverse;

use ndspace::pack::{Buffer, Effort, pack};
use problems::{Dice, SQUARE, chain, cut_up, scattered, training_step, verify};

const SEEDS: u64 = 5;
const LONG: Effort = Effort::Steps(500_000_000);

fn main() {
    println!(
        "Height over floor (mean, worst) and the longest CPU time, of {SEEDS} problems a row.\n"
    );
    println!(
        "| Problem | Buffers | First fit by size | No effort | Default effort | 500 million steps |"
    );
    println!("|---|---|---|---|---|---|");
    for count in [100, 1000, 10_000] {
        row("Training step", false, |dice| training_step(count, dice));
    }
    row("Chain, 3 alive", false, |dice| chain(10_000, 3, dice));
    let square = format!("Cut-up {SQUARE} square, 5% removed");
    row(&square, true, |dice| cut_up(400, 0, 5, dice));
    row("The same with pinwheels", true, |dice| {
        cut_up(400, 20, 5, dice)
    });
    row("The same with pinwheels", false, |dice| {
        cut_up(10_500, 20, 5, dice)
    });
    row("Random lifetimes to 100", true, |dice| {
        scattered(400, 100, dice)
    });
    for longest in [100, 1000, 10_000] {
        let name = format!("Random lifetimes to {longest}");
        row(&name, false, |dice| scattered(10_000, longest, dice));
    }
}

fn row(name: &str, search_long: bool, generate: impl Fn(&mut Dice) -> Vec<Buffer>) {
    let problems = Vec::from_iter((0..SEEDS).map(|seed| generate(&mut Dice(seed))));
    let count = problems.iter().map(Vec::len).sum::<usize>() / problems.len();
    let packer = |effort| {
        cell(&problems, |buffers| {
            let (packing, seconds) = timed(|| pack(buffers, effort).unwrap());
            verify(buffers, &packing);
            (packing.height(), seconds)
        })
    };
    println!(
        "| {name} | {count} | {} | {} | {} | {} |",
        cell(&problems, |buffers| timed(|| first_fit_by_size(buffers))),
        packer(Effort::Steps(0)),
        packer(Effort::default()),
        if search_long {
            packer(LONG)
        } else {
            String::new()
        },
    );
}

/// Sums up the heights and seconds that `measure` gives.
fn cell(problems: &[Vec<Buffer>], measure: impl Fn(&[Buffer]) -> (usize, f64)) -> String {
    let (mut mean, mut worst, mut longest) = (0.0, 0f64, 0f64);
    for buffers in problems {
        let (height, seconds) = measure(buffers);
        let ratio = height as f64 / pack(buffers, Effort::Steps(0)).unwrap().floor() as f64;
        mean += ratio / problems.len() as f64;
        (worst, longest) = (worst.max(ratio), longest.max(seconds));
    }
    format!("{mean:.3}, {worst:.3}, {:.1} ms", longest * 1e3)
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = cpu_seconds();
    (work(), cpu_seconds() - started)
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn cpu_seconds() -> f64 {
    // SAFETY: a `timespec` is plain integers, and the call only writes to it.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        assert_eq!(
            libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time),
            0
        );
        time
    };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The clock stands in elsewhere.
#[cfg(not(unix))]
fn cpu_seconds() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// The usual planner of inference engines: the largest buffer first, each as low as it fits.
fn first_fit_by_size(buffers: &[Buffer]) -> usize {
    let mut buffers = buffers.to_vec();
    buffers.sort_by_key(|buffer| Reverse(buffer.size));
    let (mut placed, mut height) = (Vec::<(usize, Buffer)>::new(), 0);
    for new in buffers {
        let mut offset = 0;
        for (start, old) in &placed {
            if offset + new.size <= *start {
                break;
            } else if old.lower < new.upper && new.lower < old.upper {
                offset = offset.max(start + old.size);
            }
        }
        placed.insert(
            placed.partition_point(|(start, _)| *start < offset),
            (offset, new),
        );
        height = height.max(offset + new.size);
    }
    height
}
