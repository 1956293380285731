//! Takes an array apart and puts it together again, for a graph that keeps millions of them.

use ndspace_arena::{Scope, raw::Home};

use crate::{
    AnyArray,
    geometry::{Layout, Shape},
    storage::AnyStorage,
};

/// Where an array's elements lie in its buffer.
#[derive(Clone, Copy, Debug)]
pub struct Geometry(Layout);

impl Geometry {
    /// The lengths of up to four axes, if the elements are row-major from the start of the buffer.
    #[inline]
    pub fn pack(&self) -> Option<[u32; 4]> {
        let is_plain = self.0.is_contiguous() && self.0.offset() == 0;
        self.0.shape().pack().filter(|_| is_plain)
    }

    /// Undoes [`pack`](Self::pack).
    #[inline]
    pub fn unpack(packed: [u32; 4]) -> Self {
        Self(Layout::row_major(&Shape::unpack(packed)))
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.0.shape().size()
    }

    /// One past the position of the last element in the buffer.
    #[inline]
    fn end(&self) -> usize {
        let layout = &self.0;
        if let Some(range) = layout.range() {
            return range.end;
        }
        let axes = layout.shape().iter().zip(layout.strides());
        let reach = axes.map(|(&len, &stride)| (len - 1) * stride.max(0) as usize);
        layout.offset() + reach.sum::<usize>() + 1
    }
}

impl PartialEq for Geometry {
    fn eq(&self, Self(other): &Self) -> bool {
        let (layout, axes) = (&self.0, 0..self.0.shape().len());
        let same_step = |axis: usize| {
            layout.shape()[axis] <= 1 || layout.strides()[axis] == other.strides()[axis]
        };
        (layout.shape(), layout.offset()) == (other.shape(), other.offset())
            && axes.into_iter().all(same_step)
    }
}

/// The buffer and the geometry of `array`.
#[inline]
pub fn split(array: AnyArray<'_>) -> (AnyStorage<'_>, Geometry) {
    (array.storage, Geometry(array.layout))
}

/// Undoes [`split`], with `scope` as the home.
///
/// # Panics
/// If the geometry reaches past the buffer.
#[inline]
pub fn join<'s>(storage: AnyStorage<'s>, geometry: Geometry, scope: &'s Scope) -> AnyArray<'s> {
    assert!(storage.holds(geometry.end()), "a layout leaves its buffer");
    AnyArray {
        storage,
        home: Home::of(scope),
        layout: geometry.0,
    }
}
