//! What replicas exchange, as one run of values to be summed.

use super::bucket::BucketCursor;
use crate::{
    Array, DType, Device, Float, Result,
    autograd::Grads,
    model::ParamValue,
    nn::{Module, Name, try_visit, try_visit_mut, try_visit_state},
};

/// Both methods walk the same arrays in the same order, once for each stretch of the run.
pub(super) trait Payload<T> {
    fn pack(&mut self, cursor: &mut BucketCursor<&mut [T]>) -> Result<()>;
    fn unpack(&mut self, cursor: &mut BucketCursor<&[T]>) -> Result<()>;
}

/// The parameters and state of the replica that `leads`.
pub(super) struct Weights<'a, M: ?Sized> {
    pub(super) model: &'a mut M,
    pub(super) leads: bool,
}

impl<T: Float, M: Module<T> + ?Sized> Payload<T> for Weights<'_, M> {
    fn pack(&mut self, cursor: &mut BucketCursor<&mut [T]>) -> Result<()> {
        let weight = if self.leads { T::ONE } else { T::ZERO };
        try_visit(self.model, |_, param| match param.any_value() {
            ParamValue::Full(x) => cursor.put(x, weight),
            ParamValue::F16(x) => cursor.put_widened(x, self.leads),
            ParamValue::BF16(x) => cursor.put_widened(x, self.leads),
        })?;
        pack_state(self.model, self.leads, cursor)
    }

    fn unpack(&mut self, cursor: &mut BucketCursor<&[T]>) -> Result<()> {
        try_visit_mut(self.model, |_, param| match param.any_value_mut() {
            ParamValue::Full(x) => cursor.take(x),
            ParamValue::F16(x) => cursor.take_narrowed(x),
            ParamValue::BF16(x) => cursor.take_narrowed(x),
        })?;
        unpack_state(self.model, cursor)
    }
}

/// The weighted gradients of the trainable parameters, and the state of the replica that `leads`.
pub(super) struct Gradients<'a, T, M: ?Sized> {
    pub(super) model: &'a M,
    pub(super) grads: &'a mut Grads<T>,
    pub(super) weight: T,
    pub(super) leads: bool,
}

impl<T: Float, M: Module<T> + ?Sized> Gradients<'_, T, M> {
    fn for_each(
        &mut self,
        visit: impl FnMut(&mut Array<'static, T>, &mut bool) -> Result<()>,
    ) -> Result<()> {
        (self.grads).for_each_once("average: the model has", self.model, visit)
    }
}

// A gradient's flag comes after it, so that it changes only when all the values have been packed.
impl<T: Float, M: Module<T> + ?Sized> Payload<T> for Gradients<'_, T, M> {
    fn pack(&mut self, cursor: &mut BucketCursor<&mut [T]>) -> Result<()> {
        let weight = self.weight;
        self.for_each(|gradient, filled| {
            let weight = if *filled { weight } else { T::ZERO };
            cursor.put(gradient, weight)?;
            cursor.put_flag(weight != T::ZERO);
            Ok(())
        })?;
        pack_state(self.model, self.leads, cursor)
    }

    fn unpack(&mut self, cursor: &mut BucketCursor<&[T]>) -> Result<()> {
        self.for_each(|gradient, filled| {
            cursor.take(gradient)?;
            cursor.take_flag(filled);
            Ok(())
        })?;
        unpack_state(self.model, cursor)
    }
}

fn pack_state<T: Float>(
    model: &(impl Module<T> + ?Sized),
    leads: bool,
    cursor: &mut BucketCursor<&mut [T]>,
) -> Result<()> {
    let weight = if leads { T::ONE } else { T::ZERO };
    try_visit_state(model, |_, state| cursor.put(&state.value(), weight))
}

fn unpack_state<T: Float>(
    model: &(impl Module<T> + ?Sized),
    cursor: &mut BucketCursor<&[T]>,
) -> Result<()> {
    try_visit_state(model, |_, state| state.update(|value| cursor.take(value)))
}

/// A line for each array of `model`, with all that replicas must have in common.
pub(super) fn describe<T: Float>(model: &(impl Module<T> + ?Sized)) -> String {
    let mut lines = Vec::new();
    let mut describe =
        |kind: &str, name: Name<'_>, shape: &[usize], dtype: DType, device: Device| {
            // A CPU and a GPU round an update differently, so their replicas would drift apart.
            let place = if device.is_cpu() { "the CPU" } else { "a GPU" };
            lines.push(format!("{kind} `{name}` of {dtype} {shape:?} on {place}"));
        };
    model.visit(Name::ROOT, &mut |name, param| {
        let kind = if param.is_trainable() {
            "parameter"
        } else {
            "frozen parameter"
        };
        describe(kind, name, param.shape(), param.dtype(), param.device());
    });
    model.visit_state(Name::ROOT, &mut |name, state| {
        let x = state.value();
        describe("state", name, x.shape(), T::DTYPE, x.device());
    });
    lines.join("\n")
}
