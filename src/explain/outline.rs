//! The few branches of a call's tree that are worth showing.

use std::cmp::Reverse;

use super::call_tree::is_code;
use super::comparison::Comparison;
use crate::calls::Name;
use crate::profile::{Cost, NodeId, ROOT};

/// A branch is shown if it has one part in this many of its tree's excess.
const LEAST_SHARE: u64 = 10;
const MAX_SHOWN: usize = 8;

/// A callee, or a label, with all that is below it.
pub struct Branch {
    pub name: Name,
    /// How many of the branches before it lie around it.
    pub depth: usize,
    pub cost: Cost,
    /// `None` if the typical call does not get there.
    pub typical_cost: Option<Cost>,
}

/// Each branch is followed by those below it, the greatest first. Of the frames that are not the
/// user's, only those that the user's code calls are shown.
pub fn outline(comparison: &Comparison, is_own: &dyn Fn(Name) -> bool) -> Vec<Branch> {
    let nodes = &comparison.breakdown.tree.nodes;
    let least = (comparison.excess(ROOT) / LEAST_SHARE).max(1);
    let mut children = vec![Vec::new(); nodes.len()];
    for id in (1..nodes.len()).filter(|&id| comparison.excess(id) >= least) {
        children[nodes[id].parent].push(id);
    }
    let is_caller_own = |id: NodeId| match nodes[id].parent {
        ROOT => nodes[ROOT].key != Name::NONE,
        parent => is_own(nodes[parent].key),
    };
    let (mut branches, mut pending) = (Vec::new(), vec![(ROOT, 0)]);
    while let Some((id, mut depth)) = pending.pop() {
        let name = nodes[id].key;
        if id != ROOT && (!is_code(name) || is_own(name) || is_caller_own(id)) {
            let (cost, typical_cost) = (comparison.cost(id), comparison.typical_cost(id));
            branches.push(Branch { name, depth, cost, typical_cost });
            depth += 1;
        }
        children[id].sort_by_key(|&child| (comparison.excess(child), Reverse(child)));
        pending.extend(children[id].iter().map(|&child| (child, depth)));
    }
    branches
}

/// As many as fit, each with its indentation. The first to go are the outer ones that all the rest
/// lie in.
pub fn abridged(branches: &[Branch]) -> impl Iterator<Item = (&Branch, String)> {
    let holds_rest = |&index: &usize| branches[index + 1..].iter().all(|it| it.depth > index);
    let skipped = (0..branches.len().saturating_sub(MAX_SHOWN)).take_while(holds_rest).count();
    let shown = branches[skipped..].iter().take(MAX_SHOWN);
    shown.map(move |branch| (branch, "  ".repeat(branch.depth - skipped)))
}
