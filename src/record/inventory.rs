//! All that a decoder needs besides the trace, held in memory until a trace needs it.

use std::collections::BTreeSet;
use std::io;

use super::batch::{Batch, Sighting};
use super::census::{Census, Extract};
use super::code::Library;
use super::jit_saver::JitSaver;
use super::{procfs, sys};
use crate::recording::write::{ProcessMapping, SampleId};

/// More reports of lost records than this say nothing new.
const MAX_LOSSES: usize = 256;

pub(super) struct Inventory {
    pub census: Census,
    pub library: Library,
    pub jit: JitSaver,
    /// The changes to the kernel's code. Each holds from then on, so none is ever dropped.
    pub kernel_records: Vec<u8>,
    /// The kernel's reports of lost records, each with its time.
    losses: Vec<(u64, Vec<u8>)>,
    is_of_whole_machine: bool,
}

impl Inventory {
    pub fn new(is_of_whole_machine: bool, has_trace: bool) -> io::Result<Self> {
        Ok(Self {
            census: Census::default(),
            library: Library::new()?,
            jit: JitSaver::new(has_trace),
            kernel_records: Vec::new(),
            losses: Vec::new(),
            is_of_whole_machine,
        })
    }

    pub fn note_mapping(&mut self, id: SampleId, mapping: &ProcessMapping) {
        self.jit.note(id.pid, mapping);
        let code = self.library.find(id.pid, mapping);
        self.census.note_mapping(id, mapping.clone(), code);
    }

    pub fn note_loss(&mut self, time: u64, record: &[u8]) {
        self.losses.drain(..self.losses.len().saturating_sub(MAX_LOSSES));
        self.losses.push((time, record.to_vec()));
    }

    /// Takes from /proc the threads of a process that no record has told of, as of `time`.
    pub fn scan_threads(&mut self, pid: u32, time: u64) {
        let parent = procfs::status(pid).map_or(0, |status| status.parent);
        let others = procfs::threads(pid).into_iter().filter(|&tid| tid != pid);
        for tid in [pid].into_iter().chain(others) {
            let is_known =
                self.census.is_alive(tid) || (tid == pid && self.census.knows(pid) && time > 0);
            if let Some(name) = procfs::thread_name(pid, tid).filter(|_| !is_known) {
                let id = SampleId { pid, tid, time, ..SampleId::default() };
                self.census.note_existing(id, if tid == pid { parent } else { pid }, &name);
            }
        }
    }

    /// The same for its mappings, which it returns.
    pub fn scan_mappings(&mut self, pid: u32, time: u64) -> Vec<ProcessMapping> {
        let mut mappings = procfs::executable_mappings(pid);
        mappings.retain(|mapping| !self.census.has_mapping(pid, mapping));
        let id = SampleId { pid, tid: pid, time, ..SampleId::default() };
        mappings.iter().for_each(|mapping| self.note_mapping(id, mapping));
        mappings
    }

    /// Puts before a batch's own records those that it needs. Unless the next batch `will_repeat`
    /// them, they count as written. The extract has the code and the processes.
    pub fn complete(&mut self, batch: &mut Batch, will_repeat: bool) -> Extract {
        let mut extract = self.census.extract(&batch.sightings, will_repeat);
        let mut records = std::mem::take(&mut extract.records);
        records.extend(&self.kernel_records);
        // What was lost earlier has been made up for from /proc.
        self.losses.retain(|&(time, _)| time >= batch.since);
        records.extend(self.losses.iter().flat_map(|(_, record)| record));
        if !will_repeat {
            self.kernel_records.clear();
            self.losses.clear();
        }
        batch.records.splice(..0, records);
        extract
    }

    /// The threads that every snapshot names, whether or not it shows them: all of a target's.
    pub fn standing_threads(&self) -> impl Iterator<Item = Sighting> {
        let live = (!self.is_of_whole_machine).then(|| self.census.live_threads());
        live.into_iter().flatten().map(|(_, sighting)| sighting)
    }

    /// Makes up for records that were lost by `time`, and gives the mappings that it has found.
    pub fn rescan(&mut self, time: u64) -> Vec<(u32, ProcessMapping)> {
        let pids: BTreeSet<u32> = match self.is_of_whole_machine {
            true => procfs::processes().into_iter().collect(),
            false => self.census.live_threads().map(|(pid, _)| pid).collect(),
        };
        let mut found = Vec::new();
        for pid in pids {
            self.scan_threads(pid, time);
            found.extend(self.scan_mappings(pid, time).into_iter().map(|mapping| (pid, mapping)));
        }
        found
    }

    /// See [`Census::prune`].
    pub fn prune(&mut self, sightings: Vec<Sighting>, until: u64, keeps_jit_logs: bool) {
        self.census.prune(sightings, until, sys::thread_exists);
        self.library.forget_unused();
        self.jit.retain(|pid| self.census.knows(pid), keeps_jit_logs);
    }
}
