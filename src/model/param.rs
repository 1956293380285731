use std::{
    any::Any,
    fmt,
    marker::PhantomData,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use ndspace_array::bail;

use super::value_cell::ValueCell;
use crate::{
    AnyArray, Array, DType, Device, Element, Float, Operand, Result, Scope, ViewMut, bf16, f16,
};

/// An array that training updates. It lives outside every scope.
///
/// A graph borrows the parameters that it uses, so an update cannot change a value under it.
/// A clone is a new parameter with its own gradient.
///
/// ```
/// # use ndspace::prelude::*;
/// let mut gain = Param::new(Array::full([3], 1.0f32)?);
/// gain.view_mut()?.index(0, 2)?.assign(0.0)?;
/// assert_eq!(gain.value().to_vec()?, [1.0, 1.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "Parameter")]
pub struct Param<T = f32> {
    id: u64,
    value: ParamValue<T>,
    /// What [`value`](Self::value) lends of a parameter in 16 bits: an `Array<'static, T>`. Naming
    /// that type would ask more of `T` for a parameter to be `Sync`.
    widened: OnceLock<Box<dyn Any + Send + Sync>>,
    /// Never set for a value in 16 bits.
    trainable: bool,
    role: ParamRole,
    /// Keeps the bound of `Unpin`, which the box in `value` would lift.
    element: PhantomData<T>,
}

/// What a parameter is to its layer, for changes to a whole model, which shows only parameters.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ParamRole {
    Other,
    /// The layer can compute from 16 bits without a copy.
    WidenedByLayer,
    /// A factor of a low-rank adapter.
    Adapter,
}

/// A parameter's array, in the type in which it is stored.
pub(crate) enum ParamValue<T> {
    Full(Box<ValueCell<T>>),
    F16(Array<'static, f16>),
    BF16(Array<'static, bf16>),
}

/// `with_value!(value, array => body)` compiles `body` for each type of a [`ParamValue`]. After `mut`, it
/// can write to the array.
macro_rules! with_value {
    (mut $value:expr, $array:ident => $body:expr) => {
        with_value!($value, cell => &mut ***cell, $array => $body)
    };
    ($value:expr, $array:ident => $body:expr) => {
        with_value!($value, cell => &cell.share(), $array => $body)
    };
    ($value:expr, $cell:ident => $full:expr, $array:ident => $body:expr) => {
        match $value {
            ParamValue::Full($cell) => {
                let $array = $full;
                $body
            }
            ParamValue::F16($array) => $body,
            ParamValue::BF16($array) => $body,
        }
    };
}

impl<T: Float> Param<T> {
    /// A trainable parameter that starts at `value`.
    pub fn new(value: Array<'static, T>) -> Self {
        Self::holding(ParamValue::Full(ValueCell::new(value)), true)
    }

    fn holding(value: ParamValue<T>, trainable: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            value,
            widened: OnceLock::new(),
            trainable,
            role: ParamRole::Other,
            element: PhantomData,
        }
    }

    /// The current value.
    ///
    /// For a parameter that is [stored in 16 bits](Self::freeze_as), this makes an `f32` copy and
    /// keeps it until the next write, as [`Tape::param`](crate::autograd::Tape::param) does.
    /// [`stored`](Self::stored) and [`shape`](Self::shape) make none.
    ///
    /// Within [`backward_step`](crate::optim::Adam::backward_step), it delays this parameter's update
    /// until the pass is over.
    ///
    /// # Panics
    /// If there is no memory for that copy.
    #[inline]
    pub fn value(&self) -> &Array<'_, T> {
        match &self.value {
            ParamValue::Full(value) => value,
            _ => self.widened(),
        }
    }

    #[cold]
    fn widened(&self) -> &Array<'static, T> {
        let copy = self.widened.get_or_init(|| Box::new(self.widen()));
        copy.downcast_ref().expect("the copy has this type")
    }

    /// The copy that [`value`](Self::value) made of a parameter in 16 bits, if it did.
    pub(crate) fn widened_copy(&self) -> Option<&Array<'static, T>> {
        self.widened.get().map(|_| self.widened())
    }

    fn widen(&self) -> Array<'static, T> {
        (self.converted()).unwrap_or_else(|error| panic!("cannot widen {self:?}: {error}"))
    }

    /// The value as it is [stored](Self::dtype), without a copy.
    pub fn stored(&self) -> AnyArray<'static> {
        with_value!(&self.value, array => array.into())
    }

    /// The type in which the value is stored: `T`, unless [`freeze_as`](Self::freeze_as) chose another.
    pub fn dtype(&self) -> DType {
        match self.value {
            ParamValue::Full(_) => T::DTYPE,
            ParamValue::F16(_) => DType::F16,
            ParamValue::BF16(_) => DType::BF16,
        }
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        match &self.value {
            ParamValue::Full(cell) => cell.shape(),
            ParamValue::F16(array) => array.shape(),
            ParamValue::BF16(array) => array.shape(),
        }
    }

    /// Where the value is.
    pub fn device(&self) -> Device {
        with_value!(&self.value, array => array.device())
    }

    /// Freezes the parameter and stores it as `dtype`, which is `T` or, for `f32`, a 16-bit float.
    ///
    /// [`Linear`](crate::nn::Linear) and [`Embedding`](crate::nn::Embedding) widen such a weight
    /// piece by piece as they read it. Unfreezing makes it `f32` again.
    ///
    /// ```
    /// # use ndspace::prelude::*;
    /// let mut weight = Param::new(Array::full([2, 2], 1.001f32)?);
    /// weight.freeze_as(DType::BF16)?;
    /// assert_eq!(weight.stored().downcast::<ndspace::bf16>()?.get([0, 0])?.to_f32(), 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// For any other type. The parameter is then unchanged.
    pub fn freeze_as(&mut self, dtype: DType) -> Result<()> {
        check_storable::<T>(dtype)?;
        if dtype != self.dtype() {
            self.value = match dtype {
                DType::F16 => ParamValue::F16(self.converted()?),
                DType::BF16 => ParamValue::BF16(self.converted()?),
                _ => ParamValue::Full(ValueCell::new(self.converted()?)),
            };
        }
        (self.widened, self.trainable) = (OnceLock::new(), false);
        Ok(())
    }

    /// The value as `U`. One number that is broadcast, as in a blank model, stays one.
    fn converted<U: Element>(&self) -> Result<Array<'static, U>> {
        with_value!(&self.value, array => match ndspace_array::raw::repeated_element(array) {
            Some(one) => one.cast()?.broadcast_to(array.shape()),
            None => array.cast(),
        })
    }

    /// Overwrites the value, as [`Array::assign`] does. The stored type stays as it is.
    #[track_caller]
    pub fn assign<'t>(&mut self, from: impl Operand<'t, T>) -> Result<()> {
        match &mut self.value {
            ParamValue::Full(value) => value.assign(from),
            _ => self.update_widened(|value| value.assign(from)),
        }
    }

    /// Lets `change` write to the value as `T`, and rounds the result to the stored type.
    pub(crate) fn update_widened(
        &mut self,
        change: impl FnOnce(&mut Array<'static, T>) -> Result<()>,
    ) -> Result<()> {
        if let ParamValue::Full(value) = &mut self.value {
            return change(value);
        }
        let mut wide = self.converted::<T>()?;
        change(&mut wide)?;
        with_value!(mut self.any_value_mut(), array => wide.cast().map(|new| *array = new))
    }

    /// The value, for an update in place. Its shape stays as it is.
    ///
    /// # Errors
    /// If it is stored in 16 bits.
    #[track_caller]
    pub fn view_mut(&mut self) -> Result<ViewMut<'_, T>> {
        let dtype = self.dtype();
        match &mut self.value {
            ParamValue::Full(value) => value.view_mut(),
            _ => bail!(
                Argument,
                "view_mut: the parameter is stored as {dtype}; use `assign`, or `freeze_as(DType::F32)` first"
            ),
        }
    }

    /// Whether the parameter gets gradients. See [`Module::freeze`](crate::nn::Module::freeze).
    pub fn is_trainable(&self) -> bool {
        self.trainable
    }

    pub(crate) fn set_trainable(&mut self, trainable: bool) {
        if trainable {
            self.value_mut();
        }
        self.trainable = trainable;
    }

    /// The value, whose shape must stay as it is. One in 16 bits is widened for good.
    #[inline]
    pub(crate) fn value_mut(&mut self) -> &mut Array<'static, T> {
        if !matches!(self.value, ParamValue::Full(_)) {
            *self.any_value_mut() = ParamValue::Full(ValueCell::new(self.widen()));
        }
        match &mut self.value {
            ParamValue::Full(value) => value,
            _ => unreachable!("it was just widened"),
        }
    }

    /// The value in `scope`, for the nodes from `order()` on. It does not hold up an update.
    #[inline]
    pub(crate) fn within<'s>(&self, scope: &'s Scope, order: impl FnOnce() -> u64) -> Array<'s, T> {
        match &self.value {
            ParamValue::Full(cell) => cell.within(scope, order),
            _ => self.widened().within(scope),
        }
    }

    /// The value of a trainable parameter.
    #[inline]
    pub(crate) fn cell(&self) -> &ValueCell<T> {
        match &self.value {
            ParamValue::Full(cell) => cell,
            _ => unreachable!("a value in 16 bits is frozen"),
        }
    }

    /// If it is trainable, lets `pass` update the parameter while a graph borrows it.
    pub(crate) fn enrol(&mut self, pass: u64, index: usize) {
        if let (ParamValue::Full(cell), true) = (&mut self.value, self.trainable) {
            cell.enrol(pass, index);
        }
    }

    pub(crate) fn any_value(&self) -> &ParamValue<T> {
        &self.value
    }

    /// The value, whose shape and type must stay as they are.
    pub(crate) fn any_value_mut(&mut self) -> &mut ParamValue<T> {
        self.widened.take();
        &mut self.value
    }

    /// Replaces the value by one of the same shape and [type](Self::dtype).
    pub(crate) fn set_stored(&mut self, value: AnyArray<'static>) {
        with_value!(mut self.any_value_mut(), array => {
            *array = value.downcast().expect("it has the parameter's type");
        });
    }

    pub(crate) fn role(&self) -> ParamRole {
        self.role
    }

    pub(crate) fn in_role(self, role: ParamRole) -> Self {
        Self { role, ..self }
    }

    /// As [`freeze_as`](Self::freeze_as), but the type changes only if the layer can make use of it.
    pub(crate) fn freeze_in_model(&mut self, dtype: DType) -> Result<()> {
        check_storable::<T>(dtype)?;
        let changes = self.role == ParamRole::WidenedByLayer || dtype == T::DTYPE;
        self.freeze_as(if changes { dtype } else { self.dtype() })
    }

    pub(crate) fn zeros_like(&self) -> Result<Array<'static, T>> {
        self.cell().share().zeros_like()
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }
}

fn check_storable<T: Float>(dtype: DType) -> Result<()> {
    if dtype != T::DTYPE && !matches!((T::DTYPE, dtype), (DType::F32, DType::F16 | DType::BF16)) {
        bail!(
            Argument,
            "freeze_as: a parameter of {} cannot be stored as {dtype}; one of f32 can be as f16 or bf16",
            T::DTYPE
        );
    }
    Ok(())
}

impl<T: Float> Clone for Param<T> {
    fn clone(&self) -> Self {
        let value = match &self.value {
            ParamValue::Full(cell) => ParamValue::Full(ValueCell::new(cell.share())),
            ParamValue::F16(array) => ParamValue::F16(array.clone()),
            ParamValue::BF16(array) => ParamValue::BF16(array.clone()),
        };
        Self {
            role: self.role,
            ..Self::holding(value, self.trainable)
        }
    }
}

impl<T: Float> fmt::Debug for Param<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Param(shape={:?}", self.shape())?;
        match self.value {
            ParamValue::Full(_) if self.trainable => f.write_str(")"),
            ParamValue::Full(_) => f.write_str(", frozen)"),
            _ => write!(f, ", frozen as {})", self.dtype()),
        }
    }
}
