//! Optimisers and learning-rate schedules. Updates are in place.
//!
//! [`Optimizer::step`] takes the gradients of a whole backward pass. [`Adam::backward_step`] and
//! [`Sgd::backward_step`] update each parameter during that pass, and keep no gradients.

mod adam;
mod backward_step;
mod group;
mod moments;
mod schedule;
mod sgd;
mod slots;
mod state;

pub use adam::Adam;
pub use group::Group;
pub(crate) use group::SETTING_PREFIX as GROUP_PREFIX;
pub(crate) use moments::ArrayForm;
pub use moments::Moments;
use ndspace_array::bail;
pub use schedule::{Cosine, MultiStep, Schedule, WarmUp};
pub use sgd::Sgd;
pub(crate) use slots::SAME_MODULE;
pub use state::OptimizerState;

use crate::{Float, Result, autograd::Grads, nn::Module};

/// A rule that turns gradients into updates.
///
/// ```
/// # use ndspace::prelude::*;
/// use ndspace::nn::Name;
///
/// /// Moves each element by the learning rate, against its gradient.
/// struct SignDescent { lr: f64, steps: u64, workspace: Workspace }
///
/// impl Optimizer for SignDescent {
///     fn step(&mut self, model: &mut dyn Module, grads: &mut Grads) -> Result<()> {
///         let scope = self.workspace.enter();
///         let update = |param: &mut Param| {
///             let Some(grad) = grads.get(param) else { return Ok(()) };
///             let mut value = param.view_mut()?;
///             value -= grad.within(&scope).sign()? * self.lr as f32;
///             Ok(())
///         };
///         let mut result: Result<()> = Ok(());
///         model.visit_mut(Name::ROOT, &mut |_, param| {
///             if result.is_ok() { result = update(param) }
///         });
///         grads.clear();
///         self.steps += 1;
///         result
///     }
///     fn lr(&self) -> f64 { self.lr }
///     fn set_lr(&mut self, lr: f64) { self.lr = lr }
///     fn steps(&self) -> u64 { self.steps }
/// }
/// # let workspace = Workspace::new(&Config::learning())?;
/// # let mut weight = Param::new(Array::from_slice([2], &[3.0, -4.0])?);
/// # let mut grads = Grads::new(&weight)?;
/// # workspace.scoped(|s| Tape::train(s).param(&weight).square()?.sum()?.backward(&mut grads))?;
/// # SignDescent { lr: 1.0, steps: 0, workspace }.step(&mut weight, &mut grads)?;
/// # assert_eq!(weight.value().to_vec()?, [2.0, -3.0]);
/// # Ok::<(), Error>(())
/// ```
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
