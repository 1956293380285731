use ndspace_array::raw::{self, AdamStep};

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
    ///
    /// Only trainable parameters get moments. One that is unfrozen later gets them at the next step.
    /// One that is frozen later keeps them if it has been updated.
    pub fn new(model: &(impl Module<T> + ?Sized), lr: f64) -> Result<Self> {
        Self::with_moments(model, lr, Moments::Full)
    }

    /// As [`new`](Self::new), with the moments stored in this way.
    #[doc(alias("AdamW8bit", "Adam8bit"))]
    pub fn with_moments(
        model: &(impl Module<T> + ?Sized),
        lr: f64,
        moments: Moments,
    ) -> Result<Self> {
        require("the learning rate", lr, f64::INFINITY)?;
        let settings = AdamStep {
            lr,
            beta1: 0.9,
            beta2: 0.999,
            eps: 1e-8,
            weight_decay: 0.0,
            step: 0,
        };
        let format = MomentFormat {
            names: &MOMENTS,
            precision: moments,
        };
        Ok(Self {
            settings,
            slots: Slots::new(model, format)?,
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

    /// Gives the settings of `group` to the parameters that `matches` picks by name and value.
    ///
    /// # Errors
    ///
    /// If it picks none, or one that is in another group.
    pub fn group(
        mut self,
        model: &(impl Module<T> + ?Sized),
        group: Group,
        matches: impl FnMut(&str, &Param<T>) -> bool,
    ) -> Result<Self> {
        self.slots.add_group(model, group, matches).map(|()| self)
    }

    /// Takes a whole step without a [`Grads`], and returns the loss. `loss` runs the forward pass, and
    /// the backward pass updates each parameter as soon as its gradient is complete. The result is
    /// that of [`Var::backward`] and then [`step`](Optimizer::step), bit for bit.
    ///
    /// A gradient lies in the workspace, until the backward pass is back where the forward pass first
    /// gave its parameter to [`Tape::param`](crate::autograd::Tape::param). Two kinds lie in buffers
    /// that the optimiser keeps instead: one larger than half of the workspace's
    /// [budget](crate::Config::budget), and one whose [`Param::value`] was read by `loss`.
    /// Gradients of one length that do not overlap in time share such a buffer. To free a gradient
    /// early, call `Tape::param` where the weight is used, as the layers do.
    ///
    /// No gradient outlives the call, so none can be accumulated, clipped by a joint norm, or
    /// averaged among replicas. The closure's second argument is `scope`; its type lets the closure
    /// use arrays from outside.
    ///
    /// ```
    /// # use ndspace::prelude::*;
    /// # let mut model = Linear::new(4, 1, &mut Init::new(0, &Device::cpu()))?;
    /// # let (x, y) = (Array::ones([8, 4])?, Array::ones([8, 1])?);
    /// let workspace = Workspace::new(&Config::learning().budget(1 << 20))?;
    /// let mut adam = Adam::new(&model, 1e-3)?;
    /// let loss = adam.backward_step(&mut model, &workspace.enter(), |model, scope| {
    ///     model.forward(&Tape::train(scope).input(&x))?.mse(&y)
    /// })?;
    /// assert!(loss > 0.0 && adam.steps() == 1);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `backward` and `step`. After an error of `loss`, no parameter has changed. An error or
    /// a panic in the backward pass leaves the parameters nearest to the loss updated, each with its
    /// moments, and the others as they were; the error says how many. [`steps`](Optimizer::steps) does
    /// not count such a step, and training can go on.
    #[doc(alias("LOMO", "minimize", "optimizer_in_backward"))]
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
        let settings @ AdamStep {
            lr, weight_decay, ..
        } = self.settings;
        require("Adam's beta1", settings.beta1, 1.0)?;
        require("Adam's beta2", settings.beta2, 1.0)?;
        require("Adam's epsilon", settings.eps, f64::INFINITY)?;
        let rule = move |Rates { lr, weight_decay },
                         grad: &Array<'_, T>,
                         param: &mut Array<'static, T>,
                         slot: &mut Slot<T>| {
            let step = &AdamStep {
                lr,
                weight_decay,
                step: slot.steps,
                ..settings
            };
            match &mut slot.averages {
                Averages::Coded(it) => {
                    raw::adam_8bit(step, grad, param, &mut it.codes, &mut it.scales)
                }
                Averages::Full(moments) => {
                    let [m, v] = &mut moments[..] else {
                        unreachable!("Adam has two moments")
                    };
                    raw::adam(step, grad, [param, m, v])
                }
                Averages::Absent => unreachable!("an update has its moments"),
            }
        };
        Ok((Rates::new(lr, weight_decay)?, rule))
    }
}

impl<T: Float> Optimizer<T> for Adam<T> {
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
        let settings = [
            ("lr", self.settings.lr),
            ("beta1", self.settings.beta1),
            ("beta2", self.settings.beta2),
            ("eps", self.settings.eps),
            ("weight_decay", self.settings.weight_decay),
        ];
        self.slots.export(OptimizerState::new("adam", &settings))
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
        self.slots.import(self.slots.format(), &state)?;
        self.settings = settings;
        Ok(())
    }
}
