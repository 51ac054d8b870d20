//! The trace: its events, and the rings that they share.

mod backlog;
mod forgetting;
mod held;
mod streaming;
mod switches;
mod trace_ring;
mod wakeup_sieve;
mod wakeups;

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use super::attrs::{EventKind, ids_of};
use super::batch::{Batch, Sighting};
use super::cpu_rings::RingError;
use super::machine::Obstacle;
use super::sampler::Sampler;
use super::sys::{AuxMode, Event};
use super::{RecordError, Summary};
use crate::recording::TscConversion;
use crate::recording::write::{EventDescription, SampleId, Synthetic};
use backlog::Role;
use forgetting::Forgetting;
use held::Common;
pub(super) use trace_ring::{Collected, RingCopy, Storage};
use trace_ring::{RingWriters, TraceRing};
pub(super) use wakeups::Wakeups;

/// How long to wait before enabling events again, when the kernel may have left one disabled.
pub(super) const STALL_RECHECK: Duration = Duration::from_millis(10);

pub(super) struct Tracer {
    /// The PT event. `None` when only samples are taken.
    trace_kind: Option<EventKind>,
    switch_kind: EventKind,
    samplers: Vec<Sampler>,
    /// False if samples carry all the trace that is kept.
    saves_trace: bool,
    storage: Storage,
    rings: Vec<TraceRing>,
    /// Count all the time that the threads run, if there are CPUs without a ring.
    timers: Vec<Event>,
    filter: Option<CString>,
    /// The CPUs and the events' ids from before the first [`Tracer::move_to`].
    first_events: Option<(Vec<Option<u32>>, Vec<u64>)>,
    is_on: bool,
    common: Common,
    forgetting: Forgetting,
    pub wakeups: Option<Wakeups>,
}

impl Tracer {
    pub fn new(
        trace: Option<EventKind>,
        mut samplers: Vec<Sampler>,
        inherit: bool,
        storage: Storage,
    ) -> Self {
        let with_watermark = |mut kind: EventKind| {
            if storage.mode == AuxMode::Consume {
                kind.attr.aux_watermark = (storage.sizes.trace / 4) as u32;
            }
            kind.inherited(inherit)
        };
        samplers.iter_mut().for_each(|sampler| sampler.kind = sampler.kind.inherited(inherit));
        // An event of its own, because a disabled PT event would miss switches.
        let switch_kind = EventKind::context_switches();
        let saves_trace = trace.is_some() && !samplers.iter().any(Sampler::carries_trace);
        Self {
            saves_trace,
            trace_kind: trace.map(with_watermark),
            switch_kind: switch_kind.inherited(inherit).timed(),
            samplers,
            storage,
            rings: Vec::new(),
            timers: Vec::new(),
            filter: None,
            first_events: None,
            is_on: false,
            common: Common::default(),
            forgetting: Forgetting::new(storage, saves_trace),
            wakeups: None,
        }
    }

    /// Traces a thread on a CPU, a thread anywhere, or a whole CPU. Events on one CPU share a ring.
    pub fn attach(&mut self, tid: Option<u32>, cpu: Option<u32>) -> Result<(), RingError> {
        // In this order, a thread that inherits the trace has inherited the switches too.
        let Some(switches) = self.switch_kind.open(tid, cpu)? else {
            return Ok(());
        };
        let trace = match self.trace_kind.map(|kind| kind.open(tid, cpu)).transpose()? {
            Some(None) => return Ok(()),
            trace => trace.flatten(),
        };
        let mut samplers = Vec::new();
        for sampler in &self.samplers {
            let leader = trace.as_ref().filter(|_| sampler.carries_trace());
            samplers.push(sampler.open(tid, cpu, leader)?);
        }
        let writer = RingWriters { tid, trace, switches, samplers };
        let shared = |ring: &&mut TraceRing| cpu.is_some() && ring.cpu == cpu;
        match self.rings.iter_mut().find(shared) {
            Some(ring) => ring.join(writer)?,
            None => {
                let index = self.rings.len() as u32;
                let layout = self.samplers.first().map_or(self.switch_kind, |sampler| sampler.kind);
                let ring = TraceRing::map(index, cpu, writer, self.storage, layout.parser())?;
                self.rings.push(ring);
            }
        }
        Ok(())
    }

    /// Confines the events that are opened on whole CPUs from now on to a cgroup.
    pub fn confine_to(&mut self, cgroup: Option<RawFd>) {
        let samplers = self.samplers.iter_mut().map(|sampler| &mut sampler.kind);
        let kinds = samplers.chain(&mut self.trace_kind).chain([&mut self.switch_kind]);
        kinds.for_each(|kind| kind.cgroup = cgroup);
    }

    /// Replaces the rings and their events by those of another cgroup. Tracing must be disabled.
    /// After a failure there are no rings, until another call succeeds.
    pub fn move_to(&mut self, cgroup: Option<RawFd>) -> Result<(), RingError> {
        if self.first_events.is_none() {
            self.first_events =
                Some((self.rings.iter().map(|ring| ring.cpu).collect(), self.ids()?));
        }
        let (cpus, first_ids) = self.first_events.clone().unwrap_or_default();
        // Closed first, because a CPU takes only one PT event.
        self.rings.clear();
        self.confine_to(cgroup);
        let attached = cpus.into_iter().try_for_each(|cpu| self.attach(None, cpu));
        attached.inspect_err(|_| self.rings.clear())?;
        self.common.aliases = self.ids()?.into_iter().zip(first_ids).collect();
        Ok(self.filter.take().map_or(Ok(()), |filter| self.set_filter(&filter))?)
    }

    fn ids(&self) -> Result<Vec<u64>, RecordError> {
        let events =
            self.describe("").map_err(RecordError::while_trying_to("identify an event"))?;
        Ok(events.into_iter().flat_map(|event| event.ids).collect())
    }

    /// Lets [`Tracer::note_time_elsewhere`] count this thread and its descendants. It comes after
    /// the thread's other events, so that it counts no time that they could not.
    pub fn time_everywhere(&mut self, tid: u32) -> Result<(), Obstacle> {
        self.timers.extend(EventKind::dummy().inherited(true).timed().open(Some(tid), None)?);
        Ok(())
    }

    /// Records it if threads have run on CPUs that have no ring, which nothing else would show.
    pub fn note_time_elsewhere(&mut self, summary: &mut Summary) -> Result<(), RecordError> {
        /// The kernel reads its clock anew for some events.
        const CLOCK_ERROR_NS: u64 = 20_000;
        if self.timers.is_empty() {
            return Ok(());
        }
        let failed = RecordError::while_trying_to("read an event");
        // In this order, what runs between the readings makes the difference smaller.
        let all: io::Result<u64> = self.timers.iter().map(Event::time_running).sum();
        let here: io::Result<u64> =
            self.writers().map(|writer| writer.switches.time_running()).sum();
        let elsewhere = all.map_err(&failed)?.saturating_sub(here.map_err(&failed)?);
        if elsewhere > CLOCK_ERROR_NS {
            summary.time_elsewhere = Duration::from_nanos(elsewhere);
            self.log(Role::Other, |now| now.ran_elsewhere(elsewhere));
        }
        Ok(())
    }

    /// Notes something that the recorder has just done.
    fn log(&mut self, role: Role, record: impl FnOnce(Synthetic) -> Vec<u8>) {
        let time = self.clock();
        let record = record(Synthetic::by_recorder(time));
        self.common.log.push(Sighting { tid: u32::MAX, time }, role, &record);
    }

    pub fn ring_count(&self) -> usize {
        self.rings.len()
    }

    pub fn tsc_conversion(&self) -> Option<TscConversion> {
        self.rings.first()?.tsc_conversion
    }

    /// The time on perf's clock, if there is a trace whose code may need saving.
    pub fn now(&self) -> Option<u64> {
        self.trace_kind.and(self.rings.first()?.now())
    }

    /// The time on perf's clock, or 0 where that cannot be read.
    pub fn clock(&self) -> u64 {
        self.rings.first().and_then(TraceRing::now).unwrap_or(0)
    }

    fn writers(&self) -> impl Iterator<Item = &RingWriters> {
        self.rings.iter().flat_map(|ring| &ring.writers)
    }

    /// The PT events that were opened on a thread, each with its CPU. Inherited ones are not listed.
    pub fn trace_events_of(&self, tid: u32) -> impl Iterator<Item = (Option<u32>, &Event)> {
        self.rings.iter().flat_map(move |ring| {
            let own = ring.writers.iter().filter(move |writer| writer.tid == Some(tid));
            own.filter_map(|writer| Some((ring.cpu, writer.trace.as_ref()?)))
        })
    }

    pub fn describe(&self, trace_name: &str) -> io::Result<Vec<EventDescription>> {
        let trace_ids = ids_of(self.writers().flat_map(|writer| &writer.trace))?;
        let switch_ids = ids_of(self.writers().map(|writer| &writer.switches))?;
        let trace = self.trace_kind.map(|kind| kind.describe(trace_name, trace_ids));
        let switches = self.switch_kind.describe("dummy:u", switch_ids);
        let mut descriptions = Vec::from_iter(trace);
        for (index, sampler) in self.samplers.iter().enumerate() {
            let events = self.writers().flat_map(|writer| writer.samplers.get(index)).flatten();
            let ids = ids_of(events)?;
            let tracepoint = sampler.tracepoint.clone();
            descriptions
                .push(EventDescription { tracepoint, ..sampler.kind.describe(&sampler.name, ids) });
        }
        descriptions.push(switches);
        Ok(descriptions)
    }

    pub fn set_filter(&mut self, filter: &CStr) -> Result<(), Obstacle> {
        self.filter = Some(filter.into());
        let mut events = self.writers().flat_map(|writer| &writer.trace);
        let result = events.try_for_each(|event| event.set_filter(filter));
        let what = "the address filter";
        result.map_err(|error| Obstacle::Refused { what, error })
    }

    /// Starts tracing, and notes the moment for the recording.
    pub fn enable(&mut self) -> Result<(), RecordError> {
        let began = self.clock();
        self.rings.iter().try_for_each(TraceRing::enable)?;
        if !std::mem::replace(&mut self.is_on, true) {
            self.log(Role::Arrival, |now| now.trace_started(began));
        }
        Ok(())
    }

    /// The kernel itself enables the events when the command runs `exec`.
    pub fn expect_start_at_exec(&mut self) {
        self.is_on = true;
    }

    /// Stops tracing. With thousands of events that takes a while, so the thread and the CPU of
    /// the `urgent` hit are stopped first, before their ring moves on.
    pub fn disable(&mut self, urgent: Option<SampleId>) -> Result<(), RecordError> {
        if std::mem::take(&mut self.is_on) {
            self.log(Role::Departure, |now| now.trace_stopped());
        }
        let tid = urgent.map(|hit| hit.tid);
        let is_urgent = |ring: &&TraceRing| urgent.is_some_and(|hit| ring.holds(hit));
        let first = self.rings.iter().filter(is_urgent);
        let rest = self.rings.iter().filter(|ring| !is_urgent(ring));
        first.chain(rest).try_for_each(|ring| ring.disable(tid))
    }

    /// Brings any event that has missed the last switch into line.
    pub fn switch_again(&mut self) -> Result<(), RecordError> {
        if self.is_on { self.enable() } else { self.disable(None) }
    }

    /// One descriptor for each ring that may still be written to.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().filter_map(TraceRing::descriptor)
    }

    /// Stops waiting for threads that have exited. `has_hung_up` is what `poll` said about each of
    /// [`Tracer::descriptors`].
    pub fn note_hangups(&mut self, has_hung_up: &[bool]) {
        let live = self.rings.iter_mut().filter(|ring| ring.descriptor().is_some());
        for (ring, _) in live.zip(has_hung_up).filter(|&(_, &hung_up)| hung_up) {
            ring.skip_ended_writers();
        }
    }

    /// Whether any thread is left of those that were traced by their own events, or by inherited ones.
    pub fn has_survivors(&self) -> bool {
        self.writers().any(|writer| writer.tid.is_some() && !writer.ring_owner().has_ended())
    }

    pub fn has_live_threads(&self) -> bool {
        self.descriptors().next().is_some()
    }

    /// Whether [`Tracer::drain`] must be called again soon, even if no ring asks for it.
    pub fn may_have_stalled(&self) -> bool {
        self.rings.iter().any(TraceRing::may_have_stalled)
    }

    /// Says that the trace is off for more than a moment, or no longer. The rings must just have
    /// been drained.
    pub fn set_paused(&mut self, is_paused: bool) -> Result<(), RecordError> {
        self.rings.iter_mut().for_each(|ring| ring.held.switches.set_paused(is_paused));
        let switched = self.wakeups.iter().try_for_each(|wakeups| wakeups.set_enabled(!is_paused));
        switched.map_err(RecordError::while_trying_to("switch the scheduler's tracepoints"))
    }

    /// Empties the rings that must not fill up: into `batch` for a full recording, and else into
    /// memory. True if a full ring had stopped the trace, which has been started again.
    pub fn drain(&mut self, batch: &mut Batch, summary: &mut Summary) -> Result<bool, RecordError> {
        let (common, mut has_restarted) = (&mut self.common, false);
        self.wakeups.iter_mut().for_each(Wakeups::collect);
        for ring in &mut self.rings {
            match self.storage.mode {
                AuxMode::Overwrite => ring.drain_records(common, summary),
                AuxMode::Consume => {
                    has_restarted |= ring.drain_trace(batch, common, summary, self.is_on)?
                }
            }
        }
        if let Some(wakeups) = &mut self.wakeups {
            summary.lost_wakeups += wakeups.sift(&common.traced, self.forgetting.wakeup_limit());
        }
        if self.storage.sample_limit.is_some() {
            self.forgetting.stay_within_limits(&mut self.rings, common);
        } else {
            for ring in &mut self.rings {
                batch.sightings.extend(ring.sightings());
                ring.held.stream(batch);
            }
            self.wakeups.iter_mut().for_each(|wakeups| wakeups.release(batch, false));
            common.log.release(&mut batch.records, false);
            common.log.shrink_to(0);
        }
        Ok(has_restarted)
    }

    /// The threads that a snapshot would show now.
    pub fn sightings(&mut self) -> Vec<Sighting> {
        self.forgetting.refresh_horizons(&mut self.rings);
        self.rings.iter().flat_map(TraceRing::sightings).collect()
    }

    pub fn retain_threads(&mut self, is_known: impl Fn(u32) -> bool) {
        self.common.traced.retain(|&tid| is_known(tid));
        self.wakeups.iter_mut().for_each(|wakeups| wakeups.retain_threads(&is_known));
    }

    /// Copies the rings of a snapshot recording to memory. Tracing must be disabled.
    pub fn copy(&self) -> Vec<RingCopy> {
        let has_rings = self.saves_trace && self.storage.mode == AuxMode::Overwrite;
        self.rings.iter().filter(|_| has_rings).map(TraceRing::copy).collect()
    }

    /// Makes a snapshot of what [`Tracer::copy`] copied and of the records that have waited for
    /// it, and says how far back the ring of `hit` reaches.
    pub fn release(&mut self, copies: Vec<RingCopy>, hit: Option<SampleId>) -> (Batch, Collected) {
        let since = forgetting::trim(&mut self.rings, &copies, &mut self.common);
        let (mut batch, mut of_hit) = (Batch { since, ..Batch::default() }, Collected::default());
        let stands_alone = self.storage.snapshots_stand_alone;
        let mut copies = copies.into_iter();
        for ring in &mut self.rings {
            let of_trace =
                copies.next().map(|copy| ring.release_copy(copy, stands_alone, &mut batch));
            let of_samples =
                Collected { lost_before: ring.held.samples_lost_until, is_stale: false };
            batch.sightings.extend(ring.sightings());
            ring.held.release(&mut batch, stands_alone);
            if hit.is_some_and(|hit| ring.holds(hit)) {
                of_hit = of_trace.unwrap_or(of_samples);
            }
        }
        self.wakeups.iter_mut().for_each(|wakeups| wakeups.release(&mut batch, stands_alone));
        self.common.log.release(&mut batch.records, stands_alone);
        (batch, of_hit)
    }
}
