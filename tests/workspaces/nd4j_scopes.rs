//! ND4J's scenarios on scopes and migration, numbered as in `nd4j.md` beside this file.

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use ndspace::prelude::*;

use crate::support::*;

#[test]
fn s01_an_array_takes_its_bytes_and_updates_in_place() -> Result<()> {
    let scope = big("A")?.enter();
    let mut array = one_to_five(&scope)?;
    assert_eq!((live(&scope), array.sum()?), (64, 15.0));
    array += &Array::from_slice([5], &[5.0, 4.0, 3.0, 2.0, 1.0])?;
    assert_eq!((live(&scope), array.to_vec()?), (64, vec![6.0; 5]));
    Ok(())
}

#[test]
fn s02_a_duplicate_takes_bytes_when_it_is_written() -> Result<()> {
    let scope = big("A")?.enter();
    let array = one_to_five(&scope)?;
    let mut duplicate = array.clone();
    assert_eq!(live(&scope), 64);
    duplicate.set([0], 9.0)?;
    assert_eq!(
        (live(&scope), array.sum()?, duplicate.sum()?),
        (128, 15.0, 23.0)
    );
    Ok(())
}

#[test]
fn s13_a_detached_copy_outlives_the_scope() -> Result<()> {
    let workspace = big("A")?;
    let copy = workspace.scoped(|scope| {
        let array = one_to_five(scope)?;
        let copy = array.detach()?;
        assert_eq!(live(scope), 64);
        Ok(copy)
    })?;
    cycle(&workspace, &[5])?;
    assert_eq!((copy.is_attached(), copy.sum()?), (false, 15.0));
    Ok(())
}

#[test]
fn s14_detaching_compacts_a_view() -> Result<()> {
    let scope = big("A")?.enter();
    let rows = Array::from_fn_in([10, 10], |i| (i % 10 + 1) as f64, &scope)?;
    let column = rows.index(1, 1)?;
    assert!(column.is_attached() && !column.is_contiguous());
    let detached = column.detach()?;
    assert!(!detached.is_attached());
    assert_eq!(detached.as_slice()?, [2.0; 10]);
    Ok(())
}

#[test]
fn s15_leverage_copies_to_the_outer_scope() -> Result<()> {
    let (a, b) = (big("A")?.enter(), big("B")?.enter());
    let array = one_to_five(&b)?;
    assert_eq!(live(&a), 0);
    let moved = array.leverage_to(&a)?;
    assert_eq!((live(&a), live(&b)), (64, 64));
    assert_eq!((moved.workspace_id(), moved.sum()?), (Some("A"), 15.0));
    Ok(())
}

#[test]
fn s16_leverage_to_a_workspace_found_by_name() -> Result<()> {
    let a = big("A")?.enter();
    let _held = zeros(5, &a)?;
    let b = big("B")?.enter();
    let by_name = Workspace::find("A").unwrap().enter();
    let _moved = zeros(5, &b)?.leverage_to(&by_name)?;
    assert_eq!(live(&a), 128);
    Ok(())
}

/// ND4J's `leverageTo` returns a heap array as it is, which is what `within` does here.
#[test]
fn s17_a_heap_array_stays_on_the_heap_within_a_scope() -> Result<()> {
    let (scope, array) = (big("A")?.enter(), Array::<f64>::zeros([5])?);
    assert!(!array.within(&scope).is_attached());
    Ok(())
}

#[test]
fn s18_a_heap_array_migrates_with_its_type() -> Result<()> {
    let scope = big("A")?.enter();
    let moved: Array<'_, i64> = Array::from_slice([2], &[1, 2])?.leverage_to(&scope)?;
    assert_eq!((moved.is_attached(), moved.get([0])?), (true, 1));
    Ok(())
}

#[test]
fn s19_a_heap_constructor_scopes_out() -> Result<()> {
    let scope = big("A")?.enter();
    let arrays = [zeros(5, &scope)?, Array::zeros([5])?, zeros(5, &scope)?];
    assert_eq!(
        arrays.each_ref().map(Array::is_attached),
        [true, false, true]
    );
    assert_eq!(
        (live(&scope), scope.workspace().stats().heap_fallbacks),
        (128, 0)
    );
    Ok(())
}

#[test]
fn s20_children_leave_their_parent_alone() -> Result<()> {
    let a = big("A")?.enter();
    let _first = zeros(100, &a)?;
    for id in ["B", "C"] {
        let child = big(id)?.enter();
        assert_eq!(live(&child), 0);
        let _array = zeros(100, &child)?;
        assert_eq!((live(&child), live(&a)), (832, 832));
    }
    let _second = zeros(100, &a)?;
    assert_eq!(live(&a), 1664);
    Ok(())
}

#[test]
fn s21_reentry_resets_nothing() -> Result<()> {
    let a = big("A")?.enter();
    let _first = zeros(100, &a)?;
    let _second = zeros(100, &big("A")?.enter())?.leverage_to(&a)?;
    assert_eq!(live(&a), 1664);
    let _third = zeros(100, &a)?;
    assert_eq!((live(&a), a.workspace().stats().cycles), (2496, 0));
    Ok(())
}

#[test]
fn s22_allocating_in_the_outer_scope_needs_no_borrowing() -> Result<()> {
    let (a, b) = (big("A")?.enter(), big("B")?.enter());
    let (_in_a, in_b) = (zeros(5, &a)?, zeros(5, &b)?);
    let _copy = Array::from_slice_in([5], in_b.as_slice()?, &a)?;
    assert_eq!((live(&a), live(&b)), (128, 64));
    assert_eq!(current().as_deref(), Some("B"));
    Ok(())
}

/// Borrowing and scoping out are choices made at each call, so they leave nothing to restore.
#[test]
fn s23_the_current_workspace_follows_opening_and_closing_alone() -> Result<()> {
    let (outer, inner) = (big("outer")?.enter(), big("inner")?.enter());
    let borrowed = big("outer")?.enter();
    assert_eq!(zeros(5, &borrowed)?.workspace_id(), Some("outer"));
    let after_each = [borrowed, inner, outer].map(|guard| {
        drop(guard);
        current()
    });
    assert_eq!(
        after_each.each_ref().map(Option::as_deref),
        [Some("inner"), Some("outer"), None]
    );
    Ok(())
}

#[test]
fn s26_a_panic_closes_the_scope_and_threads_share_no_name() -> Result<()> {
    let workspace = big("A")?;
    let cut_short = || workspace.scoped::<()>(|_| panic::resume_unwind(Box::new(())));
    assert!(panic::catch_unwind(AssertUnwindSafe(cut_short)).is_err());
    assert_eq!(current(), None);

    // Each lease keeps its block, so equal addresses could only come from one workspace.
    let work = || {
        let ring = Workspace::named("A", &Config::circular(64).spill(Spill::Fail))?;
        lease(&ring, 5, 0.0)
    };
    let leases = [work; 20]
        .map(thread::spawn)
        .map(|worker| worker.join().unwrap().unwrap());
    assert_eq!(BTreeSet::from_iter(leases.iter().map(address)).len(), 20);
    Ok(())
}
