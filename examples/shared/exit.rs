//! How a command-line example ends.

use std::{
    io::{self, Write},
    process::ExitCode,
};

/// Reports an error in one line. A closed pipe, as in `train | head`, needs no report.
pub fn exit_code(result: ndspace::Result<()>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    let cause = error.downcast_ref::<io::Error>();
    if cause.is_none_or(|cause| cause.kind() != io::ErrorKind::BrokenPipe) {
        let _ = writeln!(io::stderr(), "error: {error:?}");
    }
    ExitCode::FAILURE
}
