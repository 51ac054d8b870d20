//! One trace ring, with the events that write to it.

use std::os::fd::{AsFd, BorrowedFd};

use super::held::{Common, HeldRecords};
use crate::record::batch::{Batch, Sighting};
use crate::record::cpu_rings::RingError;
use crate::record::machine::RingSizes;
use crate::record::snapshot::{SnapshotHistory, sync_points};
use crate::record::sys::{AuxMode, Event, Ring, read_tsc};
use crate::record::{RecordError, Summary};
use crate::recording::format::record;
use crate::recording::write::{SampleId, TraceHeader};
use crate::recording::{RingParser, TimeScale, TscConversion};

/// The events of one thread, or of a whole CPU.
pub(super) struct RingWriters {
    pub tid: Option<u32>,
    pub trace: Option<Event>,
    pub switches: Event,
    /// For each sampler, its event on each kind of core.
    pub samplers: Vec<Vec<Event>>,
}

impl RingWriters {
    /// The events that are enabled and disabled. Switches are recorded all the time.
    fn producers(&self) -> impl Iterator<Item = &Event> {
        self.trace.iter().chain(self.samplers.iter().flatten())
    }

    pub fn ring_owner(&self) -> &Event {
        self.trace.as_ref().unwrap_or(&self.switches)
    }
}

/// How a ring keeps what its events produce.
#[derive(Clone, Copy)]
pub(crate) struct Storage {
    pub sizes: RingSizes,
    pub mode: AuxMode,
    /// How many bytes of samples wait for a snapshot. Without a limit, they are written at once.
    pub sample_limit: Option<usize>,
    /// Each snapshot is a recording of its own, and so repeats what an earlier one has.
    pub snapshots_stand_alone: bool,
}

/// A copy of a stopped ring, oldest byte first.
pub(crate) struct RingCopy {
    bytes: Vec<u8>,
    head: u64,
    tsc: u64,
}

/// How far back a snapshot of one ring reaches.
#[derive(Default)]
pub(crate) struct Collected {
    /// When the saved trace begins, if earlier trace was overwritten.
    pub lost_before: Option<u64>,
    /// Nothing has been traced since the last snapshot.
    pub is_stale: bool,
}

/// How far a full recording has got with a ring.
#[derive(Default)]
pub(super) struct Progress {
    /// How much of the trace has been taken out of the ring.
    pub consumed: u64,
    /// The latest AUX record, whose time and thread a made-up truncation record takes.
    pub last_aux: SampleId,
    /// So that no truncation is counted twice.
    pub last_cut: Option<u64>,
    /// A full ring disables its event a moment after it wakes us, which may undo our restart.
    pub may_have_stalled: bool,
}

pub(super) struct TraceRing {
    index: u32,
    pub cpu: Option<u32>,
    pub writers: Vec<RingWriters>,
    /// The threads of the writers before this one have exited. `poll` can wait for the shared ring
    /// on any of the others.
    first_live: usize,
    pub ring: Ring,
    pub parser: RingParser,
    pub tsc_conversion: Option<TscConversion>,
    /// Reused for the records that are being copied out of the ring.
    scratch: Vec<u8>,
    pub held: HeldRecords,

    /// Snapshot mode: where the last snapshot ended.
    history: SnapshotHistory,
    /// No trace or sample of this ring is older, as far as is known. Switches are whole from here on.
    pub horizon: u64,
    /// Older trace is left out, because the records that explain it have been dropped.
    pub usable_from: u64,

    pub progress: Progress,
}

impl TraceRing {
    pub fn map(
        index: u32,
        cpu: Option<u32>,
        writer: RingWriters,
        storage: Storage,
        parser: RingParser,
    ) -> Result<Self, RingError> {
        let Storage { sizes, mode, .. } = storage;
        let owner = writer.ring_owner();
        let mut ring = Ring::map(owner, sizes.records as usize).map_err(RingError::from_mmap)?;
        if let Some(trace) = &writer.trace {
            let mapped = ring.map_aux(trace, sizes.trace as usize, mode);
            mapped.map_err(RingError::from_mmap)?;
            redirect(&writer.switches, trace)?;
        }
        writer.samplers.iter().flatten().try_for_each(|sampler| redirect(sampler, owner))?;
        Ok(Self {
            index,
            cpu,
            writers: vec![writer],
            first_live: 0,
            tsc_conversion: ring.tsc_conversion(),
            ring,
            parser,
            scratch: Vec::new(),
            held: HeldRecords::default(),
            history: SnapshotHistory::default(),
            horizon: 0,
            usable_from: 0,
            progress: Progress::default(),
        })
    }

    pub fn join(&mut self, writer: RingWriters) -> Result<(), RecordError> {
        for event in writer.producers().chain([&writer.switches]) {
            redirect(event, self.writers[0].ring_owner())?;
        }
        self.writers.push(writer);
        Ok(())
    }

    /// The thread that has this ring to itself.
    fn tid(&self) -> Option<u32> {
        self.writers[0].tid.filter(|_| self.cpu.is_none())
    }

    fn time_scale(&self) -> Option<TimeScale> {
        self.tsc_conversion?.scale()
    }

    /// The time on perf's clock, if that can be read.
    pub fn now(&self) -> Option<u64> {
        Some(self.time_scale()?.nanoseconds(read_tsc()))
    }

    /// Whether this ring has the trace of that CPU or thread.
    pub fn holds(&self, moment: SampleId) -> bool {
        self.cpu == Some(moment.cpu) || self.tid() == Some(moment.tid)
    }

    fn live_writers(&self) -> &[RingWriters] {
        &self.writers[self.first_live..]
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.live_writers().first()?.ring_owner().as_fd())
    }

    pub fn skip_ended_writers(&mut self) {
        let has_ended = |writer: &&RingWriters| writer.ring_owner().has_ended();
        self.first_live += self.live_writers().iter().take_while(has_ended).count();
    }

    pub fn enable(&self) -> Result<(), RecordError> {
        let mut events = self.live_writers().iter().flat_map(RingWriters::producers);
        let result = events.try_for_each(Event::enable);
        result.map_err(RecordError::while_trying_to("start the trace"))
    }

    pub fn disable(&self, urgent_tid: Option<u32>) -> Result<(), RecordError> {
        let writers = self.live_writers().iter();
        let urgent = writers.clone().filter(|writer| writer.tid == urgent_tid);
        let others = writers.filter(|writer| writer.tid != urgent_tid);
        let mut events = urgent.chain(others).flat_map(RingWriters::producers);
        let result = events.try_for_each(Event::disable);
        result.map_err(RecordError::while_trying_to("stop the trace"))
    }

    pub fn header(&self, offset: u64, tsc: u64) -> TraceHeader {
        TraceHeader { stream: self.index, tid: self.tid(), cpu: self.cpu, offset, tsc }
    }

    /// Empties the ring of records, where the trace itself is overwritten.
    pub fn drain_records(&mut self, common: &mut Common, summary: &mut Summary) {
        self.scratch.clear();
        self.ring.drain(&mut self.scratch);
        if !common.aliases.is_empty() {
            self.parser.rename_events(&mut self.scratch, |id| common.aliases.get(&id).copied());
        }
        for record in self.parser.records(&self.scratch) {
            // One comes with every stop, and says only that the ring is being overwritten.
            if record.kind != record::AUX || record.content.is_some() {
                self.held.sort(&record, &self.parser, common, summary);
            }
        }
    }

    /// Moves the horizon up to the oldest sample and the oldest trace that a snapshot would hold.
    /// A `copy` that is made while the hardware writes can mislead only about trace that is gone.
    pub fn find_horizon(&mut self, copy: Option<&RingCopy>) {
        /// A sample may carry the trace that led up to it.
        const SAMPLE_REACH_NS: u64 = 100_000_000;
        let of_trace = copy.zip(self.time_scale()).and_then(|(copy, clock)| {
            Some(clock.nanoseconds(sync_points(&copy.bytes, copy.tsc).next()?.1))
        });
        let reach = if self.ring.aux_size() > 0 { SAMPLE_REACH_NS } else { 0 };
        let of_samples = self.held.samples_lost_until.map(|time| time.saturating_sub(reach));
        let found = if copy.is_some() { of_trace } else { of_samples };
        self.horizon = self.horizon.max(self.usable_from).max(found.unwrap_or(0));
    }

    /// The threads whose trace or samples a snapshot would hold. None ran before the horizon.
    pub fn sightings(&self) -> impl Iterator<Item = Sighting> {
        let owner = self.tid().map(|tid| Sighting { tid, time: 0 });
        let all = self.held.sightings_from(self.horizon).chain(owner);
        all.map(|seen| Sighting { time: seen.time.max(self.horizon), ..seen })
    }

    pub fn copy(&self) -> RingCopy {
        let head = self.ring.aux_head();
        let mut bytes = Vec::new();
        self.ring.copy_aux(head, self.ring.aux_size() as u64, &mut bytes);
        let tsc = read_tsc();
        RingCopy { bytes, head, tsc }
    }

    /// Adds the trace in `copy` to a snapshot: all of it if that `stands_alone`, else what is new.
    pub fn release_copy(
        &mut self,
        RingCopy { mut bytes, head, tsc }: RingCopy,
        stands_alone: bool,
        batch: &mut Batch,
    ) -> Collected {
        let is_stale = self.history.has_seen(&bytes, head);
        if stands_alone {
            self.history = SnapshotHistory::default();
        }
        let Some(added) = self.history.advance(&bytes, head) else {
            return Collected { lost_before: None, is_stale };
        };
        let (mut skipped, mut start) = (0, None);
        if let Some(clock) = self.time_scale() {
            let mut points =
                sync_points(added.trace, tsc).map(|(at, tsc)| (at, clock.nanoseconds(tsc)));
            let first = points.next();
            let usable =
                first.into_iter().chain(points).find(|&(_, time)| time >= self.usable_from);
            start = usable.map(|(_, time)| time);
            if usable != first {
                skipped = usable.map_or(added.trace.len(), |(at, _)| at);
            }
        }
        let lost_before = start.filter(|_| added.follows_loss || skipped > 0);
        lost_before.into_iter().for_each(|time| self.held.samples.forget_before(time));
        let header = self.header(added.offset + skipped as u64, tsc);
        let unwanted = bytes.len() - added.trace.len() + skipped;
        bytes.drain(..unwanted);
        batch.traces.extend((!bytes.is_empty()).then_some((header, bytes)));
        Collected { lost_before, is_stale }
    }
}

fn redirect(event: &Event, owner: &Event) -> Result<(), RecordError> {
    event.redirect_to(owner).map_err(RecordError::while_trying_to("share a ring"))
}
