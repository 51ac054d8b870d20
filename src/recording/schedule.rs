//! Which thread ran on which CPU when, from the context-switch records.

use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashMap;

use super::tasks::ThreadId;

/// A CPU changing to `thread`. The kernel stamps the old thread's leaving and the new one's
/// arrival; the real switch lies between the two.
#[derive(Clone, Copy)]
pub struct Switch {
    pub left: u64,
    pub arrived: u64,
    pub thread: ThreadId,
}

/// A thread's stay on a CPU. One that did not end in the recording lasts until `u64::MAX`.
pub struct Stay {
    pub times: Range<u64>,
    pub cpu: Option<u32>,
    pub preempted: bool,
}

#[derive(Default)]
struct Cpu {
    switches: Vec<Switch>,
    /// When its last thread left, if no record has named the next one yet.
    vacated: Option<u64>,
}

#[derive(Default)]
pub struct Schedule {
    cpus: FxHashMap<u32, Cpu>,
    /// By thread.
    stays: Vec<Vec<Stay>>,
}

impl Schedule {
    /// Those that any record names, in no order.
    pub fn cpus(&self) -> impl Iterator<Item = u32> {
        self.cpus.keys().copied()
    }

    /// In time order. The first entry names the thread that was there from the start.
    pub fn switches(&self, cpu: u32) -> &[Switch] {
        self.cpus.get(&cpu).map_or(&[], |cpu| &cpu.switches)
    }

    /// The thread's stays, from the first that ends at `time` or later.
    pub fn stays_from(&self, thread: ThreadId, time: u64) -> &[Stay] {
        let stays = self.stays.get(thread.0 as usize).map_or(&[][..], Vec::as_slice);
        &stays[stays.partition_point(|stay| stay.times.end < time)..]
    }

    /// Whether the thread's stay that ended nearest to `time` was cut short.
    pub fn was_preempted(&self, thread: ThreadId, time: u64) -> bool {
        let stays = self.stays.get(thread.0 as usize).map_or(&[][..], Vec::as_slice);
        let later = stays.len() - self.stays_from(thread, time).len();
        let around = stays[later.saturating_sub(1)..].iter().take(2);
        around.min_by_key(|stay| stay.times.end.abs_diff(time)).is_some_and(|stay| stay.preempted)
    }

    /// If the thread was off the CPU for all of `times`, give or take `slack` at each end: whether
    /// it had been preempted.
    pub fn absence(&self, thread: ThreadId, times: Range<u64>, slack: u64) -> Option<bool> {
        let middle = times.start.midpoint(times.end);
        let stays = self.stays.get(thread.0 as usize)?;
        let next = stays.partition_point(|stay| stay.times.start <= middle);
        let (before, after) = (stays.get(next.checked_sub(1)?)?, stays.get(next)?);
        let is_whole = before.times.end <= middle.min(times.start.saturating_add(slack))
            && after.times.start >= times.end.saturating_sub(slack);
        is_whole.then_some(before.preempted)
    }

    /// Who had `cpu` during `times`, and when.
    pub fn occupants(
        &self,
        cpu: u32,
        times: RangeInclusive<u64>,
    ) -> impl Iterator<Item = (ThreadId, Range<u64>)> {
        let (from, to) = times.into_inner();
        let switches = self.switches(cpu);
        let first = switches.partition_point(|switch| switch.left <= from).saturating_sub(1);
        let vacated = self.cpus.get(&cpu).and_then(|cpu| cpu.vacated).unwrap_or(u64::MAX);
        (first..switches.len()).take_while(move |&index| switches[index].left <= to).map(
            move |index| {
                let end = switches.get(index + 1).map_or(vacated, |next| next.left).clamp(from, to);
                (switches[index].thread, switches[index].arrived.clamp(from, end)..end)
            },
        )
    }

    pub fn has_switch_records(&self) -> bool {
        !self.stays.is_empty()
    }

    pub(super) fn replace_switches(&mut self, cpu: u32, switches: Vec<Switch>) {
        self.cpus.insert(cpu, Cpu { switches, vacated: None });
    }

    pub(super) fn occupant(&self, cpu: Option<u32>) -> Option<ThreadId> {
        Some(self.switches(cpu?).last()?.thread)
    }

    /// Notes that `thread` has `cpu` by `time`.
    pub(super) fn assign(&mut self, time: u64, cpu: Option<u32>, thread: ThreadId) {
        let Some(cpu) = cpu.map(|cpu| self.cpus.entry(cpu).or_default()) else { return };
        let left = cpu.vacated.take();
        match cpu.switches.last_mut() {
            Some(last) if last.thread == thread && left.is_none() => {
                last.arrived = last.arrived.max(time)
            }
            Some(_) => {
                cpu.switches.push(Switch { left: left.unwrap_or(time), arrived: time, thread })
            }
            None => cpu.switches.push(Switch { left: 0, arrived: 0, thread }),
        }
    }

    /// Notes that any later trace on `cpu` may be another thread's.
    pub(super) fn vacate(&mut self, time: u64, cpu: Option<u32>, thread: ThreadId) {
        if let Some(cpu) = cpu.filter(|_| self.occupant(cpu) == Some(thread)) {
            self.cpus.entry(cpu).or_default().vacated.get_or_insert(time);
        }
    }

    fn stays_mut(&mut self, thread: ThreadId) -> &mut Vec<Stay> {
        let index = thread.0 as usize;
        if index >= self.stays.len() {
            self.stays.resize_with(index + 1, Vec::new);
        }
        &mut self.stays[index]
    }

    pub(super) fn arrive(&mut self, time: u64, cpu: Option<u32>, thread: ThreadId) {
        let stays = self.stays_mut(thread);
        if let Some(open) = stays.last_mut().filter(|stay| stay.times.end == u64::MAX) {
            // Tracing can start in the middle of a stay, and records can be lost.
            if open.cpu == cpu {
                return;
            }
            open.times.end = time;
        }
        stays.push(Stay { times: time..u64::MAX, cpu, preempted: false });
    }

    pub(super) fn leave(&mut self, time: u64, cpu: Option<u32>, thread: ThreadId, preempted: bool) {
        if self.occupant(cpu) != Some(thread) {
            self.assign(time, cpu, thread);
        }
        if let Some(cpu) = cpu {
            self.cpus.entry(cpu).or_default().vacated = Some(time);
        }
        let stays = self.stays_mut(thread);
        let start = match stays.pop_if(|stay| stay.times.end == u64::MAX) {
            Some(open) => open.times.start,
            None => stays.last().map_or(0, |earlier| earlier.times.end),
        };
        stays.push(Stay { times: start..time, cpu, preempted });
    }
}
