//! Views to and from `ndarray`.

#[allow(dead_code)]
#[path = "../workspaces/support.rs"]
mod support;

use ndarray::{Array3, ArrayView3, Axis, Ix0, Ix1, Ix2, Ix3, IxDyn, s};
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
