use std::fmt;

use ndspace_arena::{Result, raw::Home};
use ndspace_ops::{DType, Element};

use crate::{Array, bail, geometry::Layout, storage::AnyStorage};

/// An [`Array`] whose element type is known only at run time.
#[derive(Clone)]
pub struct AnyArray<'s> {
    pub(crate) storage: AnyStorage<'s>,
    pub(crate) home: Home<'s>,
    pub(crate) layout: Layout,
}

impl<'s> AnyArray<'s> {
    /// The element type.
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The array, if its elements are `T`s.
    #[inline]
    pub fn downcast<T: Element>(self) -> Result<Array<'s, T>> {
        let (
            dtype,
            Self {
                storage,
                home,
                layout,
            },
        ) = (self.dtype(), self);
        match storage.typed() {
            Some(storage) => Ok(Array {
                storage,
                home,
                layout,
            }),
            None => bail!(
                Argument,
                "downcast: the array holds {dtype}, not {}",
                T::DTYPE
            ),
        }
    }
}

impl<'s, T: Element> From<Array<'s, T>> for AnyArray<'s> {
    #[inline]
    fn from(
        Array {
            storage,
            home,
            layout,
        }: Array<'s, T>,
    ) -> Self {
        Self {
            storage: storage.erase(),
            home,
            layout,
        }
    }
}

impl<'s, T: Element> From<&Array<'s, T>> for AnyArray<'s> {
    fn from(array: &Array<'s, T>) -> Self {
        array.clone().into()
    }
}

impl fmt::Debug for AnyArray<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "AnyArray(shape={:?}, dtype={})",
            self.shape(),
            self.dtype()
        )
    }
}
