//! The trace: its events, and the rings that they share.

mod stream;

use std::ffi::CStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::attrs::{EventKind, ids_of};
use super::machine::Obstacle;
use super::sampling::Sampler;
use super::sideband::RingError;
use super::sys::AuxMode;
use super::{RecordError, Summary};
use crate::recording::TscConversion;
use crate::recording::write::{DataFile, EventDescription, SampleId};
pub(super) use stream::{Capture, Collected, Storage};
use stream::{Member, Stream};

/// How soon events that may have stopped unseen are looked at again.
pub(super) const STALL_RECHECK: Duration = Duration::from_millis(10);

pub(super) struct Tracer {
    /// `None` needs no PT.
    trace_kind: Option<EventKind>,
    switch_kind: EventKind,
    samplers: Vec<Sampler>,
    /// False if samples carry all the trace that is kept.
    saves_trace: bool,
    storage: Storage,
    streams: Vec<Stream>,
    /// When inherited events were enabled, until that has been repeated.
    enabled_at: Option<Instant>,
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
        // An event of its own, because a disabled PT event would miss switches. Samples need none.
        let switch_kind = if trace.is_none() && !samplers.is_empty() {
            EventKind::dummy()
        } else {
            EventKind::context_switches()
        };
        Self {
            saves_trace: trace.is_some() && !samplers.iter().any(Sampler::carries_trace),
            trace_kind: trace.map(with_watermark),
            switch_kind: switch_kind.inherited(inherit),
            samplers,
            storage,
            streams: Vec::new(),
            enabled_at: None,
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
            samplers.extend(
                sampler
                    .kind
                    .open_in_group(tid, cpu, leader)
                    .map_err(|obstacle| sampler.explain(obstacle))?,
            );
        }
        let member = Member { tid, trace, switches, samplers };
        let shared = |stream: &&mut Stream| cpu.is_some() && stream.cpu == cpu;
        match self.streams.iter_mut().find(shared) {
            Some(stream) => stream.join(member)?,
            None => {
                let index = self.streams.len() as u32;
                let layout = self.samplers.first().map_or(self.switch_kind, |sampler| sampler.kind);
                let stream = Stream::map(index, cpu, member, self.storage, layout.parser())?;
                self.streams.push(stream);
            }
        }
        Ok(())
    }

    pub fn ring_count(&self) -> usize {
        self.streams.len()
    }

    pub fn tsc_conversion(&self) -> Option<TscConversion> {
        self.streams.first()?.tsc_conversion
    }

    /// The time on perf's clock, if there is a trace whose code may need saving.
    pub fn now(&self) -> Option<u64> {
        self.trace_kind
            .and(self.streams.first()?.time_scale())
            .map(|clock| clock.nanoseconds(super::sys::read_tsc()))
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.streams.iter().flat_map(|stream| &stream.members)
    }

    pub fn describe(&self, trace_name: &str) -> io::Result<Vec<EventDescription>> {
        let trace_ids = ids_of(self.members().flat_map(|member| &member.trace))?;
        let switch_ids = ids_of(self.members().map(|member| &member.switches))?;
        let trace = self.trace_kind.map(|kind| kind.describe(trace_name, trace_ids));
        let switches = self.switch_kind.describe("dummy:u", switch_ids);
        let mut descriptions = Vec::from_iter(trace);
        for (index, sampler) in self.samplers.iter().enumerate() {
            let ids = ids_of(self.members().filter_map(|member| member.samplers.get(index)))?;
            descriptions.push(sampler.kind.describe(&sampler.name, ids));
        }
        descriptions.push(switches);
        Ok(descriptions)
    }

    pub fn set_filter(&self, filter: &CStr) -> Result<(), Obstacle> {
        let mut events = self.members().flat_map(|member| &member.trace);
        let result = events.try_for_each(|event| event.set_filter(filter));
        let what = "the address filter";
        result.map_err(|error| Obstacle::Refused { what, error })
    }

    /// The kernel's `inherit_event` reads the parent's state before it links the copy, so a thread
    /// that is being created may miss this for good. It is therefore repeated: at once, and again
    /// in [`Tracer::drain`], in case the creator was preempted.
    pub fn enable(&mut self) -> Result<(), RecordError> {
        self.enable_once()?;
        if self.switch_kind.attr.inherit() != 0 {
            // A pass can lose the race too, but only if every one before it did.
            const REPEATS: usize = 3;
            (0..REPEATS).try_for_each(|_| self.enable_once())?;
            self.enabled_at = Some(Instant::now());
        }
        Ok(())
    }

    fn enable_once(&self) -> Result<(), RecordError> {
        self.streams.iter().try_for_each(Stream::enable)
    }

    /// Stops tracing. With thousands of events that takes a while, so `urgent` goes first.
    pub fn disable(&self, urgent: Option<SampleId>) -> Result<(), RecordError> {
        let tid = urgent.map(|hit| hit.tid);
        let is_urgent = |stream: &&Stream| urgent.is_some_and(|hit| stream.holds(hit));
        let first = self.streams.iter().filter(is_urgent);
        let rest = self.streams.iter().filter(|stream| !is_urgent(stream));
        first.chain(rest).try_for_each(|stream| stream.disable(tid))
    }

    /// One descriptor for each ring that may still be written to.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.streams.iter().filter_map(Stream::descriptor)
    }

    /// Takes what `poll` said about [`Tracer::descriptors`].
    pub fn note_hangups(&mut self, has_hung_up: &[bool]) {
        let live = self.streams.iter_mut().filter(|stream| stream.descriptor().is_some());
        for (stream, _) in live.zip(has_hung_up).filter(|&(_, &hung_up)| hung_up) {
            stream.skip_ended_members();
        }
    }

    pub fn has_live_threads(&self) -> bool {
        self.descriptors().next().is_some()
    }

    /// Whether [`Tracer::drain`] must be called again soon, even if no ring asks for it.
    pub fn may_have_stalled(&self) -> bool {
        self.enabled_at.is_some() || self.streams.iter().any(|stream| stream.may_have_stalled)
    }

    /// Empties the rings that must not fill up. With `restart`, revives a trace that one stopped.
    pub fn drain(
        &mut self,
        file: &mut DataFile,
        summary: &mut Summary,
        restart: bool,
    ) -> Result<(), RecordError> {
        self.streams.iter_mut().try_for_each(|stream| match self.storage.mode {
            AuxMode::Overwrite => stream.drain_records(file, summary),
            AuxMode::Consume => stream.drain_trace(file, summary, restart),
        })?;
        let is_due = self.enabled_at.take_if(|time| time.elapsed() >= STALL_RECHECK).is_some();
        if is_due && restart { self.enable_once() } else { Ok(()) }
    }

    /// Copies the rings of a snapshot recording to memory. Tracing must be disabled.
    pub fn capture(&self) -> Vec<Capture> {
        let has_rings = self.saves_trace && self.storage.mode == AuxMode::Overwrite;
        self.streams.iter().filter(|_| has_rings).map(Stream::capture).collect()
    }

    /// Writes what [`Tracer::capture`] copied, and says what became of the ring that holds `hit`.
    pub fn write_captures(
        &mut self,
        captures: Vec<Capture>,
        hit: Option<SampleId>,
        file: &mut DataFile,
        summary: &mut Summary,
    ) -> Result<Collected, RecordError> {
        let mut of_hit = Collected::default();
        let mut captures = captures.into_iter();
        for stream in &mut self.streams {
            let of_trace = captures
                .next()
                .map(|capture| stream.write_capture(&capture, file, summary))
                .transpose()?;
            let of_samples = stream.write_backlogs(file, summary)?;
            let collected = of_trace.unwrap_or(of_samples);
            if hit.is_some_and(|hit| stream.holds(hit)) {
                of_hit = collected;
            }
        }
        Ok(of_hit)
    }
}
