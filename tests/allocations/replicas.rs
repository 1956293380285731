//! The steps of a replica. `tests/mpi` runs them too.

use ndspace::prelude::*;

use crate::{counter::allocations, epoch::train_epoch};

/// Asserts that no replica in this process allocates after three epochs. The model spans several
/// buckets, and the last batch leaves all but rank 0 without a row.
pub fn steady(replica: &Replica) -> Result<()> {
    let (device, rng) = (&Device::cpu(), &mut Rng::seed(0));
    let data = (Array::rand([21, 600], rng)?, Array::<u32>::zeros([21])?);
    let mut loader = Loader::new(data, 10, device)?.shuffle(0).shard(replica)?;
    let init = &mut Init::new(0, device);
    let mut model = Sequential::new()
        .then(Linear::new(600, 500, init)?)
        .then(Relu)
        .then(Linear::new(500, 10, init)?);
    replica.broadcast(&mut model)?;
    let (mut grads, mut adam) = (Grads::new(&model)?, Adam::new(&model, 1e-3)?);
    let workspace = Workspace::new(&Config::planned())?;
    let mut before = 0;
    for epoch in 0..5 {
        if epoch == 3 {
            before = allocations();
        }
        let update = (&mut grads, &mut adam);
        train_epoch(replica, loader.epoch(epoch), &mut model, update, &workspace)?;
    }
    let made = allocations() - before;
    assert_eq!(replica.sum([made as f64])?, [0.0]);
    Ok(())
}
