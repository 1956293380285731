//! Fused expressions against their separate ops, and the functions that are made of them.

use ndspace::{Term, prelude::*};
use ndspace_array::raw::for_each_unary;

use crate::{assert_fails, scope};

const INF: f64 = f64::INFINITY;

#[track_caller]
fn assert_near<T: Float>(got: &Array<'_, T>, want: &[f64], tolerance: f64) {
    let got = got.cast::<f64>().unwrap().to_vec().unwrap();
    assert_eq!(got.len(), want.len());
    for (at, (&got, &want)) in got.iter().zip(want).enumerate() {
        let is_near = want.is_finite() && (got - want).abs() <= tolerance * want.abs();
        let is_same = got == want || got.is_nan() && want.is_nan();
        assert!(is_near || is_same, "element {at} is {got:e}, not {want:e}");
    }
}

#[track_caller]
fn assert_same<T: Float>(got: &Array<'_, T>, want: &Array<'_, T>) {
    assert_eq!(got.shape(), want.shape());
    assert_near(got, &want.cast().unwrap().to_vec().unwrap(), 0.0);
}

fn vector<T: Float>(values: &[f64]) -> Result<Array<'static, T>> {
    Array::from_fn([values.len()], |i| T::from_f64(values[i]))
}

/// The arrays that broadcast to `[rows, columns]`, one in each kind of layout.
fn layouts(rows: usize, columns: usize, rng: &mut Rng) -> Result<Vec<Array<'static>>> {
    let mut random = |shape: &[usize]| Array::<f32>::rand(shape, rng);
    Ok(vec![
        random(&[rows + 1, columns])?.slice(0, 1..)?,
        random(&[columns, rows])?.t(),
        random(&[rows, columns + 2])?.slice(1, 2..)?,
        random(&[rows, 2 * columns])?.slice_step(1, .., -2)?,
        random(&[columns])?,
        random(&[rows, 1])?,
        random(&[3])?.index(0, 2)?,
        random(&[2])?.index(0, 1)?.broadcast_to([rows, columns])?,
    ])
}

#[test]
fn any_layouts_give_the_values_of_the_separate_ops() -> Result<()> {
    let rng = &mut Rng::seed(0);
    for [rows, columns] in [[1, 1], [0, 4], [3, 0], [130, 3], [3, 600]] {
        let all = layouts(rows, columns, rng)?;
        for (n, a) in all.iter().enumerate() {
            for b in &all {
                let c = &all[(n + 3) % all.len()];
                let got = Array::fuse([a, b, c], |[a, b, c]| (a * a + b * c).sqrt() * (c - 0.5))?;
                assert_same(&got, &((a * a + b * c).sqrt()? * (c - 0.5)));
            }
        }
        let inputs: [_; 8] = std::array::from_fn(|n| &all[n]);
        let got = Array::fuse(inputs, |x| x.into_iter().reduce(|a, b| b - a).unwrap())?;
        assert_same(&got, &all.iter().cloned().reduce(|a, b| b - a).unwrap());
    }
    Ok(())
}

#[test]
fn the_result_may_be_an_input_or_ignore_some() -> Result<()> {
    let (a, b) = (vector::<f64>(&[1.0, 2.0])?, Array::zeros([2, 1])?);
    assert_near(
        &Array::fuse([&a, &b], |[a, _]| a)?,
        &[1.0, 2.0, 1.0, 2.0],
        0.0,
    );
    assert_near(&Array::fuse([&a], |[a]| a.pow(0.0))?, &[1.0; 2], 0.0);
    let early = Array::fuse([&a], |[a]| [4.0 / a, a.exp()][0])?;
    assert_near(&early, &[4.0, 2.0], 0.0);

    let scope = scope();
    let [a, b] = [a, b].map(|x| Tape::eval(&scope).watch(&x));
    let [da, db] = Var::fuse([&a, &b], |[a, _]| a)?
        .sum()?
        .gradients([&a, &b])?;
    assert_near(&da, &[2.0; 2], 0.0);
    assert_near(&db, &[0.0; 2], 0.0);
    Ok(())
}

type Fused = for<'e> fn([Term<'e, f64>; 2]) -> Term<'e, f64>;
type Separate = for<'s> fn(&Var<'s, f64>, &Var<'s, f64>) -> Result<Var<'s, f64>>;

/// Compares the values and both gradients, for every pair of some ordinary and special numbers.
#[track_caller]
fn check(fused: Fused, separate: Separate) -> Result<()> {
    let scope = scope();
    let numbers = vector(&[0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 30.0, INF, -INF, f64::NAN])?;
    let grid = [numbers.insert_axis(1)?, numbers].map(|x| x.broadcast_to([10, 10]).unwrap());
    let weights = Array::from_fn([10, 10], |i| 0.5 + i as f64)?;
    let run = |is_fused: bool| {
        let [a, b] = grid.each_ref().map(|x| Tape::eval(&scope).watch(x));
        let y = match is_fused {
            true => Var::fuse([&a, &b], fused)?,
            false => separate(&a, &b)?,
        };
        let [da, db] = (&y * &weights).sum()?.gradients([&a, &b])?;
        Result::<_>::Ok([y.value().clone(), da, db])
    };
    for (got, want) in run(true)?.iter().zip(run(false)?) {
        assert_near(got, &want.to_vec()?, 1e-15);
    }
    Ok(())
}

macro_rules! every_unary_op {
    ($($(#[$doc:meta])* $variant:ident $method:ident;)*) => {
        #[test]
        fn every_unary_op_has_its_value_and_gradient() -> Result<()> {
            $(check(|[a, b]| a.$method() - b, |a, b| Ok(a.$method()? - b))?;)*
            Ok(())
        }
    };
}
for_each_unary!(every_unary_op);

#[test]
fn every_other_op_has_its_value_and_gradient() -> Result<()> {
    check(|[a, b]| a * b + a, |a, b| Ok(a * b + a))?;
    check(|[a, b]| a / b, |a, b| Ok(a / b))?;
    check(|[a, b]| 2.0 - a / 4.0 + -b, |a, b| Ok(-(a / 4.0) + 2.0 - b))?;
    check(|[a, b]| a.maximum(b), |a, b| a.maximum(b))?;
    check(|[a, b]| a.minimum(b), |a, b| a.minimum(b))?;
    check(|[a, b]| a.mul_add(b, a), |a, b| Ok(a * b + a))?;
    check(
        |[a, b]| a.maximum(0.0).sqrt() + b,
        |a, b| Ok(a.maximum(0.0)?.sqrt()? + b),
    )?;
    check(
        |[a, b]| a.stop_gradient() * b + a,
        |a, b| Ok(a.stop_gradient() * b + a),
    )?;
    check(
        |[a, b]| a.pow(3.0) + b.pow(-2.0),
        |a, b| Ok(a.pow(3.0)? + b.pow(-2.0)?),
    )?;
    check(
        |[a, b]| a.pow(0.5) + b.pow(0.0),
        |a, b| Ok(a.pow(0.5)? + b.pow(0.0)?),
    )?;
    check(
        |[a, b]| a.pow(INF) + b.pow(1.0),
        |a, b| Ok(a.pow(INF)? + b.pow(1.0)?),
    )?;
    check(
        |[a, b]| a.equal(a).select(a, 0.0).clamp(-1.0, 0.3) + b,
        |a, b| Ok(Var::select(&a.value().equal(a.value())?, a, &zero(a)?)?.clamp(-1.0, 0.3)? + b),
    )
}

fn zero<'s>(like: &Var<'s, f64>) -> Result<Var<'s, f64>> {
    Ok(like.tape().input(&Array::zeros([])?))
}

#[test]
fn conditions_select_as_masks_do() -> Result<()> {
    macro_rules! comparisons {
        ($($method:ident)*) => {$(check(
            |[a, b]| a.$method(b).select(a + 1.0, -b),
            |a, b| Var::select(&a.value().$method(b.value())?, &(a + 1.0), &-b),
        )?;)*};
    }
    comparisons!(equal not_equal less less_equal greater greater_equal);
    let (a, b) = (
        vector::<f32>(&[0.0, 0.0, 1.0, 1.0])?,
        vector(&[0.0, 1.0, 0.0, 1.0])?,
    );
    let table = Array::fuse([&a, &b], |[a, b]| {
        let (a, b) = (a.greater(0.0), b.greater(0.0));
        (a & b).select(1.0, 0.0)
            + (a | b).select(10.0, 0.0)
            + (a ^ b).select(100.0, 0.0)
            + (!a).select(1000.0, 0.0)
    })?;
    assert_near(&table, &[1000.0, 1110.0, 110.0, 11.0], 0.0);
    Ok(())
}

#[test]
fn a_broadcast_input_gets_the_sum_of_its_gradients() -> Result<()> {
    let (scope, rng) = (scope(), &mut Rng::seed(1));
    let arrays = [&[4, 5][..], &[5], &[4, 1]].map(|shape| Array::<f64>::rand(shape, rng).unwrap());
    let [x, w, b] = arrays.each_ref().map(|x| Tape::eval(&scope).watch(x));
    let fused = Var::fuse([&x, &w, &b, &x], |[x, w, b, again]| {
        (x * w + b).tanh() * again
    })?;
    let got = fused.sum()?.gradients([&x, &w, &b])?;
    let [x, w, b] = arrays.each_ref().map(|x| Tape::eval(&scope).watch(x));
    let want = ((&x * &w + &b).tanh()? * &x)
        .sum()?
        .gradients([&x, &w, &b])?;
    for (got, want) in got.iter().zip(want) {
        assert_eq!(got.shape(), want.shape());
        assert_near(got, &want.to_vec()?, 1e-14);
    }
    Ok(())
}

fn halvings(x: Term<'_, f64>, count: usize) -> Term<'_, f64> {
    (0..count).fold(x, |x, _| x.maximum(x * 0.5).sin())
}

#[test]
fn the_longest_expression_runs_and_a_longer_one_is_refused() -> Result<()> {
    let (scope, input) = (scope(), vector(&[-1.0, 0.5, 1.5])?);
    let [x, same] = [(); 2].map(|()| Tape::eval(&scope).watch(&input));
    // Three operations a turn, and one number.
    let y = Var::fuse([&x], |[x]| halvings(x, 85))?;
    let want = (0..85).try_fold(same.clone(), |x, _| x.maximum(&x * 0.5)?.sin())?;
    assert_same(y.value(), want.value());
    let ([got], [want]) = (y.sum()?.gradients([&x])?, want.sum()?.gradients([&same])?);
    assert_near(&got, &want.to_vec()?, 1e-13);

    let facts = ["fuse", "257", "256", "a part"];
    let too_long = Array::fuse([&input], |[x]| -halvings(x, 85));
    assert_fails(too_long, ErrorKind::Argument, &facts);
    let far_too_long = Var::fuse([&x], |[x]| halvings(x, 30_000));
    assert_fails(far_too_long, ErrorKind::Argument, &["90001"]);
    Ok(())
}

#[test]
fn bad_input_is_an_error_with_its_facts() -> Result<()> {
    let (scope, a, b) = (scope(), Array::<f32>::ones([2, 3])?, Array::ones([2])?);
    let sum = Array::fuse([&a, &b], |[a, b]| a + b);
    assert_fails(sum, ErrorKind::Shape, &["fuse", "[2, 3]", "[2]"]);
    let (x, row) = (Tape::eval(&scope).watch(&a), Array::ones([3])?);
    let facts = ["[2, 3]", "[3]", "reshape"];
    assert_fails(x.huber(&row, 1.0), ErrorKind::Shape, &facts);
    assert_fails(a.huber(&row, 1.0), ErrorKind::Shape, &facts);
    assert_fails(
        x.binary_cross_entropy_with_logits(&row),
        ErrorKind::Shape,
        &facts,
    );
    assert_fails(
        a.binary_cross_entropy_with_logits(&row),
        ErrorKind::Shape,
        &facts,
    );
    for delta in [0.0, -1.0, f32::NAN] {
        assert_fails(
            x.huber(&a, delta),
            ErrorKind::Argument,
            &["huber", &delta.to_string()],
        );
    }
    Ok(())
}

#[test]
fn only_the_result_takes_memory_and_only_the_inputs_are_saved() -> Result<()> {
    const BYTES: usize = 64 * 64 * 4;
    fn expression([x, row]: [Term<'_>; 2]) -> Term<'_> {
        ((x * row).exp() + x.sin() * x.cos()).tanh() / (1.0 + x * x)
    }
    let (square, row) = (Array::ones([64, 64])?.t(), Array::ones([64])?);
    let workspace = Workspace::new(&Config::learning())?;
    workspace.scoped(|scope| Array::fuse([&square.within(scope), &row], expression).map(drop))?;
    assert_eq!(workspace.stats().peak_live_bytes, BYTES);

    let workspace = Workspace::new(&Config::learning())?;
    workspace.scoped(|scope| {
        let tape = Tape::eval(scope);
        let (x, row) = (tape.watch(&square), tape.input(&row));
        let loss = Var::fuse([&x, &row], expression)?.sum()?;
        loss.gradients([&x]).map(drop)
    })?;
    // The result is gone by the time that the gradient is made.
    let peak = workspace.stats().peak_live_bytes;
    assert!((BYTES..BYTES + 1024).contains(&peak), "{peak}");
    Ok(())
}

/// Checks a function's values and slopes at `x` against the expected ones.
#[track_caller]
fn check_at<T: Float>(
    function: impl for<'s> Fn(&Var<'s, T>) -> Result<Var<'s, T>>,
    [x, values, slopes]: [&[f64]; 3],
) -> Result<()> {
    let scope = scope();
    let x = Tape::eval(&scope).watch(&vector::<T>(x)?);
    let y = function(&x)?;
    assert_near(y.value(), values, 1e-6);
    let [dx] = y.sum()?.gradients([&x])?;
    assert_near(&dx, slopes, 1e-6);
    Ok(())
}

fn edges<T: Float>() -> Result<()> {
    let (number, nan, ln_2) = (T::from_f64, f64::NAN, std::f64::consts::LN_2);
    check_at::<T>(
        |x| x.log1p(),
        [
            &[1e-20, -1.0, -2.0, INF],
            &[1e-20, -INF, nan, INF],
            &[1.0, INF, -1.0, 0.0],
        ],
    )?;
    check_at::<T>(
        |x| x.expm1(),
        [
            &[1e-20, -INF, INF, nan],
            &[1e-20, -1.0, INF, nan],
            &[1.0, 0.0, INF, nan],
        ],
    )?;
    check_at::<T>(
        |x| x.rsqrt(),
        [
            &[4.0, 0.0, -0.0, INF],
            &[0.5, INF, -INF, 0.0],
            &[-0.0625, -INF, INF, 0.0],
        ],
    )?;
    check_at::<T>(
        |x| x.softplus(),
        [
            &[0.0, -50.0, 1000.0, INF, -INF],
            &[ln_2, 1.92874985e-22, 1000.0, INF, 0.0],
            &[0.5, 1.92874985e-22, 1.0, 1.0, 0.0],
        ],
    )?;
    check_at::<T>(
        |x| x.leaky_relu(number(0.25)),
        [
            &[2.0, 0.0, -2.0, -INF, nan],
            &[2.0, 0.0, -0.5, -INF, nan],
            &[1.0, 0.25, 0.25, 0.25, 0.25],
        ],
    )?;
    let (x, target) = ([1.0, 2.0, 3.0, -4.0], vector::<T>(&[1.0; 4])?);
    let loss = vector(&x)?.huber(&target, number(2.0))?;
    assert_eq!(loss, number(2.625));
    check_at::<T>(
        |x| x.huber(&x.value().zeros_like()?.add(T::ONE)?, number(2.0)),
        [&x, &[2.625], &[0.0, 0.25, 0.5, -0.5]],
    )?;
    check_at::<T>(
        |x| Var::fuse([x], |[x]| x.huber(T::ZERO, T::ONE)),
        [&[INF, -INF, nan], &[INF, INF, nan], &[1.0, -1.0, nan]],
    )?;
    check_at::<T>(
        |x| x.binary_cross_entropy_with_logits(&Array::ones([1])?),
        [&[0.0], &[ln_2], &[-0.5]],
    )?;
    let loss = vector::<T>(&[0.0, -1000.0])?.binary_cross_entropy_with_logits(&vector(&[0.25; 2])?);
    assert_near(&Array::full([], loss?)?, &[(ln_2 + 250.0) / 2.0], 1e-6);
    check_at::<T>(
        |x| Var::fuse([x], |[x]| x.binary_cross_entropy_with_logits(T::ZERO)),
        [
            &[-50.0, 1000.0, -INF, INF, nan],
            &[1.92874985e-22, 1000.0, 0.0, INF, nan],
            &[1.92874985e-22, 1.0, 0.0, 1.0, nan],
        ],
    )?;
    // The target's gradient, at a logit of 2.
    check_at::<T>(
        |y| {
            let x = y.tape().input(&Array::full([], number(2.0))?);
            Var::fuse([&x, y], |[x, y]| x.binary_cross_entropy_with_logits(y))
        },
        [&[0.0, 1.0], &[2.126928011, 0.126928011], &[-2.0, -2.0]],
    )
}

#[test]
fn the_activations_and_losses_are_right_at_their_edges() -> Result<()> {
    edges::<f32>()?;
    edges::<f64>()?;
    assert_near(
        &vector::<f32>(&[-2.0, 3.0])?.leaky_relu(1.5)?,
        &[-3.0, 3.0],
        0.0,
    );
    Ok(())
}

#[test]
fn integers_have_an_absolute_value() -> Result<()> {
    let x = Array::from_slice([2, 2], &[-3, 0, i32::MIN, i32::MAX])?;
    assert_eq!(x.t().abs()?.to_vec()?, [3, i32::MIN, 0, i32::MAX]);
    assert_eq!(x.cast::<i64>()?.abs()?.get([1, 0])?, 1 << 31);
    assert_eq!(Array::full([], 200u8)?.abs()?.item()?, 200);
    assert_eq!(Array::full([], u32::MAX)?.abs()?.item()?, u32::MAX);
    assert_eq!(Array::full([], -1.5)?.abs()?.item()?, 1.5);
    Ok(())
}
