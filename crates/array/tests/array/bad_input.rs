//! Errors name the op and the numbers, and leave everything usable.

use std::fmt::Debug;

use ndspace_arena::{Config, ErrorKind::*, Result, Spill, Workspace};
use ndspace_array::{Array, Device, raw};

#[track_caller]
fn fails<T: Debug>(result: Result<T>, kind: raw::ErrorKind, facts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for fact in facts {
        assert!(error.to_string().contains(fact), "{error} lacks {fact}");
    }
}

#[test]
fn shapes_axes_and_labels_are_named() -> Result<()> {
    let (a, b) = (Array::<f32>::ones([2, 3])?, Array::ones([4, 5])?);
    fails(a.add(&b), Shape, &["add", "[2, 3]", "[4, 5]"]);
    fails(a.matmul(&b), Shape, &["matmul", "[2, 3]", "[4, 5]"]);
    fails(a.clone().assign(&b), Shape, &["assign", "[2, 3]", "[4, 5]"]);
    fails(Array::concat(0, &[&a, &b]), Shape, &["concat", "[4, 5]"]);
    fails(a.reshape([7]), Shape, &["reshape", "6", "7"]);
    fails(a.t().as_slice(), Shape, &["as_slice", "contiguous"]);
    fails(Array::from_slice([3], &[1u8]), Shape, &["3", "1"]);
    fails(Array::<u8>::zeros([1; 7]), Shape, &["7 axes", "6"]);
    fails(a.sum_axis(2), Index, &["sum_axis", "axis 2", "[2, 3]"]);
    fails(a.sum_axis([1, 1]), Index, &["twice"]);
    fails(a.slice(1, 2..9), Index, &["2..9", "[2, 3]"]);
    fails(a.get([2, 0]), Index, &["[2, 0]", "[2, 3]"]);
    let labels = Array::from_slice([2], &[0, 3])?;
    fails(a.take(1, &labels), Index, &["index 3", "length 3"]);
    let loss = raw::cross_entropy(&a, &labels, true);
    fails(loss, Index, &["label 3", "row 1", "3 classes"]);
    fails(Device::parse("tpu"), Device, &["tpu", "`cpu`"]);
    Ok(())
}

#[test]
fn impossible_sizes_leave_the_workspace_usable() -> Result<()> {
    let scope = Workspace::new(&Config::strict(1024).spill(Spill::Fail))?.enter();
    let zeros = |shape: &[usize]| Array::<f64>::zeros_in(shape, &scope);
    fails(zeros(&[usize::MAX, 2]), Shape, &["addressed"]);
    fails(zeros(&[1 << 62]), OutOfMemory, &["addressed"]);
    fails(zeros(&[1000]), WorkspaceFull, &["[1000]", "8000", "1024"]);
    fails(Array::<u8>::zeros([1 << 60]), OutOfMemory, &["zeros"]);
    let huge = zeros(&[])?.broadcast_to([1 << 50])?;
    fails(huge.to_vec(), OutOfMemory, &["to_vec"]);
    drop(huge);
    assert_eq!(zeros(&[128])?.sum()?, 0.0);
    Ok(())
}

#[test]
#[should_panic(expected = "mul: shapes [2] and [3] do not broadcast")]
fn operators_panic_with_the_message() {
    let _ = Array::<f32>::ones([2]).unwrap() * Array::ones([3]).unwrap();
}
