//! The rules that keep safe code from a use-after-free, a stall or a wrong value.
//!
//! `docs/safety.md` lists them, and `CONTRIBUTING.md` the tests elsewhere that also guard them.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use ndspace::allocator_api2::boxed::Box;
use ndspace::prelude::*;

use crate::support::*;

#[test]
fn a_workspace_runs_no_destructor() -> Result<()> {
    struct Counted<'a>(&'a Cell<usize>);
    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            self.0.set(self.0.get() + 1);
        }
    }
    let (drops, workspace) = (Cell::new(0), Workspace::new(&Config::learning())?);
    let scope = workspace.enter();
    drop(Box::new_in(Counted(&drops), &scope));
    Box::leak(Box::new_in(Counted(&drops), &scope));
    drop(scope);
    assert_eq!((workspace.stats().live_bytes, drops.get()), (0, 1));
    drop(workspace);
    assert_eq!(drops.get(), 1);
    Ok(())
}

#[test]
fn a_closure_may_use_the_scope_that_it_fills() -> Result<()> {
    let scope = big("A")?.enter();
    let nested = |i| {
        let inner = scope.workspace().enter();
        inner.workspace().trim().unwrap();
        Array::full_in([i], 1.0f32, &inner).unwrap().sum().unwrap()
    };
    assert_eq!(
        Array::from_fn_in([3], nested, &scope)?.to_vec()?,
        [0.0, 1.0, 2.0]
    );
    assert_eq!(*scope.scratch_with(3, nested)?, [0.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn a_write_in_place_needs_the_only_handle_and_no_overlap() -> Result<()> {
    let scope = big("A")?.enter();
    let mut array = one_to_five(&scope)?;
    let place = address(&array);
    array += 1.0;
    assert_eq!(address(&array), place);

    let reversed = array.slice_step(0, .., -1)?;
    array += &reversed;
    assert_eq!((array.to_vec()?, reversed.sum()?), (vec![8.0; 5], 20.0));

    let mut repeated = zeros(1, &scope)?.broadcast_to([5])?;
    repeated += &one_to_five(&scope)?;
    assert_eq!(repeated.to_vec()?, [1.0, 2.0, 3.0, 4.0, 5.0]);

    let before = repeated.clone();
    repeated.slice_mut(0, 1..)?.assign(0.0)?;
    assert_eq!((repeated.sum()?, before.sum()?), (1.0, 15.0));
    Ok(())
}

#[test]
fn a_move_always_replaces_the_home_and_copies_unless_the_buffer_is_there() -> Result<()> {
    // With no block, every array is a spill: it is on the system's heap, but dies with its cycle.
    let outer = Workspace::named("OUTER", &Config::strict(0))?.enter();
    let (heap, spilled) = (Array::<f64>::zeros([5])?, zeros(5, &outer)?);
    let (detached, leveraged) = {
        let inner = big("INNER")?.enter();
        let detached = heap.within(&inner).detach()?;
        (detached, spilled.within(&inner).leverage_to(&outer)?)
    };
    assert_eq!(address(&detached), address(&heap));
    assert_eq!(address(&leveraged), address(&spilled));
    assert_eq!(detached.relu()?.workspace_id(), None);
    assert_eq!(leveraged.relu()?.workspace_id(), Some("OUTER"));
    assert_ne!(address(&spilled.detach()?), address(&spilled));
    Ok(())
}

#[test]
fn another_thread_never_allocates_in_a_workspace_but_its_drop_wakes_the_owner() -> Result<()> {
    let config = Config::strict(64).spill(Spill::Wait(Duration::from_secs(60)));
    let scope = Workspace::new(&config)?.enter();
    let array = one_to_five(&scope)?;
    thread::scope(|threads| {
        let reader = threads.spawn(move || array.relu().map(|result| result.is_attached()));
        assert!(zeros(5, &scope)?.is_attached());
        assert!(!reader.join().unwrap()?);
        Ok(())
    })
}

#[test]
fn only_a_ring_leases_and_the_lease_outlives_its_thread() -> Result<()> {
    let error = zeros(5, &big("A")?.enter())?.lease().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument);

    let produce = || {
        let ring = Workspace::named("RING", &Config::circular(64).spill(Spill::Reallocate))?;
        // In the first block, in a spill, and in the grown block.
        (1..=3)
            .map(|stamp| lease(&ring, 8, f64::from(stamp)))
            .collect()
    };
    let leases: Result<Vec<_>> = thread::spawn(produce).join().unwrap();
    let later = Workspace::named("RING", &Config::circular(MIB))?.enter();
    for (lease, stamp) in leases?.iter().zip([1.0, 2.0, 3.0]) {
        assert_ne!(address(&lease.leverage_to(&later)?), address(lease));
        assert_eq!(lease.as_slice()?, [stamp; 8]);
        assert!(lease.is_attached() && !lease.relu()?.is_attached());
    }
    Ok(())
}

/// A list of nodes in the outer scope would still refer to the inner one's arrays after it closed.
#[test]
fn a_graph_belongs_to_its_results_and_not_to_the_scope() -> Result<()> {
    let outer = big("OUTER")?.enter();
    let x = one_to_five(&outer)?;
    let inner = big("INNER")?.enter();
    let result = {
        let tape = Tape::train(&outer);
        let saved = tape.input(&one_to_five(&inner)?);
        tape.watch(&x).mul(&saved)?
    };
    assert_eq!(live(&inner), 64);
    drop(result);
    assert_eq!((live(&inner), live(&outer)), (0, 64));
    drop(inner);
    Ok(())
}
