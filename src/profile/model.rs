//! The costs of functions and stacks, which every report is made from.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::functions::{Function, FunctionId};
use super::tree::{CallTree, Cost, Metric, ROOT};
use crate::calls::Histogram;

#[derive(Clone, Copy, Default)]
pub struct Costs {
    pub own: Cost,
    /// With all that it called. A call within another of the same function counts once.
    pub total: Cost,
}

impl AddAssign for Costs {
    fn add_assign(&mut self, other: Self) {
        self.own += other.own;
        self.total += other.total;
    }
}

/// A thread, in a profile by thread, and a function.
pub type RowKey = (Option<FunctionId>, FunctionId);

pub struct Profile {
    /// Sorted, so that ids do not depend on how the work was split.
    pub functions: Vec<Function>,
    pub costs: BTreeMap<RowKey, Costs>,
    /// Empty unless stacks were asked for.
    pub tree: CallTree<FunctionId>,
    /// Of whole calls.
    pub durations: BTreeMap<RowKey, Histogram>,
    /// The timer's step in nanoseconds, if the trace has a timer.
    pub resolution: Option<u64>,
    /// Set if the costs are [`Cost::events`] of this sampled event, and nothing else.
    pub event: Option<String>,
    /// It comes from samples, so its times are estimates and it counts nothing else.
    pub is_sampled: bool,
}

impl Profile {
    /// What functions are ranked by unless the user says otherwise.
    pub fn main_metric(&self) -> Metric {
        if self.event.is_some() { Metric::Events } else { Metric::Time }
    }

    pub fn measures(&self, metric: Metric) -> bool {
        match metric {
            Metric::Time | Metric::Events => metric == self.main_metric(),
            Metric::Calls | Metric::Instructions => !self.is_sampled,
        }
    }

    /// The tree for formats that spell out every stack, whose size is the square of the depth.
    /// Deeper frames count towards the last one that is kept.
    pub fn shallow_tree(&self) -> CallTree<FunctionId> {
        const MAX_DEPTH: usize = 1024;
        let (mut tree, mut depths) = (CallTree::new(FunctionId::MAX), vec![0]);
        tree.absorb(ROOT, &self.tree, |tree, parent, node| {
            if depths[parent] == MAX_DEPTH {
                return parent;
            }
            let child = tree.child(parent, node.key);
            depths.resize(tree.nodes.len(), depths[parent] + 1);
            child
        });
        tree
    }

    pub fn total(&self) -> Cost {
        let mut total = Cost::default();
        self.costs.values().for_each(|costs| total += costs.own);
        total
    }
}
