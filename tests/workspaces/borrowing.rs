//! Arrays over slices and scratch.

use std::{mem, thread};

use ndspace::prelude::*;

use crate::support::*;

fn configs() -> [Config; 6] {
    [
        Config::strict(MIB),
        Config::strict(MIB).debug(DebugMode::Poison),
        Config::planned(),
        Config::planned().budget(MIB),
        Config::circular(MIB).debug(DebugMode::Poison),
        Config::bypass(),
    ]
}

#[test]
fn a_borrowed_slice_is_read_in_place_and_never_written_or_kept() -> Result<()> {
    for config in configs() {
        let scope = Workspace::new(&config)?.enter();
        let mut values = vec![9.0f32, 1.0, 2.0, 3.0, 4.0];
        let kept = {
            // It starts off every vector's alignment.
            let borrowed = || Array::borrow_in([2, 2], &values[1..], &scope);
            assert_eq!(address(&borrowed()?), values[1..].as_ptr().addr());
            assert_eq!(live(&scope), 0);
            assert_eq!(borrowed()?.matmul(&borrowed()?)?.sum()?, 54.0);
            assert_eq!((borrowed()? + 1.0).sum()?, 14.0);
            borrowed()?.assign(0.0)?;
            borrowed()?.t().set([0, 1], 0.0)?;
            borrowed()?.as_slice_mut()?.fill(0.0);
            assert_eq!(borrowed()?.lease().unwrap_err().kind(), ErrorKind::Argument);
            mem::forget(borrowed()?);
            let sent = borrowed()?;
            thread::scope(|threads| drop(threads.spawn(move || drop(sent))));
            [borrowed()?.leverage_to(&scope)?, borrowed()?.detach()?]
        };
        assert_eq!(values, [9.0, 1.0, 2.0, 3.0, 4.0]);
        values.fill(0.0);
        for array in kept {
            assert_eq!(array.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
        }
        drop(scope);
        assert_eq!(values, [0.0; 5]);
    }
    Ok(())
}

#[test]
fn a_graph_that_saves_a_borrowed_slice_does_not_outlive_it() -> Result<()> {
    for config in configs() {
        let scope = Workspace::new(&config)?.enter();
        let weight = Param::new(Array::full([4], 2.0f32)?);
        let mut grads = Grads::new(&weight)?;
        for is_forgotten in [true, false] {
            let values = vec![1.0f32, 2.0, 3.0, 4.0];
            let tape = Tape::train(&scope);
            let x = tape.input(&Array::borrow_in([4], &values, &scope)?);
            let loss = x.mul(tape.param(&weight))?.sum()?;
            match is_forgotten {
                true => mem::forget(loss),
                false => loss.backward(&mut grads)?,
            }
        }
        assert_eq!(grads.get(&weight).unwrap().to_vec()?, [1.0, 2.0, 3.0, 4.0]);
    }
    Ok(())
}

#[test]
fn a_scratch_becomes_an_array_that_is_written_in_place() -> Result<()> {
    for config in configs() {
        let scope = Workspace::new(&config)?.enter();
        let scratch = scope.scratch_with(6, |i| i as i32)?;
        let start = scratch.as_ptr().addr();
        let array = Array::from_scratch_in([2, 3], scratch, &scope)? + 1;
        assert_eq!(
            (address(&array), array.to_vec()?),
            (start, vec![1, 2, 3, 4, 5, 6])
        );
        drop(array);
        assert_eq!(live(&scope), 0);
        assert!(Array::from_scratch_in([0, 3], scope.scratch(0, true)?, &scope)?.is_empty());
    }
    Ok(())
}

#[test]
fn an_inner_scratch_is_copied_to_leave_its_scope() -> Result<()> {
    let outer = big("OUTER")?.enter();
    let kept = {
        let inner = Workspace::new(&Config::strict(MIB).debug(DebugMode::Poison))?.enter();
        let array = Array::from_scratch_in([3], inner.scratch(3, 7u8)?, &outer)?;
        assert!(array.lease().is_err());
        array.leverage_to(&outer)?
    };
    assert_eq!(
        (kept.workspace_id(), kept.to_vec()?),
        (Some("OUTER"), vec![7; 3])
    );
    Ok(())
}

#[test]
fn a_shape_that_does_not_fit_names_both_counts() -> Result<()> {
    let scope = big("A")?.enter();
    for len in [5, 7] {
        let scratch = scope.scratch(len, 0u8)?;
        let borrowed = Array::borrow_in([2, 3], &scratch, &scope).unwrap_err();
        let taken = Array::from_scratch_in([2, 3], scratch, &scope).unwrap_err();
        for error in [borrowed, taken] {
            assert_eq!(error.kind(), ErrorKind::Shape);
            assert!(
                error
                    .to_string()
                    .contains(&format!("6 elements, but {len}")),
                "{error}"
            );
        }
    }
    assert!(Array::borrow_in([usize::MAX, 2], &[0u8; 0], &scope).is_err());
    assert_eq!(live(&scope), 0);
    Ok(())
}
