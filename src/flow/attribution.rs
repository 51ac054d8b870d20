//! Whose trace it is. A CPU's trace does not say, so the switch records decide, by time.
//!
//! Trace time is only an estimate, so the thread changes only where it can have changed: where
//! tracing starts, where the kernel switches, and on the way back to user space.

use crate::recording::{Schedule, Source, Switch, ThreadId};

/// A switch in the trace that is further than this from any record has lost its records.
const MAX_SKEW_NS: u64 = 1_000_000;

pub struct Attribution<'a> {
    /// Empty for one thread's own trace.
    switches: &'a [Switch],
    current: usize,
    /// The first switch that the trace may still show. A PSB can fall between a switch's first
    /// record and the switch itself, so at first that includes the current one.
    unseen: usize,
    pub thread: ThreadId,
}

impl<'a> Attribution<'a> {
    pub fn new(schedule: &'a Schedule, source: Source, time: u64) -> Self {
        let (switches, thread) = match source {
            Source::Thread(thread) => (&[][..], thread),
            Source::Cpu(cpu) => (schedule.switches(cpu), schedule.switches(cpu)[0].thread),
        };
        let mut attribution = Self { switches, current: 0, unseen: 1, thread };
        attribution.catch_up(time);
        attribution
    }

    pub fn catch_up(&mut self, time: u64) {
        let begun = self.switches.partition_point(|switch| switch.left <= time);
        if begun > self.current + 1 {
            self.move_to(begun - 1);
            self.unseen = self.current;
        }
    }

    /// The switch that is in effect at `from`, and the later ones that are complete by `to`.
    pub fn possible_between(&self, from: u64, to: u64) -> &'a [Switch] {
        let begun =
            self.switches.partition_point(|switch| switch.left <= from).max(self.current + 1);
        let complete = self.switches.partition_point(|switch| switch.arrived <= to);
        self.switches.get(begun - 1..complete.max(begun)).unwrap_or_default()
    }

    /// Takes the switch that the trace shows, at some time from `time` to `latest`, to be the
    /// recorded one nearest to that. Gives when it began.
    pub fn see_switch(&mut self, time: u64, latest: u64) -> Option<u64> {
        let later = self.switches.partition_point(|switch| switch.arrived < time).max(self.unseen);
        let skew = |index: usize| {
            let switch = self.switches.get(index).filter(|_| index >= self.unseen)?;
            Some((
                switch.left.saturating_sub(latest).max(time.saturating_sub(switch.arrived)),
                index,
            ))
        };
        let nearest = [later - 1, later].into_iter().filter_map(skew).min();
        let (_, index) = nearest.filter(|&(skew, _)| skew <= MAX_SKEW_NS)?;
        self.move_to(index);
        self.unseen = index + 1;
        Some(self.switches[index].left)
    }

    /// The trace cannot show the current switch any more.
    pub fn complete_switch(&mut self) {
        self.unseen = self.unseen.max(self.current + 1);
    }

    fn move_to(&mut self, index: usize) {
        self.current = index;
        self.thread = self.switches[index].thread;
    }
}
