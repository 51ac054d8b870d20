//! Deduces who woke a thread, where the kernel did not report it.
//!
//! The *suspects* are the system calls that other threads made during the wait. Each has a chance
//! to end it, and the first that does is the waker. How soon the thread then ran tells which it was.
//!
//! The trace does not show which lock a call is about, but the stacks do: the unlock in one place
//! always ends the wait in another, or hardly ever. So each pair of stacks has its own chance. It
//! starts from whether the two functions are counterparts, and is then learnt from all the waits,
//! by expectation maximisation. A call mostly wakes one thread, so the waits also compete for it.

use rustc_hash::FxHashMap;

use super::cpu_users::Arrival;
use super::purpose::{Action, Purpose, WaitKind};
use super::stacks::{StackId, Stacks};
use super::wait::{Evidence, Party, Wait, Wakeup};
use crate::recording::{Tasks, ThreadId};

/// Below this probability the waker is unknown.
const CONFIDENCE: f64 = 0.85;
const ROUNDS: usize = 8;
const ROUNDS_OVER_ALL: usize = 2;
/// The first rounds take about this many waits, and a few from every place.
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
        (Other, ..) if is_same_process || !wait.is_futex() => PLAUSIBLE / 4.0,
        (kind, ..) if !kind.is_futex() || !(wait.is_futex() || wait == Other) => 0.0,
        // Few locks are in shared memory.
        (kind, Action::Wakes, _) if !is_same_process && kind == wait => FAR_FETCHED,
        _ if !is_same_process => 0.0,
        (kind, Action::Wakes, _) | (kind @ Barrier, ..) if kind == wait => COUNTERPART,
        // A thread often exits right after the unlock or the post that did it.
        (Join, Action::Wakes, Futex | Other) | (_, Action::Waits, _) => FAR_FETCHED,
        (Join, Action::Wakes, _) => 0.0,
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

/// By the call's stack and the wait's.
type Records = FxHashMap<(StackId, StackId), Record>;

/// The odds that a call has ended one wait.
#[derive(Clone, Copy, Default)]
struct Claim {
    odds: f32,
    case: u32,
}

#[derive(Clone, Copy)]
struct Weighed {
    suspect: usize,
    /// The probability that the call woke anyone, and not the thread of another wait.
    vacancy: f64,
    /// That it is the waker.
    probability: f64,
}

pub(super) struct Deduction<'a> {
    tasks: &'a Tasks,
    cases: &'a [Case],
    /// By their starts. The next three lists are by suspect.
    suspects: Vec<Suspect>,
    /// The latest end of those up to it.
    latest_ends: Vec<u64>,
    are_quick: Vec<bool>,
    /// The two strongest.
    claims: Vec<[Claim; 2]>,
    records: Records,
}

impl<'a> Deduction<'a> {
    pub fn new(mut suspects: Vec<Suspect>, cases: &'a [Case], tasks: &'a Tasks) -> Self {
        suspects.retain(|suspect| suspect.purpose.action != Action::Other);
        suspects.sort_by_key(|suspect| (suspect.start, suspect.thread));
        let latest_ends = suspects.iter().scan(0, |latest, suspect| {
            *latest = suspect.end.min(suspect.start.saturating_add(LONGEST_CALL_NS)).max(*latest);
            Some(*latest)
        });
        let (latest_ends, are_quick) = (latest_ends.collect(), quick_calls(&suspects));
        let (claims, records) = (vec![Default::default(); suspects.len()], Records::default());
        let mut deduction =
            Self { tasks, cases, suspects, latest_ends, are_quick, claims, records };
        let lessons = lessons(cases);
        (0..ROUNDS).for_each(|_| deduction.learn(lessons.iter().copied()));
        (0..ROUNDS_OVER_ALL).for_each(|_| deduction.learn(0..cases.len()));
        deduction
    }

    fn learn(&mut self, cases: impl Iterator<Item = usize>) {
        const SUREST: f64 = 0.999;
        let (mut records, mut weighed) = (Records::default(), Vec::new());
        let mut claims = vec![[Claim::default(); 2]; self.suspects.len()];
        for case in cases {
            self.weigh(case, &mut weighed);
            let mut still_blocked = 1.0;
            for &Weighed { suspect, vacancy, probability } in &weighed {
                let record = records.entry(self.pair(suspect, case)).or_default();
                record.tries += f64::max(still_blocked * vacancy, probability);
                record.wakeups += probability;
                still_blocked -= probability;
                // Without the rivals' part in it, or each would hear its own echo.
                let odds = (probability / (1.0 - probability.min(SUREST)) / vacancy) as f32;
                let mut claim = Claim { odds, case: case as u32 };
                for held in claims[suspect].iter_mut() {
                    if claim.odds > held.odds {
                        std::mem::swap(held, &mut claim);
                    }
                }
            }
        }
        (self.records, self.claims) = (records, claims);
    }

    fn pair(&self, suspect: usize, case: usize) -> (StackId, StackId) {
        (self.suspects[suspect].stack, self.cases[case].wait.stack)
    }

    fn vacancy(&self, suspect: usize, case: usize) -> f64 {
        /// A call may wake several after all.
        const LEAST: f64 = 0.01;
        if self.are_quick[suspect] {
            return LEAST;
        }
        let wait = &self.cases[case].wait;
        let is_rival = |claim: &&Claim| {
            let other = &self.cases[claim.case as usize].wait;
            // Threads that wait in one place are often woken together.
            let is_fellow = other.stack == wait.stack && other.thread != wait.thread;
            claim.case as usize != case && (self.suspects[suspect].purpose.wakes_one || !is_fellow)
        };
        let odds = self.claims[suspect].iter().find(is_rival).map_or(0.0, |claim| claim.odds);
        LEAST.max(1.0 / (1.0 + f64::from(odds)))
    }

    /// Gives the wait's suspects in time order.
    fn weigh(&self, case: usize, weighed: &mut Vec<Weighed>) {
        let wait = &self.cases[case].wait;
        let (queued, pid) = (wait.start.saturating_sub(QUEUED_NS), self.tasks[wait.thread].pid);
        let last = self.suspects.partition_point(|suspect| suspect.start <= wait.end);
        let during = (0..last).rev().take(MOST_CALLS);
        let with_chances = during.take_while(|&suspect| self.latest_ends[suspect] >= queued);
        let with_chances = with_chances.filter_map(|suspect| {
            let call = &self.suspects[suspect];
            let first = first_chance(call.purpose, wait.kind, self.tasks[call.thread].pid == pid);
            (call.thread != wait.thread && call.end >= queued && first > 0.0).then(|| {
                // The first chance counts as one try.
                let record =
                    self.records.get(&self.pair(suspect, case)).copied().unwrap_or_default();
                let (chance, vacancy) =
                    ((record.wakeups + first) / (record.tries + 1.0), self.vacancy(suspect, case));
                Weighed { suspect, vacancy, probability: chance * vacancy }
            })
        });
        weighed.clear();
        weighed.extend(with_chances.take(MOST_SUSPECTS));
        weighed.reverse();

        let (mut still_blocked, mut total) = (1.0, 0.0);
        for Weighed { suspect, probability, .. } in weighed.iter_mut() {
            let chance = *probability;
            *probability =
                still_blocked * chance * self.cases[case].fit(self.suspects[*suspect].end);
            // At first, every bystander seems as sure to have ended the wait as the waker does.
            still_blocked *= if self.records.is_empty() { 1.0 } else { 1.0 - chance };
            total += *probability;
        }
        total += still_blocked * chance_of_outsider(wait.kind);
        weighed.iter_mut().for_each(|weighed| weighed.probability /= total);
    }

    /// Takes the number of a case. `None` unless one thread is far more probable than all else.
    pub fn waker_of(&self, case: usize, stacks: &Stacks) -> Option<Wakeup> {
        let (mut weighed, wait) = (Vec::new(), &self.cases[case].wait);
        self.weigh(case, &mut weighed);
        let calls = weighed.iter().map(|found| (&self.suspects[found.suspect], found.probability));
        let (best, _) = calls.clone().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let is_sure = |is_alike: &dyn Fn(&Suspect) -> bool| {
            let alike =
                calls.clone().filter(|(call, _)| call.thread == best.thread && is_alike(call));
            alike.map(|(_, probability)| probability).sum::<f64>() >= CONFIDENCE
        };
        let place = |call: &Suspect| stacks[call.stack].own_frame;
        is_sure(&|_| true).then(|| Wakeup {
            time: best.start.midpoint(best.end).clamp(wait.start, wait.end),
            is_outside: false,
            waker: Party::Thread(best.thread),
            evidence: Evidence::Likely,
            stack: is_sure(&|call| place(call) == place(best)).then_some(best.stack),
        })
    }
}

/// A call that finds nobody to wake takes a fraction of the time. So where futex calls or writes
/// differ that much, this marks those that are about as quick as the quickest.
fn quick_calls(suspects: &[Suspect]) -> Vec<bool> {
    const QUICKEST_WAKEUP_NS: u64 = 800;
    let class = |Suspect { purpose, .. }: &Suspect| match purpose.kind {
        WaitKind::Write => Some(0),
        kind => (kind.is_futex() && purpose.action != Action::Waits).then_some(1),
    };
    let limits = [0, 1].map(|wanted| {
        let calls = suspects.iter().filter(|call| class(call) == Some(wanted));
        let mut durations = Vec::from_iter(calls.map(|call| call.end - call.start));
        durations.sort_unstable();
        let percentile = |percent| durations.get(durations.len() * percent / 100).copied();
        let (quick, slow) = (percentile(3).unwrap_or(0), percentile(95).unwrap_or(0));
        if slow / 4 >= quick { QUICKEST_WAKEUP_NS.min(2 * quick) } else { 0 }
    });
    let is_quick =
        |call: &Suspect| class(call).is_some_and(|class| call.end - call.start < limits[class]);
    suspects.iter().map(is_quick).collect()
}

/// The numbers of the cases from which chances are first learnt. They come in stretches of time, so
/// that rivals are among them.
fn lessons(cases: &[Case]) -> Vec<usize> {
    const OF_EVERY_PLACE: usize = 32;
    const STRETCH_NS: u64 = 1 << 23;
    let (stride, mut counts) = (cases.len().div_ceil(MOST_LESSONS) as u64, FxHashMap::default());
    let is_taken = |&case: &usize| {
        let wait = &cases[case].wait;
        let count: &mut usize = counts.entry(wait.stack).or_default();
        *count += 1;
        *count <= OF_EVERY_PLACE || (wait.end / STRETCH_NS).is_multiple_of(stride)
    };
    (0..cases.len()).filter(is_taken).collect()
}
