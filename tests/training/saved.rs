//! The graph keeps only what the backward pass reads, and chains keep no temporaries.

use ndspace::prelude::*;

const SHAPE: [usize; 4] = [4, 8, 16, 16];
const BYTES: usize = 4 * 8 * 16 * 16 * 4;

/// How many activations are alive after 16 applications of `layer` to a watched input.
fn alive(layer: impl for<'s> Fn(Var<'s>) -> Result<Var<'s>>) -> Result<f64> {
    let scope = crate::scope();
    let x = Tape::eval(&scope).watch(&Array::randn(SHAPE, &mut Rng::seed(0))?);
    let y = (0..16).try_fold(x.clone(), |x, _| layer(x))?;
    let alive = scope.workspace().stats().live_bytes as f64 / BYTES as f64;
    assert_eq!(y.sum()?.gradients([&x])?[0].shape(), SHAPE);
    Ok(alive)
}

#[test]
fn frozen_layers_and_constants_keep_no_input() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let linear: &Linear = Box::leak(Box::new(Linear::new(16, 16, init)?));
    let conv: &Conv2d = Box::leak(Box::new(Conv2d::new(8, 8, 1, ConvOptions::new(), init)?));
    let norm: &BatchNorm = Box::leak(Box::new(BatchNorm::new(8, init)?));
    let matrix = Array::full([16, 16], 0.1)?;
    let counts = [
        alive(|x| linear.forward(&x))?,
        alive(|x| conv.forward(&x))?,
        alive(|x| norm.forward(&x))?,
        alive(|x| x.mul(&matrix))?,
        alive(|x| x.div(&matrix))?,
        alive(|x| x.matmul(&x.tape().input(&matrix)))?,
        alive(|x| x.tape().input(&matrix).matmul(&x))?,
        alive(|x| x.negative()?.floor())?,
    ];
    assert!(counts.iter().all(|&count| count < 1.1), "{counts:?}");
    Ok(())
}

#[test]
fn a_pass_for_inputs_alone_skips_what_was_saved_for_parameters() -> Result<()> {
    let init = &mut Init::new(0, &Device::cpu());
    let (linear, gain) = (Linear::new(2, 2, init)?, init.full([2], 3.0)?);
    let scope = crate::scope();
    let slope = |tape: Tape<'_>| {
        let x = tape.watch(&Array::ones([1, 2])?);
        let y = linear.forward(&(&x * tape.param(&gain)))? / tape.param(&gain);
        y.sum()?.gradients([&x])?[0].to_vec()
    };
    assert_eq!(slope(Tape::train(&scope))?, slope(Tape::eval(&scope))?);
    Ok(())
}

#[test]
fn a_consuming_chain_works_in_one_buffer() -> Result<()> {
    let want = Array::full(SHAPE, 0.5f32)?
        .exp()?
        .sqrt()?
        .mul(2.0)?
        .ln()?
        .tanh()?;
    let scope = crate::scope();
    let x = Array::full_in(SHAPE, 0.5f32, &scope)?;
    assert_eq!(
        (x.into_exp()?.into_sqrt()? * 2.0).into_ln()?.into_tanh()?,
        want
    );
    let x = Tape::eval(&scope).input(&Array::full_in(SHAPE, 0.5f32, &scope)?);
    let y = (x.into_exp()?.into_sqrt()? * 2.0)
        .into_ln()?
        .through(&Tanh)?;
    assert_eq!(*y.value(), want);
    assert_eq!(scope.workspace().stats().peak_live_bytes, BYTES);
    Ok(())
}

#[test]
fn working_in_place_changes_no_gradient_and_no_shared_value() -> Result<()> {
    let (scope, values) = (crate::scope(), Array::randn([64], &mut Rng::seed(0))?);
    let x = Tape::eval(&scope).watch(&values);
    let kept = x.mul(2.0)?;
    let borrowing = kept.tanh()?.exp()?.add(&kept)?.gelu()?.sub(1.0)?.square()?;
    let (want, [want_slope]) = (
        borrowing.value().to_vec()?,
        borrowing.sum()?.gradients([&x])?,
    );
    let kept = x.mul(2.0f32)?;
    let consuming =
        ((kept.clone().into_tanh()?.into_exp()? + &kept).into_gelu()? - 1.0).into_square()?;
    assert_eq!(
        (consuming.value().to_vec()?, kept.value()),
        (want, &(&values * 2.0))
    );
    assert_eq!(consuming.sum()?.gradients([&x])?, [want_slope]);
    Ok(())
}

#[test]
fn signs_and_comparisons_are_kept_as_bits() -> Result<()> {
    // The bits an element that each of 16 layers keeps beside the last result.
    let bits = |alive: f64| ((alive - 1.0) * 2.0).round();
    let counts = [
        alive(|x| x.relu())?,
        alive(|x| x.into_relu())?,
        alive(|x| x.clamp(-1.0, 1.0))?,
        alive(|x| x.maximum(0.5))?,
        alive(|x| x.sub(x.max_axis(..)?))?,
    ];
    assert_eq!(counts.map(bits), [1.0, 1.0, 1.0, 3.0, 1.0]);
    Ok(())
}

#[test]
fn masks_of_bits_change_no_value_and_no_gradient() -> Result<()> {
    type Function = for<'s> fn(Var<'s>) -> Result<Var<'s>>;
    let functions: [Function; 8] = [
        |x| x.relu(),
        |x| x.mul(1.0)?.into_relu(),
        |x| x.slice_step(1, .., -1)?.relu(),
        |x| x.clamp(0.0, 1.0),
        |x| x.maximum(1.0),
        |x| x.minimum(x.slice_step(1, .., -1)?),
        |x| x.max_axis(1)?.insert_axis(1),
        |x| x.min_axis(1)?.insert_axis(1),
    ];
    let awkward = [
        0.0,
        -0.0,
        1.0,
        -2.0,
        0.5,
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::NAN,
    ];
    let values = |step| Array::from_fn([61, 45], |i| awkward[i * i / step % (6 + i / 45 % 3)]);
    let (x, weights, scope) = (values(7)?, values(11)?, crate::scope());
    for (n, function) in functions.into_iter().enumerate() {
        let outcome = |rows: std::ops::Range<usize>| -> Result<[Vec<u32>; 2]> {
            let x = Tape::eval(&scope).watch(&x.slice(0, rows.clone())?);
            let y = function(x.clone())?;
            let [dx] = y.mul(weights.slice(0, rows)?)?.sum()?.gradients([&x])?;
            let bits = |x: &Array| Ok::<_, Error>(x.iter()?.map(f32::to_bits).collect());
            Ok([bits(y.value())?, bits(&dx)?])
        };
        // Each part is too small for bits.
        let ([y, dx], [y_rest, dx_rest]) = (outcome(0..30)?, outcome(30..61)?);
        assert!(
            outcome(0..61)? == [[y, y_rest].concat(), [dx, dx_rest].concat()],
            "function {n}"
        );
    }
    Ok(())
}

#[test]
fn max_pooling_keeps_a_byte_for_each_result() -> Result<()> {
    let kept = alive(|x| x.max_pool2d(PoolOptions::new(3).stride(1).padding(1)))?;
    assert_eq!(kept, 1.0 + 16.0 / 4.0);
    Ok(())
}

/// The model and the batch of `train --model cnn` on images of 28 by 28.
#[test]
fn a_step_of_the_small_cnn_fits_in_five_and_a_half_mebibytes() -> Result<()> {
    let (init, padded) = (
        &mut Init::new(0, &Device::cpu()),
        ConvOptions::new().padding(1),
    );
    let mut model = Sequential::new();
    for (inputs, outputs) in [(1, 16), (16, 32)] {
        let conv = Conv2d::new(inputs, outputs, 3, padded, init)?;
        model = model.then(conv).then(Relu).then(MaxPool2d::new(2));
    }
    let model = (model
        .then(Flatten)
        .then(Linear::new(32 * 7 * 7, 128, init)?))
    .then(Relu)
    .then(Linear::new(128, 10, init)?);
    let (mut grads, workspace) = (Grads::new(&model)?, Workspace::new(&Config::planned())?);
    for _ in 0..3 {
        workspace.scoped(|scope| {
            let images = Array::full_in([64, 1, 28, 28], 0.5, scope)?;
            let logits = model.forward(&Tape::train(scope).input(&images))?;
            logits
                .cross_entropy(&Array::zeros_in([64], scope)?)?
                .backward(&mut grads)
        })?;
    }
    let stats = workspace.stats();
    assert!(
        (stats.peak_live_bytes..=11 << 19).contains(&stats.capacity),
        "{stats:?}"
    );
    Ok(())
}
