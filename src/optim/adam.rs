use ndspace_array::raw::{self, AdamStep};

use super::{
    Optimizer, OptimizerState,
    slots::{Slots, require},
};
use crate::{Float, Result, autograd::Grads, nn::Module};

/// PyTorch's names for the first and the second moment.
const MOMENTS: [&str; 2] = ["exp_avg", "exp_avg_sq"];

/// Adam, with PyTorch's formula and defaults. With [`weight_decay`](Self::weight_decay) it is AdamW.
///
/// Moments that would become denormal are set to zero, so a long run does not slow down. A setting
/// out of its range is an error at the next step.
///
/// ```
/// # use ndspace::prelude::*;
/// # let mut model = Linear::new(4, 1, &mut Init::new(0, &Device::cpu()))?;
/// # let (x, y) = (Array::ones([8, 4])?, Array::ones([8, 1])?);
/// # let workspace = Workspace::new(&Config::learning())?;
/// let mut grads = Grads::new(&model)?;
/// let mut adam = Adam::new(&model, 1e-3)?.betas(0.9, 0.95).weight_decay(0.1);
/// workspace.scoped(|scope| {
///     model.forward(&Tape::train(scope).input(&x))?.mse(&y)?.backward(&mut grads)
/// })?;
/// adam.step(&mut model, &mut grads)?;
/// assert_eq!(adam.steps(), 1);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "AdamW")]
#[derive(Clone, Debug)]
pub struct Adam<T: Float = f32> {
    settings: AdamStep,
    slots: Slots<T>,
}

impl<T: Float> Adam<T> {
    /// An optimiser for `model`, with betas 0.9 and 0.999, epsilon 1e-8 and no weight decay.
    pub fn new(model: &(impl Module<T> + ?Sized), lr: f64) -> Result<Self> {
        require("the learning rate", lr, f64::INFINITY)?;
        let settings = AdamStep {
            lr,
            beta1: 0.9,
            beta2: 0.999,
            eps: 1e-8,
            weight_decay: 0.0,
            step: 0,
        };
        Ok(Self {
            settings,
            slots: Slots::new(model, MOMENTS.len())?,
        })
    }

    /// Sets how slowly the first and second moments decay.
    #[must_use]
    pub fn betas(mut self, beta1: f64, beta2: f64) -> Self {
        (self.settings.beta1, self.settings.beta2) = (beta1, beta2);
        self
    }

    /// Sets what is added to the denominator.
    #[must_use]
    pub fn eps(mut self, eps: f64) -> Self {
        self.settings.eps = eps;
        self
    }

    /// Shrinks each parameter by `lr * decay` per step, apart from its gradient, as AdamW does.
    #[must_use]
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.settings.weight_decay = decay;
        self
    }
}

impl<T: Float> Optimizer<T> for Adam<T> {
    fn step(&mut self, model: &mut dyn Module<T>, grads: &mut Grads<T>) -> Result<()> {
        let settings = self.settings;
        require("Adam's beta1", settings.beta1, 1.0)?;
        require("Adam's beta2", settings.beta2, 1.0)?;
        require("Adam's epsilon", settings.eps, f64::INFINITY)?;
        require("the weight decay", settings.weight_decay, f64::INFINITY)?;
        self.slots
            .step(settings.lr, model, grads, |grad, param, slot| {
                let [m, v] = &mut slot.moments[..] else {
                    unreachable!("Adam has two moments")
                };
                raw::adam(
                    &AdamStep {
                        step: slot.steps,
                        ..settings
                    },
                    grad,
                    [param, m, v],
                )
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
        let settings = [
            ("lr", self.settings.lr),
            ("beta1", self.settings.beta1),
            ("beta2", self.settings.beta2),
            ("eps", self.settings.eps),
            ("weight_decay", self.settings.weight_decay),
        ];
        Ok(self
            .slots
            .export(&MOMENTS, OptimizerState::new("adam", &settings)))
    }

    fn set_state(&mut self, state: OptimizerState<T>) -> Result<()> {
        let setting = |name, end| state.setting("adam", name, end);
        let settings = AdamStep {
            lr: setting("lr", f64::INFINITY)?,
            beta1: setting("beta1", 1.0)?,
            beta2: setting("beta2", 1.0)?,
            eps: setting("eps", f64::INFINITY)?,
            weight_decay: setting("weight_decay", f64::INFINITY)?,
            ..self.settings
        };
        self.slots.import(&MOMENTS, state)?;
        self.settings = settings;
        Ok(())
    }
}
