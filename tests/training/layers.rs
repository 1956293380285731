//! RMS and group normalisation, rotary positions, 1-D and transposed convolutions, and upsampling.

use ndspace::prelude::*;

use crate::{assert_fails, gradients::check, scope};

fn random(shape: &[usize]) -> Array<'static, f64> {
    Array::randn(shape, &mut Rng::seed(shape.iter().sum::<usize>() as u64)).unwrap()
}

#[track_caller]
fn assert_close(got: &Array<'_, f64>, want: &Array<'_, f64>) {
    assert!(
        got.all_close(want, 1e-11, 1e-12).unwrap(),
        "{got}\nagainst\n{want}"
    );
}

#[test]
fn norms_follow_their_formulas() -> Result<()> {
    let (x, weight, bias) = (
        random(&[19, 6, 3]).t(),
        random(&[6]),
        random(&[12]).slice_step(0, .., 2)?,
    );
    for gain in [random(&[19]), random(&[19, 6]).t()] {
        let rows = x.reshape([x.len() / gain.len(), gain.len()])?;
        let root = (rows.square()?.mean_axis(1)? + 0.1)
            .sqrt()?
            .insert_axis(1)?;
        assert_close(
            &x.rms_norm(&gain, 0.1)?,
            &((rows / root).reshape(x.shape())? * &gain),
        );
    }
    for groups in [1, 2, 6] {
        let rows = x.reshape([3, groups, 114 / groups])?;
        let root = (rows.var_axis(2, 0)? + 0.1).sqrt()?.insert_axis(2)?;
        let plain = ((&rows - rows.mean_axis(2)?.insert_axis(2)?) / root).reshape(x.shape())?;
        let want = plain * weight.insert_axis(1)? + bias.insert_axis(1)?;
        assert_close(&x.group_norm(groups, &weight, &bias, 0.1)?, &want);
    }
    let (zeros, equal) = (Array::zeros([2, 6])?, Array::full([2, 6], 1e6 + 0.1)?);
    assert_eq!(zeros.rms_norm(&weight, 0.0)?, zeros);
    assert_eq!(
        equal.group_norm(2, &weight, &bias, 0.0)?,
        bias.broadcast_to([2, 6])?
    );
    Ok(())
}

#[test]
fn rotary_turns_each_pair_by_its_position() -> Result<()> {
    let (scope, x) = (scope(), random(&[2, 3, 2, 4]).swap_axes(1, 2)?);
    let rotary = Rotary::new(4, 8, 100.0, &Init::blank(&Device::cpu()).cast())?;
    let angles = Array::from_slice([3, 2], &[5.0, 0.5, 6.0, 0.6, 7.0, 0.7])?;
    let (a, b, cos, sin) = (
        x.slice(3, ..2)?,
        x.slice(3, 2..)?,
        angles.cos()?,
        angles.sin()?,
    );
    let want = Array::concat(3, &[&a * &cos - &b * &sin, &b * &cos + &a * &sin])?;
    let x = Tape::eval(&scope).input(&x);
    assert_close(rotary.forward(&x, 5)?.value(), &want);
    assert_fails(
        rotary.forward(&x, 6),
        ErrorKind::Index,
        &["6..9", "8 positions"],
    );
    assert_fails(
        rotary.forward(&x.t(), 0),
        ErrorKind::Shape,
        &["[4, 3, 2, 2]"],
    );
    Ok(())
}

#[test]
fn a_transposed_convolution_spreads_each_pixel_over_a_window() -> Result<()> {
    let scope = scope();
    let inputs = [&[1, 4, 2, 3][..], &[4, 3, 2, 3], &[6]].map(random);
    let [x, weight, bias] = inputs
        .each_ref()
        .map(|array| Tape::eval(&scope).input(array));
    // The last has more output padding than stride.
    for (stride, padding, dilation, extra) in
        [(1, 0, 1, 0), (2, 1, 1, 1), (3, 2, 2, 0), (2, 1, 4, 3)]
    {
        let side = |len: usize| (len - 1) * (stride + dilation) + 1 + extra;
        let mut want = Array::zeros([6, side(2), side(3)])? + inputs[2].reshape([6, 1, 1])?;
        for (i, value) in inputs[0].iter()?.enumerate() {
            for (k, factor) in inputs[1].index(0, i / 6)?.iter()?.enumerate() {
                let down = i / 3 % 2 * stride + k / 3 % 2 * dilation;
                let at = [i / 12 * 3 + k / 6, down, i % 3 * stride + k % 3 * dilation];
                want.set(at, want.get(at)? + value * factor)?;
            }
        }
        let want = want
            .slice(1, padding..side(2) - padding)?
            .slice(2, padding..side(3) - padding)?;
        let options = ConvOptions::new()
            .stride(stride)
            .padding(padding)
            .dilation(dilation)
            .groups(2);
        let got = x.conv_transpose2d(&weight, Some(&bias), options, extra)?;
        assert_close(got.value(), &want.insert_axis(0)?);
        check(&[&[2, 2, 2, 3], &[2, 2, 2, 3], &[4]], |x| {
            x[0].conv_transpose2d(&x[1], Some(&x[2]), options, extra)
        });
    }
    Ok(())
}

#[test]
fn conv1d_pads_and_strides_along_the_sequence() -> Result<()> {
    let scope = scope();
    let input = |values: &[f32]| {
        Array::from_slice([1, 1, values.len()], values).map(|x| Tape::eval(&scope).input(&x))
    };
    let (x, weight) = (input(&[1.0, 2.0, 3.0, 4.0, 5.0])?, input(&[10.0, 1.0])?);
    let y = x.conv1d(
        &weight,
        None,
        ConvOptions::new().padding(1).stride(2).dilation(2),
    )?;
    assert_eq!(y.value(), input(&[2.0, 24.0, 40.0])?.value());
    Ok(())
}

#[test]
fn upsampling_repeats_each_pixel() -> Result<()> {
    let (scope, x) = (scope(), random(&[3, 2, 2, 2]).t());
    for factor in [[1, 1], [2, 2], [3, 1], [1, 3], [2, 17]] {
        let places = |axis: usize| {
            Array::from_fn([x.shape()[2 + axis] * factor[axis]], |i| {
                (i / factor[axis]) as u32
            })
        };
        let got = Tape::eval(&scope).input(&x).upsample_nearest2d(factor)?;
        assert_eq!(*got.value(), x.take(2, &places(0)?)?.take(3, &places(1)?)?);
        check(&[&[1, 2, 2, 3]], |x| x[0].upsample_nearest2d(factor));
    }
    Ok(())
}

#[test]
fn gradients_match_differences() {
    check(&[&[2, 3, 5], &[5]], |x| x[0].rms_norm(&x[1], 0.1));
    check(&[&[5, 3, 2], &[5, 3]], |x| {
        Ok(x[0].t().rms_norm(&x[1].t(), 0.0)?.t())
    });
    check(&[&[4, 1], &[1]], |x| x[0].rms_norm(&x[1], 0.1));
    for (groups, shape) in [(2, &[2, 4, 3][..]), (1, &[3, 4]), (4, &[2, 4, 2, 2])] {
        check(&[shape, &[4], &[4]], |x| {
            Ok(x[0].group_norm(groups, &x[1], &x[2], 0.1)?.t())
        });
    }
    check(&[&[3, 2, 4]], |x| {
        x[0].swap_axes(0, 1)?
            .rotary(&random(&[3, 2]), &random(&[2, 3]).t())
    });
    check(&[&[2, 4, 7], &[2, 2, 3], &[2]], |x| {
        x[0].conv1d(
            &x[1],
            Some(&x[2]),
            ConvOptions::new().stride(2).padding(1).groups(2),
        )
    });
}

/// A generator with each of these layers, from `[batch, 4, 16]` to `[batch, 4, 8, 16]`.
pub fn generator() -> Result<Sequential> {
    let init = &mut Init::new(0, &Device::cpu());
    let (same, rotary) = (
        ConvOptions::new().padding(1),
        Rotary::new(16, 8, 100.0, init)?,
    );
    let mut net = Sequential::new()
        .then(Conv1d::new(4, 4, 3, same, init)?)
        .then(Lambda::new(|x| x.reshape([x.shape()[0], 4, 2, 8])))
        .then(ConvTranspose2d::new(4, 4, 3, same.stride(2), init)?.output_padding(1))
        .then(Upsample::nearest([2, 1]));
    for _ in 0..8 {
        let rotary = rotary.clone();
        net = (net.then(GroupNorm::new(2, 4, init)?))
            .then(Lambda::new(move |x| rotary.forward(x, 0)))
            .then(RmsNorm::new(16, init)?);
    }
    Ok(net)
}

#[test]
fn an_empty_batch_has_zero_gradients() -> Result<()> {
    let (net, scope) = (generator()?, scope());
    let mut grads = Grads::new(&net)?;
    let y = net.forward(&Tape::train(&scope).input(&Array::zeros([0, 4, 16])?))?;
    assert_eq!(y.shape(), [0, 4, 8, 16]);
    y.sum()?.backward(&mut grads)?;
    assert_eq!(grads.clip_norm(1.0)?, 0.0);
    Ok(())
}

#[test]
fn bad_shapes_and_settings_are_errors() {
    use ErrorKind::{Argument, Shape};
    let scope = scope();
    let var = |shape: &[usize]| Tape::eval(&scope).input(&random(shape));
    let (x, four, plain) = (var(&[1, 4, 2, 2]), var(&[4]), ConvOptions::new());
    assert_fails(
        x.rms_norm(&four, 0.1),
        Shape,
        &["rms_norm", "[4]", "[1, 4, 2, 2]"],
    );
    assert_fails(four.rms_norm(&four, -1.0), Argument, &["rms_norm", "-1"]);
    assert_fails(
        four.group_norm(1, &four, &four, 0.1),
        Shape,
        &["group_norm", "[4]"],
    );
    assert_fails(
        x.group_norm(2, &four, &var(&[2]), 0.1),
        Shape,
        &["4 channels", "[2]"],
    );
    for groups in [0, 3] {
        assert_fails(
            x.group_norm(groups, &four, &four, 0.1),
            Argument,
            &["4 channels"],
        );
    }
    for angles in [random(&[2, 2]), random(&[3, 1]), random(&[])] {
        assert_fails(x.rotary(&angles, &angles), Shape, &["rotary"]);
    }
    assert_fails(
        x.upsample_nearest2d([2, 0]),
        Argument,
        &["upsample_nearest2d", "[2, 0]"],
    );
    assert!(x.upsample_nearest2d(usize::MAX).is_err());
    let (op, weight) = ("conv_transpose2d", var(&[4, 1, 2, 2]));
    assert_fails(
        x.conv_transpose2d(&x, None, plain, 0),
        Shape,
        &[op, "[4, outputs"],
    );
    assert_fails(
        x.conv_transpose2d(&weight, Some(&four), plain, 0),
        Shape,
        &[op, "bias"],
    );
    assert_fails(
        x.conv_transpose2d(&weight, None, plain, 1),
        Argument,
        &[op, "[1, 1]"],
    );
    assert_fails(
        x.conv_transpose2d(&weight, None, plain.groups(3), 0),
        Argument,
        &[op, "3 groups"],
    );
    for options in [plain.padding(2), plain.stride(usize::MAX)] {
        assert_fails(
            x.conv_transpose2d(&weight, None, options, 0),
            Shape,
            &[op, "pixels"],
        );
    }
    let (row, long) = (var(&[1, 1, 2]), var(&[1, 1, 3]));
    assert_fails(
        x.conv1d(&row, None, plain),
        Shape,
        &["conv1d", "[1, 4, 2, 2]"],
    );
    assert_fails(
        row.conv1d(&long, None, plain),
        Shape,
        &["conv1d", "[1, 1, 3]"],
    );
    assert_fails(
        row.conv1d(&row, None, plain.stride([1, 2])),
        Argument,
        &["conv1d", "[1, 2]"],
    );
}

#[test]
fn a_layers_settings_take_effect() -> Result<()> {
    use ndspace::nn::{Conv1d, ConvTranspose2d, GroupNorm, RmsNorm};

    let (init, options) = (&mut Init::new(0, &Device::cpu()), ConvOptions::new());
    let conv = Conv1d::new(2, 3, 5, options, init)?.without_bias();
    let transposed = ConvTranspose2d::new(2, 3, 2, options, init)?.without_bias();
    assert_eq!((conv.param_count(), transposed.param_count()), (30, 24));

    // The mean is 0 and the mean square 9, so both divide by the root of 9 + 16.
    let rms: Box<dyn Layer> = Box::new(RmsNorm::new(2, init)?.eps(16.0));
    let group: Box<dyn Layer> = Box::new(GroupNorm::new(1, 2, init)?.eps(16.0));
    let (scope, want) = (scope(), Array::from_slice([1, 2], &[0.6, -0.6])?);
    for norm in [&rms, &group] {
        let x = Tape::eval(&scope).input(&Array::from_slice([1, 2], &[3.0, -3.0])?);
        assert!(x.through(norm)?.value().all_close(&want, 1e-6, 0.0)?);
    }
    Ok(())
}
