//! Where one call's time went, and how that differs from another call.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::call_trees::NodeKey;
use crate::calls::{Label, Name, Subject};
use crate::profile::{CallTree, NodeId, ROOT};

/// Each nanosecond of a call is spent on exactly one of these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    OwnCode,
    Callees,
    Kernel,
    Faults,
    OffCpu,
    Gaps,
}

impl Activity {
    pub const ALL: [Self; 6] =
        [Self::OwnCode, Self::Callees, Self::Kernel, Self::Faults, Self::OffCpu, Self::Gaps];

    /// That of a slice that is not the call itself, given that of the slice around it.
    fn within(self, name: Name) -> Self {
        match (name.subject(), self) {
            (Subject::Label(Label::Gap(_)), _) => Self::Gaps,
            (Subject::Label(Label::Preempted | Label::Blocked), _) => Self::OffCpu,
            (Subject::Label(Label::Fault), _) => Self::Faults,
            (Subject::Label(Label::SystemCall | Label::Interrupt | Label::Untraced), _) => {
                Self::Kernel
            }
            (Subject::Label(Label::Inlined(_)), _) => self,
            (Subject::Label(Label::Signal), _) | (_, Self::OwnCode) => Self::Callees,
            _ => self,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// With all that is below it.
    pub time: u64,
    pub calls: u64,
}

#[derive(Clone, Default)]
pub struct Breakdown {
    /// In the order of [`Activity::ALL`].
    pub times: [u64; 6],
    usage: FxHashMap<NodeId, Usage>,
}

/// A callee, or a label, on which a slow call spent more than the typical one.
pub struct Excess {
    /// From just below the call down to it.
    pub path: Vec<Name>,
    pub slow: Usage,
    pub typical: Usage,
    pub activity: Activity,
    /// The slice around it belongs to another activity.
    pub is_first_of_activity: bool,
}

impl Excess {
    pub fn time(&self) -> u64 {
        self.slow.time.saturating_sub(self.typical.time)
    }
}

/// Numbers the stacks of several calls alike, so that they can be compared.
pub struct Comparer(CallTree<Name>);

impl Default for Comparer {
    fn default() -> Self {
        Self(CallTree::new(Name::NONE))
    }
}

impl Comparer {
    /// Without the kernel's trace a fault looks like any interrupt, unless `has_fault` knows of a
    /// sample of one during it.
    pub fn break_down(
        &mut self,
        tree: &CallTree<NodeKey>,
        has_fault: impl Fn(RangeInclusive<u64>) -> bool,
    ) -> Breakdown {
        let (mut breakdown, mut placed) = (Breakdown::default(), Vec::<(NodeId, Activity)>::new());
        for (node, total) in tree.nodes.iter().zip(tree.totals()) {
            let name = match node.key {
                (_, Some(start)) if has_fault(start..=start.saturating_add(total.time)) => {
                    Label::Fault.into()
                }
                (name, _) => name,
            };
            let (id, activity) =
                placed.get(node.parent).map_or((ROOT, Activity::OwnCode), |&(parent, around)| {
                    (self.0.child(parent, name), around.within(name))
                });
            placed.push((id, activity));
            breakdown.times[activity as usize] += node.own.time;
            let usage = breakdown.usage.entry(id).or_default();
            *usage = Usage { time: usage.time + total.time, calls: usage.calls + node.own.calls };
        }
        breakdown
    }

    /// Those of at least `least` nanoseconds: each followed by those below it, the greatest first.
    pub fn excesses(&self, slow: &Breakdown, typical: &Breakdown, least: u64) -> Vec<Excess> {
        let usage = |breakdown: &Breakdown, node: NodeId| {
            breakdown.usage.get(&node).copied().unwrap_or_default()
        };
        let excess =
            |node: NodeId| usage(slow, node).time.saturating_sub(usage(typical, node).time);
        let lineage = |node: NodeId| {
            let outwards =
                std::iter::successors(Some(node), |&node| Some(self.0.nodes[node].parent));
            let mut nodes: Vec<NodeId> = outwards.take_while(|&node| node != ROOT).collect();
            nodes.reverse();
            nodes
        };
        let notable =
            slow.usage.keys().filter(|&&node| node != ROOT && excess(node) >= least.max(1));
        let mut lineages: Vec<Vec<NodeId>> = notable.map(|&node| lineage(node)).collect();
        lineages.sort_by_cached_key(|nodes| {
            Vec::from_iter(nodes.iter().map(|&node| (std::cmp::Reverse(excess(node)), node)))
        });
        let describe = |nodes: Vec<NodeId>| {
            let path: Vec<Name> = nodes.iter().map(|&node| self.0.nodes[node].key).collect();
            let (around, activity) =
                path.iter().fold((Activity::OwnCode, Activity::OwnCode), |(_, around), &name| {
                    (around, around.within(name))
                });
            let (slow, typical) = (usage(slow, *nodes.last()?), usage(typical, *nodes.last()?));
            Some(Excess { path, slow, typical, activity, is_first_of_activity: around != activity })
        };
        lineages.into_iter().filter_map(describe).collect()
    }
}
