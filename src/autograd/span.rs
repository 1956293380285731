//! Tells a recording which layer is at work.

use ndspace_arena::raw::{Label, Labeller, LayerHint};

use super::graph::{NodeRef, next_order};
use crate::{
    Float, Scope,
    model::{Module, Name},
};

/// While it lives, a recording puts new buffers and nodes down to one layer. There is none in a
/// cycle that is not recorded.
pub(crate) struct LayerSpan<'s> {
    labeller: Labeller<'s>,
    outer: Label,
}

impl<'s> LayerSpan<'s> {
    /// The forward pass of `layer`.
    #[inline]
    pub(crate) fn of<T: Float>(
        layer: &(impl Module<T> + ?Sized),
        scope: &'s Scope,
    ) -> Option<Self> {
        Labeller::of(scope).map(|labeller| Self::enter(labeller, hint(layer)))
    }

    /// The forward pass of the layer at `index` in the current one.
    #[inline]
    pub(crate) fn at(index: usize, scope: &'s Scope) -> Option<Self> {
        Labeller::of(scope).map(|labeller| Self::enter(labeller, LayerHint::Position(index)))
    }

    /// The backward pass at `node`, in the layer that made it.
    #[inline]
    pub(super) fn backward<T: Float>(node: &NodeRef<'s, T>) -> Option<Self> {
        Labeller::of(node.scope()).map(|labeller| Self::revisit(labeller, node.order()))
    }

    #[cold]
    fn enter(labeller: Labeller<'s>, hint: LayerHint) -> Self {
        let outer = labeller.switch(labeller.inner(hint), next_order());
        Self { labeller, outer }
    }

    #[cold]
    fn revisit(labeller: Labeller<'s>, node: u64) -> Self {
        let outer = labeller.switch(labeller.of_node(node), next_order());
        Self { labeller, outer }
    }
}

impl Drop for LayerSpan<'_> {
    #[cold]
    fn drop(&mut self) {
        self.labeller.switch(self.outer, next_order());
    }
}

#[cold]
fn hint<T: Float>(layer: &(impl Module<T> + ?Sized)) -> LayerHint {
    let mut hint = LayerHint::Anonymous;
    layer.visit(Name::ROOT, &mut |name, param| {
        if hint == LayerHint::Anonymous {
            hint = LayerHint::Holds(param.id(), name.to_string());
        }
    });
    hint
}
