use ndspace_ops::{BadLabel, Float, cross_entropy, log_softmax, softmax, softmax_columns};

use crate::support::{
    LENGTHS, Random, assert_close, assert_same, epsilon, output, test_types, written,
};

fn log_probabilities<T: Float>(row: &[T]) -> Vec<f64> {
    let max = row
        .iter()
        .map(|x| x.to_f64())
        .fold(f64::NEG_INFINITY, f64::max);
    let sum: f64 = row.iter().map(|x| (x.to_f64() - max).exp()).sum();
    row.iter().map(|x| x.to_f64() - max - sum.ln()).collect()
}

test_types!(rows_match_the_definition: f32 f64);
fn rows_match_the_definition<T: Float>() {
    const ROWS: usize = 5;
    let mut random = Random(8);
    for columns in LENGTHS.into_iter().skip(1) {
        // Far from zero, so that only a shifted exponential works.
        let mut x = random.floats::<T>(ROWS * columns, -1008.0, -1000.0);
        for (row, special) in [f64::NEG_INFINITY, f64::NAN, f64::INFINITY]
            .into_iter()
            .enumerate()
        {
            x[(row + 1) * columns + random.below(columns)] = T::from_f64(special);
        }
        let labels: Vec<u32> = (0..ROWS).map(|_| random.below(columns) as u32).collect();
        let want: Vec<f64> = x.chunks(columns).flat_map(log_probabilities).collect();

        let probabilities = output(x.len(), |out| softmax(&x, columns, out));
        let logs = output(x.len(), |out| log_softmax(&x, columns, out));
        let losses = output(ROWS, |out| {
            cross_entropy(&x, columns, &labels, out, None).unwrap().0
        });
        let grad = written(x.len(), |grad| {
            let grad = Some((T::from_f64(0.25), grad));
            let again = output(ROWS, |out| {
                cross_entropy(&x, columns, &labels, out, grad).unwrap().0
            });
            assert_same(&again, &losses, columns);
        });

        let tolerance = 64.0 * epsilon::<T>();
        for (i, &want) in want.iter().enumerate() {
            let is_label = labels[i / columns] as usize == i % columns;
            assert_close(
                probabilities[i],
                want.exp(),
                tolerance * want.exp(),
                (columns, i),
            );
            assert_close(logs[i], want, tolerance, (columns, i));
            assert_close(
                grad[i],
                0.25 * (want.exp() - f64::from(is_label)),
                tolerance,
                (columns, i),
            );
            if is_label {
                assert_close(losses[i / columns], -want, tolerance, (columns, i));
            }
        }
    }
}

test_types!(columns_match_the_definition: f32 f64);
fn columns_match_the_definition<T: Float>() {
    let mut random = Random(9);
    for (len, inner) in [
        (1, 5),
        (2, 600),
        (7, 17),
        (37, 2),
        (133, 3),
        (50, 26),
        (19, 256),
    ] {
        let dims = [4, len, inner];
        let mut x = random.floats::<T>(4 * len * inner, -1008.0, -1000.0);
        for (matrix, special) in (1..).zip([f64::NEG_INFINITY, f64::NAN, f64::INFINITY]) {
            x[matrix * len * inner + random.below(len * inner)] = T::from_f64(special);
        }
        let [probabilities, logs] =
            [false, true].map(|log| output(x.len(), |out| softmax_columns(&x, dims, log, out)));
        let tolerance = 64.0 * epsilon::<T>();
        for column in 0..4 * inner {
            let at = |row: usize| (column / inner * len + row) * inner + column % inner;
            let values: Vec<T> = (0..len).map(|row| x[at(row)]).collect();
            for (row, want) in log_probabilities(&values).into_iter().enumerate() {
                let (at, share) = (at(row), want.exp());
                assert_close(probabilities[at], share, tolerance * share, (dims, at));
                assert_close(logs[at], want, tolerance, (dims, at));
            }
        }
    }
}

#[test]
fn a_long_column_sums_to_one() {
    // Added in order, each small exponential would be lost beside the first.
    let (len, inner) = (3000, 70);
    let mut x = vec![-17.0_f32; len * inner];
    x[..inner].fill(0.0);
    let got = output(x.len(), |out| {
        softmax_columns(&x, [1, len, inner], false, out)
    });
    let want = 1.0 / (1.0 + (len - 1) as f64 * (-17.0_f64).exp());
    assert_close(got[0], want, 1e-6, "the largest");
}

#[test]
fn a_confident_row_has_no_denormal_gradient() {
    let logits: Vec<f32> = (0..120).map(|i| -i as f32).collect();
    let grad = output(120, |grad| {
        let loss = &mut [std::mem::MaybeUninit::uninit()];
        let outputs = cross_entropy(&logits, 120, &[0], loss, Some((1e-3, grad)));
        outputs.unwrap().1.unwrap()
    });
    assert!(!grad.iter().any(|value| value.is_subnormal()));
}

#[test]
fn a_bad_label_is_named() {
    written(3, |losses| {
        let result = cross_entropy(&[0.0_f32; 6], 2, &[1, 2, 7], losses, None);
        assert_eq!(result, Err(BadLabel { row: 1, label: 2 }));
    });
}

#[test]
fn empty_inputs_work() {
    for columns in [0, 3] {
        softmax::<f32>(&[], columns, &mut []);
        log_softmax::<f32>(&[], columns, &mut []);
        assert_eq!(
            cross_entropy::<f32>(&[], columns, &[], &mut [], None),
            Ok((&mut [][..], None))
        );
    }
}
