//! What products, convolutions and attention launch, and the memory that they take.

use ndspace::{Element, Mask, bf16, prelude::*};
use ndspace_array::raw;

use crate::{
    gpu_cases::{Run, compare},
    support::*,
};

const TRIALS: usize = 40;
const ENOUGH_BLOCKS: usize = 256;
/// The bound that docs/devices.md gives for the scratch of a split product of `f32`.
const MOST_SCRATCH: usize = 16 << 20;

fn gpu_scope() -> Result<Scope> {
    Ok(Workspace::new(&Config::learning().on(&Device::cuda(0)?))?.enter())
}

/// Runs `op` on `f32` zeros of these shapes. Gives what it queued, and the most bytes that it held
/// besides its operands.
fn measure<const N: usize>(
    shapes: [&[usize]; N],
    op: impl for<'s> FnOnce(&[Array<'s>; N]) -> Result<()>,
) -> Result<(Trace, usize)> {
    let scope = gpu_scope()?;
    let operands = shapes.map(|shape| Array::zeros_in(shape, &scope).unwrap());
    let peak = || scope.workspace().stats().peak_live_bytes;
    let before = peak();
    Ok((trace(|| op(&operands))?, peak() - before))
}

fn kernels(calls: &Trace) -> Vec<&str> {
    calls.launches.iter().map(|l| l.kernel.as_str()).collect()
}

/// The fewest blocks of any launch whose name starts so. There must be one.
#[track_caller]
fn fewest_blocks(calls: &Trace, prefix: &str) -> usize {
    let launches = calls.launches.iter();
    let chosen = launches.filter(|launch| launch.kernel.starts_with(prefix));
    chosen.map(Launch::blocks).min().expect("it was launched")
}

fn bytes(shape: &[usize]) -> usize {
    (shape.iter().product::<usize>() * size_of::<f32>()).next_multiple_of(256)
}

#[test]
fn products_of_16m_elements_fill_the_chip_with_bounded_scratch() {
    fn check<W: Element>([m, k, n]: [usize; 3]) -> Result<()> {
        let scope = gpu_scope()?;
        let a = Array::<f32>::zeros_in([m, k], &scope)?;
        let b = Array::<W>::zeros_in([k, n], &scope)?;
        let before = scope.workspace().stats().peak_live_bytes;
        let calls = trace(|| a.matmul_widened(&b))?;
        let held = scope.workspace().stats().peak_live_bytes - before;
        let blocks = fewest_blocks(&calls, "matmul");
        assert!(blocks >= ENOUGH_BLOCKS, "{m} x {k} x {n}: {blocks}");
        assert!(held <= bytes(&[m, n]) + MOST_SCRATCH, "{m} x {k} x {n}");
        Ok(())
    }

    simulated().dry().run(|| {
        // Every way in which the left or the right factor has 2²⁴ elements.
        for depth in (0..=24).map(|power| 1 << power) {
            let lines = (1 << 24) / depth;
            check::<f32>([lines, depth, 1])?;
            check::<f32>([lines.min(64), depth, lines])?;
            check::<bf16>([1, depth, lines])?;
        }
        check::<f32>([1, 1000, 16_800])
    });
}

#[test]
fn convolutions_of_16m_elements_fill_the_chip_with_bounded_scratch() {
    simulated().dry().run(|| {
        for (x, weight, stride) in [
            ([64, 64, 64, 64], [64, 64, 3, 3], 1),
            ([64, 64, 64, 64], [128, 64, 3, 3], 2),
            ([64, 64, 64, 64], [64, 1, 3, 3], 1),
            ([1, 1, 4096, 4096], [1, 1, 3, 3], 1),
            ([1, 1, 4096, 4096], [8, 1, 3, 3], 1),
            ([1, 65_536, 16, 16], [4, 65_536, 3, 3], 1),
        ] {
            let (groups, side) = (x[1] / weight[1], x[2] / stride);
            let options = ConvOptions::new().padding(1).stride(stride).groups(groups);
            let y = [x[0], weight[0], side, side];
            for (pass, result) in [y, x, weight].iter().enumerate() {
                let (calls, held) = measure([&x, &weight, &y], |[x, weight, dy]| {
                    match pass {
                        0 => raw::conv2d(x, weight, None, options),
                        1 => raw::conv2d_input_grad(x.shape(), weight, dy, options),
                        _ => raw::conv2d_weight_grad(x, weight.shape(), dy, options),
                    }
                    .map(drop)
                })?;
                let (blocks, name) = (fewest_blocks(&calls, "convolve"), (pass, x, weight));
                assert!(blocks >= ENOUGH_BLOCKS, "{name:?}: {blocks}");
                assert!(held <= bytes(result) + MOST_SCRATCH, "{name:?}: {held}");
            }
        }
        Ok(())
    });
}

#[test]
fn coordinates_hold_on_the_longest_padded_side() {
    simulated().run(|| {
        let (scope, border) = (gpu_scope()?, (1 << 30) - 1);
        let options = ConvOptions::new().padding([border, 0]).stride(border);
        let x = Array::full_in([1; 4], f32::INFINITY, &scope)?;
        let weight = Array::ones_in([3, 1, 1, 1], &scope)?;
        let y = raw::conv2d(&x, &weight, None, options)?;
        assert_eq!(y.to_vec()?, [0.0, f32::INFINITY, 0.0].repeat(3));
        Ok(())
    });
}

#[test]
fn attention_is_fused_and_takes_under_a_tenth_of_its_scores() {
    with_cublas().dry().run(|| {
        let (stacked, y) = ([8, 1024, 3, 12, 64], [8, 1024, 12, 64]);
        let (scores, mask) = (bytes(&[8, 12, 1024, 1024]), Mask::Causal);
        let forwards = [
            measure([&stacked], |[x]| {
                raw::self_attention(x, (mask, None), None).map(drop)
            })?,
            measure([&y], |[x]| {
                let x = x.swap_axes(1, 2)?;
                x.attention(&x, &x, mask).map(drop)
            })?,
        ];
        for (calls, held) in forwards {
            assert_eq!(kernels(&calls), ["attention_f32"]);
            assert!(calls.cublas.is_empty() && held < scores / 10, "{held}");
        }
        let backwards = [
            measure([&stacked, &y], |[x, dy]| {
                raw::self_attention(x, (mask, None), Some(dy)).map(drop)
            })?,
            measure([&y], |[x]| {
                let x = &x.swap_axes(1, 2)?;
                raw::attention_grad([x; 3], (mask, None), x).map(drop)
            })?,
        ];
        for (calls, held) in backwards {
            let names = kernels(&calls);
            assert!(names.iter().all(|name| name.starts_with("attention_")));
            assert!(calls.cublas.is_empty() && fewest_blocks(&calls, "") >= ENOUGH_BLOCKS);
            assert_eq!(held, bytes(&stacked) + bytes(&[8, 12, 1024, 3]));
        }
        Ok(())
    });
}

/// A weight of zero times NaN would be NaN, so a finite result shows that the tile was not read.
#[test]
fn tiles_that_a_causal_mask_hides_are_skipped() {
    simulated().run(|| {
        let device = &Device::cuda(0)?;
        let with_nan = |at| {
            Array::from_fn([128, 1], |i| if i == at { f32::NAN } else { 1.0 })?.to_device(device)
        };
        let (ones, masks) = (&with_nan(128)?, (Mask::Causal, None));
        let (early, late) = (&with_nan(0)?, &with_nan(127)?);
        let y = ones.attention(ones, late, Mask::Causal)?;
        let [dq, ..] = raw::attention_grad([ones, ones, late], masks, ones)?;
        let [_, dk, dv] = raw::attention_grad([ones; 3], masks, early)?;
        for (result, clean) in [(y, 0..64), (dq, 0..64), (dk, 64..128), (dv, 64..128)] {
            assert!(result.sum()?.is_nan() && result.slice(0, clean)?.sum()?.is_finite());
        }
        Ok(())
    });
}

#[test]
fn one_query_on_a_cache_of_16m_elements_fills_the_chip() {
    simulated().dry().run(|| {
        let (calls, _) = measure([&[4, 1, 64], &[4, 65_536, 64]], |[q, cache]| {
            q.attention(cache, cache, Mask::Causal).map(drop)
        })?;
        assert!(fewest_blocks(&calls, "attention_f32") >= ENOUGH_BLOCKS);
        Ok(())
    });
}

#[test]
fn a_batch_with_two_strides_goes_to_cublas_along_its_longer_axis() {
    with_cublas().dry().run(|| {
        for [sequences, heads] in [[8, 12], [200, 4]] {
            let (calls, _) = measure([&[sequences, 128, heads, 64]], |[x]| {
                let x = x.swap_axes(1, 2)?;
                x.matmul(&x.swap_axes(2, 3)?).map(drop)
            })?;
            let batches = Vec::from_iter(calls.cublas.iter().map(|call| call.batch));
            assert_eq!(batches, vec![sequences.max(heads); sequences.min(heads)]);
            assert!(calls.launches.is_empty());
        }
        Ok(())
    });
}

#[test]
fn a_small_linear_layer_adds_its_bias_in_its_one_launch() {
    with_cublas().dry().run(|| {
        let linear = |inputs| {
            measure(
                [&[64, inputs], &[10, inputs], &[10]],
                |[x, weight, bias]| raw::linear(x, weight, Some(bias)).map(drop),
            )
        };
        let (small, deep) = (linear(128)?.0, linear(784)?.0);
        assert_eq!(
            (kernels(&small), small.cublas.len()),
            (vec!["matmul_f32"], 0)
        );
        assert_eq!((deep.launches.len(), deep.cublas.len()), (1, 1));
        Ok(())
    });
}

fn random_convolutions(run: &mut Run) -> Result<()> {
    let rng = &mut Rng::seed(1);
    for _ in 0..TRIALS {
        let mut pair = |most| [0; 2].map(|_| 1 + rng.below(most));
        let ([kernel, stride, dilation], [inputs, outputs]) = ([4, 5, 4].map(&mut pair), pair(5));
        let (padding, room, [batch, groups]) = (pair(4).map(|n| n - 1), pair(9), pair(2));
        let [height, width] = [0, 1].map(|axis| {
            let reach = (kernel[axis] - 1) * dilation[axis];
            reach.saturating_sub(2 * padding[axis]) + room[axis]
        });
        let options = ConvOptions::new().stride(stride).dilation(dilation);
        let options = options.padding(padding).groups(groups);
        let x = run.random::<f64>([batch, groups * inputs, height, width], 1.0)?;
        let weight = run.random([groups * outputs, inputs, kernel[0], kernel[1]], 1.0)?;
        let y = raw::conv2d(&x, &weight, None, options)?;
        let dy = run.random(y.shape(), 1.0)?;
        let dx = raw::conv2d_input_grad(x.shape(), &weight, &dy, options)?;
        let dweight = raw::conv2d_weight_grad(&x, weight.shape(), &dy, options)?;
        for result in [y, dx, dweight] {
            run.close(&format!("{options:?}"), &result, 256.0)?;
        }
    }
    Ok(())
}

fn random_attentions(run: &mut Run) -> Result<()> {
    let rng = &mut Rng::seed(2);
    for _ in 0..TRIALS / 4 {
        let mut size = || [1, 2, 5, 16, 17, 63, 64, 65, 129][rng.below(9)];
        let (queries, keys, width, value_width) = (size(), size(), size(), size());
        let [heads, group] = [0; 2].map(|_| 1 + rng.below(2));
        let is_causal = queries <= keys && rng.below(3) > 0;
        let mask = if is_causal { Mask::Causal } else { Mask::None };
        let q = run.random::<f64>([heads * group, queries, width], 2.0)?;
        let k = run
            .random([heads, keys, width], 2.0)?
            .slice_step(0, .., -1)?;
        let v = run.random([heads, keys, value_width], 1.0)?;
        let keep = run.indices([heads * group, keys], 3)?.not_equal(0)?;
        let y = q.padded_attention(&k, &v, mask, &keep)?;
        run.close("attention", &y, 256.0)?;
        let dy = run.random([value_width], 1.0)?.broadcast_to(y.shape())?;
        for grad in raw::attention_grad([&q, &k, &v], (mask, Some(&keep)), &dy)? {
            run.close("its gradients", &grad, 1024.0)?;
        }
    }
    Ok(())
}

#[test]
fn random_shapes_match_the_cpu() {
    simulated().run(|| {
        let device = &Device::cuda(0)?;
        compare(random_convolutions, device)?;
        compare(random_attentions, device).map(drop)
    });
}
