//! Pooling and its gradients.

use std::collections::HashMap;
use std::mem::MaybeUninit;

use ndspace_ops::{Float, PoolPass, Window, max_pool2d_grad, pool2d, pool2d_scratch};

use super::{area, random_window, reads, square, values, with_scratch};
use crate::support::{Random, assert_same, output, test_types, written};

fn pooling<T: Float>() {
    let random = &mut Random(3);
    let mut windows: Vec<_> = (0..60)
        .map(|case| random_window(random, [8, 45][case % 2], true))
        .collect();
    windows.extend([
        square(9, 9, 0),
        // The most taps that a byte numbers, and the next square.
        square(19, 16, 2),
        square(19, 17, 2),
        Window {
            input: [5, 700],
            ..square(0, 3, 1)
        },
        Window {
            input: [200, 1],
            stride: [5, 1],
            ..square(0, 1, 0)
        },
        Window {
            stride: [usize::MAX; 2],
            ..square(4, 3, 1)
        },
    ]);
    for (case, window) in windows.iter().enumerate() {
        let (pixels, places) = (area(window.input), area(window.output().unwrap()));
        let planes = if pixels > 100 {
            1 + random.below(3)
        } else {
            random.below(20)
        };
        let mut x = values::<T>(random, planes * pixels, case % 3 == 0);
        if case % 7 == 0 {
            x.iter_mut()
                .take(pixels)
                .for_each(|x| *x = T::from_f64(f64::NEG_INFINITY));
        }
        let dy = random.whole::<T>(planes * places);

        let (mut winners, mut sums) = (vec![None; dy.len()], vec![T::ZERO; dy.len()]);
        let (mut spread, reads) = (vec![T::ZERO; x.len()], reads(window));
        for plane in 0..planes {
            for (place, pixel) in reads
                .iter()
                .filter_map(|&(place, _, pixel)| Some((place, pixel?)))
            {
                let (out, at) = (plane * places + place, plane * pixels + pixel);
                (sums[out], spread[at]) = (sums[out] + x[at], spread[at] + dy[out]);
                if winners[out].is_none_or(|best: usize| x[at] > x[best] || x[at].to_f64().is_nan())
                {
                    winners[out] = Some(at);
                }
            }
        }
        let (winners, mut dx): (Vec<usize>, _) = (
            winners.into_iter().flatten().collect(),
            vec![T::ZERO; x.len()],
        );
        winners
            .iter()
            .zip(&dy)
            .for_each(|(&at, &dy)| dx[at] = dx[at] + dy);
        let mean = |sums: Vec<T>| {
            sums.into_iter()
                .map(|sum| sum / T::from_f64(area(window.kernel) as f64))
                .collect()
        };

        let pool = |pass, from: &[T], len, winners: Option<&mut [MaybeUninit<u8>]>| {
            written(len, |out| {
                with_scratch(pool2d_scratch::<T>(window, pass), |scratch| {
                    pool2d(window, pass, from, out, winners, scratch);
                });
            })
        };
        let largest: Vec<T> = winners.iter().map(|&at| x[at]).collect();
        let found = written(dy.len() * window.winner_bytes(), |found| {
            assert_same(
                &pool(PoolPass::Max, &x, dy.len(), Some(found)),
                &largest,
                window,
            );
        });
        let taps = HashMap::<_, _>::from_iter(
            reads
                .iter()
                .map(|&(place, tap, pixel)| ((place, pixel), tap)),
        );
        let noted = winners
            .iter()
            .enumerate()
            .flat_map(|(out, at)| match area(window.kernel) {
                ..=256 => vec![taps[&(out % places, Some(at % pixels))] as u8],
                _ => ((at % pixels) as u32).to_le_bytes().to_vec(),
            });
        assert_same(&found, &Vec::from_iter(noted), window);
        assert_same(
            &output(x.len(), |dx| max_pool2d_grad(window, &dy, &found, dx)),
            &dx,
            window,
        );
        for (pass, from, want) in [
            (PoolPass::Max, &x, largest),
            (PoolPass::Mean, &x, mean(sums)),
            (PoolPass::MeanGrad, &dy, mean(spread)),
        ] {
            assert_same(&pool(pass, from, want.len(), None), &want, (pass, window));
        }
    }
}
test_types!(pooling: f32 f64);
