//! Decides what made a call slow, and where.

use std::ops::Range;

use super::call_tree::is_inlined;
use super::comparison::{Baseline, Comparison};
use super::sites::SlowLine;
use super::time_breakdown::{Activity, Breakdown};
use crate::calls::{Label, Name};
use crate::image::SourceLine;
use crate::profile::{Cost, NodeId, ROOT};
use crate::requests::Await;

/// Even with cycles counted, time moves only at a packet, which may come some dozens of instructions late.
pub const NOISE_NS: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Callee,
    /// More instructions.
    OwnCode,
    /// The same instructions, slower.
    Stall,
    Fault,
    Interrupt,
    SystemCall,
    Preempted,
    Blocked,
    Await,
    Parked,
    Gap,
}

impl Kind {
    pub fn is_wait(self) -> bool {
        matches!(self, Self::Preempted | Self::Blocked)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Callee => "callee",
            Self::OwnCode => "own_code",
            Self::Stall => "stall",
            Self::Fault => "fault",
            Self::Interrupt => "interrupt",
            Self::SystemCall => "system_call",
            Self::Preempted => "preempted",
            Self::Blocked => "blocked",
            Self::Await => "await",
            Self::Parked => "parked",
            Self::Gap => "gap",
        }
    }
}

#[derive(Clone)]
pub struct Cause {
    pub kind: Kind,
    /// Where the extra time went: the user's own frame, if there is one. `None` if no frame is known.
    pub function: Option<Name>,
    /// The line in `function` that took it.
    pub source: Option<SourceLine>,
    /// From just below the call down to the deepest frame or label with most of the extra time.
    /// `function` is on it, unless it is the call's own.
    pub path: Vec<Name>,
    /// What `function` and all below it spent on this kind of thing.
    pub cost: Cost,
    /// `None` if the typical call does not get there.
    pub typical_cost: Option<Cost>,
    /// The typical call does not run `function` at all, from any caller.
    pub is_new: bool,
    /// The trace cannot tell this interrupt from a page fault.
    pub may_be_fault: bool,
    /// For a gap: where most of the other time went.
    pub beside_gaps: Option<Name>,
    /// The times off the CPU that it consists of, or that come close to it. In order.
    pub absences: Vec<Range<u64>>,
    /// For an await: which.
    pub awaited: Option<Await>,
}

impl Cause {
    /// For a call of which the trace has nothing.
    pub fn untraced(duration: u64) -> Self {
        Self {
            kind: Kind::Gap,
            function: None,
            source: None,
            path: Vec::new(),
            cost: Cost { time: duration, ..Cost::default() },
            typical_cost: None,
            is_new: false,
            may_be_fault: false,
            beside_gaps: None,
            absences: Vec::new(),
            awaited: None,
        }
    }

    /// `line` is the one that took most of the extra time in running.
    pub fn settle_source(&mut self, line: Option<&SlowLine>) {
        let of_await = self.awaited.as_ref().and_then(Await::source);
        self.source = of_await.or(line.and_then(|line| line.site.source.as_ref())).cloned();
    }

    pub fn excess(&self) -> u64 {
        self.cost.time.saturating_sub(self.typical_cost.map_or(0, |cost| cost.time))
    }
}

pub struct Judge<'a> {
    /// Whether a frame is the user's, and not the kernel's or a runtime library's.
    pub is_own: &'a (dyn Fn(Name) -> bool + Sync),
    pub has_every_fault: bool,
    /// The timer's step.
    pub resolution: u64,
}

impl Judge<'_> {
    /// Takes the activity that grew most, and the deepest place that holds most of that growth.
    /// Without a baseline, all time counts as growth.
    pub fn cause(&self, breakdown: &Breakdown, baseline: Option<&Baseline>) -> Cause {
        let cause_among = |activities: &[Activity]| {
            self.cause_in(fastest_growing(activities, breakdown, baseline), breakdown, baseline)
        };
        let cause = cause_among(&Activity::ALL[..Activity::Breakpoints as usize]);
        if cause.kind.is_wait() {
            return cause;
        }
        if cause.kind != Kind::Gap {
            // A lock may spin for longer than it then sleeps, and still has a holder.
            let wait = cause_among(&[Activity::Preempted, Activity::Blocked]);
            let matters = wait.excess() > cause.excess() / 2;
            return if matters { Cause { absences: wait.absences, ..cause } } else { cause };
        }
        let rest = cause_among(&Activity::ALL[..Activity::Gaps as usize]);
        Cause { beside_gaps: rest.function.filter(|_| rest.excess() > 0), ..cause }
    }

    fn cause_in(
        &self,
        activity: Activity,
        breakdown: &Breakdown,
        baseline: Option<&Baseline>,
    ) -> Cause {
        let comparison = Comparison::new(breakdown, baseline, Some(activity));
        let (lineage, nodes) = (descend(&comparison, activity), &breakdown.tree.nodes);
        let own = lineage.iter().rfind(|&&node| node != ROOT && (self.is_own)(nodes[node].key));
        // A call that goes straight to a library was slow in the library's function.
        let library = lineage[1..].iter().find(|&&node| nodes[node].key.is_function());
        let place = *own.or(library.filter(|_| activity.is_code())).unwrap_or(&ROOT);
        let (cost, typical_cost) = (comparison.cost(place), comparison.typical_cost(place));
        let kind = match activity {
            Activity::SystemCalls => Kind::SystemCall,
            Activity::Interrupts => Kind::Interrupt,
            Activity::Faults => Kind::Fault,
            Activity::Preempted => Kind::Preempted,
            Activity::Blocked => Kind::Blocked,
            Activity::Await => Kind::Await,
            Activity::Parked => Kind::Parked,
            Activity::Gaps => Kind::Gap,
            _ if typical_cost.is_some_and(|typical| self.is_stall(cost, typical)) => Kind::Stall,
            _ if place == ROOT => Kind::OwnCode,
            _ if is_inlined(nodes[place].key)
                && breakdown.activities[place] == Activity::OwnCode =>
            {
                Kind::OwnCode
            }
            _ => Kind::Callee,
        };
        let deepest = lineage[lineage.len() - 1];
        let untraced = breakdown.tree.nodes.iter().any(|node| node.key == Label::Untraced.into());
        Cause {
            kind,
            function: Some(nodes[place].key).filter(|&name| name != Name::NONE),
            source: None,
            path: breakdown.path(deepest),
            cost,
            typical_cost,
            is_new: baseline.is_some_and(|baseline| {
                baseline.breakdown.tree.nodes.iter().all(|node| node.key != nodes[place].key)
            }),
            may_be_fault: kind == Kind::Interrupt && untraced && !self.has_every_fault,
            beside_gaps: None,
            absences: absences_under(breakdown, deepest, activity),
            awaited: None,
        }
    }

    /// Whether the extra instructions, at their usual pace, make up less than half the extra time.
    fn is_stall(&self, cost: Cost, typical: Cost) -> bool {
        let extra = cost.instructions.saturating_sub(typical.instructions);
        // A shorter time says nothing about the pace.
        let usual_time = u128::from(typical.time.max(self.resolution).max(NOISE_NS));
        let expected = (u128::from(extra) * usual_time).checked_div(typical.instructions.into());
        expected
            .is_some_and(|expected| 2 * expected < cost.time.saturating_sub(typical.time).into())
    }
}

/// All code counts as one activity here.
fn fastest_growing(
    among: &[Activity],
    breakdown: &Breakdown,
    baseline: Option<&Baseline>,
) -> Activity {
    let time = |breakdown: &Breakdown, activity: Activity| match activity.is_code() {
        true => breakdown.totals[Activity::OwnCode] + breakdown.totals[Activity::Callees],
        false => breakdown.totals[activity],
    };
    let growth = |&activity: &Activity| {
        let typical = baseline.map_or(0, |baseline| time(&baseline.breakdown, activity));
        time(breakdown, activity).saturating_sub(typical)
    };
    among.iter().copied().rev().max_by_key(growth).unwrap_or(Activity::OwnCode)
}

/// The nodes that hold most of the excess, from the root down.
fn descend(comparison: &Comparison, activity: Activity) -> Vec<NodeId> {
    let heaviest = comparison.breakdown.heaviest_children(|node| comparison.excess(node));
    let whole = u128::from(comparison.excess(ROOT));
    let extra_calls = |node: NodeId| {
        let typical = comparison.typical_cost(node).map_or(0, |cost| cost.calls);
        comparison.cost(node).calls.saturating_sub(typical)
    };
    let next = |&parent: &NodeId| {
        let child = heaviest[parent]?;
        // A callee that runs a loop is a better answer than one of the helpers in that loop.
        let is_helper =
            activity.is_code() && parent != ROOT && extra_calls(child) / 8 > extra_calls(parent);
        let percent = if is_helper { 90 } else { 50 };
        (100 * u128::from(comparison.excess(child)) > percent * whole).then_some(child)
    };
    std::iter::successors(Some(ROOT), next).collect()
}

fn absences_under(breakdown: &Breakdown, top: NodeId, activity: Activity) -> Vec<Range<u64>> {
    if !activity.is_off_cpu() {
        return Vec::new();
    }
    let mut is_under = Vec::with_capacity(breakdown.tree.nodes.len());
    for (id, node) in breakdown.tree.nodes.iter().enumerate() {
        is_under.push(id == top || is_under.get(node.parent) == Some(&true));
    }
    let counts = |node: NodeId| is_under[node] && breakdown.activities[node] == activity;
    let absences = breakdown.absences.iter().filter(|(node, _)| counts(*node));
    absences.map(|(_, times)| times.clone()).collect()
}
