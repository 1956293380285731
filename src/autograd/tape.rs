use super::{
    Var,
    draws::Draws,
    graph::{NodeRef, Producer, next_order},
};
use crate::{
    Array, Float, Rng, Scope,
    model::{Mode, Param},
};

/// The start of a forward pass: a scope, a mode and a seed for dropout.
///
/// An op's result belongs to the first of its inputs' tapes that trains, or else to the first.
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
    /// Copies of a tape share its count of draws, so each dropout gets its own mask.
    draws: Draws,
}

impl<'s> Tape<'s> {
    /// A pass that records how to train its parameters.
    pub fn train(scope: &'s Scope) -> Self {
        Self::new(scope, true)
    }

    /// A pass in which parameters are constants, dropout is off and running statistics stay fixed.
    #[doc(alias = "no_grad")]
    pub fn eval(scope: &'s Scope) -> Self {
        Self::new(scope, false)
    }

    #[inline]
    fn new(scope: &'s Scope, training: bool) -> Self {
        Self {
            scope,
            training,
            recording: training,
            replay: false,
            seed: None,
            draws: Draws::begin(scope, training),
        }
    }

    /// Sets the seed of dropout. Tapes with one seed draw the same masks, so give each pass its
    /// own, such as its number in the run, and a resumed run repeats.
    ///
    /// Without a seed, the masks follow the workspace's cycle count, and each tape of a cycle has
    /// its own.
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

    /// Whether a layer in `mode` acts as in training, in this pass.
    pub fn is_training_in(self, mode: Mode) -> bool {
        match mode {
            Mode::Follow => self.training,
            Mode::Eval => false,
            Mode::Train => true,
        }
    }

    /// Whether a [`Recompute`](crate::nn::Recompute) is running its layer for the second time. A
    /// layer that updates a [`State`](crate::nn::State) must then leave it alone.
    pub fn is_replay(self) -> bool {
        self.replay
    }

    /// A generator for one random op. The `n`th of a tape and its copies depends only on
    /// its seed and `n`.
    pub fn rng(self) -> Rng {
        self.draws.next(self.scope, self.seed)
    }

    /// Data that needs no gradient. Nothing is copied, and results go to the scope.
    pub fn input<T: Float>(self, x: &Array<'s, T>) -> Var<'s, T> {
        Var {
            value: x.within(self.scope),
            source: Producer::Constant,
            tape: self,
        }
    }

    /// Data whose gradient [`Var::gradients`] can give, in either mode. Any number of passes can
    /// start from it.
    #[doc(alias = "requires_grad")]
    pub fn watch<T: Float>(self, x: &Array<'s, T>) -> Var<'s, T> {
        Var {
            source: NodeRef::append(None, self.scope).map_or(Producer::Unrecorded, Producer::Node),
            ..self.input(x)
        }
    }

    /// A parameter, which gets a gradient if this is a training pass and it is not frozen.
    pub fn param<T: Float>(self, param: &'s Param<T>) -> Var<'s, T> {
        let source = if self.trains(param) {
            Producer::Param(param)
        } else {
            Producer::Constant
        };
        Var {
            value: param.within(self.scope, next_order),
            source,
            tape: self,
        }
    }

    /// The tape of a result that comes from this one and `other`.
    #[inline]
    pub(crate) fn or(self, other: Self) -> Self {
        if other.training && !self.training {
            other
        } else {
            self
        }
    }

    pub(super) fn draws(self) -> Draws {
        self.draws
    }

    pub(crate) fn trains<T: Float>(self, param: &Param<T>) -> bool {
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
