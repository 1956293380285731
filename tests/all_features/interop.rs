//! Views to and from `ndarray`.

#[allow(dead_code)]
#[path = "../workspaces/support.rs"]
mod support;

use ndarray::{Array3, ArrayView3, Axis, Ix0, Ix1, Ix2, Ix3, IxDyn, ShapeBuilder, s};
use ndspace::prelude::*;

use support::*;

fn theirs() -> Array3<i32> {
    Array3::from_shape_fn((2, 3, 4), |(i, j, k)| (100 * i + 10 * j + k) as i32)
}

/// Every order and direction of the axes.
fn arrangements(whole: ArrayView3<'_, i32>) -> impl Iterator<Item = ArrayView3<'_, i32>> {
    let orders = [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ];
    orders.into_iter().flat_map(move |order| {
        (0..8).map(move |reversed| {
            let mut view = whole.permuted_axes(order);
            let axes = (0..3).filter(|axis| reversed >> axis & 1 == 1);
            axes.for_each(|axis| view.invert_axis(Axis(axis)));
            view
        })
    })
}

#[test]
fn views_make_the_round_trip_without_a_copy() -> Result<()> {
    let (whole, scope) = (theirs(), big("A")?.enter());
    let row = whole.slice(s![1..2, 1..2, ..]);
    let empty = whole.slice(s![.., 0..0, ..]);
    let sources = [whole.view(), row, row.broadcast((5, 2, 4)).unwrap(), empty];
    for view in sources.into_iter().flat_map(arrangements) {
        let ours = Array::from_ndarray_in(view, &scope)?;
        assert_eq!(ours.shape(), view.shape());
        assert_eq!(ours.to_vec()?, Vec::from_iter(view.iter().copied()));
        let back = ours.as_ndarray::<Ix3>()?;
        assert_eq!(back, view);
        assert!(view.is_empty() || back.as_ptr() == view.as_ptr());
    }
    assert_eq!(scope.workspace().stats().peak_live_bytes, 0);
    Ok(())
}

#[test]
fn a_borrowed_array_computes_in_its_scope_and_is_copied_to_change_or_leave() -> Result<()> {
    let mut whole = theirs();
    let detached = {
        let scope = Workspace::named("RING", &Config::circular(MIB))?.enter();
        let borrowed = || Array::from_ndarray_in(whole.view(), &scope);
        assert_eq!((borrowed()? + 1).workspace_id(), Some("RING"));
        assert_eq!(
            borrowed()?.leverage_to(&scope)?.workspace_id(),
            Some("RING")
        );
        assert_eq!(borrowed()?.lease().unwrap_err().kind(), ErrorKind::Argument);
        borrowed()?.assign(0)?;
        borrowed()?.as_ndarray_mut::<Ix3>()?.fill(0);
        borrowed()?.detach()?
    };
    assert_eq!(whole, theirs());
    whole.fill(0);
    assert_eq!(detached.as_ndarray::<Ix3>()?, theirs());
    Ok(())
}

#[test]
fn a_mutable_view_writes_through_any_strides() -> Result<()> {
    let scope = big("A")?.enter();
    let array = Array::from_fn_in([3, 4], |i| i as i32, &scope)?;
    let mut strided = array.slice_step(1, 1.., -2)?.t();
    assert_eq!(
        strided.as_ndarray::<Ix2>()?,
        ndarray::array![[3, 7, 11], [1, 5, 9]]
    );
    let shared = strided.clone();
    drop(array);

    strided.as_ndarray_mut::<Ix2>()?[[1, 2]] = -1;
    assert_eq!((strided.get([1, 2])?, shared.get([1, 2])?), (-1, 9));
    let (mut sole, before) = (shared, live(&scope));
    sole.as_ndarray_mut::<IxDyn>()?[[0, 1]] = -2;
    assert_eq!(
        (sole.to_vec()?, live(&scope)),
        (vec![3, -2, 11, 1, 5, 9], before)
    );

    let mut repeated = Array::full([1], 1)?.broadcast_to([3])?;
    repeated.as_ndarray_mut::<Ix1>()?[0] = 2;
    assert_eq!(repeated.to_vec()?, [2, 1, 1]);
    assert_eq!(Array::full([], 5)?.as_ndarray_mut::<Ix0>()?[()], 5);
    assert!(
        Array::<f32>::zeros([4, 0])?
            .as_ndarray_mut::<Ix2>()?
            .is_empty()
    );
    Ok(())
}

#[test]
fn what_cannot_be_viewed_is_an_error() -> Result<()> {
    let (whole, scope) = (theirs(), big("A")?.enter());
    let deep = ndarray::ArrayD::<i32>::zeros(IxDyn(&[1; 7]));
    for (error, fact) in [
        (
            Array::from_ndarray_in(whole.slice(s![.., .., ..2]), &scope).err(),
            "gaps",
        ),
        (Array::from_ndarray_in(deep.view(), &scope).err(), "7 axes"),
        (
            Array::<f32>::zeros([2, 2])?.as_ndarray::<Ix3>().err(),
            "Ix2",
        ),
    ] {
        let error = error.unwrap();
        assert_eq!(error.kind(), ErrorKind::Shape);
        assert!(error.to_string().contains(fact), "{error}");
    }
    Ok(())
}

#[test]
fn parts_with_gaps_are_borrowed_from_their_whole() -> Result<()> {
    let (owner, scope) = (theirs(), big("A")?.enter());
    let column = owner.slice(s![1..2, .., 2..3]);
    let mut parts = vec![
        column,
        column.broadcast((2, 3, 5)).unwrap(),
        owner.slice(s![.., ..;2, 1..;2]),
        owner.slice(s![.., 3.., ..]),
    ];
    parts.extend(owner.windows((1, 2, 3)));
    for whole in arrangements(owner.view()).step_by(7) {
        for part in parts.iter().copied().flat_map(arrangements) {
            let ours = Array::from_ndarray_part_in(part, whole, &scope)?;
            assert_eq!(ours.to_vec()?, Vec::from_iter(part.iter().copied()));
            let back = ours.as_ndarray::<Ix3>()?;
            assert!(back == part && (part.is_empty() || back.as_ptr() == part.as_ptr()));
        }
    }
    assert_eq!(scope.workspace().stats().peak_live_bytes, 0);
    Ok(())
}

#[test]
fn overlapping_windows_compute_as_their_copy_does_and_are_copied_to_change() -> Result<()> {
    let signal = ndarray::Array1::from_shape_fn(200, |i| (i * 7 % 11) as f32);
    let scope = big("A")?.enter();
    for hop in [1, 3] {
        let shape = (40, 32).strides((hop, 1));
        let frames = ndarray::ArrayView2::from_shape(shape, signal.as_slice().unwrap()).unwrap();
        let mut ours = Array::from_ndarray_part_in(frames, signal.view(), &scope)?;
        let copy = ours.copy()?;
        assert_eq!(ours.as_ndarray::<Ix2>()?, frames);
        assert_eq!(ours.matmul(&ours.t())?, copy.matmul(&copy.t())?);
        assert_eq!(ours.t().matmul(&ours)?, copy.t().matmul(&copy)?);
        assert_eq!(ours.sum_axis(0)?, copy.sum_axis(0)?);
        assert_eq!(ours.reshape([1280])?, copy.reshape([1280])?);
        ours.set([0, hop], -1.0)?;
        assert_eq!(
            (ours.get([1, 0])?, frames[[0, hop]]),
            (signal[hop], copy.get([0, hop])?)
        );
    }
    Ok(())
}

#[test]
fn a_part_must_lie_in_a_whole_without_gaps() -> Result<()> {
    let (owner, other, scope) = (theirs(), theirs(), big("A")?.enter());
    let [first, second] = [0, 1].map(|at| owner.index_axis(Axis(0), at));
    let flat = ndarray::aview1(owner.as_slice().unwrap());
    for (part, whole, fact) in [
        (second.column(0), first, "outside"),
        (first.column(3), second, "outside"),
        (flat.slice(s![11..13]), first, "outside"),
        (flat.slice(s![11..13;-1]), second, "outside"),
        (other.slice(s![0, .., 0]), first, "outside"),
        (first.column(0), first.slice(s![.., ..2]), "gaps"),
    ] {
        let error = Array::from_ndarray_part_in(part, whole, &scope).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Shape);
        assert!(error.to_string().contains(fact), "{error}");
    }
    Ok(())
}
