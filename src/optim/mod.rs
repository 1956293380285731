//! Optimisers and learning-rate schedules. Updates are in place and need no scope.

mod adam;
mod schedule;
mod sgd;
mod slots;
mod state;

pub use adam::Adam;
use ndspace_array::bail;
pub use schedule::{Cosine, MultiStep, Schedule, WarmUp};
pub use sgd::Sgd;
pub use state::OptimizerState;

use crate::{Float, Result, autograd::Grads, nn::Module};

/// A rule that turns gradients into updates.
pub trait Optimizer<T: Float = f32> {
    /// Updates each trainable parameter that has a gradient, then empties `grads`.
    ///
    /// It is an error if there is none, or if the optimiser was made for another model. The model
    /// is then unchanged.
    fn step(&mut self, model: &mut dyn Module<T>, grads: &mut Grads<T>) -> Result<()>;

    /// The learning rate.
    fn lr(&self) -> f64;

    /// Sets the learning rate for the steps to come.
    fn set_lr(&mut self, lr: f64);

    /// How many steps were taken.
    fn steps(&self) -> u64;

    /// What a [`Checkpoint`](crate::checkpoint::Checkpoint) saves. By default it is an error.
    fn state(&self) -> Result<OptimizerState<T>> {
        bail!(
            Argument,
            "this optimiser cannot be saved; implement `Optimizer::state`"
        )
    }

    /// Goes on from `state`, settings included. After an error the optimiser is unchanged.
    fn set_state(&mut self, _state: OptimizerState<T>) -> Result<()> {
        bail!(
            Argument,
            "this optimiser cannot be restored; implement `Optimizer::set_state`"
        )
    }
}
