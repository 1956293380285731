//! Connected regions of absent values, each with the work of making all of it again.
//!
//! It is a union-find, as in Dynamic Tensor Rematerialization (Kirisame and others, 2021). A value
//! that comes back takes its cost out, but does not split its region.
#![forbid(unsafe_code)]

use super::graph::{Id, NONE, ValueGraph};
use crate::table;

/// A value with more neighbours than this on one side is judged by the newest of them.
pub(super) const NEIGHBOURS: usize = 8;

#[derive(Default)]
pub(super) struct Regions {
    parents: Vec<Id>,
    /// Only that of a root counts.
    costs: Vec<u64>,
}

impl Regions {
    pub(super) fn clear(&mut self) {
        self.parents.clear();
        self.costs.clear();
    }

    /// How many regions a graph of this many values gathers before it starts them anew.
    fn most(values: usize) -> usize {
        values + values / 2 + 16
    }

    pub(super) fn reserve(&mut self, values: usize) -> Option<()> {
        table::reserve(&mut self.parents, Self::most(values))?;
        table::reserve(&mut self.costs, Self::most(values))
    }

    pub(super) fn table_bytes(&self) -> usize {
        table::bytes(&self.parents) + table::bytes(&self.costs)
    }

    fn root(&mut self, mut region: Id) -> Id {
        while self.parents[region as usize] != region {
            let grandparent = self.parents[self.parents[region as usize] as usize];
            self.parents[region as usize] = grandparent;
            region = grandparent;
        }
        region
    }
}

impl ValueGraph {
    /// Counts a value that has become absent in one region with its absent neighbours.
    pub(super) fn join_region(&mut self, id: Id) {
        if !self.value(id).can_remake {
            return;
        }
        if self.regions.parents.len() >= Regions::most(self.values.len()) {
            return self.rebuild_regions();
        }
        let (roots, count) = self.regions_around(id);
        let regions = &mut self.regions;
        let root = roots[..count].first().copied().unwrap_or_else(|| {
            regions.parents.push(regions.costs.len() as Id);
            regions.costs.push(0);
            regions.costs.len() as Id - 1
        });
        let mut cost = self.values[id as usize].cost;
        for &other in &roots[..count] {
            regions.parents[other as usize] = root;
            cost = cost.saturating_add(regions.costs[other as usize]);
        }
        regions.costs[root as usize] = cost;
        self.value_mut(id).region = root;
    }

    pub(super) fn leave_region(&mut self, id: Id) {
        let region = std::mem::replace(&mut self.value_mut(id).region, NONE);
        if region != NONE {
            let (root, own) = (self.regions.root(region) as usize, self.value(id).cost);
            self.regions.costs[root] = self.regions.costs[root].saturating_sub(own);
        }
    }

    /// The work of the absent values that this one is made from, or that are made from it.
    pub(super) fn cost_around(&mut self, id: Id) -> u64 {
        let (roots, count) = self.regions_around(id);
        let costs = roots[..count].iter();
        costs.fold(0, |sum, &root| {
            sum.saturating_add(self.regions.costs[root as usize])
        })
    }

    /// The distinct regions of a value's neighbours, and how many they are.
    fn regions_around(&mut self, id: Id) -> ([Id; 2 * NEIGHBOURS], usize) {
        let (mut roots, mut found) = ([NONE; 2 * NEIGHBOURS], 0);
        let neighbours = (self.inputs(id).take(NEIGHBOURS)).chain(self.uses(id).take(NEIGHBOURS));
        for region in neighbours.map(|neighbour| self.value(neighbour).region) {
            if region != NONE {
                roots[found] = region;
                found += 1;
            }
        }
        let mut count = 0;
        for at in 0..found {
            let root = self.regions.root(roots[at]);
            if !roots[..count].contains(&root) {
                roots[count] = root;
                count += 1;
            }
        }
        (roots, count)
    }

    /// Starts the regions anew, which bounds their table and splits those that have come apart.
    fn rebuild_regions(&mut self) {
        self.regions.clear();
        self.values.iter_mut().for_each(|value| value.region = NONE);
        for id in 0..self.values.len() as Id {
            if !self.value(id).is_present {
                self.join_region(id);
            }
        }
    }
}
