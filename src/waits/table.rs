//! All the waits of one pass.

use std::collections::BTreeMap;
use std::ops::Range;

use super::cpu_users::{occupants, stays_around};
use super::replay::Life;
use super::sketch::Sketch;
use super::stacks::{StackId, Stacks};
use super::wait::{Party, Wait};
use super::wakers::{Wakers, party};
use crate::calls::{Name, Names, Track};
use crate::engine::Recording;
use crate::recording::{History, ThreadId};

/// The time that a thread's track covers, and the gaps in that.
pub struct Presence {
    pub times: Range<u64>,
    /// Each with whether the trace was off.
    pub gaps: Vec<(Range<u64>, bool)>,
}

pub struct Waits<'r> {
    history: &'r History,
    stacks: Stacks<'r>,
    /// By thread, and then in time order.
    waits: Vec<Wait>,
    /// When each CPU's idle thread was off it, which is no wait.
    idle_absences: Vec<(ThreadId, Range<u64>)>,
    pub threads: BTreeMap<ThreadId, Presence>,
}

impl<'r> Waits<'r> {
    /// Takes each track's sketches in order. Nothing is deduced unless it `has_all_threads`.
    pub fn new(
        recording: &'r Recording,
        sketches: impl Iterator<Item = (Track, Vec<Sketch>)>,
        has_all_threads: bool,
    ) -> Self {
        let history = &recording.capture.history;
        let mut stacks = Stacks::new(recording.names(), &recording.images);
        let (lives, idle): (BTreeMap<ThreadId, Life>, _) = sketches
            .filter_map(|(track, sketches)| match track {
                Track::Thread(thread) => Some((thread, Life::of(sketches, &mut stacks)?)),
                Track::Cpu(_) => None,
            })
            .partition(|&(thread, _)| history.tasks[thread].idle_on.is_none());
        let absences = |(thread, life): (ThreadId, Life)| {
            life.absences.into_iter().map(move |(it, _)| (thread, it.start..it.end))
        };
        let idle_absences = idle.into_iter().flat_map(absences).collect();
        let waits = Wakers { history, stacks: &stacks, lives: &lives }.waits(has_all_threads);
        let presence = |(thread, Life { times, gaps, .. })| (thread, Presence { times, gaps });
        Self {
            history,
            stacks,
            waits,
            idle_absences,
            threads: lives.into_iter().map(presence).collect(),
        }
    }

    /// By thread, and then in time order.
    pub fn all(&self) -> &[Wait] {
        &self.waits
    }

    /// All time off a CPU, that of idle threads too. Each thread's is in order.
    pub fn absences(&self) -> impl Iterator<Item = (ThreadId, Range<u64>)> {
        let waits = self.waits.iter().map(|wait| (wait.thread, wait.start..wait.end));
        waits.chain(self.idle_absences.iter().cloned())
    }

    /// Those that overlap `times`, uncut and in order.
    pub fn during(&self, thread: ThreadId, times: Range<u64>) -> &[Wait] {
        let first =
            self.waits.partition_point(|wait| (wait.thread, wait.end) <= (thread, times.start));
        let rest = &self.waits[first..];
        &rest[..rest.partition_point(|wait| (wait.thread, wait.start) < (thread, times.end))]
    }

    pub fn names(&self) -> &Names<'r> {
        &self.stacks.names
    }

    /// Outermost first.
    pub fn stack(&self, id: StackId) -> Vec<Name> {
        self.stacks.frames(id)
    }

    /// The innermost frame of the user's own code, or for want of one, of the nearest thing to it.
    pub fn own_frame(&self, id: StackId) -> Option<Name> {
        self.stacks[id].own_frame.map(|(_, name)| name)
    }

    /// The CPU that the thread left, and the one that it came back on.
    pub fn cpus(&self, wait: &Wait) -> Option<(u32, u32)> {
        stays_around(self.history, wait).and_then(|(left, next)| left.cpu.zip(next.cpu))
    }

    /// Who had the thread's CPU while it was runnable, in order, as far as that is known.
    pub fn cpu_users(&self, wait: &Wait) -> Vec<(Party, Range<u64>)> {
        let is_traced = |thread| self.threads.contains_key(&thread);
        let found = occupants(self.history, wait).into_iter();
        found.map(|(occupant, times)| (party(occupant, is_traced), times)).collect()
    }

    pub fn name(&self, party: Party) -> String {
        let History { tasks, wakeups, .. } = self.history;
        match party {
            Party::Thread(thread) => &tasks[thread].name,
            Party::Untraced(tid) => {
                let recorded = tasks.latest(tid).map(|thread| tasks[thread].name.as_str());
                let recorded = recorded.filter(|&name| name != format!(":{tid}"));
                wakeups.name(tid).or(recorded).unwrap_or("untraced process")
            }
            Party::Timer => "timer",
            Party::Interrupt => "interrupt",
            Party::Idle => "idle",
            Party::Unknown => "unknown",
        }
        .into()
    }

    pub fn tid(&self, party: Party) -> Option<u32> {
        match party {
            Party::Thread(thread) => Some(self.history.tasks[thread].tid),
            Party::Untraced(tid) => Some(tid),
            _ => None,
        }
    }
}
