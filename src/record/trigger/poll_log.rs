//! `--task`: a breakpoint at each async function's entry, whose hits say which task a poll is for.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;

use super::breakpoints::Breakpoints;
use super::hit::{POLL_EVENT_ID, describe_event};
use super::inbox::Inbox;
use super::opening::{Outlets, Reach};
use super::probes::Probes;
use crate::record::batch::Batch;
use crate::record::cpu_rings::CpuRings;
use crate::record::tracer::Tracer;
use crate::record::{Options, RecordError, TraceMode};
use crate::recording::write::{EventDescription, ProcessMapping, SampleId, Synthetic};

/// How many wait for a snapshot. A poll takes more of a ring than its hit does of this.
const MAX_HELD: usize = 1 << 19;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Keeping {
    /// Each hit is written as it comes.
    #[default]
    Streamed,
    UntilWritten,
    /// Each snapshot is a recording of its own.
    Repeated,
}

impl Keeping {
    pub fn of(options: &Options) -> Self {
        match options.mode {
            TraceMode::Full => Self::Streamed,
            TraceMode::Snapshot if options.archives() => Self::Repeated,
            TraceMode::Snapshot => Self::UntilWritten,
        }
    }
}

/// It has rings of its own, so that polls never crowd out a trigger's hit.
pub(in crate::record) struct PollLog {
    inbox: Inbox,
    pub(super) breakpoints: Breakpoints,
    keeping: Keeping,
    held: VecDeque<(SampleId, u64, [u64; 2])>,
    pub(super) count: u64,
}

impl PollLog {
    pub(super) fn new(rings: CpuRings, probes: Probes, keeping: Keeping, reach: Reach) -> Self {
        let (inbox, breakpoints) = (Inbox::new(rings), Breakpoints::new(probes, reach, false));
        Self { inbox, breakpoints, keeping, held: VecDeque::new(), count: 0 }
    }

    pub fn describe() -> EventDescription {
        describe_event("task", POLL_EVENT_ID)
    }

    /// Gives the name and the error of each probe that could not be armed.
    pub(super) fn follow_mapping(
        &mut self,
        pid: u32,
        mapping: &ProcessMapping,
        tracer: &Tracer,
    ) -> Vec<(String, RecordError)> {
        let (outlets, set) = (Outlets { rings: &self.inbox.rings, tracer }, &mut self.breakpoints);
        let count = set.probes.count();
        let failure = |index| {
            let error = set.follow_mapping(index, pid, mapping, outlets).err()?;
            Some((set.probes.0[index].site.name.clone(), error))
        };
        (0..count).filter_map(failure).collect()
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.inbox.descriptors()
    }

    pub(super) fn lost(&self) -> u64 {
        self.inbox.lost
    }

    /// Empties the rings: into `batch` for a full recording, and else into memory.
    pub fn drain(&mut self, batch: &mut Batch) {
        let passes = self.inbox.take_unordered().map(|arrival| arrival.pass);
        let before = self.held.len();
        self.held.extend(passes.map(|pass| (pass.id, pass.address, pass.arguments)));
        self.count += (self.held.len() - before) as u64;
        match self.keeping {
            Keeping::Streamed => self.release(batch),
            _ => drop(self.held.drain(..self.held.len().saturating_sub(MAX_HELD))),
        }
    }

    /// Adds the hits that go with the batch's trace.
    pub fn release(&mut self, batch: &mut Batch) {
        self.held.retain(|(id, ..)| id.time >= batch.since);
        for &(id, address, arguments) in &self.held {
            let id = SampleId { event: POLL_EVENT_ID, ..id };
            batch.records.extend(Synthetic(id).poll_hit(address, arguments));
        }
        if self.keeping != Keeping::Repeated {
            self.held.clear();
        }
    }
}
