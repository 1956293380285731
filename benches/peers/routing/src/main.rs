//! Runs unchanged loops in a route and on general allocators, on Linux with glibc.
//!
//! It needs `libmimalloc.so` and `libjemalloc.so.2` where the loader finds them, built to override
//! `malloc`. Arguments choose
//! loops by a part of their names, or `overhead`. Without any, everything runs.

mod loops;
mod overhead;
mod worker;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{alloc::System, env, error::Error};

use ndspace_arena::Routed;

type Outcome<T> = Result<T, Box<dyn Error>>;

#[global_allocator]
static HEAP: Routed = Routed::new(System);

/// The sides take turns this often, so that a slow moment of the machine reaches them all.
const ROUNDS: usize = 9;
const SECONDS_A_ROUND: f64 = 0.04;
const MIB: f64 = (1 << 20) as f64;

/// The library that a side's worker must find loaded, and its environment.
type Side = (&'static str, &'static [(&'static str, &'static str)]);

/// Routed, the default glibc, and three that keep all their memory and use huge pages.
const SIDES: [Side; 5] = [
    ("routed", &[]),
    ("libc", &[]),
    (
        "libc",
        &[(
            "GLIBC_TUNABLES",
            "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184:glibc.malloc.hugetlb=1",
        )],
    ),
    (
        "libmimalloc",
        &[
            ("LD_PRELOAD", "libmimalloc.so"),
            ("MIMALLOC_PURGE_DELAY", "-1"),
        ],
    ),
    (
        "libjemalloc",
        &[
            ("LD_PRELOAD", "libjemalloc.so.2"),
            (
                "MALLOC_CONF",
                "dirty_decay_ms:-1,muzzy_decay_ms:-1,oversize_threshold:0,thp:always",
            ),
        ],
    ),
];

struct Worker(Child, BufReader<ChildStdout>);

impl Worker {
    fn start(name: &str, (library, variables): Side) -> Outcome<Self> {
        let mut child = Command::new(env::current_exe()?)
            .args(["--worker", name, library])
            .envs([("RAYON_NUM_THREADS", "1"), ("CANDLE_NUM_THREADS", "1")])
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or("no pipe")?);
        Ok(Self(child, output))
    }

    fn read<const N: usize>(&mut self) -> Outcome<[f64; N]> {
        let mut line = String::new();
        self.1.read_line(&mut line)?;
        let numbers: Result<Vec<f64>, _> = line.split_whitespace().map(str::parse).collect();
        Ok(numbers?.try_into().map_err(|_| "a worker has failed")?)
    }

    fn ask<const N: usize>(&mut self, request: &str) -> Outcome<[f64; N]> {
        writeln!(self.0.stdin.as_mut().ok_or("no pipe")?, "{request}")?;
        self.read()
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A loop's rows in the table of time and in that of memory.
fn compare(name: &str) -> Outcome<[String; 2]> {
    let workers = SIDES.into_iter().map(|side| Worker::start(name, side));
    let mut workers = workers.collect::<Outcome<Vec<_>>>()?;
    let warm = workers
        .iter_mut()
        .map(Worker::read::<1>)
        .collect::<Outcome<Vec<_>>>()?;
    let [result] = warm[0];
    if !warm
        .iter()
        .all(|[own]| (own - result).abs() <= 1e-5 * result.abs())
    {
        return Err(format!("the sides of {name} disagree: {warm:?}").into());
    }
    let [seconds, _] = workers[0].ask("1")?;
    let turns = (SECONDS_A_ROUND / seconds).ceil();
    let (mut rounds, mut faults) = ([[0.0; SIDES.len()]; ROUNDS], [0.0; SIDES.len()]);
    for (round, times) in rounds.iter_mut().enumerate() {
        for side in (0..SIDES.len()).map(|side| (side + round) % SIDES.len()) {
            let [seconds, new_faults] = workers[side].ask(&turns.to_string())?;
            times[side] = seconds;
            faults[side] += new_faults;
        }
    }
    let mut memory = Vec::new();
    for worker in &mut workers {
        memory.push(worker.ask::<4>("end")?.map(|bytes| bytes / MIB));
        worker.0.wait()?;
    }

    let speed_against = |side: usize| median(rounds.iter().map(|times| times[side] / times[0]));
    let best = (2..SIDES.len()).map(speed_against).fold(f64::MAX, f64::min);
    let (mut time, all_turns) = (format!("| {name} "), turns * ROUNDS as f64);
    for (side, faults) in faults.iter().enumerate() {
        let ms = 1e3 * median(rounds.iter().map(|times| times[side]));
        // Rounded up, so that 0 means none at all.
        time += &format!("| {ms:.2} ({}) ", (10.0 * faults / all_turns).ceil() / 10.0);
    }
    time += &format!("| {best:.2}× | {:.2}× |", speed_against(1));
    let [resident, peak, held, trimmed] = memory[0];
    let ratio = held / peak;
    let mut bytes =
        format!("| {name} | {peak:.1} | {held:.1} ({ratio:.2}×) | {resident:.1} | {trimmed:.1} |");
    for [resident, ..] in &memory[1..] {
        bytes += &format!(" {resident:.1} |");
    }
    Ok([time, bytes])
}

fn main() -> Outcome<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    if let [flag, name, library] = &arguments[..]
        && flag == "--worker"
    {
        return worker::serve(name, library);
    }
    let is_chosen =
        |name: &str| arguments.is_empty() || arguments.iter().any(|it| name.contains(it));
    let names = loops::LOOPS
        .iter()
        .map(|it| it.0)
        .filter(|it| is_chosen(it));
    let rows = names.map(compare).collect::<Outcome<Vec<_>>>()?;
    let headings = [
        "| Milliseconds (page faults) a turn | Routed | Default glibc | Tuned glibc | mimalloc | jemalloc \
         | Speed against the best tuned | Against the default |\n|---|---|---|---|---|---|---|---|",
        "| MiB | Live peak | Held | Resident | After `trim` | Default glibc | Tuned glibc | mimalloc \
         | jemalloc |\n|---|---|---|---|---|---|---|---|---|",
    ];
    for (table, heading) in headings.iter().enumerate().filter(|_| !rows.is_empty()) {
        println!("{heading}");
        rows.iter().for_each(|row| println!("{}", row[table]));
        println!();
    }
    if is_chosen("overhead") {
        overhead::print()?;
    } else if rows.is_empty() {
        return Err(format!("no loop's name has any of {arguments:?} in it").into());
    }
    Ok(())
}
