//! The training loop of a replica.

use ndspace::{files::Labelled, prelude::*};

/// Takes a step on each of `batches`, and gives the mean loss over all replicas.
pub fn train_epoch(
    replica: &Replica,
    batches: impl Iterator<Item = Result<Labelled>>,
    model: &mut Sequential,
    (grads, optimizer): (&mut Grads, &mut impl Optimizer),
    workspace: &Workspace,
) -> Result<f64> {
    let mut mean = Mean::default();
    for batch in batches {
        let (x, y) = batch?;
        workspace.scoped(|scope| {
            let loss = model
                .forward(&Tape::train(scope).input(&x))?
                .cross_entropy(&y)?;
            mean.add(loss.item()?, y.len());
            loss.backward(grads)
        })?;
        replica.average(model, grads, y.len())?;
        optimizer.step(model, grads)?;
    }
    replica.mean(&mean)
}
