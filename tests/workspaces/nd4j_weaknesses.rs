//! The faults of ND4J's workspaces are absent. They are numbered as in `docs/nd4j.md`.

use std::thread;
use std::time::Duration;

use ndspace::prelude::*;

use crate::support::*;

#[test]
fn w01_a_slow_reader_keeps_its_data() -> Result<()> {
    let ring = Workspace::new(&Config::circular(2 * 832).spill(Spill::Reallocate))?;
    let slow = lease(&ring, 100, -1.0)?;
    for step in 1..100 {
        lease(&ring, 10 * step, 1.0)?;
    }
    drop(ring);
    assert_eq!(slow.as_slice()?, [-1.0; 100]);
    Ok(())
}

#[test]
fn w02_opening_a_b_a_keeps_the_arrays_of_a() -> Result<()> {
    let a = big("A")?.enter();
    let array = one_to_five(&a)?;
    let _b = big("B")?.enter();
    cycle(&big("A")?, &[5])?;
    zeros(5, &a)?;
    assert_eq!((array.sum()?, current().as_deref()), (15.0, Some("B")));
    Ok(())
}

#[test]
fn w03_the_heap_inside_a_reentered_scope_loses_no_scope() -> Result<()> {
    let (first, second) = (big("A")?.enter(), big("A")?.enter());
    assert!(!Array::<f64>::zeros([5])?.is_attached());
    assert!(zeros(5, &second)?.is_attached());
    drop(second);
    assert!(zeros(5, &first)?.is_attached() && first.workspace().is_open());
    Ok(())
}

#[test]
fn w04_a_request_larger_than_a_ring_ends() -> Result<()> {
    let attempt = |spill| {
        lease(
            &Workspace::new(&Config::circular(64).spill(spill))?,
            100,
            1.0,
        )
    };
    assert_eq!(attempt(Spill::External)?.sum()?, 100.0);
    for spill in [Spill::Fail, Spill::Wait(Duration::MAX)] {
        assert_eq!(attempt(spill).unwrap_err().kind(), ErrorKind::WorkspaceFull);
    }
    Ok(())
}

#[test]
fn w05_creeping_demand_rarely_reallocates_and_the_block_shrinks() -> Result<()> {
    let workspace = Workspace::new(&Config::learning().shrink_after(2))?;
    for step in 100..200 {
        cycle(&workspace, &[8 * step])?;
    }
    assert_eq!(workspace.stats().spills, 5);
    assert_eq!(
        [cycle(&workspace, &[8])?, cycle(&workspace, &[8])?],
        [15_625, 64]
    );
    Ok(())
}

#[test]
fn w06_a_peak_above_the_cap_grows_the_block_to_the_cap() -> Result<()> {
    let workspace = Workspace::new(&Config::learning().max_size(4096))?;
    assert_eq!(
        [cycle(&workspace, &[5])?, cycle(&workspace, &[1000])?],
        [64, 4096]
    );
    Ok(())
}

#[test]
fn w07_learning_waits_for_a_cycle_that_allocates() -> Result<()> {
    let workspace = Workspace::new(&nd4j_default().learn(Learning::OverTime { cycles: 2 }))?;
    for _ in 0..5 {
        cycle(&workspace, &[])?;
    }
    assert_eq!(cycle(&workspace, &[100])?, 832);
    Ok(())
}

#[test]
fn w08_memory_outside_the_block_is_freed_with_its_array() -> Result<()> {
    let scope = Workspace::new(&Config::strict(64))?.enter();
    let held = || scope.workspace().stats().held_bytes;
    let arrays = (zeros(100, &scope)?, Array::<f64>::zeros([100])?);
    assert_eq!(held(), 64 + 832);
    drop(arrays);
    assert_eq!(held(), 64);
    Ok(())
}

#[test]
fn w09_leverage_moves_or_fails_and_changes_no_scope() -> Result<()> {
    let a = Workspace::named("A", &Config::strict(64).spill(Spill::Fail))?.enter();
    let b = big("B")?.enter();
    let large = Array::full_in([100], 1.0, &b)?;
    assert_eq!(
        large.leverage_to(&a).unwrap_err().kind(),
        ErrorKind::WorkspaceFull
    );
    assert_eq!((large.sum()?, current().as_deref()), (100.0, Some("B")));
    assert_eq!(
        large.slice(0, ..5)?.leverage_to(&a)?.workspace_id(),
        Some("A")
    );
    Ok(())
}

#[test]
fn w10_a_rings_arrays_are_aligned() -> Result<()> {
    let config = Config::circular(0).learn(Learning::FirstLoop);
    let ring = Workspace::new(&config.overallocate(4.3).spill(Spill::Reallocate))?;
    let leases = (1..50).map(|len| lease(&ring, len, 0.0));
    let leases = leases.collect::<Result<Vec<_>>>()?;
    assert!(leases.iter().all(|lease| address(lease).is_multiple_of(64)));
    Ok(())
}

#[test]
fn w11_a_threads_memory_is_freed_when_it_exits() {
    let is_listed = || {
        let entries = Workspace::report().workspaces;
        entries
            .iter()
            .any(|entry| entry.id.as_deref() == Some("EXITING"))
    };
    let work = move || big("EXITING").map(drop).map(|()| is_listed());
    assert!(thread::spawn(work).join().unwrap().unwrap());
    assert!(!is_listed());
}
