//! Low-rank adapters (LoRA): a trainable correction to a frozen [`Linear`](super::Linear).

use std::ops::Deref;

use ndspace_array::{bail, raw};

use super::Init;
use crate::{
    Array, Float, Result,
    autograd::{Param, Var},
    model::{Module, Name, ParamRole},
};

/// Adds `scale · up · down` to a weight of `[outputs, inputs]`.
#[derive(Clone, Debug)]
pub(super) struct Lora<T: Float> {
    /// Shaped `[rank, inputs]`.
    down: Param<T>,
    /// Shaped `[outputs, rank]`.
    up: Param<T>,
    scale: T,
}

impl<T: Float> Lora<T> {
    /// It starts as PEFT's does, with `up` at zero, so that it changes nothing at first.
    pub(super) fn new(
        [outputs, inputs]: [usize; 2],
        rank: usize,
        alpha: f64,
        init: &mut Init<T>,
    ) -> Result<Self> {
        if rank == 0 || !alpha.is_finite() {
            bail!(
                Argument,
                "add_lora: the rank is {rank} and alpha {alpha}; give a positive rank and a finite alpha"
            );
        }
        if init.is_blank() {
            bail!(
                Argument,
                "add_lora: an adapter from a blank `Init` is all zeros, and would never train; \
                 use `Init::new`, also if you then load it"
            );
        }
        Ok(Self {
            down: init
                .fan_in([rank, inputs], inputs)?
                .in_role(ParamRole::Adapter),
            up: init.full([outputs, rank], 0.0)?.in_role(ParamRole::Adapter),
            scale: T::from_f64(alpha / rank as f64),
        })
    }

    /// What it adds to the layer's output.
    #[track_caller]
    pub(super) fn correction<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let tape = x.tape();
        let low = x.linear(&tape.param(&self.down), None)?.mul(self.scale)?;
        low.linear(&tape.param(&self.up), None)
    }

    /// Adds it to `weight`, which is `[inputs, outputs]` if `transposed`.
    pub(super) fn add_to(&self, weight: &mut Array<'_, T>, transposed: bool) -> Result<()> {
        let (up, down) = (&self.up.value().mul(self.scale)?, self.down.value());
        if transposed {
            raw::matmul_into(weight, &down.t(), &up.t(), true)
        } else {
            raw::matmul_into(weight, up, down, true)
        }
    }
}

/// The names are PEFT's.
impl<T: Float> Module<T> for Lora<T> {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>)) {
        f(at.field("lora_A").field("weight"), &self.down);
        f(at.field("lora_B").field("weight"), &self.up);
    }

    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {
        f(at.field("lora_A").field("weight"), &mut self.down);
        f(at.field("lora_B").field("weight"), &mut self.up);
    }
}

/// The [LoRA adapters](super::Linear::add_lora) of a model, as a module of their own, to save,
/// load or train them without the rest. They keep the names that they have in the model. It
/// dereferences to the model, so a step can run that through it.
///
/// ```
/// use ndspace::{checkpoint::save_model, nn::Adapters, prelude::*};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("adapters.safetensors");
/// let init = &mut Init::new(0, &Device::cpu());
/// let mut layer = Linear::new(100, 100, init)?;
/// layer.add_lora(4, 8.0, init)?;
/// let adapters = Adapters::of(&mut layer)?;
/// assert_eq!(adapters.param_count(), 800);
/// save_model(&path, &adapters)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Adapters<'a, M: ?Sized>(&'a mut M);

impl<'a, M: ?Sized> Adapters<'a, M> {
    /// The adapters of `model`. It is an error if it has none.
    pub fn of<T: Float>(model: &'a mut M) -> Result<Self>
    where
        M: Module<T>,
    {
        let (adapters, mut any) = (Self(model), false);
        adapters.visit(Name::ROOT, &mut |_, _| any = true);
        if !any {
            bail!(
                Argument,
                "adapters: the model has none; call `Linear::add_lora` first, and `merge_lora` only after"
            );
        }
        Ok(adapters)
    }
}

impl<M: ?Sized> Deref for Adapters<'_, M> {
    type Target = M;

    fn deref(&self) -> &M {
        self.0
    }
}

impl<T: Float, M: Module<T> + ?Sized> Module<T> for Adapters<'_, M> {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>)) {
        self.0.visit(at, &mut |name, param| {
            if param.role() == ParamRole::Adapter {
                f(name, param);
            }
        });
    }

    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {
        self.0.visit_mut(at, &mut |name, param| {
            if param.role() == ParamRole::Adapter {
                f(name, param);
            }
        });
    }
}
