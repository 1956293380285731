//! Convolution, pooling and batch normalisation: gradients, layers and bad settings.

use ndspace::{
    checkpoint::{load_model, save_model},
    prelude::*,
};

use crate::{assert_fails, gradients::check, scope};

const PLAIN: ConvOptions = ConvOptions::new();

fn init() -> Init {
    Init::new(0, &Device::cpu())
}

#[test]
fn convolution_gradients() {
    check(&[&[2, 2, 4, 5], &[3, 2, 3, 2], &[3]], |x| {
        x[0].conv2d(&x[1], Some(&x[2]), PLAIN.padding(1))
    });
    check(&[&[1, 4, 6, 5], &[2, 2, 2, 2]], |x| {
        x[0].conv2d(
            &x[1],
            None,
            PLAIN
                .groups(2)
                .stride([2, 3])
                .dilation([2, 1])
                .padding([0, 2]),
        )
    });
    check(&[&[3, 4, 5, 1], &[2, 2, 1, 5]], |x| {
        x[0].t().conv2d(&x[1].t(), None, PLAIN.groups(5))
    });
    check(&[&[1, 1, 3], &[2, 2, 2, 2]], |x| {
        x[0].broadcast_to([2, 2, 3, 3])?.conv2d(&x[1], None, PLAIN)
    });
    check(&[&[0, 2, 3, 3], &[2, 2, 2, 2], &[2]], |x| {
        x[0].conv2d(&x[1], Some(&x[2]), PLAIN)
    });
}

#[test]
fn pooling_gradients() {
    for window in [2.into(), PoolOptions::new([3, 2]).stride([2, 1]).padding(1)] {
        check(&[&[2, 2, 5, 4]], |x| x[0].max_pool2d(window));
        check(&[&[5, 4, 1, 2]], |x| {
            x[0].t().avg_pool2d(window)?.flatten(1)
        });
    }
}

#[test]
fn batch_norm_gradients() {
    let (mean, variance) = (
        Array::full([3], 0.3).unwrap(),
        Array::full([3], 1.7).unwrap(),
    );
    for shape in [&[5, 3][..], &[2, 3, 3, 2], &[0, 3, 2]] {
        check(&[shape, &[3], &[3]], |x| {
            Ok(x[0].batch_norm(&x[1], &x[2], 1e-5)?.0)
        });
        check(&[shape, &[3], &[3]], |x| {
            x[0].batch_norm_by([&mean, &variance], &x[1], &x[2], 1e-5)
        });
    }
}

#[test]
fn a_convolution_starts_as_pytorchs() -> Result<()> {
    let layer = Conv2d::new(12, 200, [3, 2], PLAIN.groups(2), &mut init())?;
    assert_eq!(layer.weight.value().shape(), [200, 6, 3, 2]);
    for param in [&layer.weight, layer.bias.as_ref().unwrap()] {
        let largest = param.value().abs()?.max()?;
        assert!((0.95 / 6.0..=1.0 / 6.0).contains(&largest), "{largest}");
    }
    Ok(())
}

#[test]
fn running_statistics_move_only_in_training_and_are_saved() -> Result<()> {
    let (layer, scope) = (BatchNorm::new(1, &mut init())?, scope());
    let running = |layer: &BatchNorm| {
        [&layer.running_mean, &layer.running_var].map(|state| state.value().item().unwrap())
    };
    let (x, empty) = (
        Array::from_slice([2, 1], &[1.0, 5.0])?,
        Array::zeros([0, 1])?,
    );
    layer.forward(&Tape::eval(&scope).input(&x))?;
    layer.forward(&Tape::train(&scope).input(&empty))?;
    assert_eq!(running(&layer), [0.0, 1.0]);

    layer.forward(&Tape::train(&scope).input(&x))?;
    let [mean, variance] = running(&layer);
    assert!(
        (mean - 0.3).abs() < 1e-6 && (variance - 1.7).abs() < 1e-6,
        "{mean}, {variance}"
    );
    assert_eq!(scope.workspace().stats().heap_fallbacks, 0);

    let (folder, mut loaded) = (
        tempfile::tempdir().unwrap(),
        BatchNorm::new(1, &mut init())?,
    );
    save_model(folder.path().join("layer"), &layer)?;
    load_model(folder.path().join("layer"), &mut loaded)?;
    assert_eq!(running(&loaded), [mean, variance]);
    Ok(())
}

#[test]
fn a_large_mean_does_not_spoil_the_variance() -> Result<()> {
    let (layer, scope) = (BatchNorm::new(2, &mut init())?, scope());
    let x = Array::from_fn([4, 2, 8, 8], |i| 10_000.0 + (i % 2) as f32)?;
    let y = layer.forward(&Tape::train(&scope).input(&x))?;
    assert!(y.value().iter()?.all(|y| (y.abs() - 1.0).abs() < 1e-4));
    Ok(())
}

#[test]
fn impossible_convolutions_name_their_numbers() -> Result<()> {
    use ErrorKind::{Argument, Shape};
    let scope = scope();
    let ones = |shape: &[usize]| Tape::eval(&scope).input(&Array::<f32>::ones(shape).unwrap());
    let (x, weight) = (&[1, 4, 5, 6][..], &[2, 4, 3, 3][..]);
    for (x, weight, options, kind, facts) in [
        (&[4, 5, 6][..], weight, PLAIN, Shape, ["[4, 5, 6]", "batch"]),
        (
            &[1, 4, 0, 6],
            weight,
            PLAIN.padding(2),
            Shape,
            ["[1, 4, 0, 6]", "no pixels"],
        ),
        (x, &[2, 4, 3][..], PLAIN, Shape, ["[2, 4, 3]", "outputs"]),
        (x, &[2, 3, 3, 3], PLAIN, Shape, ["4 channels", "needs 3"]),
        (x, weight, PLAIN.groups(2), Shape, ["4 channels", "needs 8"]),
        (
            x,
            weight,
            PLAIN.groups(4),
            Argument,
            ["2 output", "4 groups"],
        ),
        (
            x,
            weight,
            PLAIN.groups(0),
            Argument,
            ["4 input", "0 groups"],
        ),
        (x, &[2, 4, 6, 3], PLAIN, Shape, ["[6, 3]", "[5, 6]"]),
        (x, &[2, 4, 0, 3], PLAIN, Argument, ["kernel", "[0, 3]"]),
        (
            x,
            weight,
            PLAIN.stride([1, 0]),
            Argument,
            ["stride", "[1, 0]"],
        ),
        (
            x,
            weight,
            PLAIN.dilation(0),
            Argument,
            ["dilation", "[0, 0]"],
        ),
        (
            x,
            weight,
            PLAIN.dilation(3),
            Shape,
            ["dilation [3, 3]", "[5, 6]"],
        ),
        (
            x,
            weight,
            PLAIN.dilation(usize::MAX),
            Shape,
            ["dilation", "[5, 6]"],
        ),
        (
            x,
            weight,
            PLAIN.padding(usize::MAX),
            Argument,
            ["padding", "limit"],
        ),
    ] {
        assert_fails(
            ones(x).conv2d(&ones(weight), None, options),
            kind,
            &["conv2d", facts[0], facts[1]],
        );
    }
    assert_fails(
        ones(x).conv2d(&ones(weight), Some(&ones(&[3])), PLAIN),
        Shape,
        &["conv2d", "[3]", "2 outputs"],
    );
    for options in [
        PLAIN.padding(1 << 29),
        PLAIN.padding(1 << 29).stride(1 << 29),
    ] {
        let error = ones(x).conv2d(&ones(weight), None, options).unwrap_err();
        assert!(error.to_string().contains("conv2d"), "{error}");
    }
    assert_fails(
        Conv2d::new(3, 4, 3, PLAIN.groups(2), &mut init()),
        Argument,
        &["conv2d", "3 input", "2 groups"],
    );
    assert_eq!(
        ones(x).conv2d(&ones(weight), None, PLAIN)?.value().max()?,
        36.0
    );
    Ok(())
}

#[test]
fn impossible_pooling_and_normalisation_name_their_numbers() -> Result<()> {
    use ErrorKind::{Argument, Index, Shape};
    let (layer, scope) = (BatchNorm::new(3, &mut init())?, scope());
    let x = Tape::train(&scope).input(&Array::ones([1, 3, 4, 5])?);
    let window = PoolOptions::new(3);
    assert_fails(
        x.max_pool2d(0),
        Argument,
        &["max_pool2d", "kernel", "[0, 0]"],
    );
    assert_fails(x.max_pool2d(5), Shape, &["max_pool2d", "[5, 5]", "[4, 5]"]);
    assert_fails(
        x.avg_pool2d(window.stride(0)),
        Argument,
        &["avg_pool2d", "stride"],
    );
    assert_fails(
        x.avg_pool2d(window.padding(2)),
        Argument,
        &["[2, 2]", "[3, 3]"],
    );
    assert_fails(
        x.flatten(1)?.max_pool2d(2),
        Shape,
        &["max_pool2d", "[1, 60]"],
    );
    assert_fails(x.flatten(4), Index, &["flatten", "axis 4"]);

    assert_fails(
        layer.forward(&x.flatten(0)?),
        Shape,
        &["batch_norm", "[60]"],
    );
    assert_fails(
        layer.forward(&x.swap_axes(1, 2)?),
        Shape,
        &["batch_norm", "4 channels", "[3]"],
    );
    assert_fails(
        layer.forward(&x.avg_pool2d([4, 5])?),
        Shape,
        &["[1, 3, 1, 1]", "1 value"],
    );
    let layer = layer.eps(-1.0);
    assert_fails(layer.forward(&x), Argument, &["epsilon", "-1"]);
    let layer = layer.momentum(9.0);
    assert_fails(layer.forward(&x), Argument, &["momentum", "9"]);
    assert_eq!(layer.running_mean.value().to_vec()?, [0.0; 3]);
    Ok(())
}
