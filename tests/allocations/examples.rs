//! The steps of the examples, from their own source.

#[allow(dead_code)]
#[path = "../../examples/gpt2/model.rs"]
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

use ndspace::prelude::*;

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

pub fn gpt2() -> Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("reference/fixtures/tiny-gpt2");
    let model = gpt2::Gpt2::load(&folder, &Device::cpu())?;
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
