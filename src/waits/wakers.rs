//! Gives each wait its wakeup: the one that the kernel reported, or else a deduced one.

use std::collections::BTreeMap;
use std::ops::Range;

use super::cpu_users::{arrival, stays_around};
use super::deduction::{Case, Deduction, Suspect};
use super::purpose::{Action, Purpose, WaitKind};
use super::replay::{Episode, Life};
use super::stacks::{StackId, Stacks};
use super::wait::{Evidence, Party, Wait, Wakeup};
use crate::recording::{History, Occupant, Origin, ThreadId};

/// How far the trace's times may be from the kernel's, and how long before its switch a thread can
/// be woken.
const SLACK_NS: u64 = 25_000;

pub(super) fn party(occupant: Occupant, is_traced: impl Fn(ThreadId) -> bool) -> Party {
    match occupant.thread {
        _ if occupant.tid == 0 => Party::Idle,
        _ if occupant.tid == u32::MAX => Party::Unknown,
        Some(thread) if is_traced(thread) => Party::Thread(thread),
        _ => Party::Untraced(occupant.tid),
    }
}

pub(super) struct Wakers<'a> {
    pub history: &'a History,
    pub stacks: &'a Stacks<'a>,
    pub lives: &'a BTreeMap<ThreadId, Life>,
}

impl Wakers<'_> {
    /// By thread, and then in time order. Deducing takes the lives of all threads.
    pub fn waits(&self, may_deduce: bool) -> Vec<Wait> {
        let count = self.lives.values().map(|life| life.absences.len()).sum();
        let (mut waits, mut open, mut cases) = (Vec::with_capacity(count), Vec::new(), Vec::new());
        for (&thread, life) in self.lives {
            let mut earliest = 0;
            for &(Episode { start, end, stack, is_cut }, is_preempted) in &life.absences {
                let kind = if is_preempted {
                    WaitKind::Preempted
                } else {
                    self.stacks[stack].purpose.kind
                };
                let mut wait = Wait { thread, start, end, kind, stack, wakeup: None };
                if !is_preempted {
                    wait.wakeup = self.reported(&wait, earliest, &life.times);
                }
                match kind {
                    _ if wait.wakeup.is_some() || is_cut => {}
                    WaitKind::Preempted | WaitKind::Disk | WaitKind::Fault => {}
                    WaitKind::Sleep => {
                        let (waker, evidence) = (Party::Timer, Evidence::Likely);
                        wait.wakeup = Some(Wakeup {
                            time: end,
                            is_outside: false,
                            waker,
                            evidence,
                            stack: None,
                        });
                    }
                    _ if may_deduce && self.lives.len() > 1 => {
                        open.push(waits.len());
                        cases.push(Case { wait, arrival: arrival(self.history, &wait) });
                    }
                    _ => {}
                }
                waits.push(wait);
                earliest = end;
            }
        }
        if !cases.is_empty() {
            let deduction = Deduction::new(self.suspects(), &cases, &self.history.tasks);
            for (case, index) in open.into_iter().enumerate() {
                waits[index].wakeup = deduction.waker_of(case, self.stacks);
            }
        }
        waits
    }

    /// `earliest` is the end of the thread's last wait, and `selected` is all that its track covers.
    fn reported(&self, wait: &Wait, earliest: u64, selected: &Range<u64>) -> Option<Wakeup> {
        let wakeups = Some(&self.history.wakeups).filter(|wakeups| !wakeups.is_empty())?;
        let is_near = |stay_time: u64, time: u64| stay_time.abs_diff(time) <= SLACK_NS;
        let (mut from, mut to) = (wait.start.saturating_sub(SLACK_NS).max(earliest), wait.end);
        if let Some((before, after)) = stays_around(self.history, wait) {
            let is_between = before.times.end <= wait.start.saturating_add(SLACK_NS)
                && wait.end <= after.times.start.saturating_add(SLACK_NS);
            if is_near(before.times.end, wait.start) || (is_between && wait.start == selected.start)
            {
                from = before.times.end.saturating_sub(SLACK_NS).max(before.times.start);
            }
            if is_near(after.times.start, wait.end) || (is_between && wait.end == selected.end) {
                to = after.times.start;
            }
        }
        let reported = wakeups.last(wait.thread, from..=to)?;
        let stack_of = |by: Occupant| self.stack_at(by.thread?, reported.time);
        let is_writing = |stack: StackId| self.stacks[stack].purpose.kind == WaitKind::Write;
        let thread = |by| party(by, |thread| self.lives.contains_key(&thread));
        let (waker, evidence, stack) = match reported.origin {
            Origin::Thread(by) => (thread(by), Evidence::Seen, stack_of(by)),
            // A packet to this machine is delivered as the sender's system call ends.
            Origin::SoftInterrupt(by) if stack_of(by).is_some_and(is_writing) => {
                (thread(by), Evidence::Likely, stack_of(by))
            }
            Origin::Timer => (Party::Timer, Evidence::Seen, None),
            Origin::Interrupt | Origin::SoftInterrupt(_) if wait.kind == WaitKind::Sleep => {
                (Party::Timer, Evidence::Seen, None)
            }
            Origin::Interrupt | Origin::SoftInterrupt(_) => {
                (Party::Interrupt, Evidence::Seen, None)
            }
            Origin::Unknown => (Party::Unknown, Evidence::Seen, None),
        };
        let time = reported.time.clamp(wait.start, wait.end);
        let is_outside = time != reported.time && [selected.start, selected.end].contains(&time);
        Some(Wakeup { time, is_outside, waker, evidence, stack })
    }

    /// That of the system call which the thread was in. One that exits stays in its last.
    fn stack_at(&self, thread: ThreadId, time: u64) -> Option<StackId> {
        let life = self.lives.get(&thread)?;
        let calls = &life.system_calls;
        let call = calls[..calls.partition_point(|call| call.start <= time)].last()?;
        let has_exited =
            call.end == life.times.end && self.stacks[call.stack].purpose.kind == WaitKind::Child;
        (time <= call.end.saturating_add(SLACK_NS) || has_exited).then_some(call.stack)
    }

    fn suspects(&self) -> Vec<Suspect> {
        let mut suspects = Vec::new();
        for (&thread, life) in self.lives {
            let mut absences = life.absences.iter().peekable();
            for &Episode { start, end, stack, is_cut } in &life.system_calls {
                while absences.next_if(|(absence, _)| absence.start < start).is_some() {}
                let mut call =
                    Suspect { thread, start, end, stack, purpose: self.stacks[stack].purpose };
                match absences.peek().filter(|(absence, _)| absence.start < end) {
                    _ if is_cut && end == life.times.end => exit(&mut call),
                    // Only a thread's own events end before it does, and so can miss a wakeup.
                    _ if !self.history.wakeups.is_empty() => continue,
                    Some((_, false)) if call.purpose.kind != WaitKind::Write => continue,
                    // The thread that it woke may have taken its CPU.
                    Some((absence, _)) => call.end = absence.start,
                    None => {}
                }
                suspects.push(call);
            }
        }
        suspects
    }
}

/// A thread's last call may be its exit, which goes on after its trace has ended.
fn exit(call: &mut Suspect) {
    const OF_THREAD_NS: u64 = 100_000;
    const OF_PROCESS_NS: u64 = 2_000_000;
    match call.purpose {
        Purpose { kind: WaitKind::Child, action: Action::Wakes, .. } => {
            call.end = call.end.saturating_add(OF_PROCESS_NS);
        }
        Purpose::UNKNOWN => {
            call.purpose = Purpose::new(WaitKind::Join, Action::Wakes);
            call.end = call.end.saturating_add(OF_THREAD_NS);
        }
        _ => {}
    }
}
