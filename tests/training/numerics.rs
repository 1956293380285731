//! Constant, huge and infinite values through the public ops. `tests/cuda` runs this file too.

use ndspace::prelude::*;

const CONSTANTS: [f32; 5] = [12345.67, -0.1, 1e-25, 3.3e20, f32::MAX];

pub fn check_all(device: &Device) -> Result<()> {
    equal_values_have_their_own_mean_and_no_variance(device)?;
    normalising_equal_values_gives_the_bias(device)?;
    layer_norm_takes_huge_and_tiny_rows(device)?;
    pow_has_the_special_cases_of_ieee_754(device)?;
    activations_reach_their_limits(device)?;
    an_infinite_parameter_stays_as_it_is(device)?;
    a_momentum_of_one_forgets_an_infinite_running_variance(device)
}

#[test]
fn on_the_cpu() -> Result<()> {
    check_all(&Device::cpu())
}

fn scope(device: &Device) -> Result<Scope> {
    Ok(Workspace::new(&Config::learning().on(device))?.enter())
}

fn array(device: &Device, values: &[f32]) -> Result<Array<'static>> {
    Array::from_slice([values.len()], values)?.to_device(device)
}

fn full(device: &Device, shape: &[usize], value: f32) -> Result<Array<'static>> {
    Array::full(shape, value)?.to_device(device)
}

#[track_caller]
fn assert_all(array: &Array<'_>, want: f32) {
    let values = array.to_vec().unwrap();
    assert_eq!(
        values.iter().find(|&&value| value != want),
        None,
        "not {want:e}"
    );
}

/// The result of `op`, and the gradient of its sum.
fn with_gradient(
    device: &Device,
    x: Array<'static>,
    op: impl for<'s> Fn(&Var<'s>) -> Result<Var<'s>>,
) -> Result<[Array<'static>; 2]> {
    let scope = scope(device)?;
    let x = Tape::train(&scope).watch(&x);
    let y = op(&x)?;
    let value = y.value().detach()?;
    let [dx] = y.sum()?.gradients([&x])?;
    Ok([value, dx.detach()?])
}

fn equal_values_have_their_own_mean_and_no_variance(device: &Device) -> Result<()> {
    for value in CONSTANTS {
        let x = full(device, &[3, 5, 111], value)?;
        assert_eq!([x.mean()?, x.t().mean()?], [value; 2]);
        for axes in [&[0][..], &[2], &[0, 2], &[0, 1, 2]] {
            assert_all(&x.mean_axis(axes)?, value);
            assert_all(&x.var_axis(axes, 1)?.sqrt()?, 0.0);
        }
        for zeros in with_gradient(device, x, |x| x.var_axis(2, 0))? {
            assert_all(&zeros, 0.0);
        }
        let [pooled, _] = with_gradient(device, full(device, &[1, 2, 8, 8], value)?, |x| {
            x.avg_pool2d(7)
        })?;
        assert_all(&pooled, value);
    }
    // Long enough for a GPU to reduce it in uneven parts.
    assert_all(&full(device, &[20_001], 0.1)?.mean_axis(0)?, 0.1);
    let ramp = Array::from_fn([20_001], |i| i as f32)?.to_device(device)?;
    assert!((ramp.mean_axis(0)?.item()? - 1e4).abs() < 0.01);
    assert_eq!(
        array(device, &[f32::INFINITY, 1.0])?.mean_axis(0)?.item()?,
        f32::INFINITY
    );
    Ok(())
}

fn normalising_equal_values_gives_the_bias(device: &Device) -> Result<()> {
    for (value, eps) in CONSTANTS
        .into_iter()
        .flat_map(|value| [(value, 1e-5), (value, 0.0)])
    {
        for (shape, width) in [(&[2, 768][..], 768), (&[7, 3], 3), (&[7, 3, 11], 3)] {
            let scope = scope(device)?;
            let tape = Tape::train(&scope);
            let x = tape.watch(&full(device, shape, value)?);
            let weight = tape.watch(&full(device, &[width], 1.0)?);
            let bias = tape.input(&full(device, &[width], 0.5)?);
            let y = if width == 768 {
                x.layer_norm(&weight, &bias, eps)?
            } else {
                let (y, [mean, variance]) = x.batch_norm(&weight, &bias, eps)?;
                assert_all(&mean, value);
                assert_all(&variance, 0.0);
                y
            };
            assert_all(y.value(), 0.5);
            for gradient in y.sum()?.gradients([&x, &weight])? {
                assert_all(&gradient, 0.0);
            }
        }
    }
    Ok(())
}

fn layer_norm_takes_huge_and_tiny_rows(device: &Device) -> Result<()> {
    for size in [1e30, 1e-30] {
        let y = array(device, &[size, -size])?.layer_norm(
            &full(device, &[2], 1.0)?,
            &full(device, &[2], 0.0)?,
            0.0,
        )?;
        assert!(
            y.sub(array(device, &[1.0, -1.0])?)?.abs()?.max()? < 1e-6,
            "{y}"
        );
    }
    Ok(())
}

fn pow_has_the_special_cases_of_ieee_754(device: &Device) -> Result<()> {
    let both_signs = |values: &[f32]| Vec::from_iter(values.iter().flat_map(|&x| [x, -x]));
    let x = both_signs(&[0.0, 0.25, 1.0, 4.0, f32::INFINITY, f32::NAN]);
    let two_to_the_64 = u64::MAX as f32;
    for p in both_signs(&[
        0.0,
        0.5,
        1.0,
        2.0,
        3.0,
        1e9,
        two_to_the_64,
        f32::INFINITY,
        f32::NAN,
    ]) {
        for (&x, got) in x.iter().zip(array(device, &x)?.pow(p)?.to_vec()?) {
            let want = x.powf(p);
            let same = got.to_bits() == want.to_bits() || (got.is_nan() && want.is_nan());
            assert!(
                same || (got / want - 1.0).abs() < 1e-6,
                "{x} ^ {p} is {got}, not {want}"
            );
        }
    }
    let [_, slope] = with_gradient(device, array(device, &[0.5])?, |x| x.pow(f32::INFINITY))?;
    assert_all(&slope, 0.0);
    Ok(())
}

fn activations_reach_their_limits(device: &Device) -> Result<()> {
    for x in [2e13, f32::MAX, f32::INFINITY] {
        for which in 0..3 {
            let [y, slope] = with_gradient(device, array(device, &[-x, x])?, |x| match which {
                0 => x.gelu(),
                1 => x.gelu_tanh(),
                _ => x.swish(),
            })?;
            assert_eq!([y.to_vec()?, slope.to_vec()?], [[0.0, x], [0.0, 1.0]]);
        }
    }
    Ok(())
}

fn an_infinite_parameter_stays_as_it_is(device: &Device) -> Result<()> {
    let mut model = vec![Param::new(array(device, &[f32::NEG_INFINITY, 1.0, 2.0])?)];
    let optimizers: [Box<dyn Optimizer>; 4] = [
        Box::new(Sgd::new(&model, 0.1)?),
        Box::new(Sgd::with_momentum(&model, 0.1, 0.9)?),
        Box::new(Sgd::new(&model, 0.1)?.weight_decay(0.1)),
        Box::new(Adam::new(&model, 0.1)?),
    ];
    let mut grads = Grads::new(&model)?;
    for mut optimizer in optimizers {
        let before = model[0].value().to_vec()?;
        {
            let scope = scope(device)?;
            let shares = Tape::train(&scope).param(&model[0]).softmax(0)?;
            shares.square()?.sum()?.backward(&mut grads)?;
        }
        optimizer.step(&mut model, &mut grads)?;
        let after = model[0].value().to_vec()?;
        assert!(
            after[0] == f32::NEG_INFINITY && after[1] > before[1],
            "{after:?}"
        );
    }
    Ok(())
}

fn a_momentum_of_one_forgets_an_infinite_running_variance(device: &Device) -> Result<()> {
    let layer = BatchNorm::new(1, &mut Init::new(0, device))?.momentum(1.0);
    for size in [1e30, 1.0] {
        let scope = scope(device)?;
        layer.forward(
            &Tape::train(&scope).input(&array(device, &[size, -size])?.reshape([2, 1])?),
        )?;
    }
    assert_all(&layer.running_var.value(), 2.0);
    Ok(())
}
