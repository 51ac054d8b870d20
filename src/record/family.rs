//! Picks the target's records out of those of whole CPUs, by following its forks.

use rustc_hash::FxHashSet;

use crate::recording::format::record;
use crate::recording::{RingRecord, Sideband};

/// The target's processes, and all that they have started.
pub(super) struct Family {
    pids: FxHashSet<u32>,
}

impl Family {
    pub fn new(pids: &[u32]) -> Self {
        Self { pids: pids.iter().copied().collect() }
    }

    pub fn retain(&mut self, is_known: impl Fn(u32) -> bool) {
        self.pids.retain(|&pid| is_known(pid));
    }

    /// Records must come in order of time.
    pub fn admits(&mut self, record: &RingRecord) -> bool {
        if !matches!(record.kind, record::MMAP2 | record::COMM | record::FORK | record::EXIT) {
            return true;
        }
        let is_ours = self.pids.contains(&record.id.pid);
        match record.content {
            Some(Sideband::Fork { child, .. }) if is_ours => drop(self.pids.insert(child.pid)),
            // A stranger has been given the pid of a process that has ended.
            Some(Sideband::Fork { child, .. }) => drop(self.pids.remove(&child.pid)),
            _ => {}
        }
        is_ours
    }
}
