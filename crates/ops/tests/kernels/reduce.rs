use ndspace_ops::{Element, Extreme, Float, Number, Reduce, arg_reduce, dot, reduce};

use crate::support::{LENGTHS, Random, assert_close, assert_same, output, test_types};

fn shapes() -> impl Iterator<Item = [usize; 3]> {
    let rows = LENGTHS.into_iter().skip(1).map(|len| [2, len, 1]);
    let columns = [0, 2, 3, 8, 17, 64, 70, 300]
        .into_iter()
        .flat_map(|inner| [1, 5, 33, 130].map(|len| [2, len, inner]));
    let many_small = [[700, 3, 1], [17, 1, 1], [90, 7, 1], [37, 40, 3], [50, 2, 2]];
    (rows.chain(columns).chain(many_small)).chain([[0, 3, 1], [0, 0, 4]])
}

fn check<T: Number>(x: &[T], dims @ [outer, len, inner]: [usize; 3]) {
    let lanes: Vec<Vec<T>> = (0..outer * inner)
        .map(|i| {
            (0..len)
                .map(|j| x[(i / inner * len + j) * inner + i % inner])
                .collect()
        })
        .collect();
    let has_nan = |lane: &[T]| lane.iter().position(|value| value.to_f64().is_nan());
    let sums: Vec<T> = lanes
        .iter()
        .map(|lane| match has_nan(lane) {
            Some(i) => lane[i],
            None => lane
                .iter()
                .map(|value| value.cast::<i64>())
                .sum::<i64>()
                .cast(),
        })
        .collect();
    assert_same(
        &output(lanes.len(), |out| reduce(Reduce::Sum, x, dims, out)),
        &sums,
        dims,
    );

    for (fold, extreme, sign) in [
        (Reduce::Max, Extreme::Max, 1.0),
        (Reduce::Min, Extreme::Min, -1.0),
    ] {
        let (positions, values): (Vec<u32>, Vec<T>) = lanes
            .iter()
            .map(|lane| {
                let key = |i: usize| sign * lane[i].to_f64();
                let best = (0..len).fold(0, |best, i| if key(i) > key(best) { i } else { best });
                let position = has_nan(lane).unwrap_or(best);
                (position as u32, lane[position])
            })
            .unzip();
        assert_same(
            &output(lanes.len(), |out| reduce(fold, x, dims, out)),
            &values,
            (fold, dims),
        );
        assert_same(
            &output(lanes.len(), |out| arg_reduce(extreme, x, dims, out)),
            &positions,
            (extreme, dims),
        );
    }
}

test_types!(reductions: u8 i32 u32 i64 f32 f64);
fn reductions<T: Number>() {
    let mut random = Random(6);
    for dims in shapes() {
        let len = dims.iter().product();
        let mut x = random.whole::<T>(len);
        check(&x, dims);
        // First rare extremes, then NaN, which is 0 for integers.
        for planted in [100.0, -100.0, f64::NAN] {
            for _ in 0..len.min(3) {
                x[random.below(len)] = T::from_f64(planted);
            }
            check(&x, dims);
        }
        check(&vec![(-3).cast::<T>(); len], dims);
        check(&vec![3.cast::<T>(); len], dims);
    }
}

#[test]
fn no_values_sum_to_zero() {
    assert_eq!(
        output::<f32>(6, |out| reduce(Reduce::Sum, &[], [2, 0, 3], out)),
        [0.0; 6]
    );
}

#[test]
#[should_panic(expected = "Max of no values")]
fn no_values_have_no_extreme() {
    output::<f32>(1, |out| reduce(Reduce::Max, &[], [1, 0, 1], out));
}

#[test]
fn long_sums_stay_accurate() {
    let x = vec![0.1_f32; 3_000_000];
    let tenth = f64::from(x[0]);
    for inner in [1, 3] {
        let len = x.len() / inner;
        let want = tenth * len as f64;
        for sum in output(inner, |out| reduce(Reduce::Sum, &x, [1, len, inner], out)) {
            assert_close(sum, want, want * 1e-6, inner);
        }
    }
    let want = tenth * tenth * x.len() as f64;
    assert_close(dot(&x, &x), want, want * 1e-6, "dot");
}

test_types!(dot_products: f32 f64);
fn dot_products<T: Float>() {
    let mut random = Random(7);
    for len in LENGTHS {
        let (a, b) = (random.whole::<T>(len), random.whole::<T>(len));
        assert_eq!(
            dot(&a, &b),
            a.iter().zip(&b).fold(T::ZERO, |sum, (&a, &b)| sum + a * b),
            "{len}"
        );
    }
}
