//! Loads a 1 GB safetensors file, against a plain read of it: `cargo bench --bench load`.
//!
//! The file is in the page cache, where the disk hides none of our work. Each run is a process of
//! its own, so that its peak memory is its own, and the ways take turns.

use std::{
    env, fs,
    hint::black_box,
    io::{self, BufReader},
    path::Path,
    process::Command,
    time::Instant,
};

use ndspace::{
    checkpoint::{load_model, load_model_in_place, save_model},
    files::Safetensors,
    prelude::*,
};

const ROUNDS: usize = 7;

/// Runs on a file, and gives the wall and CPU seconds that count.
type Way = fn(&Path) -> Result<[f64; 2]>;

const WAYS: [(&str, Way); 5] = [
    ("std::fs::read", |file| {
        timed(|| Ok(fs::read(file).expect("the file was just written")))
    }),
    ("a read that keeps nothing", |file| {
        let file = fs::File::open(file).expect("the file was just written");
        let mut reader = BufReader::with_capacity(128 << 10, file);
        timed(|| Ok(io::copy(&mut reader, &mut io::sink()).expect("and is readable")))
    }),
    ("Safetensors::read, every array", |file| {
        timed(|| {
            let mut file = Safetensors::open(file)?;
            let names: Vec<_> = file.names().map(String::from).collect();
            let read = |name: &String| file.read::<f32>(name, &Device::cpu());
            names.iter().map(read).collect::<Result<Vec<_>>>()
        })
    }),
    ("load_model_in_place", |file| {
        let mut model = model(|shape| Array::zeros(shape))?;
        timed(|| load_model_in_place(file, &mut model))
    }),
    ("load_model", |file| {
        let mut model = model(|shape| Array::zeros(shape))?;
        timed(|| load_model(file, &mut model))
    }),
];

/// Matrices and vectors of mixed sizes, as a transformer has.
fn model(mut make: impl FnMut(&[usize]) -> Result<Array<'static>>) -> Result<Vec<Param>> {
    let block: [&[usize]; 6] = [
        &[3072, 1024],
        &[1024, 1024],
        &[4096, 1024],
        &[1024, 4096],
        &[4096],
        &[1024],
    ];
    let shapes = block.into_iter().cycle().take(20 * block.len());
    shapes.map(|shape| make(shape).map(Param::new)).collect()
}

fn timed<R>(body: impl FnOnce() -> Result<R>) -> Result<[f64; 2]> {
    let (start, cpu_start) = (Instant::now(), cpu_seconds());
    let _kept = black_box(body()?);
    let cpu = cpu_seconds()
        .zip(cpu_start)
        .map_or(f64::NAN, |(end, start)| end - start);
    Ok([start.elapsed().as_secs_f64(), cpu])
}

/// How long this process has run on a core, where Linux tells.
fn cpu_seconds() -> Option<f64> {
    let times = fs::read_to_string("/proc/self/schedstat").ok()?;
    Some(times.split(' ').next()?.parse::<f64>().ok()? / 1e9)
}

/// The most memory that this process has held, where Linux tells.
fn peak_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? * 1024.0)
}

fn compare() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (file, rng) = (folder.path().join("large.safetensors"), &mut Rng::seed(0));
    save_model(&file, &model(|shape| Array::rand(shape, rng))?)?;
    let bytes = file.metadata()?.len() as f64;

    let mut runs = WAYS.map(|_| Vec::<Vec<f64>>::new());
    for _ in 0..ROUNDS {
        for (way, runs) in runs.iter_mut().enumerate() {
            let run = Command::new(env::current_exe()?)
                .arg(way.to_string())
                .arg(&file)
                .output()?;
            assert!(
                run.status.success(),
                "{}",
                String::from_utf8_lossy(&run.stderr)
            );
            let figures = str::from_utf8(&run.stdout)?
                .split_whitespace()
                .map(str::parse);
            runs.push(figures.collect::<Result<_, _>>()?);
        }
    }
    let median = |way: usize, figure: usize| {
        let mut values: Vec<_> = runs[way].iter().map(|run| run[figure]).collect();
        *values.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    };
    println!(
        "{:.3} GB, medians of {ROUNDS} runs, with speeds against the first way",
        bytes / 1e9
    );
    for (way, (name, _)) in WAYS.iter().enumerate() {
        let [wall, cpu, peak] = [0, 1, 2].map(|figure| median(way, figure));
        println!(
            "{name:30} wall {wall:.2} s ({:.2}×), CPU {cpu:.2} s ({:.2}×), peak memory {:.2}× the file",
            median(0, 0) / wall,
            median(0, 1) / cpu,
            peak / bytes,
        );
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<_> = env::args().skip(1).collect();
    if args.iter().any(|arg| arg == "--bench") {
        compare()?;
    } else if let [way, file] = args.as_slice()
        && let Ok(way) = way.parse::<usize>()
    {
        let [wall, cpu] = WAYS[way].1(Path::new(file))?;
        println!("{wall} {cpu} {}", peak_bytes().unwrap_or(f64::NAN));
    }
    Ok(())
}
