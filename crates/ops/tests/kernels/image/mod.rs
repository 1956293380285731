//! The image kernels, and what their tests share. Whole numbers keep every sum exact.

mod channels;
mod convolution;
mod pooling;

use std::mem::MaybeUninit;

use ndspace_ops::{Float, Window};

use crate::support::{Random, written};

fn area([height, width]: [usize; 2]) -> usize {
    height * width
}

/// Each place with each tap, and the pixel that it reads unless that is padding.
fn reads(window: &Window) -> Vec<(usize, usize, Option<usize>)> {
    let places = window.output().unwrap();
    let pixel = |place: usize, tap: usize| {
        let (place, tap) = (
            [place / places[1], place % places[1]],
            [tap / window.kernel[1], tap % window.kernel[1]],
        );
        let [row, col] = [0, 1].map(|axis| {
            (place[axis] * window.stride[axis] + tap[axis] * window.dilation[axis])
                .checked_sub(window.padding[axis])
                .filter(|&at| at < window.input[axis])
        });
        Some(row? * window.input[1] + col?)
    };
    let taps = |place| (0..area(window.kernel)).map(move |tap| (place, tap, pixel(place, tap)));
    (0..area(places)).flat_map(taps).collect()
}

fn random_window(random: &mut Random, longest: usize, pooling: bool) -> Window {
    loop {
        let mut pair = |low: usize, high: usize| [0; 2].map(|_| low + random.below(high - low + 1));
        let mut window = Window {
            input: pair(1, longest),
            kernel: pair(1, 4),
            stride: pair(1, 3),
            padding: pair(0, 3),
            dilation: pair(1, if pooling { 1 } else { 2 }),
        };
        if pooling {
            window.padding = [0, 1].map(|axis| window.padding[axis].min(window.kernel[axis] / 2));
        }
        if window.output().is_some() {
            return window;
        }
    }
}

fn square(input: usize, kernel: usize, padding: usize) -> Window {
    Window {
        input: [input; 2],
        kernel: [kernel; 2],
        stride: [1; 2],
        padding: [padding; 2],
        dilation: [1; 2],
    }
}

/// Whole numbers, a few of them NaN if asked.
fn values<T: Float>(random: &mut Random, len: usize, nan: bool) -> Vec<T> {
    let mut values = random.whole(len);
    for _ in 0..if nan { len.min(3) } else { 0 } {
        values[random.below(len)] = T::from_f64(f64::NAN);
    }
    values
}

/// Runs `kernel` with scratch of exactly `len` that holds rubbish.
fn with_scratch<T: Float>(len: usize, kernel: impl FnOnce(&mut [MaybeUninit<T>])) {
    written(len, kernel);
}
