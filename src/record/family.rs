//! Picks the target's records out of those of whole CPUs, by following its forks.

use rustc_hash::FxHashSet;

use crate::recording::format::record;
use crate::recording::{RingRecord, Sideband};

/// The target's processes, and all that they have started.
pub(super) struct Family {
    pids: FxHashSet<u32>,
    /// Records of unknown processes get a second chance: the FORK that explains them may have come
    /// to another CPU's ring just after that was read.
    undecided: Vec<u8>,
}

impl Family {
    pub fn new(pids: &[u32]) -> Self {
        Self { pids: pids.iter().copied().collect(), undecided: Vec::new() }
    }

    /// The records that must be offered to [`Family::admits`] again.
    pub fn take_undecided(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.undecided)
    }

    /// Records must come in order of time.
    pub fn admits(&mut self, record: &RingRecord, is_last_chance: bool) -> bool {
        if !matches!(record.kind, record::MMAP2 | record::COMM | record::FORK | record::EXIT) {
            return true;
        }
        let is_ours = self.pids.contains(&record.id.pid);
        match record.content {
            _ if !is_ours && !is_last_chance => self.undecided.extend(record.bytes),
            Some(Sideband::Fork { child, .. }) if is_ours => drop(self.pids.insert(child.pid)),
            // A stranger has been given the pid of a process that has ended.
            Some(Sideband::Fork { child, .. }) => drop(self.pids.remove(&child.pid)),
            _ => {}
        }
        is_ours
    }
}
