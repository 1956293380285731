//! The steps of the examples, from their own source.

#[path = "../../examples/finetune/trainer.rs"]
mod finetune;
#[allow(dead_code)]
#[path = "../../examples/gpt2/model/mod.rs"]
mod gpt2;
#[path = "../../examples/char_model/learner.rs"]
mod learner;
#[path = "../../examples/char_model/lstm.rs"]
mod lstm;
#[path = "../../examples/solver/poisson.rs"]
mod poisson;
#[path = "../../examples/char_model/transformer.rs"]
mod transformer;

use std::path::Path;

use gpt2::{Gpt2, adapters::Lora, settings::Settings};
use ndspace::{DType, optim::Moments, prelude::*};

use crate::{assert_steady, counter::allocations};

pub fn char_model() -> Result<()> {
    for kind in [learner::Kind::Lstm, learner::Kind::Transformer] {
        let text = (0..1000).map(|i| i % 7).collect();
        let mut learner = learner::Learner::new(kind, text, 7, 8, 0, &Device::cpu())?;
        assert_steady(|| {
            learner
                .train(1e-3)
                .and_then(|_| learner.sample(1.0))
                .map(drop)
        })?;
        assert_eq!(learner.workspace.stats().heap_fallbacks, 0);
    }
    Ok(())
}

pub fn finetune() -> Result<()> {
    // The embedding's gradient is too large for the budget, as a real model's is.
    let settings = Settings {
        vocabulary: 2500,
        context: 16,
        width: 128,
        inner: 512,
        blocks: 4,
        heads: 2,
        eps: 1e-5,
        end_of_text: None,
    };
    for (moments, rank) in [
        (Moments::Full, None),
        (Moments::EightBit, None),
        (Moments::Full, Some(4)),
    ] {
        let init = &mut Init::new(0, &Device::cpu());
        let mut model = Gpt2::new(settings, init)?;
        if let Some(rank) = rank {
            model.freeze_as(DType::BF16)?;
            model.add_adapters(
                &Lora {
                    base: "".into(),
                    rank,
                    alpha: 1.0,
                },
                init,
            )?;
        }
        let model = finetune::Trainable(model);
        let adam = Adam::with_moments(&model, 1e-3, moments)?;
        let mut trainer = finetune::Trainer::new(model, adam, Some(1800 << 10), 0.1)?;
        assert_steady(|| trainer.step(4, 16, |row, at| (row + at) as u32).map(drop))?;
        assert!(trainer.workspace.stats().recomputed_bytes > 0);
    }
    Ok(())
}

pub fn gpt2() -> Result<()> {
    [DType::F32, DType::BF16].into_iter().try_for_each(decode)
}

fn decode(dtype: DType) -> Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("reference/fixtures/tiny-gpt2");
    let model = Gpt2::load(&folder, dtype, &Device::cpu())?;
    let outer = Workspace::new(&Config::learning())?.enter();
    let (mut cache, per_token) = (
        model.cache(1, 80, &outer)?,
        Workspace::new(&Config::learning().overallocate(1.0))?,
    );
    let mut token = || {
        per_token
            .scoped(|scope| model.next_token(&[1], &mut cache, scope))
            .map(drop)
    };
    (0..2).try_for_each(|_| token())?;
    let before = allocations();
    (2..80).try_for_each(|_| token())?;
    assert_eq!(allocations() - before, 0);
    Ok(())
}

pub fn solver() -> Result<()> {
    let mut solver = poisson::ConjugateGradients::new(&Array::ones([12, 12])?)?;
    let (workspace, start) = (Workspace::new(&Config::learning())?, solver.residual_norm());
    assert_steady(|| workspace.scoped(|scope| solver.iterate(scope)))?;
    assert!(solver.residual_norm() < start / 2.0 && solver.solution.min()? > 0.0);
    Ok(())
}
