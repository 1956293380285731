//! The nodes that have a gradient and have not passed it on.

use allocator_api2::{alloc::AllocError, vec::Vec};
use ndspace_arena::raw::NodeAllocator;

use super::graph::{List, NodeRef, push};
use crate::{Array, Float, Scope};

/// Only newer nodes can use a node, so the newest of these has all of its gradient.
///
/// It is a binary heap by order. `BinaryHeap` would use the global allocator, and could not tell a
/// node where it stands.
pub(super) struct Frontier<'s, T: Float> {
    heap: List<'s, (NodeRef<'s, T>, Option<Array<'s, T>>)>,
}

impl<'s, T: Float> Frontier<'s, T> {
    pub(super) fn new(scope: &'s Scope) -> Self {
        Self {
            heap: Vec::new_in(NodeAllocator::of(scope)),
        }
    }

    /// The gradient that `node` has so far. The caller leaves one there, or fails the pass.
    #[inline]
    pub(super) fn gradient(
        &mut self,
        node: &NodeRef<'s, T>,
    ) -> Result<&mut Option<Array<'s, T>>, AllocError> {
        let mut at = node.head().slot.get() as usize;
        if (self.heap.get(at)).is_none_or(|(there, _)| there.order() != node.order()) {
            at = self.heap.len();
            u32::try_from(at).map_err(|_| AllocError)?;
            push(&mut self.heap, (node.clone(), None))?;
            while at > 0 && self.order((at - 1) / 2) < node.order() {
                at = self.exchange(at, (at - 1) / 2);
            }
            self.mark(at);
        }
        Ok(&mut self.heap[at].1)
    }

    /// Takes out the newest node. It has no gradient if a rule ignored an error.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<(NodeRef<'s, T>, Option<Array<'s, T>>)> {
        if self.heap.len() <= 1 {
            return self.heap.pop();
        }
        let (newest, mut at) = (self.heap.swap_remove(0), 0);
        while let Some(child) = (2 * at + 1..self.heap.len().min(2 * at + 3))
            .max_by_key(|&child| self.order(child))
            .filter(|&child| self.order(child) > self.order(at))
        {
            at = self.exchange(at, child);
        }
        self.mark(at);
        Some(newest)
    }

    #[inline]
    fn order(&self, at: usize) -> u64 {
        self.heap[at].0.order()
    }

    #[inline]
    fn mark(&self, at: usize) {
        self.heap[at].0.head().slot.set(at as u32);
    }

    /// Moves the node at `from` to `to`, and the one there back.
    fn exchange(&mut self, from: usize, to: usize) -> usize {
        self.heap.swap(from, to);
        self.mark(from);
        to
    }
}
