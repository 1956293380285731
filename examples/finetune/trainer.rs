//! One step of fine-tuning.

use ndspace::prelude::*;

use super::Gpt2;

/// Shows only what trains, so that a checkpoint of adapters holds no copy of the model.
pub struct Trainable(pub Gpt2);

impl Module for Trainable {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param)) {
        self.0.visit(at, &mut |name, param| {
            if param.is_trainable() {
                f(name, param);
            }
        });
    }

    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param)) {
        self.0.visit_mut(at, &mut |name, param| {
            if param.is_trainable() {
                f(name, param);
            }
        });
    }
}

pub struct Trainer {
    pub model: Trainable,
    pub adam: Adam,
    pub workspace: Workspace,
    dropout: f64,
}

impl Trainer {
    pub fn new(model: Trainable, adam: Adam, budget: Option<usize>, dropout: f64) -> Result<Self> {
        let config = budget.map_or(Config::planned(), |bytes| Config::planned().budget(bytes));
        let workspace = Workspace::named("finetune", &config)?;
        Ok(Self {
            model,
            adam,
            workspace,
            dropout,
        })
    }

    /// Trains on `rows` rows of `context + 1` ids, and gives the loss before the update.
    pub fn step(
        &mut self,
        rows: usize,
        context: usize,
        id: impl Fn(usize, usize) -> u32,
    ) -> Result<f32> {
        let (scope, seed) = (self.workspace.enter(), self.adam.steps());
        // Each weight is updated as soon as its gradient is complete, so there is no `Grads`.
        self.adam
            .backward_step(&mut self.model, &scope, |model, scope| {
                let from = |first| {
                    Array::from_fn_in(
                        [rows, context],
                        |i| id(i / context, first + i % context),
                        scope,
                    )
                };
                let tape = Tape::train(scope).seed(seed);
                model.0.loss(tape, [&from(0)?, &from(1)?], self.dropout)
            })
    }
}
