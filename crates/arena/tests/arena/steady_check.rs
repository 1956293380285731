//! The check that users run on their own loops.

use std::backtrace::Backtrace;
use std::hint::black_box;

use ndspace_arena::{Config, Error, ErrorKind, Result, check_steady};

use crate::support::*;

fn check<T>(warm_up: u64, turns: u64, mut step: impl FnMut() -> T) -> Result<()> {
    check_steady(warm_up, turns, || {
        black_box(step());
        Ok(())
    })
}

#[inline(never)]
fn the_culprit() {
    black_box(vec![1u8; 123]);
}

#[test]
fn it_names_the_turn_the_size_and_the_function() {
    let mut turn = 0;
    let step = || {
        turn += 1;
        if [1, 2, 5].contains(&turn) {
            the_culprit();
            black_box(Box::new(turn));
        }
        Ok(())
    };
    let error = check_steady(2, 10, step).unwrap_err();
    let facts = ["turn 3 after a warm-up of 2", "2 times, first 123 bytes"];
    assert_error(&error, ErrorKind::HeapFallback, &facts);
    let text = error.to_string();
    assert!(
        text.lines().nth(1).unwrap().contains("the_culprit"),
        "{text}"
    );
}

#[test]
fn it_sees_zeroed_and_growing_allocations_but_no_other_thread() {
    assert!(check(0, 1, || vec![0u8; 8]).is_err());
    let mut log = vec![0u8];
    assert!(check(1, 100, || log.push(1)).is_err());

    let meeting = std::sync::Barrier::new(2);
    std::thread::scope(|threads| {
        threads.spawn(|| (meeting.wait(), the_culprit(), meeting.wait()));
        check(0, 1, || (meeting.wait(), meeting.wait())).unwrap();
    });
}

#[test]
fn a_route_is_steady_unless_it_grows_or_allocates_little() {
    let workspace = workspace(Config::learning());
    let route = |bytes: usize| workspace.route(|| vec![1u8; bytes]);
    check(1, 5, || route(MIB)).unwrap();
    assert!(check(1, 5, || route(100)).is_err());
    let mut sizes = (1..).map(|size| size * MIB);
    assert!(check(1, 5, || route(sizes.next().unwrap())).is_err());
}

#[test]
fn the_steps_own_error_comes_first_and_no_turns_are_refused() {
    let error = check_steady(0, 1, || Err(Error::other("mine"))).unwrap_err();
    assert_error(&error, ErrorKind::Other, &["mine"]);
    let error = check_steady(1, 0, || Ok(())).unwrap_err();
    assert_error(&error, ErrorKind::Argument, &["0 turns"]);
}

#[test]
fn a_step_that_panics_ends_the_check() {
    let check = || check_steady(0, 1, || std::panic::resume_unwind(Box::new(())));
    assert!(std::panic::catch_unwind(check).is_err());
}

#[test]
fn a_step_that_takes_a_backtrace_is_no_deadlock() {
    // It holds the lock for backtraces for seconds, which the other tests need.
    if !is_rerun() {
        return rerun_alone(&[]);
    }
    let error = check(0, 1, Backtrace::force_capture).unwrap_err();
    assert_error(&error, ErrorKind::HeapFallback, &["not steady"]);
}
