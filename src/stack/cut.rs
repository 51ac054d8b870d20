//! Which parts of the tracks a selection shows.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::calls::Track;

/// A thread belongs to a CPU from the moment when it turns up in that CPU's trace until it turns
/// up in another's. So the cuts for all the CPUs add up to the whole.
pub struct Cut {
    pub times: RangeInclusive<u64>,
    /// Indexed by thread.
    pub threads: Vec<bool>,
    /// Empty for all.
    pub cpus: Vec<u32>,
}

/// How far a track has got. It does not depend on the cut, so a checkpoint serves any.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Whereabouts {
    pub now: u64,
    pub cpu: Option<u32>,
    /// A time and a CPU. The track gets there later, after the time off the CPU before it.
    pub migration: Option<(u64, u32)>,
}

impl Whereabouts {
    pub fn advance(&mut self, time: u64) {
        self.now = self.now.max(time);
        if let Some((_, cpu)) = self.migration.take_if(|(since, _)| *since <= self.now) {
            self.cpu = Some(cpu);
        }
    }
}

impl Cut {
    pub fn has_cpu(&self, cpu: Option<u32>) -> bool {
        self.cpus.is_empty() || cpu.is_some_and(|cpu| self.cpus.contains(&cpu))
    }

    pub fn has_track(&self, track: Track) -> bool {
        match track {
            Track::Thread(thread) => self.threads[thread.0 as usize],
            Track::Cpu(cpu) => self.has_cpu(Some(cpu)),
        }
    }

    pub(super) fn shows(&self, track: Track, at: &Whereabouts) -> bool {
        self.times.contains(&at.now)
            && self.has_track(track)
            && (matches!(track, Track::Cpu(_)) || self.has_cpu(at.cpu))
    }

    /// The next time at which [`Self::shows`] may change.
    pub(super) fn next_edge(&self, at: &Whereabouts) -> u64 {
        let edges = [*self.times.start(), self.times.end().saturating_add(1)];
        let by_time = edges.into_iter().find(|&edge| edge > at.now).unwrap_or(u64::MAX);
        let by_cpu = at.migration.filter(|_| !self.cpus.is_empty());
        by_cpu.map_or(by_time, |(since, _)| by_time.min(since))
    }
}
