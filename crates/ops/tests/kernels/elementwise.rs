use std::mem::MaybeUninit;

use ndspace_ops::{Binary, DType, Dst, Element, Float, Formula, MulAdd, Number, Src, Unary};

use crate::support::{LENGTHS, Random, assert_same, output, test_types};

fn reference<T: Number>(op: Binary, a: T, b: T) -> T {
    if matches!(T::DTYPE, DType::F32 | DType::F64) {
        let (a, b) = (a.to_f64(), b.to_f64());
        return T::from_f64(match op {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => a / b,
            Binary::Maximum => a.max(b),
            Binary::Minimum => a.min(b),
            _ => panic!("{op:?} needs a reference"),
        });
    }
    let (a, b) = (i128::from(a.cast::<i64>()), i128::from(b.cast::<i64>()));
    let exact = match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => (a * b.signum()).checked_div_euclid(b.abs()).unwrap_or(0),
        Binary::Maximum => a.max(b),
        Binary::Minimum => a.min(b),
        _ => panic!("{op:?} needs a reference"),
    };
    (exact as i64).cast()
}

fn check_binary<T: Number>(a: &[T], b: &[T]) {
    for &op in Binary::ALL {
        let want: Vec<T> = a
            .iter()
            .zip(b)
            .map(|(&a, &b)| reference(op, a, b))
            .collect();
        let got = output(a.len(), |out| {
            op.run([Src::Slice(a), Src::Slice(b)], Dst::Uninit(out))
        });
        assert_same(&got, &want, (op, a.len()));

        let mut got = b.to_vec();
        op.run([Src::Slice(a), Src::Dst], Dst::Init(&mut got));
        assert_same(&got, &want, (op, a.len(), "in place"));

        let three = T::from_f64(3.0);
        let want: Vec<T> = b.iter().map(|&b| reference(op, three, b)).collect();
        let got = output(b.len(), |out| {
            op.run([Src::Scalar(three), Src::Slice(b)], Dst::Uninit(out))
        });
        assert_same(&got, &want, (op, a.len(), "scalar"));
    }
}

test_types!(binary_ops: u8 i32 u32 i64 f32 f64);
fn binary_ops<T: Number>() {
    let mut random = Random(1);
    for len in LENGTHS {
        check_binary::<T>(&random.whole(len), &random.whole(len));
    }
    // For integers, the infinities become the extremes.
    let special = [
        0.0,
        -0.0,
        1.0,
        -1.0,
        7.0,
        -7.0,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ]
    .map(T::from_f64);
    let (a, b): (Vec<T>, Vec<T>) = special
        .iter()
        .flat_map(|&a| special.map(|b| (a, b)))
        .unzip();
    check_binary(&a, &b);
}

test_types!(mul_add: f32 f64);
fn mul_add<T: Float>() {
    let mut random = Random(2);
    for len in LENGTHS {
        let (a, mut c) = (random.whole::<T>(len), random.whole::<T>(len));
        let b = T::from_f64(-3.0);
        let want: Vec<T> = a.iter().zip(&c).map(|(&a, &c)| a * b + c).collect();
        MulAdd.run(
            [Src::Slice(&a), Src::Scalar(b), Src::Dst],
            Dst::Init(&mut c),
        );
        assert_same(&c, &want, len);
    }
}

test_types!(a_value_does_not_depend_on_its_position: f32 f64);
fn a_value_does_not_depend_on_its_position<T: Float>() {
    let mut x = Random(3).floats::<T>(50, -5.0, 5.0);
    x[20] = T::from_f64(1e9);
    for &op in Unary::ALL {
        let run = |x: &[T]| output(x.len(), |out| op.run([Src::Slice(x)], Dst::Uninit(out)));
        let whole = run(&x);
        for start in 1..x.len() {
            assert_same(&run(&x[start..]), &whole[start..], (op, start));
        }
    }
}

#[test]
fn casts_are_exact_for_integers() {
    assert_eq!((i64::MAX - 1).cast::<i64>(), i64::MAX - 1);
    assert_eq!((-1_i32).cast::<u8>(), 255);
    assert_eq!(u32::MAX.cast::<i64>(), 4_294_967_295);
    assert_eq!(300.7_f32.cast::<u8>(), 255);
    assert_eq!((-2.9_f64).cast::<i32>(), -2);
    assert_eq!(true.cast::<f32>(), 1.0);
    assert!(256_i32.cast::<bool>() && f32::NAN.cast::<bool>() && !(-0.0_f32).cast::<bool>());
}

#[test]
#[should_panic(expected = "an input's length")]
fn a_short_input_panics() {
    Unary::Relu.run([Src::Slice(&[1.0_f32])], Dst::Init(&mut [0.0; 2]));
}

#[test]
#[should_panic(expected = "Src::Dst needs Dst::Init")]
fn uninitialised_memory_is_never_an_input() {
    Unary::Relu.run([Src::Dst], Dst::Uninit(&mut [MaybeUninit::<f32>::uninit()]));
}
