//! Each method and pass of convolution.

use ndspace_ops::{ConvPass, Convolution, Float, Window, conv2d, conv2d_scratch};

use super::{area, random_window, reads, square, values, with_scratch};
use crate::support::{Random, assert_close, assert_same, output, test_types, written};

fn check_convolution<T: Float>(conv: &Convolution, random: &mut Random, nan: bool) {
    let Convolution {
        batch,
        groups,
        inputs,
        outputs,
        window,
    } = *conv;
    let (pixels, taps, places) = (
        area(window.input),
        area(window.kernel),
        area(window.output().unwrap()),
    );
    let x = values::<T>(random, batch * groups * inputs * pixels, nan);
    let dy = values::<T>(random, batch * groups * outputs * places, nan);
    let weights = random.whole::<T>(groups * outputs * inputs * taps);
    let bias = random.whole::<T>(groups * outputs);
    let bias = (random.below(4) > 0).then_some(&bias[..]);

    let biased = |i| bias.map_or(T::ZERO, |bias| bias[i / places % bias.len()]);
    let mut y: Vec<T> = (0..dy.len()).map(biased).collect();
    let (mut dx, mut dweights) = (vec![T::ZERO; x.len()], vec![T::ZERO; weights.len()]);
    let reads = reads(&window);
    for plane in 0..batch * groups * outputs {
        for input in 0..inputs {
            for &(place, tap, pixel) in &reads {
                let (out, weight) = (
                    plane * places + place,
                    (plane % (groups * outputs) * inputs + input) * taps + tap,
                );
                let at = pixel.map(|pixel| (plane / outputs * inputs + input) * pixels + pixel);
                let value = at.map_or(T::ZERO, |at| x[at]);
                y[out] = y[out] + value * weights[weight];
                dweights[weight] = dweights[weight] + value * dy[out];
                if let Some(at) = at {
                    dx[at] = dx[at] + dy[out] * weights[weight];
                }
            }
        }
    }
    for (pass, operands, bias, want) in [
        (ConvPass::Forward, [&x[..], &weights], bias, y),
        (ConvPass::InputGrad, [&dy, &weights], None, dx),
        (ConvPass::WeightGrad, [&x, &dy], None, dweights),
    ] {
        let got = written(want.len(), |out| {
            with_scratch(conv2d_scratch::<T>(conv, pass), |scratch| {
                conv2d(conv, pass, operands, bias, out, scratch);
            });
        });
        assert_same(&got, &want, (pass, conv));
    }
}

fn random_convolutions<T: Float>() {
    let random = &mut Random(1);
    for case in 0..90 {
        let (groups, channels) = [(1, 20), (3, 6), (20, 3)][case % 3];
        let mut conv = Convolution {
            batch: 1 + random.below(3),
            groups: 1 + random.below(groups),
            inputs: 1 + random.below(channels),
            outputs: 1 + random.below(channels),
            window: random_window(random, 9, false),
        };
        check_convolution::<T>(&conv, random, case % 4 == 0);
        // Without a stride, the input's gradient takes another path.
        conv.window.stride = [1; 2];
        conv.window.padding = conv.window.kernel.map(|kernel| kernel / 2);
        if conv.window.output().is_some() {
            check_convolution::<T>(&conv, random, case % 4 == 0);
        }
    }
}
test_types!(random_convolutions: f32 f64);

/// Each passes a limit: of a block's rows or depth, a tile's width, or the images in a stage.
fn convolutions_of_several_blocks<T: Float>() {
    let random = &mut Random(2);
    for (batch, groups, inputs, outputs, window) in [
        (2, 1, 2, 3, square(23, 3, 1)),
        (2, 1, 2, 3, square(17, 1, 1)),
        (1, 18, 1, 2, square(17, 2, 0)),
        (1, 1, 70, 250, square(1, 1, 1)),
        (2, 1, 30, 35, square(3, 3, 0)),
        (1, 1, 70, 250, square(2, 1, 0)),
        (1, 1, 40, 3, square(2, 1, 1)),
        (1, 17, 5, 5, square(2, 2, 1)),
        (1, 2, 1, 1, square(18, 17, 0)),
        (31, 2, 2, 2, square(6, 3, 0)),
        (0, 2, 2, 2, square(4, 3, 0)),
        (2, 2, 0, 3, square(4, 3, 0)),
        (2, 2, 3, 0, square(4, 3, 0)),
        (
            2,
            1,
            2,
            2,
            Window {
                stride: [usize::MAX; 2],
                ..square(4, 3, 0)
            },
        ),
        (
            2,
            1,
            2,
            2,
            Window {
                dilation: [usize::MAX; 2],
                ..square(4, 1, 0)
            },
        ),
    ] {
        check_convolution::<T>(
            &Convolution {
                batch,
                groups,
                inputs,
                outputs,
                window,
            },
            random,
            false,
        );
    }
}
test_types!(convolutions_of_several_blocks: f32 f64);

fn ungrouped([batch, inputs, outputs]: [usize; 3], window: Window) -> Convolution {
    Convolution {
        batch,
        groups: 1,
        inputs,
        outputs,
        window,
    }
}

fn pointwise_convolutions<T: Float>() {
    let random = &mut Random(4);
    for (counts, side) in [
        ([3, 5, 19], 7),
        ([2, 1, 1], 9),
        ([1, 70, 33], 8),
        ([0, 2, 2], 8),
        ([2, 0, 2], 8),
    ] {
        for nan in [false, true] {
            check_convolution::<T>(&ungrouped(counts, square(side, 1, 0)), random, nan);
        }
    }
}
test_types!(pointwise_convolutions: f32 f64);

fn convolutions_towards_few_channels<T: Float>() {
    let random = &mut Random(5);
    for case in 0..12 {
        let mut window = random_window(random, 9, false);
        // The first two have a short last band of rows.
        window.input = window
            .input
            .map(|side| side + if case < 2 { 26 } else { 14 });
        let few = [1, 1, 3][case % 3];
        if case % 2 == 0 {
            window.input = [0, 1].map(|axis| window.input[axis] + 5 * (window.stride[axis] - 1));
            check_convolution::<T>(&ungrouped([2, few, 32], window), random, false);
        } else {
            window.stride = [1; 2];
            check_convolution::<T>(&ungrouped([2, 33, few], window), random, false);
        }
    }
}
test_types!(convolutions_towards_few_channels: f32 f64);

#[test]
fn depthwise_convolutions() {
    let random = &mut Random(8);
    for case in 0..24 {
        let mut window = random_window(random, 9, false);
        window.input[1] += 10 + random.below(30);
        window.stride = [1; 2];
        let conv = Convolution {
            groups: 3,
            ..ungrouped([2, 1, 1], window)
        };
        check_convolution::<f32>(&conv, random, case % 4 == 0);
    }
}

#[test]
fn large_weights_are_packed_block_by_block() {
    let window = Window {
        stride: [2; 2],
        ..square(3, 3, 0)
    };
    check_convolution::<f32>(&ungrouped([2, 150, 203], window), &mut Random(6), false);
}

/// The bound that `docs/ops.md` states, against the direct method in `f64`.
#[test]
fn winograd_is_close_to_the_direct_result() {
    fn run<T: Float>(
        conv: &Convolution,
        pass: ConvPass,
        operands: [&[f32]; 3],
        len: usize,
    ) -> Vec<f64> {
        let [a, b, bias] =
            operands.map(|all| Vec::from_iter(all.iter().map(|&x| T::from_f64(x.into()))));
        let bias = (pass == ConvPass::Forward).then_some(&bias[..]);
        let out = written(len, |out| {
            with_scratch(conv2d_scratch::<T>(conv, pass), |scratch| {
                conv2d(conv, pass, [&a, &b], bias, out, scratch);
            });
        });
        out.into_iter().map(T::to_f64).collect()
    }
    let random = &mut Random(7);
    // Ragged tiles, channels and blocks, blocks that span images, and rows longer than a block.
    for (counts, input, padding) in [
        ([1, 32, 32], [8, 8], [1, 1]),
        ([17, 33, 35], [7, 7], [1, 1]),
        ([2, 70, 67], [14, 11], [1, 1]),
        ([2, 32, 40], [37, 30], [0, 2]),
        ([1, 40, 32], [6, 231], [2, 0]),
        ([1, 32, 32], [70, 3], [1, 1]),
        ([1, 512, 32], [7, 7], [1, 1]),
    ] {
        let conv = ungrouped(
            counts,
            Window {
                input,
                padding,
                ..square(0, 3, 0)
            },
        );
        let ([batch, inputs, outputs], places) = (counts, conv.window.output().unwrap());
        // The input is not negative, as after a ReLU.
        let x = random.floats(batch * inputs * area(input), 0.0, 1.0);
        let [dy, weights, bias] = [
            batch * outputs * area(places),
            outputs * inputs * 9,
            outputs,
        ]
        .map(|len| random.floats(len, -1.0, 1.0));
        for (pass, operands, len) in [
            (ConvPass::Forward, [&x[..], &weights, &bias], dy.len()),
            (ConvPass::InputGrad, [&dy, &weights, &[]], x.len()),
            (ConvPass::WeightGrad, [&x, &dy, &[]], weights.len()),
        ] {
            let want = run::<f64>(&conv, pass, operands, len);
            let largest = want.iter().fold(0.0, |most, x| x.abs().max(most));
            for (got, want) in run::<f32>(&conv, pass, operands, len).into_iter().zip(want) {
                assert_close(got, want, 1e-5 * largest, (pass, conv));
            }
        }
    }
}

#[test]
fn the_scratch_of_a_convolution_does_not_grow_with_the_batch() {
    let conv = |batch| Convolution {
        batch,
        groups: 1,
        inputs: 64,
        outputs: 64,
        window: square(56, 3, 1),
    };
    for pass in [ConvPass::Forward, ConvPass::InputGrad, ConvPass::WeightGrad] {
        let scratch = conv2d_scratch::<f32>(&conv(1000), pass);
        // The weights' gradient has a partial sum per image, up to a fixed number.
        let few = if pass == ConvPass::WeightGrad { 8 } else { 1 };
        assert_eq!(scratch, conv2d_scratch::<f32>(&conv(few), pass));
        assert!(scratch < 4 * 64 * 56 * 56, "{pass:?}: {scratch}");
    }
}

#[test]
#[should_panic = "the scratch is too short"]
fn short_scratch_is_refused() {
    let conv = Convolution {
        batch: 1,
        groups: 1,
        inputs: 1,
        outputs: 1,
        window: square(1, 1, 0),
    };
    output(1, |out| {
        conv2d(
            &conv,
            ConvPass::Forward,
            [&[1.0_f32]; 2],
            None,
            out,
            &mut [],
        )
    });
}
