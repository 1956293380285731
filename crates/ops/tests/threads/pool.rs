//! The pool under panics, other callers, forks and bad settings.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

use ndspace_ops::{Binary, Dst, Formula, Src, Team, helped_parts, set_threads, threads};

use crate::{eventually, turn};

fn gather() -> Team {
    Team::gather::<f32>(usize::MAX, 0)
}

fn team_of(size: usize) -> Team {
    set_threads(size);
    eventually("the pool is free", || gather().size() == size);
    gather()
}

/// Whether a large op gives the right values.
fn adds_up(addend: u32) -> bool {
    let mut values = Vec::from_iter(0..300_007);
    Binary::Add.run([Src::Dst, Src::Scalar(addend)], Dst::Init(&mut values));
    values.into_iter().eq(addend..addend + 300_007)
}

#[test]
fn small_work_and_work_within_a_part_stay_on_their_thread() {
    let _turn = turn();
    let (team, meeting) = (team_of(3), Barrier::new(3));
    team.for_each(0..3, |_| {
        meeting.wait();
        assert_eq!(gather().size(), 1);
    });
    assert_eq!(Team::gather::<f32>(1000, 0).size(), 1);
    assert_eq!(Team::gather::<f32>(usize::MAX, usize::MAX).size(), 1);
}

#[test]
fn a_panic_reaches_the_caller_after_the_other_thread_has_stopped() {
    let _turn = turn();
    // The caller takes part 0, and the meeting leaves part 1 to the worker.
    for culprit in [0, 1] {
        let (meeting, finished) = (Barrier::new(2), AtomicBool::new(false));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            team_of(2).for_each(0..2, |part| {
                meeting.wait();
                assert!(part != culprit, "part {part} fails");
                thread::sleep(Duration::from_millis(200));
                finished.store(true, SeqCst);
            });
        }));
        assert!(finished.load(SeqCst));
        let message = outcome.unwrap_err().downcast::<String>().unwrap();
        assert_eq!(*message, format!("part {culprit} fails"));
    }
    let before = helped_parts();
    eventually("the pool works again", || {
        assert!(adds_up(1));
        helped_parts() > before
    });
}

#[test]
fn a_caller_that_meets_another_works_alone() {
    let _turn = turn();
    let (held, before) = (team_of(2), helped_parts());
    let (arrived, released) = (Barrier::new(2), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            let (right, alone) = (adds_up(1), gather());
            arrived.wait();
            released.wait();
            assert!(right && alone.size() == 1);
        });
        arrived.wait();
        drop(held);
        thread::sleep(Duration::from_millis(20));
        // The workers are free now, but the other caller still has a core.
        let size = gather().size();
        released.wait();
        assert_eq!((size, helped_parts()), (1, before));
    });
}

#[test]
fn callers_that_come_and_go_get_their_own_results() {
    let _turn = turn();
    set_threads(3);
    thread::scope(|scope| {
        for caller in 0..4 {
            scope.spawn(move || {
                for round in 0..20 {
                    assert!(adds_up(caller * 100 + round));
                    thread::sleep(Duration::from_millis((caller * round % 23).into()));
                }
            });
        }
    });
}

#[test]
#[cfg(unix)]
#[allow(unsafe_code)]
fn a_forked_child_computes_alone() {
    let _turn = turn();
    drop(team_of(2));
    let (mut values, mut status) = (vec![1_u32; 300_007], -1);
    // SAFETY: the child takes no lock and allocates nothing, and leaves by `_exit`.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(30);
            Binary::Add.run([Src::Dst, Src::Dst], Dst::Init(&mut values));
            let right = values.iter().all(|&value| value == 2) && gather().size() == 1;
            libc::_exit((!right).into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0);
}

#[test]
#[cfg(target_os = "linux")]
fn idle_workers_sleep() {
    let _turn = turn();
    team_of(3).for_each(0..3, |_| ());
    eventually("every worker sleeps", || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let stats = tasks.flat_map(|task| std::fs::read_to_string(task.path().join("stat")));
        let workers = Vec::from_iter(stats.filter(|stat| stat.contains("(ndspace-")));
        workers.len() >= 2 && workers.iter().all(|stat| stat.contains(") S "))
    });
}

#[test]
fn the_default_comes_from_the_environment_or_the_cpus() {
    let _turn = turn();
    if let Ok(want) = env::var("EXPECTED_THREADS") {
        assert_eq!(threads().to_string(), want);
        set_threads(9);
        assert_eq!(threads(), 9);
        set_threads(0);
        return assert_eq!(threads().to_string(), want);
    }
    let cpus = thread::available_parallelism().unwrap().get().min(256);
    for (value, want) in [
        (" 5 ", 5),
        ("9999", 256),
        ("", cpus),
        ("0", cpus),
        ("many", cpus),
    ] {
        let run = Command::new(env::current_exe().unwrap())
            .arg("the_default_comes_from")
            .env("NDSPACE_THREADS", value)
            .env("EXPECTED_THREADS", want.to_string())
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&run.stdout);
        assert!(report.contains("ok. 1 passed"), "{value:?}: {report}");
    }
}
