//! An array as the graph keeps it, in under a third of an `Array`'s bytes.

use std::{
    mem,
    ops::{Deref, DerefMut},
};

use allocator_api2::{alloc::AllocError, boxed::Box};
use ndspace_arena::raw::NodeAllocator;
use ndspace_array::raw::{self, AnyStorage, Geometry};

use super::{
    graph::{List, list, push},
    recompute::{Evictable, recipe::Origin},
};
use crate::{AnyArray, Array, Element, Scope};

/// Where an array's elements lie in its buffer.
pub(super) enum Form<'s> {
    /// The usual case, as [`Geometry::pack`] gives it.
    Packed([u32; 4]),
    Any(Box<Geometry, NodeAllocator<'s>>),
}

impl<'s> Form<'s> {
    #[inline]
    pub(super) fn new(geometry: &Geometry, scope: &'s Scope) -> Result<Self, AllocError> {
        Ok(match geometry.pack() {
            Some(packed) => Self::Packed(packed),
            None => Self::Any(Box::try_new_in(*geometry, NodeAllocator::of(scope))?),
        })
    }

    #[inline]
    pub(super) fn geometry(&self) -> Geometry {
        match self {
            Self::Packed(packed) => Geometry::unpack(*packed),
            Self::Any(geometry) => **geometry,
        }
    }
}

/// That of an empty array.
impl Default for Form<'_> {
    fn default() -> Self {
        Self::Packed([0; 4])
    }
}

pub(super) enum Saved<'s> {
    Kept(Kept<'s>),
    Evictable(Box<EvictableArray<'s>, NodeAllocator<'s>>),
}

/// An array whose buffer the graph holds itself.
pub(super) struct Kept<'s> {
    pub(super) storage: AnyStorage<'s>,
    pub(super) form: Form<'s>,
}

/// An array whose buffer the workspace holds, for as long as it has room.
pub(super) struct EvictableArray<'s> {
    pub(super) value: Evictable<'s>,
    pub(super) form: Form<'s>,
    pub(super) origin: Origin,
}

impl<'s> Saved<'s> {
    #[inline]
    pub(super) fn new<U: Element>(x: &Array<'s, U>, scope: &'s Scope) -> Result<Self, AllocError> {
        let (storage, geometry) = raw::split(x.into());
        let form = Form::new(&geometry, scope)?;
        Ok(Self::Kept(Kept { storage, form }))
    }

    /// Whether the graph still holds it, and it is a view of `storage`.
    pub(super) fn lies_in(&self, storage: &AnyStorage<'_>) -> bool {
        matches!(self, Self::Kept(kept) if kept.storage.is_same(storage))
    }

    /// The array, with `scope` as its home.
    #[inline]
    pub(super) fn into_array(self, scope: &'s Scope) -> AnyArray<'s> {
        match self {
            Self::Kept(kept) => raw::join(kept.storage, kept.form.geometry(), scope),
            Self::Evictable(_) => unreachable!("a node's arrays are restored before its rule runs"),
        }
    }
}

/// All that an op saved. The usual single array takes no record of its own.
#[derive(Default)]
pub(super) enum SavedArrays<'s> {
    #[default]
    None,
    One(Saved<'s>),
    Many(List<'s, Saved<'s>>),
}

impl<'s> SavedArrays<'s> {
    /// After a failure, the earlier arrays may be gone.
    #[inline]
    pub(super) fn push(&mut self, saved: Saved<'s>, scope: &'s Scope) -> Result<(), AllocError> {
        *self = match mem::take(self) {
            Self::None => Self::One(saved),
            Self::One(first) => {
                let mut both = list(2, scope)?;
                both.push(first);
                both.push(saved);
                Self::Many(both)
            }
            Self::Many(mut all) => push(&mut all, saved).map(|()| Self::Many(all))?,
        };
        Ok(())
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Saved<'s>> {
        if let Self::Many(all) = self {
            return all.pop();
        }
        match mem::take(self) {
            Self::One(only) => Some(only),
            _ => None,
        }
    }
}

impl<'s> Deref for SavedArrays<'s> {
    type Target = [Saved<'s>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::None => &[],
            Self::One(only) => std::slice::from_ref(only),
            Self::Many(all) => all,
        }
    }
}

impl DerefMut for SavedArrays<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::None => &mut [],
            Self::One(only) => std::slice::from_mut(only),
            Self::Many(all) => all,
        }
    }
}

// Nothing here is pinned, but a box is `Unpin` only if its allocator is `'static`.
impl Unpin for SavedArrays<'_> {}
