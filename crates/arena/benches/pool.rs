//! Resident memory, waits and throughput of 16 threads that serve requests of 1 KiB to 64 MiB.
//!
//! `cargo bench -p ndspace-arena --bench pool` runs each side in a process of its own, on Linux. It
//! fails if the pool's process ever has more resident than the pool's limit plus 5%.

use std::hint::black_box;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use ndspace_arena::{Config, Result, Scope, Workspace, WorkspacePool};

const MIB: usize = 1 << 20;
const LIMIT: usize = 256 * MIB;
const THREADS: u64 = 16;
/// How long a request keeps its bytes, so that requests overlap however few cores there are.
const HOLD: Duration = Duration::from_millis(2);

const SIDES: [&str; 3] = ["pool", "a workspace per thread", "heap"];
/// Sizes are spread evenly over their logarithms, or evenly over the bytes.
const MIXES: [&str; 2] = ["mostly small", "mostly large"];

fn requests_per_thread(mix: &str) -> usize {
    if mix == MIXES[0] { 150 } else { 20 }
}

fn sizes(mix: &str, seed: u64) -> impl Iterator<Item = usize> {
    let (mut state, is_logarithmic) = (seed, mix == MIXES[0]);
    (0..requests_per_thread(mix)).map(move |_| {
        state = (state ^ state >> 29)
            .wrapping_mul(0x5851_F42D_4C95_7F2D)
            .wrapping_add(0x1405_7B7E_F767_814F);
        let fraction = (state >> 11) as f64 / (1u64 << 53) as f64;
        let kib = match is_logarithmic {
            true => 65536f64.powf(fraction),
            false => 1.0 + 65535.0 * fraction,
        };
        (kib * 1024.0) as usize
    })
}

fn hold(bytes: &[u8]) {
    black_box(bytes);
    thread::sleep(HOLD);
}

fn fill(scope: &Scope, bytes: usize) -> Result<()> {
    scope.scratch(bytes, 1u8).map(|bytes| hold(&bytes))
}

/// Serves one thread's requests, and gives its longest wait.
fn serve(side: &str, pool: &WorkspacePool, sizes: impl Iterator<Item = usize>) -> Result<Duration> {
    let (own, mut longest) = (Workspace::new(&Config::learning())?, Duration::ZERO);
    for bytes in sizes {
        match side {
            "pool" => {
                let start = Instant::now();
                let mut workspace = pool.acquire(bytes)?;
                longest = longest.max(start.elapsed());
                workspace.scoped(|scope| fill(scope, bytes))?;
            }
            "heap" => hold(&vec![1u8; bytes]),
            _ => own.scoped(|scope| fill(scope, bytes))?,
        }
    }
    Ok(longest)
}

fn peak_resident_bytes() -> Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with("VmHWM"));
    let kib = line.and_then(|line| line.split_whitespace().nth(1)?.parse::<usize>().ok());
    Ok(kib.expect("Linux gives it in KiB") << 10)
}

/// Prints a row, and says whether it meets the bound.
fn measure(mix: &str, side: &str) -> Result<bool> {
    let (pool, start) = (&WorkspacePool::new(LIMIT), Instant::now());
    let waits: Result<Vec<_>> = thread::scope(|threads| {
        let spawn = |seed| threads.spawn(move || serve(side, pool, sizes(mix, seed)));
        let workers: Vec<_> = (1..=THREADS).map(spawn).collect();
        workers.into_iter().map(|it| it.join().unwrap()).collect()
    });
    let rate = (THREADS as usize * requests_per_thread(mix)) as f64 / start.elapsed().as_secs_f64();
    let (resident, longest) = (peak_resident_bytes()?, waits?.into_iter().max());
    println!(
        "| {mix} | {side} | {:.1} MiB | {rate:.0} | {:.0?} |",
        resident as f64 / MIB as f64,
        longest.unwrap_or_default(),
    );
    if side == "pool" {
        eprintln!("{}", pool.stats());
    }
    Ok(side != "pool" || resident <= LIMIT + LIMIT / 20)
}

fn main() -> Result<ExitCode> {
    let mut is_within = true;
    if let [_, mix, side] = &env::args().collect::<Vec<_>>()[..]
        && SIDES.contains(&&**side)
    {
        is_within = measure(mix, side)?;
    } else {
        println!("| Requests | Memory from | Peak resident | Requests a second | Longest wait |");
        println!("|---|---|---|---|---|");
        for (mix, side) in MIXES.iter().flat_map(|mix| SIDES.map(|side| (*mix, side))) {
            let run = Command::new(env::current_exe()?).args([mix, side]).status();
            is_within &= run?.success();
        }
    }
    Ok(ExitCode::from(u8::from(!is_within)))
}
