//! Data-parallel training: several replicas of a model, each on its share of every batch.
//!
//! [`threads`] runs the replicas in this process, and [`mpi`] as the ranks of an MPI job. Both take
//! the same closure. Four lines make a loop parallel, and a steady step still allocates nothing.
//!
//! ```
//! use ndspace::prelude::*;
//!
//! let x = Array::randn([100, 4], &mut Rng::seed(0))?;
//! let data = (x.clone(), x.sum_axis(1)?.reshape([100, 1])?);
//! let models = parallel::threads(3, |replica| {
//!     let device = replica.device("cpu")?; // 1
//!     let mut model = Linear::new(4, 1, &mut Init::new(0, &device))?;
//!     replica.broadcast(&mut model)?; // 2
//!     let mut loader = Loader::new(data.clone(), 32, &device)?.shuffle(0).shard(replica)?; // 3
//!     let (mut grads, mut sgd) = (Grads::new(&model)?, Sgd::new(&model, 0.1)?);
//!     let workspace = Workspace::new(&Config::learning().on(&device))?;
//!     for batch in loader.epoch(0) {
//!         let (x, y) = batch?;
//!         workspace.scoped(|scope| {
//!             model.forward(&Tape::train(scope).input(&x))?.mse(&y)?.backward(&mut grads)
//!         })?;
//!         replica.average(&model, &mut grads, y.len())?; // 4
//!         sgd.step(&mut model, &mut grads)?;
//!     }
//!     Ok(model)
//! })?;
//! assert_eq!(models[0].weight.value().to_vec()?, models[2].weight.value().to_vec()?);
//! # Ok::<(), Error>(())
//! ```

mod bucket;
mod handshake;
mod launch;
mod link;
mod payload;
mod replica;

use std::ops::Range;

pub use launch::{mpi, threads};
pub use replica::Replica;

/// The part of `0..len` that falls to `rank`. The first ranks take the remainder, one each.
pub(crate) fn share(len: usize, rank: usize, count: usize) -> Range<usize> {
    let start = |rank: usize| len / count * rank + rank.min(len % count);
    start(rank)..start(rank + 1)
}
