//! A worker that fails ends the job. Were it not so, these tests would hang.

use std::{error::Error as _, io, thread, time::Duration};

use ndspace::prelude::*;

use crate::cases::assert_fails;

/// Three workers sum for ever, until `fault` strikes one, while the others poll or sleep.
fn assert_ends(fault: impl Fn() -> Result<()> + Sync, check: impl Fn(usize, Result<Vec<()>>)) {
    for (victim, delay) in [(0, 0), (1, 0), (2, 0), (0, 30), (2, 30)] {
        let result = parallel::threads(3, |replica| {
            for step in 0.. {
                if replica.rank() == victim && step == 5 {
                    thread::sleep(Duration::from_millis(delay));
                    break;
                }
                replica.sum([1.0])?;
            }
            fault()
        });
        check(victim, result);
    }
}

#[test]
fn a_panic_names_its_worker() {
    assert_ends(
        || panic!("out of {}", "luck".to_owned()),
        |victim, result| {
            let fact = format!("worker {victim} of 3 panicked: out of luck");
            assert_fails(result, ErrorKind::Replica, &[&fact]);
        },
    );
}

#[test]
fn an_error_keeps_its_kind_and_source() {
    assert_ends(
        || Err(Error::new(ErrorKind::Io, "cannot save").with_source(io::Error::other("full"))),
        |victim, result| {
            assert_eq!(
                result.as_ref().unwrap_err().source().unwrap().to_string(),
                "full"
            );
            let fact = format!("worker {victim} of 3: cannot save");
            assert_fails(result, ErrorKind::Io, &[&fact]);
        },
    );
}

#[test]
fn an_early_return_is_an_error() {
    assert_ends(
        || Ok(()),
        |_, result| {
            assert_fails(
                result,
                ErrorKind::Replica,
                &["the end of its work", "`sum`"],
            )
        },
    );
}

#[test]
fn ignoring_a_failure_does_not_hide_it() {
    let result = parallel::threads(2, |replica| {
        assert_eq!(replica.rank(), 0, "no second worker");
        assert_fails(replica.sum([1.0]), ErrorKind::Replica, &["worker 1"]);
        assert_fails(replica.sum([1.0]), ErrorKind::Replica, &["earlier"]);
        Ok(())
    });
    assert_fails(result, ErrorKind::Replica, &["no second worker"]);
}

#[test]
fn the_count_has_limits() {
    for count in [0, 1025, usize::MAX] {
        let result = parallel::threads(count, |_| Ok(()));
        assert_fails(result, ErrorKind::Argument, &["1 to 1024"]);
    }
}
