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
