//! A parameter's value, which a backward pass can update while the graph borrows the parameter.
//!
//! For such a pass the value moves behind a lock, from where ops take counted handles. Whoever asks
//! for a reference moves it out again, and the pass can then no longer write to it. So nothing ever
//! changes under a reference.

use std::{
    ops::{Deref, DerefMut},
    sync::{Mutex, MutexGuard, PoisonError},
};

use ndspace_array::raw::{self, Shape};

use super::once_array::OnceArray;
use crate::{AnyArray, Array, Float, Result, Scope};

pub(crate) struct ValueCell<T> {
    shape: Shape,
    /// Exactly one of these two has the value.
    readable: OnceArray<T>,
    locked: Mutex<Locked>,
}

struct Locked {
    value: Option<AnyArray<'static>>,
    enrolment: Enrolment,
}

/// A parameter's part in a backward pass that updates it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Enrolment {
    /// The number of the pass, which is never 0.
    pub(crate) pass: u64,
    /// The parameter's position in the model.
    pub(crate) index: usize,
    /// No node of a lower order uses the value.
    pub(crate) first_use: u64,
}

impl<T: Float> ValueCell<T> {
    /// It is boxed, since it has room for the array twice.
    pub(crate) fn new(value: Array<'static, T>) -> Box<Self> {
        let cell = Self {
            shape: *raw::shape_of(&value),
            readable: OnceArray::new(),
            locked: Mutex::new(Locked {
                value: None,
                enrolment: Enrolment::default(),
            }),
        };
        cell.readable.get_or_init(|| value);
        Box::new(cell)
    }

    #[inline]
    pub(crate) fn shape(&self) -> &Shape {
        &self.shape
    }

    /// A handle to the value, which does not hold up an update.
    pub(crate) fn share(&self) -> Array<'static, T> {
        self.share_from(u64::MAX)
    }

    /// The value in `scope`, for nodes from `order()` on.
    #[inline]
    pub(crate) fn within<'s>(&self, scope: &'s Scope, order: impl FnOnce() -> u64) -> Array<'s, T> {
        match self.readable.get() {
            Some(value) => value.within(scope),
            None => self.share_from(order()).within(scope),
        }
    }

    #[inline(never)]
    fn share_from(&self, order: u64) -> Array<'static, T> {
        let mut locked = self.lock();
        locked.enrolment.first_use = locked.enrolment.first_use.min(order);
        let value = locked.value.clone();
        drop(locked);
        value.map_or_else(|| (**self).clone(), typed)
    }

    /// Lets `pass` update the value. A parameter with several names keeps its first index.
    pub(crate) fn enrol(&mut self, pass: u64, index: usize) {
        let locked = (self.locked.get_mut()).unwrap_or_else(PoisonError::into_inner);
        if locked.enrolment.pass != pass {
            locked.value = locked.value.take().or_else(|| self.readable.take());
            locked.enrolment = Enrolment {
                pass,
                index,
                first_use: u64::MAX,
            };
        }
    }

    pub(crate) fn enrolment(&self) -> Enrolment {
        self.lock().enrolment
    }

    /// Whether a reference to the value may exist.
    pub(crate) fn is_lent(&self) -> bool {
        self.readable.get().is_some()
    }

    /// Lets `change` write to the value and ends its enrolment, unless the value is lent.
    pub(crate) fn update(
        &self,
        change: impl FnOnce(&mut Array<'static, T>) -> Result<()>,
    ) -> Option<Result<()>> {
        /// Puts the value back, also after a panic.
        struct Taken<'a, T: Float>(MutexGuard<'a, Locked>, Option<Array<'static, T>>);

        impl<T: Float> Drop for Taken<'_, T> {
            fn drop(&mut self) {
                self.0.value = self.1.take().map(AnyArray::from);
            }
        }

        let mut locked = self.lock();
        let value = typed(locked.value.take()?);
        locked.enrolment = Enrolment::default();
        Taken(locked, Some(value)).1.as_mut().map(change)
    }

    fn lock(&self) -> MutexGuard<'_, Locked> {
        self.locked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lends the value, which [`update`](ValueCell::update) then leaves alone.
impl<T: Float> Deref for ValueCell<T> {
    type Target = Array<'static, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        (self.readable).get_or_init(|| typed(self.lock().value.take().expect("one has the value")))
    }
}

/// The value's shape must stay as it is.
impl<T: Float> DerefMut for ValueCell<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        let _lent: &Array<'_, T> = self;
        self.readable.get_mut().expect("it has just been lent")
    }
}

fn typed<T: Float>(value: AnyArray<'static>) -> Array<'static, T> {
    (value.downcast()).expect("the cell holds an array of its own type")
}
