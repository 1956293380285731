use std::cell::Cell;

use super::{
    Backward, Forward, Param, Var,
    graph::{Rule, Source},
};
use crate::{Array, Float, Result, Rng, Scope};

thread_local!(static DRAWS: Cell<u64> = const { Cell::new(0) });

/// The start of a forward pass: a scope, a mode and a seed for dropout.
///
/// ```
/// # use ndspace::prelude::*;
/// # let model = Linear::new(4, 1, &mut Init::new(0, &Device::cpu()))?;
/// # let (x, y) = (Array::ones([8, 4])?, Array::ones([8, 1])?);
/// # let workspace = Workspace::new(&Config::learning())?;
/// let mut grads = Grads::new(&model)?;
/// workspace.scoped(|scope| {
///     model.forward(&Tape::train(scope).input(&x))?.mse(&y)?.backward(&mut grads)
/// })?;
/// let predictions = workspace.scoped(|scope| {
///     model.forward(&Tape::eval(scope).input(&x))?.value().detach()
/// })?;
/// assert_eq!(predictions.shape(), [8, 1]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Tape<'s> {
    scope: &'s Scope,
    training: bool,
    /// Whether parameters get gradients.
    recording: bool,
    replay: bool,
    seed: Option<u64>,
    /// The thread's count of draws when the tape began. Copies of a tape share the count, so each
    /// dropout gets its own mask.
    first_draw: u64,
}

impl<'s> Tape<'s> {
    /// A pass that records how to train its parameters.
    pub fn train(scope: &'s Scope) -> Self {
        Self {
            scope,
            training: true,
            recording: true,
            replay: false,
            seed: None,
            first_draw: DRAWS.get(),
        }
    }

    /// A pass in which parameters are constants, dropout is off and running statistics stay fixed.
    #[doc(alias = "no_grad")]
    pub fn eval(scope: &'s Scope) -> Self {
        Self {
            training: false,
            recording: false,
            ..Self::train(scope)
        }
    }

    /// Sets the seed of dropout. Give each step its own, such as the optimiser's step count, and a
    /// resumed run repeats. The default is the workspace's cycle count.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self {
            seed: Some(seed),
            ..self
        }
    }

    /// The scope that holds the pass.
    pub fn scope(self) -> &'s Scope {
        self.scope
    }

    /// Whether this is a [`train`](Self::train) pass.
    pub fn is_training(self) -> bool {
        self.training
    }

    /// Whether a [`Recompute`](crate::nn::Recompute) is running its layer for the second time. A
    /// layer that updates a [`State`](crate::nn::State) must then leave it alone.
    pub fn is_replay(self) -> bool {
        self.replay
    }

    /// A generator for one random op. The `n`th of a tape depends only on its seed and `n`.
    pub fn rng(self) -> Rng {
        let seed = self
            .seed
            .unwrap_or_else(|| self.scope.workspace().stats().cycles);
        Rng::stream(
            seed,
            DRAWS.replace(DRAWS.get() + 1).wrapping_sub(self.first_draw),
        )
    }

    /// Data that needs no gradient. Nothing is copied, and results go to the scope.
    pub fn input<T: Float>(self, x: &Array<'s, T>) -> Var<'s, T> {
        Var {
            value: x.within(self.scope),
            source: Source::Constant,
            tape: self,
        }
    }

    /// Data whose gradient [`Var::gradients`] can give, in either mode.
    #[doc(alias = "requires_grad")]
    pub fn watch<T: Float>(self, x: &Array<'s, T>) -> Var<'s, T> {
        struct Leaf;
        impl<T: Float> Rule<T> for Leaf {
            fn backward<'s>(&self, _: Array<'s, T>, _: &mut Backward<'_, 's, T>) -> Result<()> {
                Ok(())
            }
        }
        Forward::new(self, true).finish(Leaf, x.within(self.scope), [])
    }

    /// A parameter, which gets a gradient if this is a training pass and it is not frozen.
    pub fn param<T: Float>(self, param: &'s Param<T>) -> Var<'s, T> {
        let source = if self.trains(param) {
            Source::Param(param)
        } else {
            Source::Constant
        };
        Var {
            source,
            ..self.input(param.value())
        }
    }

    pub(super) fn trains<T: Float>(self, param: &Param<T>) -> bool {
        self.recording && param.is_trainable()
    }

    pub(super) fn unrecorded(self) -> Self {
        Self {
            recording: false,
            ..self
        }
    }

    pub(super) fn replaying(self) -> Self {
        Self {
            replay: true,
            ..self
        }
    }
}

/// A point in the thread's sequence of random ops.
#[derive(Clone, Copy)]
pub(super) struct Draws(u64);

impl Draws {
    pub(super) fn now() -> Self {
        Self(DRAWS.get())
    }

    /// Repeats the draws from this point on, until the result is dropped.
    pub(super) fn rewind(self) -> impl Drop {
        struct Resume(u64);
        impl Drop for Resume {
            fn drop(&mut self) {
                DRAWS.set(self.0);
            }
        }
        Resume(DRAWS.replace(self.0))
    }
}
