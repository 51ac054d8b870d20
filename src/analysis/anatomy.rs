//! Where one call's time went, and how that differs from another call.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::tree::{CallTree, NodeId, ROOT};
use crate::calls::{Category, FrameEvent, Label, Name, Subject};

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
pub struct Anatomy {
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
pub struct Dissector(CallTree<Name>);

impl Default for Dissector {
    fn default() -> Self {
        Self(CallTree::new(Name::NONE))
    }
}

/// Without the kernel's trace a fault looks like any interrupt, unless a sample of it says otherwise.
pub fn name_faults(marks: &mut [FrameEvent], has_fault: impl Fn(RangeInclusive<u64>) -> bool) {
    let mut open = Vec::new();
    for index in 0..marks.len() {
        if marks[index].is_begin() {
            open.push(index);
        } else if let Some(begin) = open.pop()
            && marks[begin].begins().is_some_and(|(name, _)| name == Label::Untraced.into())
            && has_fault(marks[begin].time..=marks[index].time)
        {
            marks[begin] =
                FrameEvent::begin(marks[begin].time, Label::Fault.into(), Category::Context);
        }
    }
}

impl Dissector {
    pub fn dissect(&mut self, marks: &[FrameEvent]) -> Anatomy {
        let (mut anatomy, mut now) = (Anatomy::default(), 0);
        let mut open: Vec<(NodeId, Activity, u64)> = Vec::new();
        for (index, mark) in marks.iter().enumerate() {
            if let Some(&(_, activity, _)) = open.last() {
                anatomy.times[activity as usize] += mark.time.saturating_sub(now);
            }
            now = mark.time;
            if let Some((name, _)) = mark.begins() {
                let (parent, activity, _) =
                    open.last().copied().unwrap_or((ROOT, Activity::OwnCode, 0));
                open.push(if index == 0 {
                    (ROOT, activity, now)
                } else {
                    (self.0.child(parent, name), activity.within(name), now)
                });
            } else if let Some((node, _, start)) = open.pop() {
                let usage = anatomy.usage.entry(node).or_default();
                *usage =
                    Usage { time: usage.time + now.saturating_sub(start), calls: usage.calls + 1 };
            }
        }
        anatomy
    }

    /// Those of at least `least` nanoseconds: each followed by those below it, the greatest first.
    pub fn excesses(&self, slow: &Anatomy, typical: &Anatomy, least: u64) -> Vec<Excess> {
        let usage =
            |anatomy: &Anatomy, node: NodeId| anatomy.usage.get(&node).copied().unwrap_or_default();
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
