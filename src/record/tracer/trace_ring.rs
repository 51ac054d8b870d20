//! One trace ring, with the events that write to it.

use std::os::fd::{AsFd, BorrowedFd};

use crate::record::cpu_rings::RingError;
use crate::record::machine::RingSizes;
use crate::record::snapshot::{Backlog, SnapshotHistory, has_instructions, sync_times};
use crate::record::sys::{AuxMode, Event, Ring, read_tsc};
use crate::record::{RecordError, Summary};
use crate::recording::format::record;
use crate::recording::write::{DataFile, SampleId, TraceHeader};
use crate::recording::{RingParser, RingRecord, Sideband, TimeScale, TscConversion};

/// The backlog of switches is pruned when it outgrows both this and the trace ring.
const MIN_BACKLOG_LIMIT: usize = 256 << 10;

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

    fn ring_owner(&self) -> &Event {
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
    /// Reused for whatever is being copied out of a ring.
    pub scratch: Vec<u8>,

    /// Snapshot mode: where the last snapshot ended, and the switches that wait for the next.
    history: SnapshotHistory,
    backlog: Backlog,
    storage: Storage,
    samples: Backlog,
    /// The time of the last sample that was dropped to make room, since the last snapshot.
    samples_lost_until: Option<u64>,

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
            history: SnapshotHistory::default(),
            backlog: Backlog::default(),
            storage,
            samples: Backlog::default(),
            samples_lost_until: None,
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

    fn take_records(&mut self) -> Vec<u8> {
        let mut drained = std::mem::take(&mut self.scratch);
        drained.clear();
        self.ring.drain(&mut drained);
        drained
    }

    /// Snapshot mode: empties the ring of records, and holds the switches back.
    pub fn drain_records(
        &mut self,
        file: &mut DataFile,
        summary: &mut Summary,
    ) -> Result<(), RecordError> {
        let drained = self.take_records();
        for record in self.parser.records(&drained) {
            count_damage(&record, summary);
            match record.kind {
                record::SWITCH | record::SWITCH_CPU_WIDE => {
                    self.backlog.push(record.id.time, record.bytes);
                }
                record::SAMPLE => self.keep_sample(&record, file, summary)?,
                // One comes with every stop, and says only that the ring is being overwritten.
                record::AUX if !reports_holes(&record) => {}
                _ => file.append(record.bytes).map_err(RecordError::Write)?,
            }
        }
        self.scratch = drained;
        self.prune_backlog(file)
    }

    fn keep_sample(
        &mut self,
        sample: &RingRecord,
        file: &mut DataFile,
        summary: &mut Summary,
    ) -> Result<(), RecordError> {
        let trimmed = self.parser.without_stack_padding(sample);
        let Some(limit) = self.storage.sample_limit else {
            summary.samples += 1;
            return file.append(&trimmed).map_err(RecordError::Write);
        };
        self.samples.push(sample.id.time, &trimmed);
        self.samples_lost_until = self.samples.shrink_to(limit).or(self.samples_lost_until);
        Ok(())
    }

    /// Writes the samples and the switches that were held back.
    pub fn write_backlogs(
        &mut self,
        file: &mut DataFile,
        summary: &mut Summary,
    ) -> Result<Collected, RecordError> {
        summary.samples += self.samples.count() as u64;
        for backlog in [&mut self.backlog, &mut self.samples] {
            file.append(&backlog.take()).map_err(RecordError::Write)?;
        }
        Ok(Collected { lost_before: self.samples_lost_until.take() })
    }

    /// Drops the switches that are older than all the trace in the ring, to bound memory.
    fn prune_backlog(&mut self, file: &mut DataFile) -> Result<(), RecordError> {
        let limit = self.ring.aux_size().max(MIN_BACKLOG_LIMIT);
        if self.backlog.size() <= limit {
            return Ok(());
        }
        // The hardware is still writing. A torn PSB+ can mislead only about trace that is already gone.
        let live = self.copy();
        let oldest = sync_times(&live.bytes, live.tsc).min();
        if let (Some(oldest), Some(clock)) = (oldest, self.time_scale()) {
            self.backlog.forget_before(clock.nanoseconds(oldest));
        }
        if self.backlog.size() > limit / 2 {
            file.append(&self.backlog.take()).map_err(RecordError::Write)?;
        }
        Ok(())
    }

    pub fn copy(&self) -> RingCopy {
        let head = self.ring.aux_head();
        let mut bytes = Vec::new();
        self.ring.copy_aux(head, self.ring.aux_size() as u64, &mut bytes);
        let tsc = read_tsc();
        RingCopy { bytes, head, tsc }
    }

    pub fn write_copy(
        &mut self,
        copy: &RingCopy,
        file: &mut DataFile,
        summary: &mut Summary,
    ) -> Result<Collected, RecordError> {
        let Some(added) = self.history.advance(&copy.bytes, copy.head) else {
            return Ok(Collected::default());
        };
        let header = self.header(added.offset, copy.tsc);
        write_trace(&header, added.trace, file, summary)?;
        let start = sync_times(added.trace, copy.tsc).next();
        let start = start.filter(|_| added.follows_loss).zip(self.time_scale());
        let lost_before = start.map(|(tsc, clock)| clock.nanoseconds(tsc));
        lost_before.into_iter().for_each(|time| self.samples.forget_before(time));
        Ok(Collected { lost_before })
    }
}

pub(super) fn write_trace(
    header: &TraceHeader,
    trace: &[u8],
    file: &mut DataFile,
    summary: &mut Summary,
) -> Result<(), RecordError> {
    file.append_trace(header, trace).map_err(RecordError::Write)?;
    summary.trace_bytes += trace.len() as u64;
    summary.has_instructions = summary.has_instructions || has_instructions(trace);
    Ok(())
}

fn redirect(event: &Event, owner: &Event) -> Result<(), RecordError> {
    event.redirect_to(owner).map_err(RecordError::while_trying_to("share a ring"))
}

fn reports_holes(record: &RingRecord) -> bool {
    matches!(record.content, Some(Sideband::TraceLoss { has_holes: true, .. }))
}

pub(super) fn count_damage(record: &RingRecord, summary: &mut Summary) {
    summary.has_holes |= reports_holes(record);
    if let Some(Sideband::Lost { records }) = record.content {
        summary.lost_records += records;
    }
}
