use ndspace_array::raw::{self, SgdStep};

use super::{
    Group, Moments, Optimizer, OptimizerState,
    group::Rates,
    moments::{Averages, MomentFormat},
    slots::{Slot, Slots, UpdateRule, require},
};
use crate::{
    Array, Float, Result, Scope,
    autograd::{Grads, Param, Var},
    nn::Module,
};

/// The velocity under PyTorch's name, if there is one.
fn format(momentum: f64) -> MomentFormat {
    MomentFormat {
        names: if momentum > 0.0 {
            &["momentum_buffer"]
        } else {
            &[]
        },
        precision: Moments::Full,
    }
}

/// Stochastic gradient descent, with PyTorch's formula.
///
/// ```
/// # use ndspace::prelude::*;
/// # let mut model = Linear::new(4, 1, &mut Init::new(0, &Device::cpu()))?;
/// # let (x, y) = (Array::ones([8, 4])?, Array::ones([8, 1])?);
/// # let workspace = Workspace::new(&Config::learning())?;
/// let mut grads = Grads::new(&model)?;
/// let mut sgd = Sgd::with_momentum(&model, 0.01, 0.9)?.weight_decay(5e-4);
/// workspace.scoped(|scope| {
///     model.forward(&Tape::train(scope).input(&x))?.mse(&y)?.backward(&mut grads)
/// })?;
/// sgd.step(&mut model, &mut grads)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sgd<T: Float = f32> {
    settings: SgdStep,
    slots: Slots<T>,
}

impl<T: Float> Sgd<T> {
    /// Plain gradient descent for `model`.
    pub fn new(model: &(impl Module<T> + ?Sized), lr: f64) -> Result<Self> {
        Self::with_momentum(model, lr, 0.0)
    }

    /// Descent along a velocity that keeps `momentum` of itself per step.
    pub fn with_momentum(
        model: &(impl Module<T> + ?Sized),
        lr: f64,
        momentum: f64,
    ) -> Result<Self> {
        require("the learning rate", lr, f64::INFINITY)?;
        require("the momentum", momentum, 1.0)?;
        let settings = SgdStep {
            lr,
            momentum,
            weight_decay: 0.0,
        };
        Ok(Self {
            settings,
            slots: Slots::new(model, format(momentum))?,
        })
    }

    /// Adds `decay` times each parameter to its gradient.
    #[must_use]
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.settings.weight_decay = decay;
        self
    }

    /// Adds a parameter group, as [`Adam::group`](super::Adam::group) does.
    pub fn group(
        mut self,
        model: &(impl Module<T> + ?Sized),
        group: Group,
        matches: impl FnMut(&str, &Param<T>) -> bool,
    ) -> Result<Self> {
        self.slots.add_group(model, group, matches).map(|()| self)
    }

    /// Takes a whole step without a [`Grads`], as [`Adam::backward_step`](super::Adam::backward_step)
    /// does, and returns the loss.
    #[track_caller]
    pub fn backward_step<'w, M: Module<T> + ?Sized>(
        &mut self,
        model: &mut M,
        scope: &'w Scope,
        loss: impl for<'s> FnOnce(&'s M, &'s &'w Scope) -> Result<Var<'s, T>>,
    ) -> Result<T> {
        self.slots.backward_step(self.rule()?, model, scope, loss)
    }

    fn rule(&self) -> Result<(Rates, impl UpdateRule<T> + use<T>)> {
        let SgdStep {
            lr,
            momentum,
            weight_decay,
        } = self.settings;
        let rule = move |Rates { lr, weight_decay },
                         grad: &Array<'_, T>,
                         param: &mut Array<'static, T>,
                         slot: &mut Slot<T>| {
            let velocity = match &mut slot.averages {
                Averages::Full(moments) => moments.first_mut(),
                _ => None,
            };
            raw::sgd(
                &SgdStep {
                    lr,
                    momentum,
                    weight_decay,
                },
                grad,
                param,
                velocity,
            )
        };
        Ok((Rates::new(lr, weight_decay)?, rule))
    }
}

impl<T: Float> Optimizer<T> for Sgd<T> {
    fn step(&mut self, model: &mut dyn Module<T>, grads: &mut Grads<T>) -> Result<()> {
        self.slots.step(self.rule()?, model, grads)
    }

    fn lr(&self) -> f64 {
        self.settings.lr
    }

    fn set_lr(&mut self, lr: f64) {
        self.settings.lr = lr;
    }

    fn steps(&self) -> u64 {
        self.slots.steps
    }

    fn state(&self) -> Result<OptimizerState<T>> {
        let SgdStep {
            lr,
            momentum,
            weight_decay,
        } = self.settings;
        let settings = [
            ("lr", lr),
            ("momentum", momentum),
            ("weight_decay", weight_decay),
        ];
        self.slots.export(OptimizerState::new("sgd", &settings))
    }

    fn set_state(&mut self, state: OptimizerState<T>) -> Result<()> {
        let settings = SgdStep {
            lr: state.setting("sgd", "lr", f64::INFINITY)?,
            momentum: state.setting("sgd", "momentum", 1.0)?,
            weight_decay: state.setting("sgd", "weight_decay", f64::INFINITY)?,
        };
        self.slots.import(format(settings.momentum), &state)?;
        self.settings = settings;
        Ok(())
    }
}
