//! Work on views that are large enough for tiles, squares and bands, against plain iteration.

use ndspace_arena::Result;
use ndspace_array::{Array, Element, Rng, bf16, f16};

fn for_seeds(count: u64, case: impl Fn(&mut Rng) -> Result<()>) {
    for seed in 0..count {
        let run = std::panic::AssertUnwindSafe(|| case(&mut Rng::seed(seed)).unwrap());
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed}");
    }
}

/// Short axes and long ones, with up to a few tiles of elements in all.
fn shape(rng: &mut Rng) -> Vec<usize> {
    let lengths = [1, 2, 3, 4, 5, 8, 13, 16, 33, 64, 70, 131, 300, 2100];
    loop {
        let rank = 1 + rng.below(5);
        let shape: Vec<_> = (0..rank).map(|_| lengths[rng.below(14)]).collect();
        let size: usize = shape.iter().product();
        if size <= 20_000 && (size > 4_000 || rng.below(8) == 0) {
            return shape;
        }
    }
}

/// An array of `shape` whose axes are shuffled, and now and then cut, reversed or repeated.
fn view<T: Element>(rng: &mut Rng, shape: &[usize]) -> Result<Array<'static, T>> {
    let mut order: Vec<_> = (0..shape.len()).collect();
    if rng.below(3) > 0 {
        rng.shuffle(&mut order);
    }
    let (mut stored, mut cuts) = (shape.to_vec(), vec![(0, 1isize); shape.len()]);
    let (odd, kind) = (rng.below(shape.len()), rng.below(12));
    cuts[odd] = [(1, 1), (0, -1), (0, 2), (1, 3), (0, 4), (0, 1)][kind.min(5)];
    for (axis, &(skip, step)) in cuts.iter().enumerate() {
        let is_repeated = axis == odd && kind > 9;
        let len = if is_repeated { 1 } else { shape[axis] };
        stored[order[axis]] = skip + len * step.unsigned_abs();
    }
    let base = Array::from_fn(stored, |_| T::from_f64(rng.below(200) as f64))?;
    let (skip, step) = cuts[odd];
    let cut = base.permute(order)?.slice_step(odd, skip.., step)?;
    cut.broadcast_to(shape)
}

fn values<T: Element>(x: &Array<'_, T>) -> Vec<T> {
    x.iter().unwrap().collect()
}

#[track_caller]
fn check<T: Element>(got: &Array<'_, T>, want: &[T]) {
    assert!(got.as_slice().unwrap() == want, "shape {:?}", got.shape());
}

fn moves<T: Element>(rng: &mut Rng) -> Result<()> {
    let shape = shape(rng);
    let (a, axis) = (view::<T>(rng, &shape)?, rng.below(shape.len()));
    let first = values(&a);
    check(&a.copy()?, &first);

    let mut target = view::<T>(rng, &shape)?;
    target.assign(&a)?;
    assert!(values(&target) == first);

    let inner: usize = shape[axis + 1..].iter().product();
    let row = shape[axis] * inner;
    let mut other = shape.clone();
    other[axis] = 1 + rng.below(shape[axis]);
    let b = view::<T>(rng, &other)?;
    let second = values(&b);
    let pairs = first.chunks(row).zip(second.chunks(other[axis] * inner));
    let want: Vec<_> = pairs.flat_map(|(a, b)| [a, b]).collect();
    check(&Array::concat(axis, &[&a, &b])?, &want.concat());

    let picks = Array::from_fn([other[axis]], |_| rng.below(shape[axis]) as u32)?;
    let mut want = Vec::new();
    for matrix in first.chunks(row) {
        for &pick in picks.as_slice()? {
            want.extend_from_slice(&matrix[pick as usize * inner..][..inner]);
        }
    }
    check(&a.take(axis, &picks)?, &want);
    Ok(())
}

#[test]
fn elements_of_every_size_move_between_any_layouts() {
    for_seeds(60, moves::<u8>);
    for_seeds(40, moves::<bf16>);
    for_seeds(100, moves::<f32>);
    for_seeds(40, moves::<f64>);
}

#[test]
fn a_short_last_axis_moves_whole_from_any_address() -> Result<()> {
    for (last, stored) in [(2, 2), (4, 4), (8, 8), (2, 3), (4, 6)] {
        let whole = Array::from_fn([1 + 19 * 21 * stored], |i| (i % 251) as u8)?;
        let odd = whole.slice(0, 1..)?.reshape([19, 21, stored])?;
        let x = odd.slice(2, ..last)?.swap_axes(0, 1)?;
        check(&x.copy()?, &values(&x));
        let floats = odd.cast::<f32>()?.slice(2, ..last)?.swap_axes(0, 1)?;
        check(&floats.cast()?, &values(&x));
    }
    Ok(())
}

#[test]
fn element_wise_ops_pair_the_right_elements() {
    for_seeds(100, |rng| {
        let shape = shape(rng);
        let (mut a, b) = (view::<f32>(rng, &shape)?, view::<f32>(rng, &shape)?);
        let (first, second) = (values(&a), values(&b));
        let each = |f: fn(f32, f32) -> f32| -> Vec<_> {
            first.iter().zip(&second).map(|(&a, &b)| f(a, b)).collect()
        };
        let differences = each(|a, b| a - b);
        check(&a.sub(&b)?, &differences);
        check(&Array::fuse([&a, &b], |[a, b]| a - b)?, &differences);
        let (three, crowd) = (Array::full([1], 3.0)?, [&a, &b, &b, &b]);
        check(
            &Array::fuse([&a, &three, &b], |[a, c, b]| a * c - b)?,
            &each(|a, b| a * 3.0 - b),
        );
        check(
            &Array::fuse(crowd, |[a, b, c, d]| a - b + c - d)?,
            &differences,
        );
        check(&a.less(&b)?.select(&a, &b)?, &each(f32::min));
        check(&a.cast::<i64>()?.cast()?, &first);

        let mut met = Vec::new();
        a.map(|x| {
            met.push(x);
            x
        })?;
        assert!(met == first, "a closure meets elements in row-major order");

        a -= &b;
        assert!(values(&a) == differences);
        Ok(())
    });
}

#[test]
fn tiles_of_every_shape_pair_the_right_elements() -> Result<()> {
    // Rows that fit a low tile, a large one or none, and then few rows that are long.
    for [rows, columns] in [[70, 200], [70, 450], [37, 900], [3, 5000], [6, 2100]] {
        let a = Array::from_fn([columns, rows], |i| (i % 251) as f32)?.t();
        let bias = Array::from_fn([columns], |i| i as f32)?;
        let (first, each) = (values(&a), 0..rows * columns);
        let sums: Vec<_> = each.map(|i| first[i] + (i % columns) as f32).collect();
        check(&a.add(&bias)?, &sums);
        check(&a.copy()?.add(&bias)?, &sums);
        check(&Array::fuse([&a, &bias], |[a, b]| a + b)?, &sums);
        check(&a.add(&bias)?.sub(&a.add(1.0)?)?.add(&a)?.add(1.0)?, &sums);
        let bytes = Array::from_fn([columns, rows], |i| (i % 251) as u8)?;
        check(&bytes.t().cast()?, &first);
    }
    Ok(())
}

#[test]
fn softmax_along_any_axis_of_a_view_is_that_of_each_lane() {
    for_seeds(30, |rng| {
        let shape = shape(rng);
        let (x, axis) = (view::<f64>(rng, &shape)?, rng.below(shape.len()));
        let (all, inner) = (values(&x), shape[axis + 1..].iter().product::<usize>());
        let (got, logs) = (values(&x.softmax(axis)?), values(&x.log_softmax(axis)?));
        for lane in 0..all.len() / shape[axis] {
            let start = lane / inner * shape[axis] * inner + lane % inner;
            let places = (start..).step_by(inner).take(shape[axis]);
            let sum: f64 = places.clone().map(|i| all[i].exp()).sum();
            for i in places {
                assert!((got[i] * sum / all[i].exp() - 1.0).abs() < 1e-12);
                assert!((logs[i] - all[i] + sum.ln()).abs() < 1e-12);
            }
        }
        Ok(())
    });
}

#[test]
fn a_large_view_has_accurate_sums_and_the_mean_of_equal_values() -> Result<()> {
    const ROWS: usize = 100_003;
    let columns = [0.1, f32::MAX, 0.7];
    let value = |i: usize| if i % 6 == 2 { 0.3 } else { columns[i % 3] };
    let x = Array::from_fn([2 * ROWS, 3], |i| value(i / 6 * 3 + i % 3))?;
    let x = x.slice_step(0, .., 2)?;
    let sum = f64::from(x.sum_axis(0)?.get([0])?);
    assert!((sum / (ROWS as f64 * 0.1) - 1.0).abs() < 1e-6);
    let means = values(&x.mean_axis(0)?);
    assert_eq!(means[..2], columns[..2]);
    assert!((means[2] - 0.5).abs() < 1e-5);
    Ok(())
}

#[test]
fn rows_with_gaps_are_folded_where_they_lie() -> Result<()> {
    for [rows, columns] in [[70, 300], [131, 40], [2, 2100]] {
        let value = |row: usize, column: usize| ((row * 31 + column * 7) % 101) as i64;
        let whole = Array::from_fn([rows, columns + 1], |i| {
            value(i / (columns + 1), i % (columns + 1))
        })?;
        let down = |column| (0..rows).map(move |row| value(row, column));
        let sums: Vec<i64> = (1..=columns).map(|column| down(column).sum()).collect();
        let tops: Vec<_> = (1..=columns)
            .filter_map(|column| down(column).max())
            .collect();
        let (x, floats) = (whole.slice(1, 1..)?, whole.cast::<f32>()?.slice(1, 1..)?);
        check(&x.sum_axis(0)?, &sums);
        check(&x.max_axis(0)?, &tops);
        check(&floats.sum_axis(0)?.cast()?, &sums);
        check(&floats.max_axis(0)?.cast()?, &tops);
    }
    Ok(())
}

#[test]
fn reductions_of_views_match_plain_loops() {
    for_seeds(150, |rng| {
        let shape = shape(rng);
        let (x, axis) = (view::<f32>(rng, &shape)?, rng.below(shape.len()));
        let (all, inner) = (values(&x), shape[axis + 1..].iter().product::<usize>());
        let (mut sums, mut tops, mut places) = (vec![], vec![], vec![]);
        for matrix in all.chunks(shape[axis] * inner) {
            for column in (0..inner).map(|k| matrix[k..].iter().step_by(inner).copied()) {
                let top = column.clone().fold(0.0, f32::max);
                sums.push(column.clone().sum::<f32>());
                places.push(column.clone().position(|x| x == top).unwrap() as u32);
                tops.push(top);
            }
        }
        check(&x.sum_axis(axis)?, &sums);
        let means: Vec<_> = sums.iter().map(|sum| sum / shape[axis] as f32).collect();
        check(&x.mean_axis(axis)?, &means);
        check(&x.max_axis(axis)?, &tops);
        check(&x.cast::<u8>()?.max_axis(axis)?.cast()?, &tops);
        check(&x.argmax(axis)?, &places);
        check(&x.cast::<f64>()?.sum_axis(axis)?.cast()?, &sums);
        check(&x.cast::<i32>()?.sum_axis(axis)?.cast()?, &sums);
        let last = shape.len() - 1;
        for axes in [[axis, last], [0, axis]].into_iter().filter(|[a, b]| a < b) {
            check(&x.sum_axis(axes)?, &values(&x.copy()?.sum_axis(axes)?));
        }
        assert_eq!(x.sum()?, all.iter().sum::<f32>());
        Ok(())
    });
}

#[test]
fn a_row_has_one_sum_alone_and_among_others() -> Result<()> {
    for len in 1..70 {
        let x = Array::<f32>::randn([35, len], &mut Rng::seed(1))?;
        let alone: Result<Vec<_>> = (0..35).map(|row| x.index(0, row)?.sum()).collect();
        check(&x.sum_axis(1)?, &alone?);
    }
    Ok(())
}

fn casts<T: Element, U: Element>(samples: &[f64]) {
    let x = Array::from_fn([samples.len()], |i| T::from_f64(samples[i])).unwrap();
    for (from, got) in values(&x).into_iter().zip(values(&x.cast::<U>().unwrap())) {
        let want = from.cast::<U>();
        let both_nan = got.to_f64().is_nan() && want.to_f64().is_nan();
        let same = got == want && got.to_f64().to_bits() == want.to_f64().to_bits();
        assert!(same || both_nan, "{from} as {} is {got}", U::DTYPE);
    }
}

#[test]
fn a_cast_of_an_array_is_that_of_each_element() {
    let mut samples = vec![f64::NAN, f64::INFINITY, 0.0, 1e300, 65_519.0, 65_520.0];
    for power in (-150..-120).chain(-26..66).map(|n| 2f64.powi(n)) {
        // Neighbours of each limit, and the ties of both 16-bit floats.
        samples.extend([power - 1.0, power - 0.5, power.next_down(), power]);
        samples.extend([256.0, 2048.0].map(|ties| power * (1.0 + 1.0 / ties)));
        samples.extend([256.0, 2048.0].map(|ties| power * (1.0 + 3.0 / ties)));
    }
    samples.extend(samples.clone().iter().map(|x| -x));
    macro_rules! from {
        ($($type:ty),*) => {$(
            casts::<$type, f32>(&samples);
            casts::<$type, f64>(&samples);
            casts::<$type, f16>(&samples);
            casts::<$type, bf16>(&samples);
            casts::<$type, bool>(&samples);
            casts::<$type, u8>(&samples);
            casts::<$type, i32>(&samples);
            casts::<$type, u32>(&samples);
            casts::<$type, i64>(&samples);
        )*};
    }
    from!(f32, f64, f16, bf16, bool, u8, i32, u32, i64);
}

#[test]
fn standard_normal_has_the_normal_distribution_and_keeps_its_numbers() -> Result<()> {
    const COUNT: usize = 1_000_000;
    let x = Array::<f64>::standard_normal([COUNT], &mut Rng::seed(3))?;
    let x = x.as_slice()?;
    // The share of the distribution above each bound. The last is in the ziggurat's tail.
    let shares = [
        0.5,
        0.308_537_54,
        0.158_655_25,
        0.022_750_13,
        1.349_898e-3,
        7.234_8e-5,
    ];
    for (bound, share) in [0.0, 0.5, 1.0, 2.0, 3.0, 3.8].into_iter().zip(shares) {
        for sign in [1.0, -1.0] {
            let count = x.iter().filter(|&x| x * sign > bound).count() as f64;
            let want = share * COUNT as f64;
            let deviation = (want * (1.0 - share)).sqrt();
            assert!(
                (count - want).abs() < 4.0 * deviation,
                "{count} beyond {bound}"
            );
        }
    }
    assert_eq!(
        [x[0], x[1], x[COUNT - 1]].map(|x| x as f32),
        [0.233_806_46, -1.646_334_9, 0.750_076_9]
    );
    Ok(())
}

#[test]
fn leaky_relu_of_a_view_has_its_formula_for_every_slope() -> Result<()> {
    let samples = [
        -2.0,
        -0.0,
        0.0,
        3.0,
        1e-45,
        f32::INFINITY,
        f32::NEG_INFINITY,
    ];
    let x = Array::from_fn([40, 30], |i| samples[i % 7])?.t();
    for slope in [0.01, 1.0, 1.5, -0.5] {
        let leaky = |x: f32| if x > 0.0 { x } else { x * slope };
        let want: Vec<_> = x.iter()?.map(leaky).collect();
        check(&x.leaky_relu(slope)?, &want);
    }
    Ok(())
}
