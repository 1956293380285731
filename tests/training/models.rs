//! Whole models: copying, blending, tuples and printing. Also constants beside a `Var`.

use ndspace::{
    data::EpochSeed,
    nn::{blend_model, copy_model},
    prelude::*,
};

use crate::{assert_fails, scope};

/// It has more arrays than are blended at a time, and its state follows the seed too.
fn model(seed: u64) -> Result<(Vec<Linear>, BatchNorm)> {
    let init = &mut Init::new(seed, &Device::cpu());
    let norm = BatchNorm::new(2, init)?;
    norm.running_mean.update(|mean| mean.assign(seed as f32))?;
    Ok((
        (0..20)
            .map(|_| Linear::new(2, 2, init))
            .collect::<Result<_>>()?,
        norm,
    ))
}

fn values(model: &impl Module) -> Vec<f32> {
    let mut all = Vec::new();
    model.visit(Name::ROOT, &mut |_, param| {
        all.extend(param.value().iter().unwrap())
    });
    model.visit_state(Name::ROOT, &mut |_, state| {
        all.extend(state.value().iter().unwrap())
    });
    all
}

#[test]
fn blending_moves_parameters_and_state() -> Result<()> {
    let (mut target, mut source) = (model(1)?, model(2)?);
    target.freeze();
    let (old, new) = (values(&target), values(&source));
    blend_model(&mut target, &source, 0.25)?;
    for ((got, old), new) in values(&target).into_iter().zip(old).zip(&new) {
        assert!((got - (0.75 * old + 0.25 * new)).abs() < 1e-6);
    }
    assert_eq!(target.1.running_mean.value().to_vec()?, [1.25; 2]);
    target.0[0].weight.assign(f32::INFINITY)?;
    copy_model(&mut target, &source)?;
    source.0[0].weight.assign(0.0)?;
    assert_eq!(values(&target), new);
    assert!(!target.0[0].weight.is_trainable());

    source.freeze_as(DType::BF16)?;
    target.0[1].freeze_as(DType::BF16)?;
    target.0[2].weight.assign(3.0)?;
    target.0[2].freeze_as(DType::BF16)?;
    copy_model(&mut target, &source)?;
    assert_eq!(values(&target), values(&source));
    assert_eq!(
        [0, 2].map(|i| target.0[i].weight.dtype()),
        [DType::F32, DType::BF16]
    );
    Ok(())
}

#[test]
fn a_tied_parameter_is_blended_once() -> Result<()> {
    struct Tied(Param);
    impl Module for Tied {
        fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param)) {
            (0..40).for_each(|i| f(at.index(i), &self.0));
        }
        fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param)) {
            (0..40).for_each(|i| f(at.index(i), &mut self.0));
        }
    }
    let mut target = Tied(Param::new(Array::zeros([])?));
    blend_model(&mut target, &Tied(Param::new(Array::ones([])?)), 0.5)?;
    assert_eq!(target.0.value().item()?, 0.5);
    Ok(())
}

#[test]
fn models_that_differ_are_left_alone() -> Result<()> {
    let (mut target, mut source) = (model(1)?, model(2)?);
    for share in [-0.1, 1.5, f64::NAN] {
        assert_fails(
            blend_model(&mut target, &source, share),
            ErrorKind::Argument,
            &["share"],
        );
    }
    source.0[19].weight = Param::new(Array::zeros([1, 2])?);
    let facts = ["copy_model", "`0.19.weight`", "[2, 2]", "[1, 2]"];
    assert_fails(copy_model(&mut target, &source), ErrorKind::Shape, &facts);
    let shorter = copy_model(&mut target.0, &model(2)?.0[..19].to_vec());
    assert_fails(shorter, ErrorKind::Shape, &["`19.weight`", "nothing more"]);
    assert_eq!(values(&target), values(&model(1)?));
    Ok(())
}

#[test]
fn a_sequential_prints_its_layers() -> Result<()> {
    let init = &mut Init::blank(&Device::cpu());
    let inner = Sequential::new()
        .then(Lambda::new(|x| x.abs()))
        .then(Recompute(RmsNorm::new(3, init)?));
    let model = Sequential::new()
        .then(Linear::new(2, 3, init)?)
        .then(inner)
        .then(Relu);
    let want = "Sequential(
  0: Linear(weight: [3, 2], bias: [3])
  1: Sequential(
    0: Lambda
    1: Recompute<RmsNorm>(weight: [3])
  )
  2: Relu
)";
    assert_eq!([format!("{model}"), format!("{model:?}")], [want; 2]);
    Ok(())
}

#[test]
fn arrays_and_numbers_are_constants() -> Result<()> {
    let (scope, array) = (scope(), Array::from_slice([2], &[6.0f32, 1.0])?);
    let x = Tape::eval(&scope).watch(&Array::from_slice([2], &[2.0, 4.0])?);
    let y = (&array * &x) + (array.clone() - x.clone()) + (&array / &x) + (&array + x.clone());
    assert_eq!(y.value().to_vec()?, [27.0, 6.25]);
    assert_eq!(y.sum()?.gradients([&x])?[0].to_vec()?, [4.5, 0.9375]);
    assert_eq!(x.greater(2.0)?.to_vec()?, [false, true]);
    assert_eq!(x.less(&array)?.to_vec()?, [true, false]);
    assert_eq!(x.equal(&x)?.to_vec()?, [true; 2]);
    Ok(())
}

#[test]
fn a_row_draws_the_same_in_any_batch_and_after_a_resume() -> Result<()> {
    struct Draws;
    impl Dataset for Draws {
        type Batch = Vec<u64>;
        fn rows(&self) -> Result<usize> {
            Ok(12)
        }
        fn gather(&self, _: &[usize], _: &Scope) -> Result<Vec<u64>> {
            panic!("the seed was lost");
        }
        fn gather_seeded(&self, rows: &[usize], seed: EpochSeed, _: &Scope) -> Result<Vec<u64>> {
            Ok(rows.iter().map(|&row| seed.rng(row).next_u64()).collect())
        }
    }
    let draws = |seed, epoch, [batch, workers, skipped]: [usize; 3]| {
        let loader = Loader::new((Draws, Draws), batch, &Device::cpu()).unwrap();
        let mut loader = loader.shuffle(seed).workers(workers);
        let batches = loader.epoch(epoch).skip(skipped).map(Result::unwrap);
        let batches = batches.inspect(|(image, mask)| assert_eq!(image, mask));
        batches.flat_map(|(image, _)| image).collect::<Vec<_>>()
    };
    let whole = draws(7, 3, [4, 0, 0]);
    assert_eq!(draws(7, 3, [5, 2, 1]), whole[5..]);
    let mut all = [whole, draws(7, 4, [4, 0, 0]), draws(8, 3, [4, 0, 0])].concat();
    all.sort_unstable();
    all.dedup();
    assert_eq!(all.len(), 36);
    Ok(())
}
