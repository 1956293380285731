//! Packs the buffers of a CSV file into as little memory as it can find.
//!
//! ```text
//! cargo run --release --example pack -- FILE.csv
//! ```
//!
//! | Input | Rule |
//! |---|---|
//! | Header | Required. Columns may come in any order and case. Others are named on standard error and left out |
//! | Rows | At most 100,000. Titles above the header, blank rows, `#` comments and repeated headers are skipped |
//! | Form | Commas, semicolons, tabs, bars or spaces; UTF-8, UTF-16 or Latin-1; any line ends |
//! | `id` | Unique text, written back as it came but for spaces around it |
//! | Numbers | Whole and not negative: `1024`, `1024.0`, `1 024` or `1.024e3`. `1.000` is ambiguous and refused, as is an exponent from `1e11` up, which spreadsheets round |
//! | Lifetime | `upper` must be above `lower` |
//!
//! A row that breaks a rule, or totals those above it, stops the run with its line number.

#[path = "shared/exit.rs"]
mod exit;
mod pack {
    pub mod table;
}

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::Parser;
use ndspace::{
    Error, ErrorKind, Result,
    files::read_text,
    pack::{Effort, pack},
};
use pack::table::{BufferTable, COLUMNS, MAX_ROWS};

/// Gives each buffer an offset, so that no two overlap while both are alive.
///
/// The rows go to standard output with an `offset` column, and the height to standard error.
#[derive(Parser)]
#[command(name = "pack", allow_negative_numbers = true)]
struct Flags {
    #[arg(help = format!(
        "A CSV file of at most {MAX_ROWS} rows, with the columns id, lower, upper and size. \
         A buffer lives from lower until just before upper"
    ))]
    file: PathBuf,
    /// How long to search at most
    #[arg(long, default_value = "10", value_parser = seconds)]
    seconds: Duration,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("give a number of seconds from 0 up, such as 2.5")
}

fn main() -> ExitCode {
    exit::exit_code(run(&Flags::parse()))
}

fn run(flags: &Flags) -> Result<()> {
    let started = Instant::now();
    let table = BufferTable::parse(&read_text(&flags.file)?).map_err(|cause| {
        Error::new(
            ErrorKind::Format,
            format!("{}: {cause}", flags.file.display()),
        )
    })?;
    for name in &table.ignored_columns {
        let _ = writeln!(io::stderr(), "ignoring the column {name}");
    }

    // The limit covers the whole run, so a little of it is kept for writing.
    let limit = (flags.seconds - flags.seconds / 50).saturating_sub(started.elapsed());
    let packing = pack(&table.buffers, Effort::Time(limit))?;

    print(&table, packing.offsets())
        .map_err(|error| Error::new(ErrorKind::Io, "cannot write the output").with_source(error))?;
    let (height, floor) = (packing.height(), packing.floor());
    let _ = writeln!(
        io::stderr(),
        "height {height}, floor {floor}, ratio {:.4}, {:.3} s",
        height.max(1) as f64 / floor.max(1) as f64,
        started.elapsed().as_secs_f64(),
    );
    Ok(())
}

fn print(table: &BufferTable, offsets: &[usize]) -> io::Result<()> {
    let mut rows = csv::Writer::from_writer(Vec::new());
    rows.write_record(COLUMNS.iter().chain(&["offset"]))?;
    for ((id, buffer), offset) in table.ids.iter().zip(&table.buffers).zip(offsets) {
        rows.serialize((id, buffer.lower, buffer.upper, buffer.size, offset))?;
    }
    rows.flush()?;
    let mut output = io::stdout().lock();
    output.write_all(rows.get_ref())?;
    output.flush()
}
