//! A frozen workspace makes no system call, page fault or allocation, from its first cycle on.
//!
//! Each run is a process of its own, in which the kernel turns a system call into `SIGSYS`.
#![allow(unsafe_code)]

use std::{env, mem, os::unix::process::ExitStatusExt, process::Command, process::Output};

use ndspace::prelude::*;

use crate::counter::allocations;

const VARIABLE: &str = "FROZEN_RUN";

pub fn quiet_cycles() -> Result<()> {
    for run in [
        "planned 100000",
        "learning 3000",
        "strict 3000",
        "ring 3000",
    ] {
        let output = start(run)?;
        let printed = String::from_utf8_lossy(&output.stdout);
        assert_eq!(printed, "0 faults, 0 allocations\n", "{run}: {output:?}");
    }
    Ok(())
}

/// Without `freeze` or without `single_threaded`, each of the three counts sees something.
pub fn controls() -> Result<()> {
    assert_eq!(start("shared 10")?.status.signal(), Some(libc::SIGSYS));
    let printed = String::from_utf8(start("unfrozen 10")?.stdout).map_err(Error::other)?;
    let counts = printed.split(' ').filter_map(|word| word.parse().ok());
    assert_eq!(
        counts.filter(|&count: &u64| count > 0).count(),
        2,
        "{printed}"
    );
    Ok(())
}

fn start(run: &str) -> Result<Output> {
    Ok(Command::new(env::current_exe()?)
        .env(VARIABLE, run)
        .output()?)
}

/// Does the run and exits, if this process was started for one.
pub fn run_if_asked() -> Result<()> {
    let Ok(run) = env::var(VARIABLE) else {
        return Ok(());
    };
    let (kind, cycles) = run.split_once(' ').expect("a kind and a count");
    let cycles = cycles.parse().map_err(Error::other)?;
    // The usual report of a panic makes system calls, which would hide it.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        exit(1)
    }));
    ndspace::set_threads(2);
    match kind {
        "shared" => measure(kind, cycles),
        _ => ndspace::single_threaded(|| measure(kind, cycles)),
    }
}

/// The usual exit would make other system calls.
fn exit(code: i32) -> ! {
    // SAFETY: nothing is left to flush or to clean up.
    unsafe { libc::_exit(code) }
}

fn measure(kind: &str, cycles: usize) -> Result<()> {
    let workspace = Workspace::new(&match kind {
        "planned" | "shared" => Config::planned(),
        "learning" => Config::learning(),
        "ring" => Config::circular(8 << 20).spill(Spill::Fail),
        _ => Config::strict(8 << 20).spill(Spill::Fail),
    })?;
    let (rng, init) = (&mut Rng::seed(0), &mut Init::new(0, &Device::cpu()));
    let (input, square) = (
        Array::<f32>::randn([64], rng)?,
        Array::<f32>::randn([128, 128], rng)?,
    );
    let (mut level, mut model) = (Array::zeros([64])?, Linear::new(128, 8, init)?);
    let (mut grads, mut sgd) = (Grads::new(&model)?, Sgd::new(&model, 1e-3)?);
    // Every cycle filters a signal. Some also train, and have a product that threads would share.
    let mut cycle = |number: usize| -> Result<()> {
        let scope = workspace.enter();
        let next = (level.within(&scope) * 0.75 + &input).tanh()?;
        level.assign(&next)?;
        if number.is_multiple_of(1000) {
            let product = square.within(&scope).matmul(&square)?;
            let output = model.forward(&Tape::train(&scope).input(&product))?;
            output.tanh()?.square()?.mean()?.backward(&mut grads)?;
            drop(output);
            sgd.step(&mut model, &mut grads)?;
        }
        Ok(())
    };
    // What no warm-up has seen: all of the block, refusals, and a result without a home.
    let surprise = || -> Result<()> {
        let (scope, bytes) = (workspace.enter(), workspace.stats().capacity);
        drop(Array::<u8>::ones_in([bytes], &scope)?);
        let column = input
            .within(&scope)
            .slice(0, ..1)?
            .broadcast_to([1 << 30])?;
        let refused = column.mul(2.0).map(drop);
        assert!(refused.is_err_and(|error| error.kind() == ErrorKind::WorkspaceFull));
        assert_eq!(input.tanh().is_err(), workspace.is_frozen());
        Ok(())
    };
    (0..3).try_for_each(|number| cycle(number * 1000))?;
    if kind != "unfrozen" {
        workspace.freeze()?;
    }

    forbid_system_calls();
    let before = (page_faults(), allocations());
    for number in 0..cycles {
        cycle(number)?;
        if number % 10_000 == 5 {
            surprise()?;
        }
    }
    let (faults, allocations) = (page_faults() - before.0, allocations() - before.1);
    println!("{faults} faults, {allocations} allocations");
    exit(0)
}

fn page_faults() -> i64 {
    // SAFETY: zero is a value of the struct, and the call only writes to it.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage
    };
    usage.ru_minflt + usage.ru_majflt
}

/// From now on this thread may only read its counts, print them and exit.
fn forbid_system_calls() {
    let step = |code: u32, k: u32, jt: u8| libc::sock_filter {
        code: code as u16,
        jt,
        jf: 0,
        k,
    };
    let allow = |call: libc::c_long, skip| step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, skip);
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        allow(libc::SYS_getrusage, 3),
        // The test compares all that is printed.
        allow(libc::SYS_write, 2),
        allow(libc::SYS_exit_group, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    // The first use of standard output allocates its buffer.
    print!("");
    // SAFETY: the calls only take rights from this process, and the kernel copies the filter.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program),
            0
        );
    }
}
