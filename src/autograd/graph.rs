//! The graph that a result owns.

use std::cell::Cell;

use allocator_api2::{boxed::Box, vec::Vec};
use ndspace_arena::raw::Records;
use ndspace_array::raw::Shape;

use super::{Backward, Param, record::Record, replay::Replay};
use crate::{AnyArray, Array, Float, Result};

/// Where the gradient of a value goes.
#[derive(Clone)]
pub(super) enum Source<'s, T: Float> {
    Constant,
    Param(&'s Param<T>),
    Node(NodeRef<'s, T>),
}

/// One input of an op.
pub(super) struct Edge<'s, T: Float> {
    pub(super) source: Source<'s, T>,
    pub(super) shape: Shape,
}

/// The backward half of an op, without its type.
pub(super) trait Rule<T: Float> {
    #[track_caller]
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()>;
}

/// How a node passes its gradient on.
pub(super) enum Step<'s, T: Float> {
    Rule(Box<dyn Rule<T>, Records<'s>>),
    Replay(Replay<'s, T>),
}

/// One application of an op.
pub(super) struct Node<'s, T: Float> {
    pub(super) step: Step<'s, T>,
    pub(super) inputs: Vec<Edge<'s, T>, Records<'s>>,
    pub(super) saved: Vec<AnyArray<'s>, Records<'s>>,
}

#[derive(Clone)]
pub(super) struct NodeRef<'s, T: Float> {
    /// Greater than that of every node this one depends on.
    pub(super) order: u64,
    pub(super) record: Record<'s, Node<'s, T>>,
}

impl<'s, T: Float> NodeRef<'s, T> {
    pub(super) fn new(node: Node<'s, T>) -> Self {
        thread_local!(static NODES: Cell<u64> = const { Cell::new(0) });
        let records = *node.inputs.allocator();
        Self {
            order: NODES.replace(NODES.get() + 1),
            record: Record::new(node, records),
        }
    }
}

/// Unlinks the nodes that only this one holds, so that a long chain drops without recursion.
impl<T: Float> Drop for Node<'_, T> {
    fn drop(&mut self) {
        while let Some(edge) = self.inputs.pop() {
            if let Source::Node(input) = edge.source
                && input.record.is_unique()
                && let Some(mut node) = input.record.take()
            {
                self.inputs.append(&mut node.inputs);
            }
        }
    }
}
