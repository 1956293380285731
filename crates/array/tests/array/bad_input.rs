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
fn a_view_outside_its_array_is_refused() -> Result<()> {
    let a = Array::<f32>::ones([2, 3])?;
    fails(a.index(1, 3), Index, &["index 3", "axis 1", "[2, 3]"]);
    fails(a.slice_step(0, .., 0), Argument, &["step is 0"]);
    fails(a.insert_axis(3), Index, &["at most 2", "not 3"]);
    fails(a.permute([1]), Index, &["[1]", "every axis", "[2, 3]"]);
    fails(a.item(), Shape, &["[2, 3]", "6 elements"]);
    fails(a.copy_to_slice(&mut [0.0; 5]), Shape, &["6", "slice 5"]);
    Ok(())
}

#[test]
fn operands_that_do_not_go_together_are_refused() -> Result<()> {
    let ones = |shape: &[usize]| Array::<f32>::ones(shape).unwrap();
    let (a, b, row) = (ones(&[2, 3]), ones(&[3, 2]), ones(&[3]));
    let both = ["[2, 3]", "[3, 2]"];
    fails(a.dot(&b), Shape, &both);
    fails(a.count_equal(&b), Shape, &both);
    fails(Array::stack(0, &[&a, &b]), Shape, &both);
    fails(Array::concat(0, &[&a][..0]), Argument, &["no arrays"]);
    fails(a.matmul(&ones(&[])), Shape, &["[]", "use `*`"]);
    let batches = ones(&[4, 2, 3]).matmul(&ones(&[5, 3, 2]));
    fails(batches, Shape, &["leading axes", "[4, 2, 3]", "[5, 3, 2]"]);
    fails(a.layer_norm(&row, &row, -1.0), Argument, &["epsilon", "-1"]);
    Ok(())
}

#[test]
fn an_axis_too_long_for_its_indices_is_refused() -> Result<()> {
    let long = Array::<u8>::zeros([1])?.broadcast_to([1 << 32])?;
    fails(long.argmax(0), Shape, &["4294967296", "u32"]);
    let order = ndspace_array::SortOrder::Ascending;
    fails(long.topk(0, 1, order), Shape, &["4294967296", "u32"]);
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
