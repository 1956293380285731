//! An array as the graph keeps it, in under a third of an `Array`'s bytes.

use allocator_api2::{alloc::AllocError, boxed::Box};
use ndspace_arena::raw::NodePool;
use ndspace_array::raw::{self, AnyStorage, Geometry};

use crate::{AnyArray, Array, Element, Scope};

/// Where an array's elements lie in its buffer.
pub(super) enum Form<'s> {
    /// The usual case, as [`Geometry::pack`] gives it.
    Packed([u32; 4]),
    Any(Box<Geometry, NodePool<'s>>),
}

impl<'s> Form<'s> {
    #[inline]
    pub(super) fn new(geometry: &Geometry, scope: &'s Scope) -> Result<Self, AllocError> {
        Ok(match geometry.pack() {
            Some(packed) => Self::Packed(packed),
            None => Self::Any(Box::try_new_in(*geometry, NodePool::of(scope))?),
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

pub(super) struct Saved<'s> {
    storage: AnyStorage<'s>,
    form: Form<'s>,
}

impl<'s> Saved<'s> {
    #[inline]
    pub(super) fn new<U: Element>(x: &Array<'s, U>, scope: &'s Scope) -> Result<Self, AllocError> {
        let (storage, geometry) = raw::split(x.into());
        let form = Form::new(&geometry, scope)?;
        Ok(Self { storage, form })
    }

    /// The array, with `scope` as its home.
    #[inline]
    pub(super) fn into_array(self, scope: &'s Scope) -> AnyArray<'s> {
        raw::join(self.storage, self.form.geometry(), scope)
    }
}
