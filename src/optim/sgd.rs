use ndspace_array::raw::{self, SgdStep};

use super::{
    Optimizer, OptimizerState,
    slots::{Slots, require},
};
use crate::{Float, Result, autograd::Grads, nn::Module};

/// PyTorch's name for the velocity, if there is one.
fn moments(momentum: f64) -> &'static [&'static str] {
    if momentum > 0.0 {
        &["momentum_buffer"]
    } else {
        &[]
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
            slots: Slots::new(model, moments(momentum).len())?,
        })
    }

    /// Adds `decay` times each parameter to its gradient.
    #[must_use]
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.settings.weight_decay = decay;
        self
    }
}

impl<T: Float> Optimizer<T> for Sgd<T> {
    fn step(&mut self, model: &mut dyn Module<T>, grads: &mut Grads<T>) -> Result<()> {
        let settings = &self.settings;
        require("the weight decay", settings.weight_decay, f64::INFINITY)?;
        self.slots
            .step(settings.lr, model, grads, |grad, param, slot| {
                raw::sgd(settings, grad, param, slot.moments.first_mut())
            })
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
        Ok(self
            .slots
            .export(moments(momentum), OptimizerState::new("sgd", &settings)))
    }

    fn set_state(&mut self, state: OptimizerState<T>) -> Result<()> {
        let settings = SgdStep {
            lr: state.setting("sgd", "lr", f64::INFINITY)?,
            momentum: state.setting("sgd", "momentum", 1.0)?,
            weight_decay: state.setting("sgd", "weight_decay", f64::INFINITY)?,
        };
        self.slots.import(moments(settings.momentum), state)?;
        self.settings = settings;
        Ok(())
    }
}
