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

use ndspace::{checkpoint::load_model, files::Safetensors, prelude::*};

const ROUNDS: usize = 7;

/// Runs on a file, and gives the seconds that count.
type Way = fn(&Path) -> Result<f64>;

const WAYS: [(&str, Way); 4] = [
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
    ("load_model, over existing weights", |file| {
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

fn timed<R>(body: impl FnOnce() -> Result<R>) -> Result<f64> {
    let start = Instant::now();
    let _kept = black_box(body()?);
    Ok(start.elapsed().as_secs_f64())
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
    ndspace::checkpoint::save_model(&file, &model(|shape| Array::rand(shape, rng))?)?;
    let bytes = file.metadata()?.len() as f64;

    let mut runs = WAYS.map(|_| Vec::<(f64, f64)>::new());
    for _ in 0..ROUNDS {
        for (way, runs) in runs.iter_mut().enumerate() {
            let run = Command::new(env::current_exe()?)
                .arg(way.to_string())
                .arg(&file)
                .output()?;
            let text = String::from_utf8(run.stdout)?;
            let (seconds, peak) = text
                .trim()
                .split_once(' ')
                .ok_or_else(|| String::from_utf8_lossy(&run.stderr))?;
            runs.push((seconds.parse()?, peak.parse()?));
        }
    }
    runs.iter_mut()
        .for_each(|runs| runs.sort_by(|a, b| a.0.total_cmp(&b.0)));
    println!("{:.3} GB, median of {ROUNDS} runs", bytes / 1e9);
    for ((name, _), own) in WAYS.iter().zip(&runs) {
        let (seconds, peak) = own[ROUNDS / 2];
        println!(
            "{name:34} {seconds:.3} s ({:.3} to {:.3}), {:.2}× the first's speed, peak memory {:.2}× the file",
            own[0].0,
            own[ROUNDS - 1].0,
            runs[0][ROUNDS / 2].0 / seconds,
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
        let seconds = WAYS[way].1(Path::new(file))?;
        println!("{seconds} {}", peak_bytes().unwrap_or(f64::NAN));
    }
    Ok(())
}
