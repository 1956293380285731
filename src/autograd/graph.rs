//! The graph that a result owns. A long loop makes millions of nodes, so each is kept small.

use std::{cell::Cell, mem, slice};

use allocator_api2::{alloc::AllocError, boxed::Box, unsize_box, vec::Vec};
use ndspace_arena::raw::NodeAllocator;

use super::{
    Backward, Var, recompute::recipe::Recipe, record::Record, saved::SavedArrays,
    subgraph::Subgraph,
};
use crate::{AnyArray, Array, Float, Result, Scope, model::Param};

/// A vector in a scope's recycled host memory.
pub(super) type List<'s, V> = Vec<V, NodeAllocator<'s>>;

/// An empty list with room for exactly `len` items.
#[inline]
pub(super) fn list<V>(len: usize, scope: &Scope) -> Result<List<'_, V>, AllocError> {
    let mut list = Vec::new_in(NodeAllocator::of(scope));
    list.try_reserve_exact(len).map_err(|_| AllocError)?;
    Ok(list)
}

/// `Vec::push`, but running out of memory is an error.
#[inline]
pub(super) fn push<V>(list: &mut List<'_, V>, item: V) -> Result<(), AllocError> {
    list.try_reserve(1).map_err(|_| AllocError)?;
    list.push(item);
    Ok(())
}

/// Where the gradient of a value goes.
#[derive(Clone)]
pub(super) enum Producer<'s, T: Float> {
    Constant,
    Param(&'s Param<T>),
    Node(NodeRef<'s, T>),
    /// There was no memory for the node of a method that cannot fail, so the backward pass will.
    Unrecorded,
}

impl<T: Float> Producer<'_, T> {
    #[inline]
    pub(super) fn needs_gradient(&self) -> bool {
        !matches!(self, Self::Constant)
    }

    /// What an edge must note of `shape`. A parameter knows its own.
    #[inline]
    fn shape_to_keep<'a>(&self, shape: &'a [usize]) -> &'a [usize] {
        if matches!(self, Self::Param(_)) {
            &[]
        } else {
            shape
        }
    }
}

/// One of several inputs of an op.
pub(super) struct Edge<'s, T: Float> {
    source: Producer<'s, T>,
    /// Where its shape ends among those of all. A parameter's is not among them.
    dims_end: usize,
}

impl<'s, T: Float> Edge<'s, T> {
    /// `dims` has room for the shape.
    #[inline(always)]
    fn new(source: &Producer<'s, T>, shape: &[usize], dims: &mut List<'_, usize>) -> Self {
        shape.iter().for_each(|&dim| dims.push(dim));
        Self {
            source: source.clone(),
            dims_end: dims.len(),
        }
    }
}

const INLINE_RANK: usize = 3;

/// The inputs of an op, and their shapes.
pub(super) enum Edges<'s, T: Float> {
    /// The usual case, which takes no records of its own.
    One {
        source: Producer<'s, T>,
        dims: [usize; INLINE_RANK],
        rank: u8,
    },
    /// The shapes lie end to end.
    Many(
        Box<[Edge<'s, T>], NodeAllocator<'s>>,
        Box<[usize], NodeAllocator<'s>>,
    ),
}

impl<'s, T: Float> Edges<'s, T> {
    /// The edges of an op that has no extra inputs.
    #[inline(always)]
    pub(super) fn of<const N: usize>(
        inputs: [&Var<'s, T>; N],
        scope: &'s Scope,
    ) -> Result<Self, AllocError> {
        if let [only] = inputs[..]
            && only.ndim() <= INLINE_RANK
        {
            return Ok(Self::One {
                source: only.source.clone(),
                dims: std::array::from_fn(|axis| only.shape().get(axis).copied().unwrap_or(0)),
                rank: only.ndim() as u8,
            });
        }
        let shapes = inputs.map(|input| input.source.shape_to_keep(input.shape()));
        let mut dims = list(shapes.iter().map(|shape| shape.len()).sum(), scope)?;
        let edges: [_; N] =
            std::array::from_fn(|at| Edge::new(&inputs[at].source, shapes[at], &mut dims));
        let edges = Box::try_new_in(edges, NodeAllocator::of(scope))?;
        Ok(Self::Many(unsize_box!(edges), dims.into_boxed_slice()))
    }

    pub(super) fn of_any<'a>(
        inputs: impl Iterator<Item = (&'a Producer<'s, T>, &'a [usize])> + Clone,
        scope: &'s Scope,
    ) -> Result<Self, AllocError>
    where
        's: 'a,
    {
        let inputs = inputs.map(|(source, shape)| (source, source.shape_to_keep(shape)));
        let count = |(edges, axes), (_, shape): (_, &[usize])| (edges + 1, axes + shape.len());
        let (edges, axes) = inputs.clone().fold((0, 0), count);
        let (mut edges, mut dims) = (list(edges, scope)?, list(axes, scope)?);
        inputs.for_each(|(source, shape)| edges.push(Edge::new(source, shape, &mut dims)));
        Ok(Self::Many(
            edges.into_boxed_slice(),
            dims.into_boxed_slice(),
        ))
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::One { .. } => 1,
            Self::Many(edges, _) => edges.len(),
        }
    }

    #[inline]
    pub(super) fn source(&self, input: usize) -> &Producer<'s, T> {
        match self {
            Self::One { source, .. } => &slice::from_ref(source)[input],
            Self::Many(edges, _) => &edges[input].source,
        }
    }

    #[inline]
    pub(super) fn shape(&self, input: usize) -> &[usize] {
        match self {
            Self::One { dims, rank, .. } => &slice::from_ref(dims)[input][..usize::from(*rank)],
            Self::Many(edges, dims) => {
                if let Producer::Param(param) = edges[input].source {
                    return param.shape();
                }
                let start = input.checked_sub(1).map_or(0, |at| edges[at].dims_end);
                &dims[start..edges[input].dims_end]
            }
        }
    }

    #[inline]
    fn has_node(&self) -> bool {
        let is_node = |source: &Producer<'s, T>| matches!(source, Producer::Node(_));
        match self {
            Self::One { source, .. } => is_node(source),
            Self::Many(edges, _) => edges.iter().any(|edge| is_node(&edge.source)),
        }
    }

    /// Lets go of the inputs, and hands over the nodes that only these edges held.
    #[inline]
    fn unlink(&mut self, mut orphan: impl FnMut(Node<'s, T>)) {
        let mut unlink = |source: &mut Producer<'s, T>| {
            if let Producer::Node(input) = mem::replace(source, Producer::Constant)
                && input.is_unique()
                && let Some(node) = input.take()
            {
                orphan(node);
            }
        };
        match self {
            Self::One { source, .. } => unlink(source),
            Self::Many(edges, _) => edges.iter_mut().for_each(|edge| unlink(&mut edge.source)),
        }
    }
}

/// An [`Op`](super::Op) without its type and its number of inputs.
pub(super) trait Rule<T: Float> {
    #[track_caller]
    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()>;

    /// Runs the forward rule on `inputs`, each with whether it needs a gradient. Gives the result
    /// and what was saved.
    #[track_caller]
    fn forward_again<'s>(
        &self,
        inputs: List<'s, (AnyArray<'s>, bool)>,
        scope: &'s Scope,
    ) -> Result<(Array<'s, T>, SavedArrays<'s>)>;

    fn name(&self) -> &'static str;
}

/// How a node passes its gradient on.
pub(super) enum Step<'s, T: Float> {
    Rule(Box<dyn Rule<T>, NodeAllocator<'s>>),
    Subgraph(Box<Subgraph<'s, T>, NodeAllocator<'s>>),
}

/// One application of an op.
pub(super) struct Node<'s, T: Float> {
    /// Only under a budget or a recording.
    pub(super) recipe: Option<Box<Recipe<'s>, NodeAllocator<'s>>>,
    pub(super) step: Step<'s, T>,
    pub(super) inputs: Edges<'s, T>,
    /// The last to be saved comes first.
    pub(super) saved: SavedArrays<'s>,
}

/// What is known of a node even after a backward pass has freed it.
pub(super) struct Position {
    /// Greater than that of every node this one depends on.
    pub(super) order: u64,
    /// Where a backward pass last put this node's gradient.
    pub(super) slot: Cell<u32>,
    /// A watched input has no op, so there is nothing for a backward pass to free.
    pub(super) is_leaf: bool,
}

// One count for all workspaces, since a graph can span them.
thread_local!(static NODES: Cell<u64> = const { Cell::new(0) });

/// The order of the next node of this thread.
pub(super) fn next_order() -> u64 {
    NODES.get()
}

pub(super) type NodeRef<'s, T> = Record<'s, Position, Node<'s, T>>;

impl<'s, T: Float> NodeRef<'s, T> {
    /// The newest node of this thread, or without `node`, a leaf.
    #[inline(always)]
    pub(super) fn append(node: Option<Node<'s, T>>, scope: &'s Scope) -> Result<Self, AllocError> {
        let position = Position {
            order: NODES.replace(NODES.get() + 1),
            slot: Cell::new(0),
            is_leaf: node.is_none(),
        };
        Self::new(position, node, scope)
    }

    #[inline]
    pub(super) fn order(&self) -> u64 {
        self.head().order
    }
}

/// A long chain drops without recursion.
impl<T: Float> Drop for Node<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.inputs.has_node() {
            self.unlink_all();
        }
    }
}

impl<T: Float> Node<'_, T> {
    fn unlink_all(&mut self) {
        let mut orphans = Vec::new_in(match &self.step {
            Step::Rule(rule) => *Box::allocator(rule),
            Step::Subgraph(subgraph) => *Box::allocator(subgraph),
        });
        let adopt = |orphans: &mut List<'_, _>, node| match orphans.try_reserve(1) {
            Ok(()) => orphans.push(node),
            // The end of the cycle reclaims it.
            Err(_) => mem::forget(node),
        };
        self.inputs.unlink(|node| adopt(&mut orphans, node));
        while let Some(mut node) = orphans.pop() {
            node.inputs.unlink(|node| adopt(&mut orphans, node));
        }
    }
}
