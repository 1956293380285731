//! Which layer of a model was at work when a buffer was made.
//!
//! A layer does not know its own path. So the cycle notes one of its parameters, and the path is
//! found afterwards, from the names that the whole model gives to its parameters.

use std::collections::HashMap;

/// What is known of a layer when it begins.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LayerHint {
    /// It holds the parameter of this id, under this name.
    Holds(u64, String),
    /// It has this position in the layer around it.
    Position(usize),
    /// It has no parameters, and goes by the path of the layer around it.
    Anonymous,
}

/// What new buffers are put down to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label {
    pub(super) layer: Option<usize>,
    pub(super) is_backward: bool,
}

/// The layers of a cycle. Each comes after the one around it.
#[derive(Clone, Default)]
pub(crate) struct Layers {
    pub(super) current: Label,
    all: Vec<(Option<usize>, LayerHint)>,
    numbers: HashMap<(Option<usize>, LayerHint), usize>,
    /// The layer that made the graph's nodes from each number on.
    nodes: Vec<(u64, Option<usize>)>,
    /// Empty until the model is known.
    paths: Vec<Option<String>>,
}

impl Layers {
    /// The label of a layer inside the current one.
    pub(crate) fn inner(&mut self, hint: LayerHint) -> Label {
        let entry = self.numbers.entry((self.current.layer, hint));
        let layer = *entry.or_insert_with_key(|layer| {
            self.all.push(layer.clone());
            self.all.len() - 1
        });
        Label {
            layer: Some(layer),
            ..self.current
        }
    }

    /// The label of the backward pass at this node.
    pub(crate) fn of_node(&self, node: u64) -> Label {
        let begun = self.nodes.partition_point(|&(first, _)| first <= node);
        Label {
            layer: self.nodes[..begun].last().and_then(|&(_, layer)| layer),
            is_backward: true,
        }
    }

    /// Makes `label` the current one, also for the nodes from `next_node` on. Gives the one before.
    pub(crate) fn switch(&mut self, label: Label, next_node: u64) -> Label {
        self.nodes.pop_if(|(first, _)| *first == next_node);
        self.nodes.push((next_node, label.layer));
        std::mem::replace(&mut self.current, label)
    }

    /// Finds the paths, from every name of each parameter.
    pub(super) fn name(&mut self, names: &HashMap<u64, Vec<String>>) {
        let mut paths: Vec<Option<String>> = Vec::new();
        for (outer, hint) in &self.all {
            let around = outer.and_then(|outer| paths[outer].as_deref());
            let path = match hint {
                LayerHint::Holds(id, name) => {
                    let names = names.get(id).into_iter().flatten();
                    let holders = names.filter_map(|full| holder(full, name));
                    // A shared parameter has several names.
                    let is_elsewhere = |path: &&str| !around.is_some_and(|it| lies_in(path, it));
                    holders.min_by_key(is_elsewhere).map(str::to_owned)
                }
                LayerHint::Position(index) => match (around, outer.map(|it| &self.all[it].1)) {
                    (Some(""), Some(LayerHint::Holds(..))) => Some(index.to_string()),
                    (Some(around), Some(LayerHint::Holds(..))) => Some(format!("{around}.{index}")),
                    _ => around.map(str::to_owned),
                },
                LayerHint::Anonymous => around.map(str::to_owned),
            };
            paths.push(path);
        }
        self.paths = paths;
    }

    /// The model itself has no path.
    pub(super) fn path(&self, label: Label) -> Option<&str> {
        let path = self.paths.get(label.layer?)?.as_deref();
        path.filter(|path| !path.is_empty())
    }
}

/// The path of the layer in which the parameter `full` is called `name`.
fn holder<'a>(full: &'a str, name: &str) -> Option<&'a str> {
    match full.strip_suffix(name)? {
        path if path.is_empty() || name.is_empty() => Some(path),
        path => path.strip_suffix('.'),
    }
}

fn lies_in(path: &str, outer: &str) -> bool {
    (path.strip_prefix(outer)).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
