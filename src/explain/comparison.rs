//! Lays a call's tree over that of a typical call.

use super::time_breakdown::{Activity, Breakdown};
use crate::profile::{Cost, NodeId, ROOT};

/// The call that others are compared with.
pub struct Baseline {
    pub breakdown: Breakdown,
    /// By node: the costs in all, and then those of each activity, with all code as one.
    all: Vec<Cost>,
    by_activity: Vec<Vec<Cost>>,
}

fn is_alike(one: Activity, other: Activity) -> bool {
    one == other || (one.is_code() && other.is_code())
}

impl Baseline {
    pub fn new(breakdown: Breakdown) -> Self {
        let costs = |activity| breakdown.costs(|other| is_alike(activity, other));
        Self {
            all: breakdown.costs(|_| true),
            by_activity: Activity::ALL.map(costs).into(),
            breakdown,
        }
    }
}

/// For each node of one call, what it cost there and in the typical call.
pub struct Comparison<'a> {
    pub breakdown: &'a Breakdown,
    baseline: Option<&'a Baseline>,
    /// The typical call's node with the same stack.
    twins: Vec<Option<NodeId>>,
    costs: Vec<Cost>,
    typical_costs: &'a [Cost],
}

impl<'a> Comparison<'a> {
    /// With an `activity`, only the costs of that count.
    pub fn new(
        breakdown: &'a Breakdown,
        baseline: Option<&'a Baseline>,
        activity: Option<Activity>,
    ) -> Self {
        let mut twins = vec![baseline.map(|_| ROOT)];
        for node in &breakdown.tree.nodes[1..] {
            let parent = baseline.zip(twins[node.parent]);
            twins.push(
                parent.and_then(|(typical, parent)| typical.breakdown.tree.find(parent, node.key)),
            );
        }
        let typical_costs = baseline.map_or(&[][..], |baseline| {
            activity.map_or(&baseline.all, |activity| &baseline.by_activity[activity as usize])
        });
        let costs =
            breakdown.costs(|other| activity.is_none_or(|activity| is_alike(activity, other)));
        Self { breakdown, baseline, twins, costs, typical_costs }
    }

    /// With all that is below the node, but only its own calls.
    pub fn cost(&self, node: NodeId) -> Cost {
        Cost { calls: self.breakdown.tree.nodes[node].own.calls, ..self.costs[node] }
    }

    /// The same in the typical call, if that has the stack.
    pub fn typical_cost(&self, node: NodeId) -> Option<Cost> {
        let (twin, tree) = (self.twins[node]?, &self.baseline?.breakdown.tree);
        Some(Cost { calls: tree.nodes[twin].own.calls, ..self.typical_costs[twin] })
    }

    pub fn excess(&self, node: NodeId) -> u64 {
        self.costs[node]
            .time
            .saturating_sub(self.twins[node].map_or(0, |twin| self.typical_costs[twin].time))
    }
}
