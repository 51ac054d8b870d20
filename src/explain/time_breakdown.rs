//! Where one call's time went: by activity, and by stack.

use std::collections::BTreeSet;
use std::ops::{Index, Range};

use super::call::Call;
use super::call_tree::{Traced, is_code};
use crate::calls::{Label, Name, Subject, Track};
use crate::engine::Recording;
use crate::profile::{CallTree, Cost, NodeId, ROOT};
use crate::recording::event_names::is_page_fault;

/// Each nanosecond of a call is spent on exactly one of these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    OwnCode,
    Callees,
    SystemCalls,
    Interrupts,
    Faults,
    Preempted,
    Blocked,
    /// Between the pieces of a task or a request.
    Await,
    /// Its fiber had been switched away from.
    Parked,
    Gaps,
    /// The recorder's own, and so never a cause.
    Breakpoints,
}

impl Activity {
    pub const ALL: [Self; 11] = [
        Self::OwnCode,
        Self::Callees,
        Self::SystemCalls,
        Self::Interrupts,
        Self::Faults,
        Self::Preempted,
        Self::Blocked,
        Self::Await,
        Self::Parked,
        Self::Gaps,
        Self::Breakpoints,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::OwnCode => "own code",
            Self::Callees => "callees",
            Self::SystemCalls => "system calls",
            Self::Interrupts => "interrupts",
            Self::Faults => "faults",
            Self::Preempted => "preempted",
            Self::Blocked => "blocked",
            Self::Await => "await",
            Self::Parked => "parked",
            Self::Gaps => "gaps",
            Self::Breakpoints => "breakpoints",
        }
    }

    pub fn is_code(self) -> bool {
        matches!(self, Self::OwnCode | Self::Callees)
    }

    pub fn is_off_cpu(self) -> bool {
        matches!(self, Self::Preempted | Self::Blocked)
    }

    /// That of a slice, given that of the slice around it.
    fn within(self, name: Name) -> Self {
        match (name.subject(), self) {
            (Subject::Label(Label::Gap(_)), _) => Self::Gaps,
            (Subject::Label(Label::Preempted), _) => Self::Preempted,
            (Subject::Label(Label::Blocked), _) => Self::Blocked,
            (Subject::Label(Label::Await), _) => Self::Await,
            (Subject::Label(Label::Parked), _) => Self::Parked,
            (Subject::Label(Label::Fault), _) => Self::Faults,
            (Subject::Label(Label::SystemCall), _) => Self::SystemCalls,
            (Subject::Label(Label::Interrupt | Label::Untraced), _) => Self::Interrupts,
            (Subject::Label(Label::Breakpoint), _) => Self::Breakpoints,
            (Subject::Label(Label::Inlined(_)), _) => self,
            (Subject::Label(Label::Signal), _) | (_, Self::OwnCode | Self::Gaps) => Self::Callees,
            _ => self,
        }
    }
}

/// A call's figures.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    times: [u64; Activity::ALL.len()],
    /// `None` for a call that is known by its times alone.
    pub instructions: Option<u64>,
    /// Those spent in code that was traced. `None` unless the trace counts cycles.
    pub cycles: Option<u64>,
}

impl Index<Activity> for Totals {
    type Output = u64;

    fn index(&self, activity: Activity) -> &u64 {
        &self.times[activity as usize]
    }
}

impl Totals {
    pub fn instructions_per_cycle(&self) -> Option<f64> {
        Some(self.instructions? as f64 / self.cycles.filter(|&cycles| cycles > 0)? as f64)
    }
}

pub struct Breakdown {
    pub totals: Totals,
    /// The root's key is the function, or the frame around a span, or else [`Name::NONE`].
    pub tree: CallTree<Name>,
    /// By node.
    pub activities: Vec<Activity>,
    /// Each time off the CPU, with its node.
    pub absences: Vec<(NodeId, Range<u64>)>,
}

impl Breakdown {
    /// If the tree `has_callers`, time at its root is time with no frame at all.
    pub fn new(root: Name, has_callers: bool) -> Self {
        let activities = vec![if has_callers { Activity::Gaps } else { Activity::OwnCode }];
        Self {
            totals: Totals::default(),
            tree: CallTree::new(root),
            activities,
            absences: Vec::new(),
        }
    }

    fn child(&mut self, parent: NodeId, name: Name) -> NodeId {
        let (activity, id) = (self.activities[parent].within(name), self.tree.child(parent, name));
        self.activities.resize(self.tree.nodes.len(), activity);
        id
    }

    fn node_at(&mut self, path: impl Iterator<Item = Name>) -> NodeId {
        path.fold(ROOT, |parent, name| self.child(parent, name))
    }

    /// Adds another piece of the same request.
    pub fn absorb(&mut self, piece: &Self) {
        let mut placed = Vec::<NodeId>::new();
        for node in &piece.tree.nodes {
            let id = placed.get(node.parent).map_or(ROOT, |&parent| self.child(parent, node.key));
            self.tree.nodes[id].own += node.own;
            placed.push(id);
        }
        self.absences.extend(piece.absences.iter().map(|(id, at)| (placed[*id], at.clone())));
        let (own, more) = (&mut self.totals, &piece.totals);
        own.times.iter_mut().zip(more.times).for_each(|(time, more)| *time += more);
        let sum =
            |counts: [Option<u64>; 2]| counts.into_iter().flatten().reduce(u64::saturating_add);
        own.instructions = sum([own.instructions, more.instructions]);
        own.cycles = sum([own.cycles, more.cycles]);
    }

    /// Adds what a stint, whose tree has callers, ran within this call. The trace may not show the
    /// stint's outer frames, so those are taken from the `stack` that the call had before it.
    pub fn graft(&mut self, stint: &Self, stack: &[Name], with_absences: bool) {
        let (function, mut placed) = (self.tree.nodes[ROOT].key, vec![None]);
        for node in &stint.tree.nodes[1..] {
            let known = || stack.iter().position(|&name| name == node.key);
            let id = match placed[node.parent] {
                Some(parent) => Some(self.child(parent, node.key)),
                None if node.key == function => Some(ROOT),
                None => known()
                    .filter(|_| node.parent == ROOT)
                    .map(|depth| self.node_at(stack[..=depth].iter().copied())),
            };
            placed.push(id);
            let Some(id) = id else { continue };
            // A frame that was resumed is no new call.
            let is_resumed = self.tree.nodes[id].own.calls > 0 && stack.contains(&node.key);
            let calls = node.own.calls.saturating_sub(is_resumed.into());
            self.tree.nodes[id].own += Cost { calls, ..node.own };
            self.totals.times[self.activities[id] as usize] += node.own.time;
            *self.totals.instructions.get_or_insert(0) += node.own.instructions;
        }
        let absences = stint.absences.iter().filter(|_| with_absences);
        self.absences.extend(absences.filter_map(|(id, at)| Some((placed[*id]?, at.clone()))));
    }

    /// Counts the time that nothing else accounts for as parked.
    pub fn fill_up_to(&mut self, duration: u64) {
        let rest = duration.saturating_sub(self.totals.times.iter().sum());
        self.tree.nodes[ROOT].own.time += rest;
        self.totals.times[Activity::Parked as usize] += rest;
    }

    /// Adds time in which none of its code ran, at the end of this path from the root.
    pub fn add_time(&mut self, path: impl Iterator<Item = Name>, time: u64) {
        let id = self.node_at(path);
        self.tree.nodes[id].own += Cost { time, calls: 1, ..Cost::default() };
        self.totals.times[self.activities[id] as usize] += time;
    }

    /// By node: what it and all below it spent on some activities.
    pub fn costs(&self, counts: impl Fn(Activity) -> bool) -> Vec<Cost> {
        let own = self.tree.nodes.iter().zip(&self.activities);
        let mut costs = Vec::from_iter(
            own.map(|(node, &activity)| if counts(activity) { node.own } else { Cost::default() }),
        );
        for (id, node) in self.tree.nodes.iter().enumerate().skip(1).rev() {
            let cost = costs[id];
            costs[node.parent] += cost;
        }
        costs
    }

    /// The frames below the root, down to a node.
    pub fn path(&self, node: NodeId) -> Vec<Name> {
        let mut path = Vec::from_iter(self.tree.keys_outwards(node));
        path.reverse();
        path
    }

    /// By node: its child of the greatest weight, the first of several.
    pub fn heaviest_children(&self, weight: impl Fn(NodeId) -> u64) -> Vec<Option<NodeId>> {
        let mut heaviest = vec![None; self.tree.nodes.len()];
        for (id, node) in self.tree.nodes.iter().enumerate().skip(1) {
            if weight(id) > heaviest[node.parent].map_or(0, &weight) {
                heaviest[node.parent] = Some(id);
            }
        }
        heaviest
    }
}

/// What a recording knows beyond its trace that a breakdown needs.
pub struct Sideband {
    faults: BTreeSet<(Track, u64)>,
    /// Every page fault has a sample, so what has none is an interrupt.
    pub has_every_fault: bool,
    /// The timer's step in nanoseconds.
    pub resolution: Option<u64>,
    bus_gigahertz: f64,
}

impl Sideband {
    pub fn new(recording: &Recording) -> Self {
        let capture = &recording.capture;
        let samples = capture.history.samples.iter();
        let faults = samples.filter(|sample| is_page_fault(capture.event_name(sample)));
        Self {
            has_every_fault: faults
                .clone()
                .map(|sample| sample.period)
                .max()
                .is_some_and(|most| most <= 1),
            faults: faults.map(|sample| (Track::Thread(sample.thread), sample.time)).collect(),
            resolution: recording.timer_resolution(),
            bus_gigahertz: capture.parameters.bus_megahertz() / 1e3,
        }
    }

    pub fn has_fault_samples(&self) -> bool {
        !self.faults.is_empty()
    }

    /// Without the kernel's trace a fault looks like any interrupt, unless it has a sample. That
    /// may be stamped up to one step of the timer after the slice.
    fn is_fault(&self, track: Track, times: Range<u64>) -> bool {
        let end = times.end.saturating_add(self.resolution.unwrap_or(0));
        self.faults.range((track, times.start)..=(track, end)).next().is_some()
    }

    pub fn break_down(&self, call: &Call, Traced { tree, around }: &Traced) -> Breakdown {
        let root = around.unwrap_or(call.function);
        let mut breakdown = Breakdown::new(root, call.events.is_none());
        let (mut placed, mut instructions, mut ticks) = (Vec::<NodeId>::new(), 0, 0_u64);
        for (node, total) in tree.nodes.iter().zip(tree.totals()) {
            let (mut name, start) = node.key;
            let times = start.map(|start| start.max(call.start));
            let times = times.map(|start| start..start.saturating_add(total.time));
            if name == Label::Untraced.into()
                && times.clone().is_some_and(|times| self.is_fault(call.track, times))
            {
                name = Label::Fault.into();
            }
            let id = placed.get(node.parent).map_or(ROOT, |&parent| breakdown.child(parent, name));
            placed.push(id);
            let activity = breakdown.activities[id];
            breakdown.tree.nodes[id].own += node.own;
            breakdown.totals.times[activity as usize] += node.own.time;
            breakdown.absences.extend(times.filter(|_| activity.is_off_cpu()).map(|at| (id, at)));
            instructions += node.own.instructions;
            if id == ROOT || is_code(name) {
                ticks = ticks.wrapping_add(node.own.events);
            }
        }
        let totals = &mut breakdown.totals;
        if call.events.is_none() {
            let before_or_after = call.duration.saturating_sub(totals.times.iter().sum());
            totals.times[Activity::Gaps as usize] += before_or_after;
            breakdown.tree.nodes[ROOT].own.time += before_or_after;
        }
        totals.instructions = call.is_traced().then_some(instructions);
        let cycles = (ticks as f64 * self.bus_gigahertz).round() as u64;
        totals.cycles = Some(cycles).filter(|&cycles| cycles > 0 && self.resolution == Some(1));
        breakdown
    }
}
