//! Deduces who woke a thread, where the kernel did not report it.
//!
//! The *suspects* are the system calls that other threads made during the wait. Each has a chance
//! to end it, and the first that does is the waker. How soon the thread then ran tells which it was.
//!
//! The trace does not show which lock a call is about, but the stacks do: the unlock in one place
//! always ends the wait in another, or hardly ever. So each pair of stacks has its own chance. It
//! starts from whether the two functions are counterparts, and is then learnt from all the waits,
//! by expectation maximisation.

use rustc_hash::FxHashMap;

use super::cpu_users::Arrival;
use super::purpose::{Action, Purpose, WaitKind};
use super::stacks::{StackId, Stacks};
use super::wait::{Evidence, Party, Wait, Wakeup};
use crate::recording::{Tasks, ThreadId};

/// Below this probability the waker is unknown.
const CONFIDENCE: f64 = 0.85;
const ROUNDS: usize = 8;
/// Chances are learnt from about this many waits, and a few in every place.
const MOST_LESSONS: usize = 20_000;
/// These bound the work for one wait.
const MOST_SUSPECTS: usize = 48;
const MOST_CALLS: usize = 512;
/// No system call takes longer to get to its wakeup, except an exit.
const LONGEST_CALL_NS: u64 = 5_000_000;
/// A thread is in the queue of its lock for about this long before it leaves the CPU.
const QUEUED_NS: u64 = 5_000;

/// A system call that may have woken someone.
#[derive(Clone, Copy)]
pub(super) struct Suspect {
    pub thread: ThreadId,
    pub start: u64,
    /// By now it has.
    pub end: u64,
    pub stack: StackId,
    pub purpose: Purpose,
}

/// A wait whose waker is wanted.
pub(super) struct Case {
    pub wait: Wait,
    pub arrival: Arrival,
}

impl Case {
    /// How well a wakeup at `time` fits the moment at which the thread ran. A prompt one gives 1.
    fn fit(&self, time: u64) -> f64 {
        /// About how long a thread takes to get an idle CPU.
        const LATENCY_NS: f64 = 20_000.0;
        let Arrival { busy_since, passed_over, has_preempted } = self.arrival;
        let prompt = |until: u64| (1.0 + until.saturating_sub(time) as f64 / LATENCY_NS).powi(-2);
        // A thread that has slept is seldom passed over, and mostly preempts at once or not at all.
        let turns_missed = passed_over.iter().filter(|&&turn| turn > time).count();
        let queued = 0.4_f64.powi(turns_missed as i32) * if has_preempted { 0.03 } else { 0.5 };
        prompt(self.wait.end).max(prompt(busy_since) * queued)
    }
}

/// The chance that a call ends a wait, before anything is learnt.
fn first_chance(call: Purpose, wait: WaitKind, is_same_process: bool) -> f64 {
    use WaitKind::{Accept, Barrier, Child, Futex, Join, Other, Poll, Read, Signal, Write};
    const COUNTERPART: f64 = 0.5;
    const PLAUSIBLE: f64 = 0.2;
    const FAR_FETCHED: f64 = 0.01;
    match (call.kind, call.action, wait) {
        (_, Action::Other, _) => 0.0,
        (Child, Action::Wakes, _) if is_same_process => 0.0,
        (Child, Action::Wakes, Child) | (Signal, Action::Wakes, Signal) => COUNTERPART,
        (Child, Action::Wakes, Read | Poll | Signal) => FAR_FETCHED,
        (Write, _, Read | Poll) | (Read, Action::Waits, Write) => COUNTERPART,
        (Write, _, Accept) | (Read, Action::Wakes, Read | Poll) => PLAUSIBLE,
        (Read | Signal, _, Poll) | (Write, _, Other) => FAR_FETCHED,
        (Other, ..) => PLAUSIBLE / 4.0,
        (kind, ..) if !kind.is_futex() || !(wait.is_futex() || wait == Other) => 0.0,
        // Few locks are in shared memory.
        (kind, Action::Wakes, _) if !is_same_process && kind == wait => FAR_FETCHED,
        _ if !is_same_process => 0.0,
        (kind, Action::Wakes, _) | (kind @ Barrier, ..) if kind == wait => COUNTERPART,
        (Join, Action::Wakes, _) | (_, Action::Waits, _) => FAR_FETCHED,
        (Futex, ..) | (_, _, Futex | Other) => PLAUSIBLE,
        _ => FAR_FETCHED,
    }
}

/// How plausible it is that no traced call ended such a wait, beside a prompt one that did.
fn chance_of_outsider(wait: WaitKind) -> f64 {
    match wait {
        WaitKind::Mutex | WaitKind::RwLock | WaitKind::Barrier | WaitKind::Join => 0.0005,
        // It may have timed out.
        kind if kind.is_futex() => 0.002,
        _ => 0.005,
    }
}

/// How often calls in one stack came during waits in another, and how often they ended them.
#[derive(Clone, Copy, Default)]
struct Record {
    tries: f64,
    wakeups: f64,
}

type Records = FxHashMap<(StackId, StackId), Record>;

pub(super) struct Deduction<'a> {
    tasks: &'a Tasks,
    /// By their starts.
    suspects: Vec<Suspect>,
    /// For each suspect, the latest end of those up to it.
    latest_ends: Vec<u64>,
    records: Records,
}

impl<'a> Deduction<'a> {
    pub fn new(mut suspects: Vec<Suspect>, cases: &[Case], tasks: &'a Tasks) -> Self {
        suspects.retain(|suspect| suspect.purpose.action != Action::Other);
        suspects.sort_by_key(|suspect| (suspect.start, suspect.thread));
        let latest_ends = suspects.iter().scan(0, |latest, suspect| {
            *latest = suspect.end.min(suspect.start.saturating_add(LONGEST_CALL_NS)).max(*latest);
            Some(*latest)
        });
        let latest_ends = latest_ends.collect();
        let mut deduction = Self { tasks, suspects, latest_ends, records: Records::default() };
        let lessons = lessons(cases);
        for _ in 0..ROUNDS {
            deduction.records = deduction.learn(&lessons);
        }
        deduction
    }

    fn learn(&self, cases: &[&Case]) -> Records {
        let (mut records, mut weighed) = (Records::default(), Vec::new());
        for case in cases {
            self.weigh(case, &mut weighed);
            let mut still_blocked = 1.0;
            for &(suspect, probability) in &weighed {
                let record = records.entry((suspect.stack, case.wait.stack)).or_default();
                record.tries += still_blocked;
                record.wakeups += probability;
                still_blocked -= probability;
            }
        }
        records
    }

    /// Gives the wait's suspects in time order, each with the probability that it is the waker.
    fn weigh<'s>(&'s self, case: &Case, weighed: &mut Vec<(&'s Suspect, f64)>) {
        let wait = &case.wait;
        let (queued, pid) = (wait.start.saturating_sub(QUEUED_NS), self.tasks[wait.thread].pid);
        let last = self.suspects.partition_point(|suspect| suspect.start <= wait.end);
        let first = self.latest_ends[..last].partition_point(|&end| end < queued);
        let during = self.suspects[first..last].iter().rev().take(MOST_CALLS);
        let others = during.filter(|call| call.thread != wait.thread && call.end >= queued);
        let with_chances = others.filter_map(|call| {
            let first = first_chance(call.purpose, wait.kind, self.tasks[call.thread].pid == pid);
            (first > 0.0).then(|| {
                // The first chance counts as one try.
                let record =
                    self.records.get(&(call.stack, wait.stack)).copied().unwrap_or_default();
                (call, (record.wakeups + first) / (record.tries + 1.0))
            })
        });
        weighed.clear();
        weighed.extend(with_chances.take(MOST_SUSPECTS));
        weighed.reverse();

        let (mut still_blocked, mut total) = (1.0, 0.0);
        for (call, weight) in weighed.iter_mut() {
            let chance = *weight;
            *weight = still_blocked * chance * case.fit(call.end);
            // At first, every bystander seems as sure to have ended the wait as the waker does.
            still_blocked *= if self.records.is_empty() { 1.0 } else { 1.0 - chance };
            total += *weight;
        }
        total += still_blocked * chance_of_outsider(wait.kind);
        weighed.iter_mut().for_each(|(_, weight)| *weight /= total);
    }

    /// `None` unless one thread is far more probable than all else.
    pub fn waker_of(&self, case: &Case, stacks: &Stacks) -> Option<Wakeup> {
        let mut weighed = Vec::new();
        self.weigh(case, &mut weighed);
        let &(best, _) = weighed.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let is_sure = |is_alike: &dyn Fn(&Suspect) -> bool| {
            let alike =
                weighed.iter().filter(|(call, _)| call.thread == best.thread && is_alike(call));
            alike.map(|(_, probability)| probability).sum::<f64>() >= CONFIDENCE
        };
        let place = |call: &Suspect| stacks[call.stack].own_frame;
        is_sure(&|_| true).then(|| Wakeup {
            time: best.start.midpoint(best.end).clamp(case.wait.start, case.wait.end),
            waker: Party::Thread(best.thread),
            evidence: Evidence::Likely,
            stack: is_sure(&|call| place(call) == place(best)).then_some(best.stack),
        })
    }
}

fn lessons(cases: &[Case]) -> Vec<&Case> {
    const OF_EVERY_PLACE: usize = 32;
    let (stride, mut counts) = (cases.len().div_ceil(MOST_LESSONS), FxHashMap::default());
    let is_taken = |case: &&Case| {
        let count: &mut usize = counts.entry(case.wait.stack).or_default();
        *count += 1;
        *count <= OF_EVERY_PLACE || count.is_multiple_of(stride)
    };
    cases.iter().filter(is_taken).collect()
}
