//! A `OnceLock` for an array of floats.

use std::{any::Any, marker::PhantomData, sync::OnceLock};

use crate::{AnyArray, Array, DType, Float};

/// `OnceLock<Array<T>>` is `Sync` only if `T` is also `Send`, a bound that `Param` does not have.
pub(super) struct OnceArray<T> {
    cell: OnceLock<FloatArray>,
    element: PhantomData<Array<'static, T>>,
}

enum FloatArray {
    F32(Array<'static, f32>),
    F64(Array<'static, f64>),
}

const SAME_TYPE: &str = "the cell holds an array of its own type";

impl FloatArray {
    fn new(array: AnyArray<'static>) -> Self {
        match array.dtype() {
            DType::F32 => Self::F32(array.downcast().expect(SAME_TYPE)),
            _ => Self::F64(array.downcast().expect(SAME_TYPE)),
        }
    }

    /// The optimiser knows the type, and drops the test.
    #[inline]
    fn typed<T: Float>(&self) -> &Array<'static, T> {
        match self {
            Self::F32(array) => (array as &dyn Any).downcast_ref(),
            Self::F64(array) => (array as &dyn Any).downcast_ref(),
        }
        .expect(SAME_TYPE)
    }
}

impl<T: Float> OnceArray<T> {
    pub(super) fn new() -> Self {
        Self {
            cell: OnceLock::new(),
            element: PhantomData,
        }
    }

    #[inline]
    pub(super) fn get(&self) -> Option<&Array<'static, T>> {
        self.cell.get().map(FloatArray::typed)
    }

    #[inline]
    pub(super) fn get_or_init(
        &self,
        make: impl FnOnce() -> Array<'static, T>,
    ) -> &Array<'static, T> {
        let make = || FloatArray::new(make().into());
        self.cell.get_or_init(make).typed()
    }

    #[inline]
    pub(super) fn get_mut(&mut self) -> Option<&mut Array<'static, T>> {
        match self.cell.get_mut()? {
            FloatArray::F32(array) => (array as &mut dyn Any).downcast_mut(),
            FloatArray::F64(array) => (array as &mut dyn Any).downcast_mut(),
        }
    }

    pub(super) fn take(&mut self) -> Option<AnyArray<'static>> {
        Some(match self.cell.take()? {
            FloatArray::F32(array) => array.into(),
            FloatArray::F64(array) => array.into(),
        })
    }
}
