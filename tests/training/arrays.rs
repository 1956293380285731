//! Indexing, sorting, running sums, padding, ranges and sampling.

use ndspace::{Number, prelude::*};

use crate::{assert_fails, gradients::check, scope};
use SortOrder::{Ascending, Descending};

fn indices(shape: [usize; 3], end: usize) -> Result<Array<'static, u32>> {
    let rng = &mut Rng::seed(3);
    Array::from_fn(shape, |_| rng.below(end) as u32)
}

#[test]
fn gradients_match_differences() {
    let x: &[usize] = &[2, 4, 3];
    for axis in 0..3 {
        let mut picks = [2, 4, 3];
        picks[axis] = 5;
        let at = || indices(picks, x[axis]);
        check(&[x], |v| v[0].gather(axis, &at()?));
        check(&[x, &picks], |v| v[0].scatter_add(axis, &at()?, &v[1]));
        check(&[x, &[]], |v| v[0].scatter_add(axis, &at()?, &v[1]));
        check(&[x], |v| v[0].sort(axis, Descending));
        check(&[x], |v| Ok(v[0].topk(axis, 2, Ascending)?.0));
        check(&[x], |v| v[0].cumsum(axis));
        check(&[x], |v| v[0].logsumexp(axis));
        check(&[x], |v| v[0].roll(axis, -7)?.roll(axis, isize::MIN));
    }
    check(&[x], |v| v[0].logsumexp([2, 0]));
    check(&[x], |v| v[0].t().logsumexp(..));
    check(&[x], |v| v[0].pad([[0, 1], [2, 0], [1, 3]], 0.5));
    check(&[&[2, 1]], |v| v[0].squeeze(1));
}

/// Compares with the standard library's stable sort, on rows with many ties.
fn sorts_stably<T: Number>(pool: &[T]) -> Result<()> {
    let rng = &mut Rng::seed(0);
    let is_nan = |x: T| x.to_f64().is_nan();
    for len in [1, 2, 33, 300] {
        let x = Array::from_fn([len, 3], |_| pool[rng.below(pool.len())])?;
        for (order, column) in [(Ascending, 0), (Descending, 2)] {
            let lane = x.index(1, column)?.to_vec()?;
            let mut want: Vec<u32> = (0..len as u32).collect();
            want.sort_by(|&a, &b| {
                let (a, b) = (lane[a as usize], lane[b as usize]);
                let rising = a.partial_cmp(&b).unwrap_or(is_nan(a).cmp(&is_nan(b)));
                if order == Ascending {
                    rising
                } else {
                    rising.reverse()
                }
            });
            assert_eq!(x.argsort(0, order)?.index(1, column)?.to_vec()?, want);
            let sorted: Vec<_> = want.iter().map(|&at| lane[at as usize]).collect();
            let got = x.sort(0, order)?.index(1, column)?.to_vec()?;
            assert_eq!(format!("{got:?}"), format!("{sorted:?}"));
            for k in [0, 1, len / 7, len / 2, len] {
                assert_eq!(
                    x.topk(0, k, order)?.1.index(1, column)?.to_vec()?,
                    want[..k]
                );
            }
        }
    }
    Ok(())
}

#[test]
fn nan_is_the_largest_and_ties_keep_their_order() -> Result<()> {
    let floats = [
        f64::NAN,
        -f64::NAN,
        0.0,
        -0.0,
        1.5,
        -1.5,
        -2.0,
        1e-40,
        f64::INFINITY,
        f64::NEG_INFINITY,
    ];
    sorts_stably(&floats)?;
    sorts_stably(&floats.map(|x| x as f32))?;
    sorts_stably(&[0u8, 7, 255])?;
    sorts_stably(&[i32::MIN, -1, 0, i32::MAX])?;
    sorts_stably(&[0, 1, 1 << 31, u32::MAX])?;
    sorts_stably(&[i64::MIN, -1, i64::MAX - 1, i64::MAX])?;
    // These are counted, by one digit or by two.
    sorts_stably(&[i64::MIN, i64::MIN + 1, i64::MIN + 256])?;
    sorts_stably(&[1.0, 1.0f32.next_up(), 1.001])?;
    sorts_stably(&(-900..900).map(|i| i * 37).collect::<Vec<i64>>())?;
    sorts_stably(&(0..5000).map(|i| u32::MAX - i).collect::<Vec<_>>())?;
    sorts_stably(&(0..1000).collect::<Vec<i32>>())
}

#[test]
fn sums_keep_small_terms_and_infinities() -> Result<()> {
    let x = Array::from_slice([4], &[1e8f32, 1.0, -1e8, 2.0])?;
    assert_eq!(x.cumsum(0)?.to_vec()?[2..], [1.0, 3.0]);
    let wide = Array::full([2, 300], 200u8)?.cumsum(0)?;
    assert_eq!(wide.to_vec()?, [[200; 300], [144; 300]].concat());

    let (scope, inf) = (scope(), f32::INFINITY);
    let rows = Array::from_slice([3, 2], &[-inf, -inf, 1e4, -inf, inf, 0.0])?;
    assert_eq!(rows.logsumexp(1)?.to_vec()?, [-inf, 1e4, inf]);
    assert_eq!(rows.slice(1, ..0)?.logsumexp(1)?.to_vec()?, [-inf; 3]);
    let x = Tape::eval(&scope).watch(&rows.slice(0, ..2)?);
    let [dx] = x.logsumexp(1)?.sum()?.gradients([&x])?;
    assert_eq!(dx.to_vec()?, [0.0, 0.0, 1.0, 0.0]);
    Ok(())
}

#[test]
fn ranges_stop_short_of_their_end_and_spaces_reach_it() -> Result<()> {
    assert_eq!(Array::arange(0.0f32, 0.3, 0.1)?.to_vec()?, [0.0, 0.1, 0.2]);
    assert_eq!(Array::arange(250u8, 255, 4)?.to_vec()?, [250, 254]);
    assert_eq!(
        Array::arange(i64::MIN, i64::MAX, i64::MAX)?.to_vec()?,
        [i64::MIN, -1, i64::MAX - 1]
    );
    assert!(Array::arange(3, 0, 1)?.is_empty() && Array::arange(0.0, 1.0, -1.0)?.is_empty());
    assert_eq!(Array::linspace(0.1, 0.7, 8)?.get([7])?, 0.7);
    assert_eq!(Array::linspace(2.0, 9.0, 1)?.to_vec()?, [2.0]);
    assert_eq!(
        Array::linspace(f64::MIN, f64::MAX, 2)?.to_vec()?,
        [f64::MIN, f64::MAX]
    );
    assert_eq!(Array::<bool>::eye(2)?.to_vec()?, [true, false, false, true]);
    assert_eq!(Array::<f32>::eye(0)?.shape(), [0, 0]);
    let x = Array::arange(0, 6, 1)?.reshape([3, 2])?;
    assert_eq!(x.roll(0, 4)?.to_vec()?, [4, 5, 0, 1, 2, 3]);
    assert_eq!(x.t().roll(1, -1)?.to_vec()?, [2, 4, 0, 3, 5, 1]);
    Ok(())
}

#[test]
fn draws_follow_the_weights() -> Result<()> {
    const ROWS: usize = 10_000;
    let rng = &mut Rng::seed(0);
    let weights = Array::from_slice([5], &[0.0f32, 1.0, 0.0, 3.0, 6.0])?;
    let rows = weights.broadcast_to([ROWS, 5])?;
    let follows = |draws: Array<u32>, shares: [f32; 5]| {
        let counts = Array::<f32>::zeros([5])?.scatter_add(0, &draws, &Array::ones([])?)?;
        for (count, share) in counts.iter()?.zip(shares) {
            let slack = if share == 0.0 { 0.0 } else { 0.02 };
            assert!((count / ROWS as f32 - share).abs() <= slack, "{counts}");
        }
        Ok::<(), Error>(())
    };
    let first = [0.0, 0.1, 0.0, 0.3, 0.6];
    follows(weights.multinomial(ROWS, Replacement::With, rng)?, first)?;
    follows(
        rows.multinomial(2, Replacement::With, rng)?.index(1, 1)?,
        first,
    )?;
    let all = rows.multinomial(3, Replacement::Without, rng)?;
    follows(all.index(1, 0)?, first)?;
    follows(all.index(1, 1)?, [0.0, 0.193, 0.0, 0.483, 0.324])?;
    assert_eq!(all.sort(1, Ascending)?.to_vec()?, [1, 3, 4].repeat(ROWS));
    Ok(())
}

#[test]
fn a_draw_is_the_first_class_whose_running_sum_passes_its_share() -> Result<()> {
    for (classes, draws) in [(1, 3), (7, 20), (100, 4), (1001, 3)] {
        let rng = &mut Rng::seed(0);
        let weights = Array::from_fn([40, classes], |i| match i % classes {
            0 => 0.5,
            _ => (rng.uniform::<f32>() - 0.5).max(0.0),
        })?;
        let got = weights.multinomial(draws, Replacement::With, &mut rng.clone())?;
        let mut want = Vec::new();
        for sums in weights.cast::<f64>()?.cumsum(1)?.to_vec()?.chunks(classes) {
            for _ in 0..draws {
                let target = rng.uniform::<f64>() * sums[classes - 1];
                want.extend(
                    sums.iter()
                        .position(|&sum| sum > target)
                        .map(|at| at as u32),
                );
            }
        }
        assert_eq!(got.to_vec()?, want);
    }
    let tiny = Array::from_slice([3], &[0.0, 5e-324, 0.0])?;
    let rng = &mut Rng::seed(0);
    assert_eq!(
        tiny.multinomial(9, Replacement::With, rng)?.to_vec()?,
        [1; 9]
    );
    assert_eq!(tiny.multinomial(0, Replacement::With, rng)?.shape(), [0]);
    Ok(())
}

#[test]
fn bad_input_names_the_op_and_the_numbers() -> Result<()> {
    use ErrorKind::{Argument, Index, Shape};
    let x = Array::from_slice([2, 3], &[1.0f32, 1.0, 1.0, 0.0, 2.0, 0.0])?;
    let at = Array::from_slice([2, 1], &[0, 3])?;
    assert_fails(
        x.gather(1, &at),
        Index,
        &["gather", "index 3", "position 1", "length 3"],
    );
    assert_fails(
        x.scatter_add(1, &at, &Array::ones([])?),
        Index,
        &["scatter_add", "index 3"],
    );
    assert_fails(
        x.scatter_add(1, &at, &x),
        Shape,
        &["scatter_add", "[2, 3]", "[2, 1]"],
    );
    assert_fails(
        x.gather(0, &at),
        Shape,
        &["gather", "[2, 1]", "[2, 3]", "axis 0"],
    );
    assert_fails(x.slice(1, ..0)?.gather(1, &at), Index, &["length 0"]);
    assert_fails(
        x.topk(1, 4, Descending),
        Argument,
        &["topk", "k is 4", "only 3"],
    );
    assert_fails(x.sort(2, Ascending), Index, &["sort", "axis 2"]);
    assert_fails(x.cumsum(2), Index, &["cumsum", "axis 2"]);
    assert_fails(x.logsumexp(2), Index, &["logsumexp", "axis 2"]);
    assert_fails(x.roll(2, 1), Index, &["roll", "axis 2"]);
    assert_fails(x.squeeze(1), Shape, &["squeeze", "length 3"]);
    assert_fails(x.pad([[1, 1]], 0.0), Shape, &["pad", "2 pairs"]);
    assert_fails(x.pad([[usize::MAX; 2]; 2], 0.0), Shape, &["pad"]);
    assert_fails(Array::<f32>::eye(usize::MAX), Shape, &["eye"]);
    assert_fails(Array::arange(0, 5, 0), Argument, &["arange", "steps of 0"]);
    assert_fails(
        Array::linspace(0.0, f32::NAN, 2),
        Argument,
        &["linspace", "NaN"],
    );

    let mut rng = Rng::seed(0);
    let mut draw = |x: &Array<'static>, count| x.multinomial(count, Replacement::Without, &mut rng);
    assert_fails(draw(&x, 4), Argument, &["multinomial", "3 classes", "4"]);
    assert_fails(draw(&x, 2), Argument, &["row 1 has 1 positive", "need 2"]);
    for bad in [-0.5, f32::NAN, f32::INFINITY] {
        let mut x = x.clone();
        x.set([1, 2], bad)?;
        assert_fails(
            draw(&x, 1),
            Argument,
            &["class 2 in row 1", &bad.to_string()],
        );
    }
    assert_eq!(rng, Rng::seed(0));
    Ok(())
}
