//! Attention, layer normalisation, rotary positions and dropout, in `f32`, against plain loops in `f64`.

use std::mem::MaybeUninit;

use ndspace_ops::{
    DropMask, Head, HeadScratch, Matrix, NormGrads, Positions, dropout, layer_norm,
    layer_norm_grad, rotary,
};

use crate::support::{LENGTHS, Random, output};

fn wave(len: usize, phase: f32) -> Vec<f32> {
    (0..len)
        .map(|i| (i as f32 * 1.7 + phase).sin() * 2.0)
        .collect()
}

fn wide(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&v| v.into()).collect()
}

/// Checks `value` against `f(inputs)`, and a few elements of each gradient against differences.
fn check(
    f: impl Fn(&[Vec<f64>; 3]) -> Vec<f64>,
    inputs: [&[f32]; 3],
    value: &[f32],
    dy: &[f32],
    grads: [&[f32]; 3],
) {
    let close = |got: f32, want: f64| {
        assert!(
            (f64::from(got) - want).abs() < 1e-4 * (1.0 + want.abs()),
            "{got} against {want}"
        )
    };
    let inputs = inputs.map(wide);
    value
        .iter()
        .zip(f(&inputs))
        .for_each(|(&got, want)| close(got, want));
    for (n, grad) in grads.iter().enumerate() {
        for at in [0, grad.len() / 2, grad.len() - 1] {
            let [above, below] = [1e-6, -1e-6].map(|step| {
                let mut moved = inputs.clone();
                moved[n][at] += step;
                f(&moved)
                    .iter()
                    .zip(wide(dy))
                    .map(|(y, dy)| y * dy)
                    .sum::<f64>()
            });
            close(grad[at], (above - below) / 2e-6);
        }
    }
}

#[test]
fn attention() {
    for (queries, keys, width, causal) in [
        (1, 1, 1, true),
        (1, 37, 8, true),
        (33, 33, 5, true),
        (40, 67, 17, true),
        (35, 19, 3, false),
    ] {
        let plain = |[q, k, v]: &[Vec<f64>; 3]| {
            let row = |(i, q): (usize, &[f64])| {
                let seen = if causal { keys - queries + i + 1 } else { keys };
                let score = |k: &[f64]| {
                    q.iter().zip(k).map(|(q, k)| q * k).sum::<f64>() / (width as f64).sqrt()
                };
                let weights: Vec<_> = k.chunks(width).take(seen).map(|k| score(k).exp()).collect();
                let total: f64 = weights.iter().sum();
                (0..width)
                    .map(move |c| {
                        weights
                            .iter()
                            .zip(v.chunks(width))
                            .map(|(w, v)| w * v[c])
                            .sum::<f64>()
                            / total
                    })
                    .collect::<Vec<_>>()
            };
            q.chunks(width).enumerate().flat_map(row).collect()
        };
        let [q, k, v, dy] = [(queries, 0.0), (keys, 1.0), (keys, 2.0), (queries, 3.0)]
            .map(|(rows, phase)| wave(rows * width, phase));
        let matrix = |data| Matrix {
            data,
            rows: <[f32]>::len(data) / width,
            cols: width,
            row_stride: width,
            col_stride: 1,
        };
        let head = Head {
            q: matrix(&q),
            k: matrix(&k),
            v: matrix(&v),
            causal,
            keep: None,
        };
        let scratch = &mut HeadScratch {
            scores: &mut vec![f32::NAN; 2 * head.scores_len()],
            packing: &mut vec![MaybeUninit::uninit(); head.packing_len(Some(&matrix(&dy)))],
        };
        let [mut y, mut dq, mut dk, mut dv] = [&q, &q, &k, &v].map(|like| vec![0.0; like.len()]);
        head.forward(&mut y, scratch);
        head.backward(&matrix(&dy), [&mut dq, &mut dk, &mut dv], scratch);
        check(plain, [&q, &k, &v], &y, &dy, [&dq, &dk, &dv]);
    }
}

#[test]
fn layer_normalisation() {
    for width in [3, 8, 17, 70, 1100] {
        let plain = |[x, weight, bias]: &[Vec<f64>; 3]| {
            let row = |x: &[f64]| {
                let mean = x.iter().sum::<f64>() / width as f64;
                let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
                Vec::from_iter(
                    (0..width)
                        .map(|i| (x[i] - mean) / (variance + 1e-3).sqrt() * weight[i] + bias[i]),
                )
            };
            x.chunks(width).flat_map(row).collect()
        };
        let (x, dy, weight, bias) = (
            wave(3 * width, 0.0),
            wave(3 * width, 1.0),
            wave(width, 2.0),
            wave(width, 3.0),
        );
        let y = output(x.len(), |out| layer_norm(&x, [&weight, &bias], 1e-3, out));
        let (mut dw, mut db) = (vec![0.0; width], vec![0.0; width]);
        let dx = output(x.len(), |dx| {
            layer_norm_grad(
                [&x, &weight, &dy],
                1e-3,
                NormGrads {
                    x: dx,
                    weight: &mut dw,
                    bias: &mut db,
                },
            )
        });
        check(plain, [&x, &weight, &bias], &y, &dy, [&dx, &dw, &db]);
    }
}

#[test]
fn dropout_masks_are_fair_and_independent() {
    const STRETCH: usize = 1 << 20;
    let ones = vec![1.0f32; STRETCH + 100_001];
    let mask = |rate, key| {
        output(ones.len(), |out| {
            dropout(&DropMask::new(rate, key), &ones, out)
        })
    };
    let (a, b) = (mask(0.75, 1), mask(0.75, 2));
    assert!(a.iter().all(|&y| y == 0.0 || y == 4.0));
    // Each mean is 1 if the two sides are fair and independent.
    for other in [&ones[..], &b, &a[1..], &a[STRETCH..]] {
        let mean = a
            .iter()
            .zip(other)
            .take(100_000)
            .map(|(a, b)| a * b)
            .sum::<f32>()
            / 100_000.0;
        assert!((mean - 1.0).abs() < 0.05, "{mean}");
    }
    assert!(mask(1.0, 1).iter().all(|&y| y == 0.0));
}

#[test]
fn rotary_turns_rows_of_any_width() {
    let random = &mut Random(0);
    for half in LENGTHS {
        let [x, cos, sin] = [12, 3, 3].map(|rows| random.whole::<f32>(rows * half));
        // Two heads of three rows, which share their angles.
        let starts = [[2, 6], [1, 0], [1, 0]].map(|[row, head]| Positions {
            start: 0,
            strides: [row, head, 0, 0, 0, 0].map(|rows| rows * half as isize),
        });
        for direction in [1.0, -1.0] {
            let got = output(x.len(), |out| {
                rotary([&x, &cos, &sin], (&[3, 2], &starts), half, direction, out)
            });
            for (at, &got) in got.iter().enumerate() {
                let angle = at / (2 * half) % 3 * half + at % half;
                let partner = if at / half % 2 == 0 {
                    -x[at + half]
                } else {
                    x[at - half]
                };
                assert_eq!(got, x[at] * cos[angle] + partner * sin[angle] * direction);
            }
        }
    }
}
