use std::{
    fmt,
    sync::{Mutex, PoisonError},
};

use crate::{Array, Float, Result};

/// An array that a layer updates in its forward pass, such as a running mean. It is saved with the
/// model and never trained. PyTorch calls it a buffer.
pub struct State<T = f32>(Mutex<Array<'static, T>>);

impl<T: Float> State<T> {
    /// State that starts at `value`.
    pub fn new(value: Array<'static, T>) -> Self {
        Self(Mutex::new(value))
    }

    /// The current value. Drop it before the next update, or that will copy.
    pub fn value(&self) -> Array<'static, T> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Lets `change` write to the value. It must not use this state again meanwhile.
    pub fn update(&self, change: impl FnOnce(&mut Array<'static, T>) -> Result<()>) -> Result<()> {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T: Float> Clone for State<T> {
    fn clone(&self) -> Self {
        Self::new(self.value())
    }
}

impl<T: Float> fmt::Debug for State<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "State(shape={:?})", self.value().shape())
    }
}
