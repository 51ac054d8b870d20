//! Who had the CPU that a thread was waiting for.

use std::ops::Range;

use super::purpose::WaitKind;
use super::wait::Wait;
use crate::recording::{History, Occupant, Stay};

/// The stays on a CPU before and after the wait. Its times are the trace's, and so are not quite theirs.
pub(super) fn stays_around<'h>(history: &'h History, wait: &Wait) -> Option<(&'h Stay, &'h Stay)> {
    let stays = history.schedule.stays_from(wait.thread, 0);
    let later = stays.partition_point(|stay| stay.times.end < wait.start);
    let pairs = stays[later.saturating_sub(1)..].windows(2).take(2);
    let distance = |pair: &&[Stay]| {
        let (left, arrived) = (pair[0].times.end, pair[1].times.start);
        // A wait that a selection has cut is far from the ends of its pair, but between them.
        let beyond =
            left.saturating_sub(wait.start).saturating_add(wait.end.saturating_sub(arrived));
        (beyond, left.abs_diff(wait.start).saturating_add(arrived.abs_diff(wait.end)))
    };
    pairs.min_by_key(distance).map(|pair| (&pair[0], &pair[1]))
}

/// In time order. Times for which no record names anyone are left out.
pub(super) fn occupants(history: &History, wait: &Wait) -> Vec<(Occupant, Range<u64>)> {
    let cpu = stays_around(history, wait).and_then(|(left, next)| {
        if wait.kind == WaitKind::Preempted { left.cpu } else { next.cpu }
    });
    let (Some(cpu), Range { start, end }) = (cpu, wait.runnable()) else { return Vec::new() };
    let (mut found, mut known_until) = (Vec::new(), start);
    let handovers = history.wakeups.handovers(cpu);
    let recorded =
        history.schedule.occupants(cpu, start..=end).map(|(id, times)| (Some(id), times));
    for (thread, times) in recorded.chain([(None, end..end)]) {
        // Threads that have no switch records of their own ran in between.
        let first = handovers.partition_point(|&(time, _)| time <= known_until);
        for &(time, occupant) in
            handovers[first..].iter().take_while(|found| found.0 <= times.start)
        {
            found.push((occupant, std::mem::replace(&mut known_until, time)..time));
        }
        known_until = known_until.max(times.end);
        found.extend(thread.map(|id| (Occupant { tid: history.tasks[id].tid, thread }, times)));
    }
    found.retain(|(occupant, times)| !times.is_empty() && occupant.thread != Some(wait.thread));
    found
}

/// What went on before a woken thread got its CPU.
pub(super) struct Arrival {
    /// The CPU had no idle moment from then on.
    pub busy_since: u64,
    /// The last times since then at which it went to other threads.
    pub passed_over: [u64; 4],
    /// The thread took it from one that was not done.
    pub has_preempted: bool,
}

pub(super) fn arrival(history: &History, wait: &Wait) -> Arrival {
    /// Between two threads that follow each other directly.
    const LONGEST_SWITCH_NS: u64 = 10_000;
    const MOST_SWITCHES: usize = 32;
    let mut arrival = Arrival { busy_since: wait.end, passed_over: [0; 4], has_preempted: false };
    let Some((_, &Stay { cpu: Some(cpu), ref times, .. })) = stays_around(history, wait) else {
        return arrival;
    };
    let switches = history.schedule.switches(cpu);
    let until = switches.partition_point(|switch| switch.left <= times.start);
    for (index, pair) in switches[..until].windows(2).rev().take(MOST_SWITCHES).enumerate() {
        let (earlier, later) = (pair[0], pair[1]);
        let was_idle = history.tasks[earlier.thread].idle_on.is_some();
        if was_idle || later.arrived.saturating_sub(later.left) > LONGEST_SWITCH_NS {
            break;
        }
        arrival.busy_since = earlier.arrived.min(wait.end);
        arrival.passed_over.get_mut(index).into_iter().for_each(|time| *time = earlier.left);
        arrival.has_preempted |=
            index == 0 && history.schedule.was_preempted(earlier.thread, later.left);
    }
    arrival
}
