//! Follows a wait from thread to thread.
//!
//! ```text
//! server    ──┤ blocked ································├──      the call
//! indexer   ─────┤ blocked ·····················├──wake──        the first link
//! archiver  ───────────── compress_log ──────wake────────        the second
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use crate::calls::Name;
use crate::recording::ThreadId;
use crate::waits::{Evidence, Party, Wait, WaitKind, Waits};

/// A thread's own wait is followed if it fills one part in this many of the time waited for it.
const PARTS_TO_FOLLOW: u64 = 3;

/// Whoever accounts for most of some waiting.
#[derive(Clone)]
pub struct Holder {
    pub party: Party,
    pub name: String,
    pub tid: Option<u32>,
    /// `None` if the party is unknown. The weakest, if there were several waits.
    pub evidence: Option<Evidence>,
    /// The waiting that it accounts for, in order.
    pub times: Vec<Range<u64>>,
}

impl Holder {
    pub fn time(&self) -> u64 {
        length(&self.times)
    }
}

/// One thread's time off the CPU within some times, which may be several waits.
#[derive(Clone)]
pub struct Waiting {
    /// These two are of the longest wait for the holder.
    pub kind: WaitKind,
    pub function: Option<Name>,
    pub blocked: u64,
    pub runnable: u64,
    pub waker: Option<Holder>,
    pub cpu_user: Option<Holder>,
}

impl Waiting {
    pub fn is_for_cpu(&self) -> bool {
        self.runnable > self.blocked
    }

    pub fn holder(&self) -> Option<&Holder> {
        if self.is_for_cpu() { self.cpu_user.as_ref() } else { self.waker.as_ref() }
    }
}

/// The first is the call's own waiting. Each of the others is that of the holder before it.
#[derive(Clone, Default)]
pub struct Chain(pub Vec<Waiting>);

impl Chain {
    pub fn follow(waits: &Waits, thread: ThreadId, absences: &[Range<u64>]) -> Self {
        let (mut chain, mut threads) =
            (Vec::from_iter(waiting(waits, thread, absences)), vec![thread]);
        // A thread that had the CPU was not waiting meanwhile.
        while let Some(holder) =
            chain.last().filter(|last| !last.is_for_cpu()).and_then(Waiting::holder)
            && let Party::Thread(thread) = holder.party
            && !threads.contains(&thread)
            && let Some(next) = waiting(waits, thread, &holder.times)
            && next.holder().is_some_and(|next| next.time() >= holder.time() / PARTS_TO_FOLLOW)
        {
            threads.push(thread);
            chain.push(next);
        }
        Self(chain)
    }

    /// The threads that were waited for, nearest first.
    pub fn threads(&self) -> impl Iterator<Item = &Holder> {
        self.0.iter().filter_map(Waiting::holder).filter(|holder| holder.tid.is_some())
    }

    /// The place among [`Self::threads`] of the one that took most time, not counting its own wait
    /// for the next.
    pub fn culprit(&self) -> Option<usize> {
        let times = Vec::from_iter(self.threads().map(Holder::time));
        let own = |&index: &usize| times[index].saturating_sub(*times.get(index + 1).unwrap_or(&0));
        (0..times.len()).max_by_key(own)
    }

    /// That thread, or else whatever ended the call's wait.
    pub fn blamed(&self) -> Option<&Holder> {
        self.culprit().map_or_else(|| self.0.first()?.holder(), |index| self.threads().nth(index))
    }
}

fn length(times: &[Range<u64>]) -> u64 {
    times.iter().map(|times| times.end - times.start).sum()
}

fn overlap(one: Range<u64>, other: &Range<u64>) -> Range<u64> {
    let start = one.start.max(other.start);
    start..one.end.min(other.end).max(start)
}

/// Some waiting, by who accounts for it.
#[derive(Default)]
struct Shares(BTreeMap<Party, Vec<(Range<u64>, Wait)>>);

impl Shares {
    fn add(&mut self, party: Party, times: Range<u64>, wait: &Wait) {
        if !times.is_empty() {
            self.0.entry(party).or_default().push((times, *wait));
        }
    }

    fn total(&self) -> u64 {
        self.0.values().flatten().map(|(times, _)| times.end - times.start).sum()
    }

    /// With its longest wait.
    fn largest(
        self,
        waits: &Waits,
        evidence: fn(&Wait) -> Option<Evidence>,
    ) -> Option<(Holder, Wait)> {
        let time = |(times, _): &(Range<u64>, Wait)| times.end - times.start;
        let (party, parts) = self
            .0
            .into_iter()
            .rev()
            .max_by_key(|(_, parts)| parts.iter().map(time).sum::<u64>())?;
        let longest = parts.iter().max_by_key(|part| time(part))?.1;
        let weakest = parts.iter().filter_map(|(_, wait)| evidence(wait)).max();
        let holder = Holder {
            party,
            name: waits.name(party),
            tid: waits.tid(party),
            evidence: weakest.filter(|_| party != Party::Unknown),
            times: parts.into_iter().map(|(times, _)| times).collect(),
        };
        Some((holder, longest))
    }
}

fn waiting(waits: &Waits, thread: ThreadId, windows: &[Range<u64>]) -> Option<Waiting> {
    let (mut wakers, mut cpu_users) = (Shares::default(), Shares::default());
    for window in windows {
        for wait in waits.during(thread, window.clone()) {
            let waker = wait.wakeup.map_or(Party::Unknown, |wakeup| wakeup.waker);
            wakers.add(waker, overlap(wait.blocked(), window), wait);
            let Range { start: mut known_until, end } = wait.runnable();
            for (user, times) in
                waits.cpu_users(wait).into_iter().chain([(Party::Unknown, end..end)])
            {
                cpu_users.add(Party::Unknown, overlap(known_until..times.start, window), wait);
                known_until = known_until.max(times.end);
                cpu_users.add(user, overlap(times, window), wait);
            }
        }
    }
    let (blocked, runnable) = (wakers.total(), cpu_users.total());
    let (waker, woken) = wakers.largest(waits, |wait| Some(wait.wakeup?.evidence)).unzip();
    let (cpu_user, displaced) = cpu_users.largest(waits, |_| Some(Evidence::Seen)).unzip();
    let longest = if runnable > blocked { displaced } else { woken }?;
    let function = waits.own_frame(longest.stack);
    Some(Waiting { kind: longest.kind, function, blocked, runnable, waker, cpu_user })
}
