//! The per-channel passes.

use ndspace_ops::{Float, centred_affine, centred_dots};

use super::values;
use crate::support::{LENGTHS, Random, assert_same, output, test_types};

fn channel_passes<T: Float>() {
    let random = &mut Random(4);
    let shapes = LENGTHS
        .into_iter()
        .flat_map(|len| [[2, 3, len], [2, len, 1]]);
    for (case, [batch, channels, plane]) in shapes.chain([[0, 3, 4]]).enumerate() {
        let x = values::<T>(random, batch * channels * plane, case % 5 == 0);
        let other = random.whole::<T>(x.len());
        let [centres, scales, shifts, weights] = [0; 4].map(|_| random.whole::<T>(channels));
        let channel = |i: usize| i / plane % channels;
        let centred: Vec<T> = (0..x.len()).map(|i| x[i] - centres[channel(i)]).collect();
        for factor in [None, Some(&other[..])] {
            let case = (batch, channels, plane, factor.is_some());
            let dot = |n: usize| {
                (n * plane..(n + 1) * plane).fold(T::ZERO, |sum, i| {
                    sum + centred[i] * factor.unwrap_or(&centred)[i]
                })
            };
            let got = output(batch * channels, |out| {
                centred_dots(&x, plane, &centres, factor, out)
            });
            assert_same(&got, &Vec::from_iter((0..batch * channels).map(dot)), case);

            let affine = |i: usize| {
                let term = factor.map_or(T::ZERO, |term| term[i] * weights[channel(i)]);
                centred[i] * scales[channel(i)] + shifts[channel(i)] + term
            };
            let extra = factor.map(|term| [term, &weights]);
            let got = output(x.len(), |out| {
                centred_affine(&x, plane, [&centres, &scales, &shifts], extra, out)
            });
            assert_same(&got, &Vec::from_iter((0..x.len()).map(affine)), case);
        }
    }
}
test_types!(channel_passes: f32 f64);
