//! Promises of the public API that its listing, `docs/api.txt`, does not hold, and its conveniences.

use std::{error::Error as _, io, num::ParseIntError};

use ndspace::prelude::*;

fn scope() -> Scope {
    Workspace::new(&Config::learning()).unwrap().enter()
}

fn vector<T: ndspace::Element>(values: &[T]) -> Array<'static, T> {
    Array::from_slice([values.len()], values).unwrap()
}

#[test]
fn an_error_crosses_threads_and_fits_a_box() {
    let error = Error::new(ErrorKind::Shape, "too wide");
    let boxed: Box<dyn std::error::Error + Send + Sync + 'static> = error.into();
    let boxed = std::thread::spawn(|| boxed).join().unwrap();
    assert_eq!(boxed.downcast::<Error>().unwrap().kind(), ErrorKind::Shape);
}

#[test]
fn foreign_errors_keep_their_message_and_type() {
    let fail = || -> Result<()> { Err(io::Error::new(io::ErrorKind::NotFound, "no log"))? };
    let error = fail().unwrap_err().context("epoch 3");
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_eq!(format!("{error:?}"), "epoch 3: no log");
    let cause = error.downcast_ref::<io::Error>().unwrap();
    assert_eq!(cause.kind(), io::ErrorKind::NotFound);
    assert!(error.downcast_ref::<ParseIntError>().is_none());

    let error = Error::other(Error::other("outer").with_source("inner"));
    assert_eq!(error.kind(), ErrorKind::Other);
    assert_eq!(error.source().unwrap().to_string(), "inner");
    assert_eq!(format!("{error:?}"), "outer: inner");
}

#[test]
fn a_number_can_stand_on_the_left() {
    macro_rules! arrays {
        ($($type:ty),*) => {$(
            let (k, x) = (6 as $type, vector(&[2 as $type]));
            let expected = [8, 4, 12, 3].map(|n| vector(&[n as $type]));
            assert_eq!([k + &x, k - &x, k * &x, k / &x], expected);
            let x = || x.clone();
            assert_eq!([k + x(), k - x(), k * x(), k / x()], expected);
        )*};
    }
    arrays!(u8, i32, u32, i64, f32, f64);
}

#[test]
fn equality_ignores_homes_and_strides() -> Result<()> {
    let (scope, x) = (scope(), Array::from_fn([2, 2], |i| i as f32)?);
    assert_eq!(
        x.t(),
        Array::from_slice_in([2, 2], &[0.0, 2.0, 1.0, 3.0], &scope)?
    );
    assert_ne!(x, x.t());
    assert_ne!(x, x.reshape([4])?);
    assert_ne!(vector(&[f32::NAN]), vector(&[f32::NAN]));
    Ok(())
}

#[test]
fn closeness_follows_numpy() -> Result<()> {
    let close = |a: f64, b, rtol, atol| vector(&[1.0, a]).all_close(&vector(&[1.0, b]), rtol, atol);
    let infinity = f64::INFINITY;
    assert!(close(90.0, 100.0, 0.1, 0.0)? && !close(100.0, 90.0, 0.1, 0.0)?);
    assert!(close(0.5, 0.0, 0.0, 0.5)? && !close(0.5, 0.0, 9.0, 0.4)?);
    assert!(close(infinity, infinity, 0.0, 0.0)? && !close(1.0, infinity, 0.1, 0.0)?);
    assert!(!close(f64::NAN, f64::NAN, 1.0, 1.0)?);
    let error = vector(&[1.0]).all_close(&vector(&[1.0, 1.0]), 0.0, 0.0);
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[test]
fn masks_combine_and_reduce() -> Result<()> {
    let (row, empty) = (vector(&[false, true]), vector::<bool>(&[]));
    let column = row.insert_axis(1)?;
    assert_eq!((&column & &row).to_vec()?, [false, false, false, true]);
    assert_eq!((&column | &row).to_vec()?, [false, true, true, true]);
    assert_eq!((!&row).to_vec()?, [true, false]);
    assert!(row.any()? && !row.all()?);
    assert!((&row | true).all()? && !(row & false).any()?);
    assert!(empty.all()? && !empty.any()?);
    Ok(())
}

#[test]
fn scratch_iterates_by_reference() -> Result<()> {
    let scope = scope();
    let mut numbers = scope.scratch_with(3, |i| i)?;
    for number in &mut numbers {
        *number += 1;
    }
    assert_eq!(Vec::from_iter(&numbers), [&1, &2, &3]);
    Ok(())
}

#[test]
fn arrays_and_numbers_are_constants_beside_a_var() -> Result<()> {
    let (scope, weights) = (scope(), vector(&[2.0f32, 3.0, 4.0]));
    let x = Tape::eval(&scope).watch(&vector(&[-1.0, 0.5, 7.0]));
    let y = (x.maximum(0.0)?.minimum(5.0)? * &weights - weights.clone()).div(0.5)?;
    assert_eq!(*y.value(), vector(&[-4.0, -3.0, 32.0]));
    assert_eq!(y.sum()?.gradients([&x])?, [vector(&[0.0, 6.0, 0.0])]);
    Ok(())
}

#[test]
fn a_copy_can_be_written_without_the_heap() -> Result<()> {
    let points = vector(&[1.0f32, 2.0, 3.0]);
    let mut view = points.slice(0, ..2)?;
    let mut copy = view.copy()?;
    let _scope = Workspace::new(&Config::learning().forbid_heap_after(0))?.enter();
    assert_eq!(
        view.set([0], 9.0).unwrap_err().kind(),
        ErrorKind::HeapFallback
    );
    copy.set([0], 9.0)?;
    assert_eq!((copy, points.get([0])?), (vector(&[9.0, 2.0]), 1.0));
    Ok(())
}

/// A resumed run derives its shuffle from these, so they may never change.
#[test]
fn a_seed_gives_the_same_numbers_in_every_release() {
    let (mut rng, mut order) = (Rng::seed(7), [0, 1, 2, 3, 4, 5]);
    assert_eq!(rng.next_u64(), 1021219803524665661);
    assert_eq!(rng.uniform::<f64>(), 0.17211585444811772);
    assert!((rng.normal::<f64>() + 1.4267532562805).abs() < 1e-12);
    rng.shuffle(&mut order);
    assert_eq!(order, [3, 1, 0, 4, 2, 5]);
    assert_eq!(Rng::stream(7, 3).next_u64(), 15950619893060406253);
}
