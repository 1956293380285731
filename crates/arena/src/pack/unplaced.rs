//! Finds the first item in an order among those that fit a stretch of time.

use std::ops::Range;

use super::problem::Item;

const NONE: usize = usize::MAX;

/// A k-d tree over starts and ends, so a query visits O(√n) nodes at worst.
///
/// Node 1 is the root, node `i` has the children `2i` and `2i + 1`, and the leaves are items.
pub(super) struct Unplaced {
    nodes: Vec<TreeNode>,
    leaves: Vec<usize>,
}

#[derive(Clone, Copy)]
struct TreeNode {
    latest_start: usize,
    earliest_end: usize,
    first_rank: usize,
}

const EMPTY: TreeNode = TreeNode {
    latest_start: 0,
    earliest_end: NONE,
    first_rank: NONE,
};

impl Unplaced {
    /// An item's rank is its position in `order`.
    pub fn new(items: &[Item], order: &[usize]) -> Self {
        let mut tree = Self {
            nodes: vec![EMPTY; 2 * items.len().next_power_of_two()],
            leaves: vec![0; items.len()],
        };
        tree.arrange(1, &mut Vec::from_iter(0..items.len()), items);
        for (rank, &index) in order.iter().enumerate() {
            let Item { start, end, .. } = items[index];
            tree.set(
                index,
                TreeNode {
                    latest_start: start,
                    earliest_end: end,
                    first_rank: rank,
                },
            );
        }
        tree
    }

    fn arrange(&mut self, node: usize, members: &mut [usize], items: &[Item]) {
        if let [item] = *members {
            self.leaves[item] = node;
            return;
        }
        let (middle, by_start) = (members.len() / 2, node.ilog2().is_multiple_of(2));
        members.select_nth_unstable_by_key(middle, |&item| {
            let Item { start, end, .. } = items[item];
            (if by_start { start } else { end }, item)
        });
        let (left, right) = members.split_at_mut(middle);
        self.arrange(2 * node, left, items);
        self.arrange(2 * node + 1, right, items);
    }

    pub fn remove(&mut self, index: usize) {
        self.set(index, EMPTY);
    }

    fn set(&mut self, index: usize, leaf: TreeNode) {
        let mut node = self.leaves[index];
        self.nodes[node] = leaf;
        while node > 1 {
            node /= 2;
            let (left, right) = (self.nodes[2 * node], self.nodes[2 * node + 1]);
            self.nodes[node] = TreeNode {
                latest_start: left.latest_start.max(right.latest_start),
                earliest_end: left.earliest_end.min(right.earliest_end),
                first_rank: left.first_rank.min(right.first_rank),
            };
        }
    }

    /// The least rank of an item within `span`. Adds the nodes that it looked at to `visits`.
    pub fn first_within(&self, span: Range<usize>, visits: &mut usize) -> Option<usize> {
        let rank = self.descend(1, &span, NONE, visits);
        (rank != NONE).then_some(rank)
    }

    fn descend(&self, node: usize, span: &Range<usize>, best: usize, visits: &mut usize) -> usize {
        *visits += 1;
        let TreeNode {
            latest_start,
            earliest_end,
            first_rank,
        } = self.nodes[node];
        if first_rank >= best || latest_start < span.start || earliest_end > span.end {
            return best;
        }
        // Only a leaf has no child that shares its rank.
        let holds_first = |child: &usize| {
            self.nodes
                .get(*child)
                .is_some_and(|child| child.first_rank == first_rank)
        };
        let Some(child) = [2 * node, 2 * node + 1].into_iter().find(holds_first) else {
            return first_rank;
        };
        let best = self.descend(child, span, best, visits);
        self.descend(child ^ 1, span, best, visits)
    }
}
