//! Reads a command line, with errors of one line.

use clap::{Command, FromArgMatches};
use ndspace::prelude::*;

pub fn parse<F: FromArgMatches>(command: Command) -> Result<F> {
    let flags = command
        .try_get_matches()
        .and_then(|matches| F::from_arg_matches(&matches));
    flags.map_err(|error| {
        if !error.use_stderr() {
            error.exit(); // --help
        }
        let text = error.to_string();
        let cause = text
            .trim_start_matches("error: ")
            .split("\n\n")
            .next()
            .unwrap_or_default();
        let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        Error::new(ErrorKind::Argument, format!("{cause}; see --help"))
    })
}

pub fn count(text: &str) -> Result<usize, &'static str> {
    let count = text.trim().parse().ok().filter(|&count| count > 0);
    count.ok_or("expected a whole number above 0")
}
