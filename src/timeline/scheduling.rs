//! Draws waits: each thread's states and CPUs, and an arrow from each waker to the thread it woke.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::fxt::{Argument, Encoder, Phase, ThreadState};
use super::writer::Writer;
use crate::calls::Track;
use crate::error::Result;
use crate::recording::{Schedule, ThreadId};
use crate::waits::{Evidence, Party, Wait, WaitKind, Waits, Wakeup};

/// In Perfetto a wait takes three states, a stay on a CPU and two instants.
const ROWS_PER_WAIT: u64 = 6;
/// A timeline whose calls fill its budget has one wait for this many slices.
const SLICES_PER_WAIT: u64 = 30;
const WAITS_PER_WRITE: usize = 1 << 14;

/// By thread, in order: the times of the only calls that a timeline has.
pub type Shown = BTreeMap<ThreadId, Vec<Range<u64>>>;

pub struct Scheduling<'a> {
    waits: &'a Waits<'a>,
    shown: Option<Shown>,
    /// By thread, and then in time order.
    chosen: Vec<Wait>,
    /// For want of room.
    pub left_out: u64,
}

/// A guess at a timer says no more than the call's name does.
fn marked(wait: &Wait) -> Option<Wakeup> {
    wait.wakeup.filter(|wakeup| match wakeup.waker {
        _ if wakeup.is_outside => false,
        Party::Thread(_) | Party::Untraced(_) => true,
        Party::Timer | Party::Interrupt => wakeup.evidence == Evidence::Seen,
        Party::Idle | Party::Unknown => false,
    })
}

impl<'a> Scheduling<'a> {
    pub fn new(waits: &'a Waits, shown: Option<Shown>, min_duration: u64) -> Self {
        let mut chosen = match &shown {
            None => waits.all().to_vec(),
            Some(shown) => {
                let all =
                    shown.iter().flat_map(|(&id, list)| list.iter().map(move |times| (id, times)));
                let cut = all.flat_map(|(thread, times)| {
                    waits.during(thread, times.clone()).iter().map(|wait| wait.within(times))
                });
                cut.collect()
            }
        };
        chosen.retain(|wait| wait.duration() >= min_duration);
        Self { waits, shown, chosen, left_out: 0 }
    }

    /// Keeps the longest waits that fit beside the `calls`, and gives how many slices they take.
    pub fn fit(&mut self, budget: u64, calls: u64) -> u64 {
        let room = (budget.saturating_sub(calls) / ROWS_PER_WAIT).max(budget / SLICES_PER_WAIT);
        self.left_out = (self.chosen.len() as u64).saturating_sub(room);
        if self.left_out > 0 {
            let rank = |wait: &Wait| (Reverse(wait.duration()), wait.start, wait.thread);
            let mut ranks = Vec::from_iter(self.chosen.iter().map(rank));
            let first_left_out = *ranks.select_nth_unstable(room as usize).1;
            self.chosen.retain(|wait| rank(wait) < first_left_out);
        }
        let instants = |wakeup: Wakeup| 1 + u64::from(matches!(wakeup.waker, Party::Thread(_)));
        self.chosen.iter().filter_map(marked).map(instants).sum()
    }

    pub fn write(&self, schedule: &Schedule, writer: &mut Writer) -> Result<()> {
        for (number, waits) in self.chosen.chunks(WAITS_PER_WRITE).enumerate() {
            let ids = (number * WAITS_PER_WRITE) as u64 + 1..;
            writer.append(|encoder| {
                ids.zip(waits).for_each(|(id, wait)| self.put_arrow(encoder, id, wait))
            })?;
        }
        let mut rest = &self.chosen[..];
        for &thread in self.waits.threads.keys() {
            let mut waits;
            (waits, rest) = rest.split_at(rest.partition_point(|wait| wait.thread == thread));
            for times in self.covered(thread, schedule) {
                let within;
                (within, waits) =
                    waits.split_at(waits.partition_point(|wait| wait.start < times.end));
                // There can be a great many chosen calls, and the budget does not count these.
                if self.shown.is_none() || !within.is_empty() {
                    self.write_states(thread, times, within, schedule, writer)?;
                }
            }
        }
        Ok(())
    }

    /// The times at which the thread's state is known.
    fn covered(&self, thread: ThreadId, schedule: &Schedule) -> Vec<Range<u64>> {
        if let Some(shown) = &self.shown {
            return shown.get(&thread).cloned().unwrap_or_default();
        }
        let presence = &self.waits.threads[&thread];
        let (mut covered, mut since) = (Vec::new(), presence.times.start);
        for (gap, is_unrecorded) in &presence.gaps {
            let stay = schedule.stays_from(thread, gap.start).first();
            if *is_unrecorded || stay.is_none_or(|stay| stay.times.end < gap.end) {
                covered.push(std::mem::replace(&mut since, gap.end)..gap.start);
            }
        }
        covered.push(since..presence.times.end);
        covered.retain(|times| !times.is_empty());
        covered
    }

    fn write_states(
        &self,
        thread: ThreadId,
        times: Range<u64>,
        waits: &[Wait],
        schedule: &Schedule,
        writer: &mut Writer,
    ) -> Result<()> {
        let first_stay = schedule.stays_from(thread, times.start).first();
        let Some(mut cpu) = first_stay.and_then(|stay| stay.cpu) else { return Ok(()) };
        let track = Track::Thread(thread);
        writer.append(|encoder| encoder.put_arrival(times.start, cpu, track))?;
        for waits in waits.chunks(WAITS_PER_WRITE) {
            writer.append(|encoder| {
                for wait in waits {
                    let is_preempted = wait.kind == WaitKind::Preempted;
                    let state =
                        if is_preempted { ThreadState::Runnable } else { ThreadState::Blocked };
                    encoder.put_departure(wait.start, cpu, track, state);
                    cpu = self.waits.cpus(wait).map_or(cpu, |(_, next)| next);
                    let has_come = |wakeup: &Wakeup| !wakeup.is_outside || wakeup.time < wait.end;
                    if let Some(Wakeup { time, waker, .. }) = wait.wakeup.filter(has_come) {
                        encoder.put_wakeup(time, cpu, track, waker.thread().map(Track::Thread));
                    }
                    encoder.put_arrival(wait.end, cpu, track);
                }
            })?;
        }
        writer.append(|encoder| encoder.put_departure(times.end, cpu, track, ThreadState::Unknown))
    }

    /// Perfetto draws an arrow from the end of one slice to the start of another, so both ends are
    /// instants.
    fn put_arrow(&self, encoder: &mut Encoder, id: u64, wait: &Wait) {
        let Some(Wakeup { time, waker, evidence, .. }) = marked(wait) else { return };
        let doubt = if evidence == Evidence::Likely { "likely " } else { "" };
        let arguments = [
            ("evidence", Argument::Text(evidence.name())),
            ("kind", Argument::Text(wait.kind.name())),
        ];
        if let Some(waker) = waker.thread() {
            let woken = self.waits.name(Party::Thread(wait.thread));
            encoder.switch_to(Track::Thread(waker));
            encoder.put_instant(time, &format!("{doubt}wakes {woken}"), &arguments);
            encoder.put_flow(Phase::FlowBegin, time, id);
        }
        encoder.switch_to(Track::Thread(wait.thread));
        let name = format!("{doubt}woken by {}", self.waits.name(waker));
        encoder.put_instant(wait.end, &name, &arguments);
        if waker.thread().is_some() {
            encoder.put_flow(Phase::FlowEnd, wait.end, id);
        }
    }
}
