//! A layer's mode overrides its tape's.

use ndspace::prelude::*;

use crate::scope;

#[test]
fn a_batch_norm_keeps_its_statistics_only_as_its_mode_says() -> Result<()> {
    let (scope, x) = (scope(), Array::from_slice([2, 1], &[1.0f32, 5.0])?);
    let (train, eval) = (Tape::train(&scope), Tape::eval(&scope));
    for (mode, tape, uses_the_batch) in [
        (Mode::Follow, train, true),
        (Mode::Follow, eval, false),
        (Mode::Eval, train, false),
        (Mode::Train, eval, true),
    ] {
        let mut norm = BatchNorm::new(1, &mut Init::new(0, &Device::cpu()))?
            .momentum(1.0)
            .eps(0.0);
        norm.freeze();
        norm.set_mode(mode);
        let y = norm.forward(&tape.input(&x))?.value().to_vec()?;
        let want = match uses_the_batch {
            true => (vec![-1.0, 1.0], 3.0),
            false => (vec![1.0, 5.0], 0.0),
        };
        assert_eq!((y, norm.running_mean.value().item()?), want, "{mode:?}");
    }
    Ok(())
}

#[test]
fn a_layer_in_eval_mode_still_trains_and_passes_gradients_on() -> Result<()> {
    let mut norm = BatchNorm::new(1, &mut Init::new(0, &Device::cpu()))?;
    norm.running_var.update(|variance| variance.assign(4.0))?;
    norm.set_mode(Mode::Eval);
    let (mut grads, scope) = (Grads::new(&norm)?, scope());
    // One value would be refused if the batch gave the statistics.
    let x = Tape::train(&scope).watch(&Array::full([1, 1], 6.0)?);
    let [dx] = norm.forward(&x)?.sum()?.backward_with(&mut grads, [&x])?;
    assert!((dx.item()? - 0.5).abs() < 1e-5);
    assert!((grads.get(&norm.weight).unwrap().item()? - 3.0).abs() < 1e-4);
    Ok(())
}

#[test]
fn dropout_follows_its_mode() -> Result<()> {
    let (scope, ones) = (scope(), Array::<f32>::ones([100])?);
    for (mode, tape, drops) in [
        (Mode::Follow, Tape::train(&scope), true),
        (Mode::Eval, Tape::train(&scope), false),
        (Mode::Train, Tape::eval(&scope), true),
    ] {
        let mut dropout = Dropout::new(0.5);
        dropout.set_mode(mode);
        let y = dropout.forward(&tape.input(&ones))?;
        assert_eq!(y.value().min()? == 0.0, drops, "{mode:?}");
    }
    Ok(())
}

#[test]
fn a_mode_reaches_every_layer_of_a_part_and_no_other() -> Result<()> {
    struct Net {
        backbone: Vec<Recompute<Sequential>>,
        head: Option<BatchNorm>,
        own: Mode,
    }
    module!(Net { backbone, head as "top", own });

    let init = &mut Init::new(0, &Device::cpu());
    let block = Sequential::new().then(BatchNorm::new(2, init)?).then(Relu);
    let mut net = Net {
        backbone: vec![Recompute(block.then(Dropout::new(0.1)))],
        head: Some(BatchNorm::new(2, init)?),
        own: Mode::Train,
    };
    net.backbone.set_mode(Mode::Eval);
    let mut seen = Vec::new();
    net.visit_mode(Name::ROOT, &mut |name, mode| {
        seen.push(format!("{name} {mode:?}"))
    });
    let want = [
        "backbone.0.0.mode Eval",
        "backbone.0.2.mode Eval",
        "top.mode Follow",
        "own Train",
    ];
    assert_eq!(seen, want);
    Ok(())
}
