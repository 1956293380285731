//! The expected texts are what NumPy's `print` gives.

use ndspace_array::{Array, Element};

fn shown<T: Element>(values: &[T]) -> String {
    let array = Array::from_slice([values.len()], values).unwrap();
    array.to_string()
}

fn counting(shape: &[usize]) -> Array<'static, i32> {
    Array::from_fn(shape, |i| i as i32).unwrap()
}

#[test]
fn floats_print_as_in_numpy() {
    assert_eq!(shown(&[0.1f32, -2.25, 100.0]), "[  0.1   -2.25 100.  ]");
    assert_eq!(
        shown(&[1e-5, 1.0, 123.5]),
        "[1.000e-05 1.000e+00 1.235e+02]"
    );
    assert_eq!(shown(&[1e100, 1e-3]), "[1.e+100 1.e-003]");
    assert_eq!(shown(&[1f32 / 3.0, 2.0 / 3.0]), "[0.33333334 0.6666667 ]");
    assert_eq!(shown(&[1f64 / 3.0, 2.0 / 3.0]), "[0.33333333 0.66666667]");
    assert_eq!(shown(&[0.0, -0.0]), "[ 0. -0.]");
    let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1.5];
    assert_eq!(shown(&odd), "[ nan  inf -inf  1.5]");
    assert_eq!(Array::full([], 2f32).unwrap().to_string(), "2.0");
    assert_eq!(shown::<f32>(&[]), "[]");
}

#[test]
fn axes_nest_wrap_and_abridge_as_in_numpy() {
    let cube = "[[[-2 -1]\n  [ 0  1]]\n\n [[ 2  3]\n  [ 4  5]]]";
    assert_eq!((counting(&[2, 2, 2]) - 2).to_string(), cube);
    let wrapped = "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23
 24 25 26 27 28 29]";
    assert_eq!(counting(&[30]).to_string(), wrapped);
    let abridged = "[[   0    1    2 ...   37   38   39]
 [  40   41   42 ...   77   78   79]
 [  80   81   82 ...  117  118  119]
 ...
 [1480 1481 1482 ... 1517 1518 1519]
 [1520 1521 1522 ... 1557 1558 1559]
 [1560 1561 1562 ... 1597 1598 1599]]";
    assert_eq!(counting(&[40, 40]).to_string(), abridged);
}

#[test]
fn debug_adds_the_facts_and_takes_a_precision() {
    assert_eq!(
        format!("{:.2?}", Array::full([2], 0.5f32).unwrap()),
        "[0.50 0.50], shape=[2], dtype=f32, device=cpu, on the heap"
    );
}
