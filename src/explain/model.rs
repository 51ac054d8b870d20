//! An explanation, apart from how it is shown.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::call::Call;
use super::cause::Cause;
use super::chain::{Chain, Holder};
use super::meanwhile::Meanwhile;
use super::outline::Branch;
use super::ranking::ParkedCounts;
use super::sites::{SeparatingBranch, SlowLine};
use super::time_breakdown::Totals;
use crate::calls::{Histogram, Names, Track};
use crate::engine::Stats;
use crate::requests::Request;

/// What makes a call a slow one.
#[derive(Clone, Copy)]
pub enum Slowness {
    /// It took longer than this, which the user chose.
    Chosen(u64),
    /// It took longer than this, which follows from the median.
    Unusual(u64),
    /// It fired the recorder's trigger, and took longer than any time that the user chose.
    Fired(Option<u64>),
}

pub struct SlowCall {
    pub call: Call,
    pub totals: Totals,
    /// If not, its cause and its branches are about all of its time, and not the extra time.
    pub is_compared: bool,
    pub cause: Cause,
    pub branches: Vec<Branch>,
    pub line: Option<SlowLine>,
    pub separating_branch: Option<SeparatingBranch>,
    pub chain: Chain,
    /// The thread that the chain starts from.
    pub waiter: Track,
    /// For each of the chain's threads.
    pub meanwhile: Vec<Meanwhile>,
}

/// The slow calls with one kind of cause in one function.
pub struct Group {
    pub calls: u64,
    /// How much longer they took than as many typical calls.
    pub excess: u64,
    pub slowest: Call,
    /// That of the slowest.
    pub cause: Cause,
    /// Who is to blame for their waits, the most often first.
    pub blamed: Vec<Blamed>,
}

pub struct Blamed {
    /// For the slowest of the calls. Threads of one name count as one.
    pub holder: Holder,
    pub calls: u64,
}

/// The call that the slow ones are compared with.
pub struct Typical {
    pub call: Call,
    pub totals: Totals,
    /// Most calls are slow, so it is the median of the others.
    pub is_of_the_rest: bool,
}

pub struct Explanation<'r> {
    pub names: Names<'r>,
    /// The function or the span. More than one if the name that was asked for fits several.
    pub subjects: BTreeSet<Arc<str>>,
    pub is_span: bool,
    /// If the calls are tasks or marked requests, all of those.
    pub requests: Arc<[Request]>,
    /// The calls are single polls of an async function.
    pub is_of_polls: bool,
    /// The other functions and spans that fired the recorder's trigger.
    pub also_fired: Vec<String>,
    /// Of the calls that were seen whole.
    pub durations: Histogram,
    pub cut_calls: u64,
    pub parked: ParkedCounts,
    pub typical: Option<Typical>,
    pub slowness: Slowness,
    /// The groups hold all of them, or the slowest if they are too many.
    pub slow_calls: u64,
    /// Largest excess first.
    pub groups: Vec<Group>,
    pub slowest: Vec<SlowCall>,
    /// The timer's step in nanoseconds.
    pub resolution: Option<u64>,
    pub stats: Stats,
}

impl Explanation<'_> {
    pub fn subject(&self) -> String {
        Vec::from_iter(self.subjects.iter().cloned()).join(" and ")
    }

    pub fn noun(&self) -> &'static str {
        self.requests.first().map_or(if self.is_span { "span" } else { "call" }, Request::noun)
    }

    pub fn grouped_calls(&self) -> u64 {
        self.groups.iter().map(|group| group.calls).sum()
    }

    /// How much longer a call took than the typical one, or all its time if there is none.
    pub fn excess(&self, call: &Call) -> u64 {
        excess(call, self.typical.as_ref())
    }
}

pub fn excess(call: &Call, typical: Option<&Typical>) -> u64 {
    call.duration.saturating_sub(typical.map_or(0, |typical| typical.call.duration))
}
