//! Replicas as the ranks of MPI jobs on this machine. It needs Open MPI: run `.ci/mpi`.

#[path = "../replicas/cases.rs"]
mod cases;
#[path = "../allocations/counter.rs"]
mod counter;
#[path = "../common/epoch.rs"]
mod epoch;
#[path = "../common/examples.rs"]
mod examples;
#[path = "../allocations/replicas.rs"]
mod steps;
#[path = "../train/support.rs"]
#[allow(dead_code)]
mod support;
mod train;

use std::{env, process::Command};

use ndspace::prelude::*;

/// A launcher that uses shared memory and the loopback alone, and ends a job that hangs.
fn mpirun(arguments: &str) -> Command {
    let mut command = Command::new("mpirun");
    command
        .args("--oversubscribe --bind-to none --timeout 120 --mca mpi_yield_when_idle 1".split(' '))
        .args("--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo".split(' '))
        .args(arguments.split(' '));
    command
}

/// Runs the calling test again on `count` ranks, where this calls `work` and gives `None`.
/// Gives whether the job succeeded, and all that it printed.
fn job(count: usize, work: fn(&Replica) -> Result<()>) -> Option<(bool, String)> {
    if env::var_os("OMPI_COMM_WORLD_SIZE").is_some() {
        parallel::mpi(work).unwrap();
        cases::assert_fails(parallel::mpi(work), ErrorKind::Replica, &["only once"]);
        return None;
    }
    // Like Slurm's `srun`, this launcher leaves the other ranks running when one exits.
    let lenient = "--mca orte_abort_on_non_zero_status 0 --mca orte_allowed_exit_without_sync 1";
    let output = mpirun(&format!("{lenient} -n {count}"))
        .arg(env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(!text.contains("time limit"), "{text}");
    Some((output.status.success(), text))
}

fn passes(work: fn(&Replica) -> Result<()>) {
    for count in [2, 3] {
        let Some((succeeded, text)) = job(count, work) else {
            return;
        };
        assert!(
            succeeded && text.matches("1 passed").count() == count,
            "{text}"
        );
    }
}

fn fails(facts: &[&str], work: fn(&Replica) -> Result<()>) {
    if let Some((succeeded, text)) = job(3, work) {
        assert!(
            !succeeded && facts.iter().all(|fact| text.contains(fact)),
            "{text}"
        );
    }
}

macro_rules! on_ranks {
    ($($case:ident),*) => {$(
        #[test]
        fn $case() {
            passes(cases::$case);
        }
    )*};
}
cases::for_all!(on_ranks);

#[test]
fn a_steady_step_allocates_nothing() {
    passes(steps::steady);
}

#[test]
fn a_panic_ends_the_job_and_names_its_rank() {
    fails(&["rank 1 of 3 panicked: out of luck"], |replica| {
        assert!(replica.rank() != 1, "out of luck");
        replica.sum([1.0]).map(drop)
    });
}

#[test]
fn an_early_return_is_an_error() {
    fails(
        &["rank 2 at the end of its work"],
        |replica| match replica.rank() {
            2 => Ok(()),
            _ => replica.sum([1.0]).map(drop),
        },
    );
}
