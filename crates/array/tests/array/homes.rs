//! Where results go, and when a buffer is shared, reused or copied.

use std::thread;

use ndspace_arena::{Config, Result, Scope, Workspace};
use ndspace_array::Array;

fn open(name: &str) -> Scope {
    let config = Config::strict(1 << 16);
    Workspace::named(name, &config).unwrap().enter()
}

fn address(array: &Array<'_>) -> usize {
    array.as_slice().unwrap().as_ptr().addr()
}

#[test]
fn the_newest_home_wins_and_reentry_does_not_count() -> Result<()> {
    let (outer, inner, again) = (open("outer"), open("inner"), open("outer"));
    let old = Array::<f32>::ones_in([2, 2], &again)?;
    let new = Array::ones_in([2, 2], &inner)?;
    for result in [&old + &new, &new + &old, old.matmul(&new)?] {
        assert_eq!(result.workspace_id(), Some("inner"));
    }
    assert_eq!((Array::ones([2])? + &old).workspace_id(), Some("outer"));
    assert_eq!(new.within(&outer).relu()?.workspace_id(), Some("outer"));
    let mut written = old.clone();
    written += &new;
    assert_eq!(written.workspace_id(), Some("outer"));
    Ok(())
}

#[test]
fn a_move_copies_unless_the_destination_owns_the_buffer() -> Result<()> {
    let (outer, inner) = (open("outer"), open("inner"));
    let (heap, x) = (Array::ones([4])?, Array::ones_in([4], &inner)?);
    assert_eq!(address(&heap.within(&inner).detach()?), address(&heap));
    assert_eq!(address(&x.within(&outer).leverage_to(&inner)?), address(&x));
    assert_ne!(address(&x.within(&outer).leverage_to(&outer)?), address(&x));
    assert_ne!(address(&heap.leverage_to(&outer)?), address(&heap));
    assert!(!x.detach()?.is_attached() && x.lease().is_err());
    Ok(())
}

#[test]
fn a_buffer_is_written_only_by_its_sole_owner() -> Result<()> {
    let scope = open("only");
    let mut x = Array::ones_in([4], &scope)?;
    let first = address(&x);
    x += 1.0;
    x = -(x * 2.0);
    assert_eq!(address(&x), first);
    let shared = x.clone();
    x.set([0], 9.0)?;
    assert_eq!(x.to_vec()?, [9.0, -4.0, -4.0, -4.0]);
    assert_eq!((shared.clone() + 1.0).sum()?, -12.0);
    assert_eq!((shared.sum()?, address(&shared)), (-16.0, first));
    let mut repeated = Array::<f32>::ones([1])?.broadcast_to([3])?;
    repeated.set([1], 5.0)?;
    assert_eq!(repeated.to_vec()?, [1.0, 5.0, 1.0]);
    Ok(())
}

#[test]
fn views_and_sums_take_nothing_and_heap_use_is_counted() -> Result<()> {
    let scope = open("only");
    let (x, mut heap) = (Array::<f32>::ones_in([4, 4], &scope)?, Array::ones([4])?);
    let before = scope.workspace().stats();
    assert_eq!(x.t().slice(0, 1..)?.reshape([3, 2, 2])?.sum()?, 12.0);
    heap.assign(x.index(1, 0)?)?;
    assert_eq!(scope.workspace().stats(), before);
    let _snapshot = heap.clone();
    heap += 1.0;
    heap.exp()?;
    assert_eq!(scope.workspace().stats().heap_fallbacks, 2);
    Ok(())
}

#[test]
fn on_another_thread_a_home_counts_as_the_heap() -> Result<()> {
    let scope = open("only");
    let x = Array::<f32>::ones_in([4], &scope)?;
    let y = thread::scope(|threads| threads.spawn(move || x + 1.0).join().unwrap());
    assert!(!y.is_attached());
    assert_eq!((y.sum()?, scope.workspace().stats().live_bytes), (8.0, 0));
    Ok(())
}

#[test]
fn every_write_that_copies_in_an_outer_scope_is_counted() -> Result<()> {
    let writes: [fn(&mut Array<'_>) -> Result<()>; 6] = [
        |x| x.slice_mut(0, ..1)?.assign(1.0),
        |x| x.assign(1.0),
        |x| x.set([0], 1.0),
        |x| x.as_slice_mut().map(|values| values[0] = 1.0),
        |x| x.add_scaled(1.0, &Array::ones([4])?),
        |x| ndspace_array::raw::write_range(x, 0, &[1.0]),
    ];
    let config = Config::learning().forbid_heap_after(0);
    for write in writes {
        let outer = Workspace::new(&config)?.enter();
        let mut cache = Array::zeros_in([4], &outer)?;
        let inner = Workspace::new(&config)?.enter();
        let copies = || inner.workspace().stats().outer_copies;
        let view = cache.clone();
        write(&mut cache)?;
        assert_eq!((copies(), cache.get([0])?, view.get([0])?), (1, 1.0, 0.0));

        // Neither a write in place counts, nor a copy that the inner cycle gives back.
        write(&mut cache)?;
        write(&mut cache.within(&inner))?;
        assert_eq!((copies(), outer.workspace().stats().outer_copies), (1, 0));
    }
    Ok(())
}
