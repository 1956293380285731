use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering},
};

use crate::{Array, Float, Operand, Result, ViewMut};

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
    value: Array<'static, T>,
    trainable: bool,
}

impl<T: Float> Param<T> {
    /// A trainable parameter that starts at `value`.
    pub fn new(value: Array<'static, T>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            value,
            trainable: true,
        }
    }

    /// The current value.
    pub fn value(&self) -> &Array<'_, T> {
        &self.value
    }

    /// Overwrites the value, as [`Array::assign`] does.
    #[track_caller]
    pub fn assign<'t>(&mut self, from: impl Operand<'t, T>) -> Result<()> {
        self.value.assign(from)
    }

    /// The value, for an update in place. Its shape stays as it is.
    #[track_caller]
    pub fn view_mut(&mut self) -> Result<ViewMut<'_, T>> {
        self.value.view_mut()
    }

    /// Whether the parameter gets gradients. See [`Module::freeze`](crate::nn::Module::freeze).
    pub fn is_trainable(&self) -> bool {
        self.trainable
    }

    pub(crate) fn set_trainable(&mut self, trainable: bool) {
        self.trainable = trainable;
    }

    /// The value, whose shape must stay as it is.
    pub(crate) fn value_mut(&mut self) -> &mut Array<'static, T> {
        &mut self.value
    }

    pub(crate) fn zeros_like(&self) -> Result<Array<'static, T>> {
        self.value.zeros_like()
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }
}

impl<T: Float> Clone for Param<T> {
    fn clone(&self) -> Self {
        Self {
            trainable: self.trainable,
            ..Self::new(self.value.clone())
        }
    }
}

impl<T: Float> fmt::Debug for Param<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Param(shape={:?}{})",
            self.value.shape(),
            if self.trainable { "" } else { ", frozen" }
        )
    }
}
