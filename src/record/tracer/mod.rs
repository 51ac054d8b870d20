//! The trace: its events, and the rings that they share.

mod stream;

use std::ffi::CStr;
use std::io;
use std::os::fd::BorrowedFd;

use super::attrs::{EventKind, ids_of};
use super::machine::{Obstacle, RingSizes};
use super::sideband::RingError;
use super::sys::AuxMode;
use super::{RecordError, Summary};
use crate::recording::write::{DataFile, EventDescription, SampleId, TscConversion};
pub(super) use stream::{Capture, Collected};
use stream::{Member, Stream};

pub(super) struct Tracer {
    /// `None` records context switches alone, and needs no PT.
    trace_kind: Option<EventKind>,
    switch_kind: EventKind,
    mode: AuxMode,
    sizes: RingSizes,
    streams: Vec<Stream>,
}

impl Tracer {
    pub fn new(trace: Option<EventKind>, inherit: bool, mode: AuxMode, sizes: RingSizes) -> Self {
        let with_watermark = |mut kind: EventKind| {
            if mode == AuxMode::Consume {
                kind.attr.aux_watermark = (sizes.trace / 4) as u32;
            }
            kind.inherited(inherit)
        };
        Self {
            trace_kind: trace.map(with_watermark),
            // An event of its own, because a disabled PT event would miss switches.
            switch_kind: EventKind::context_switches().inherited(inherit),
            mode,
            sizes,
            streams: Vec::new(),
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
        let member = Member { tid, trace, switches };
        let shared = |stream: &&mut Stream| cpu.is_some() && stream.cpu == cpu;
        match self.streams.iter_mut().find(shared) {
            Some(stream) => stream.join(member)?,
            None => {
                let index = self.streams.len() as u32;
                let stream = Stream::map(index, cpu, member, self.sizes, self.mode)?;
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

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.streams.iter().flat_map(|stream| &stream.members)
    }

    pub fn describe(&self, trace_name: &str) -> io::Result<Vec<EventDescription>> {
        let trace_ids = ids_of(self.members().flat_map(|member| &member.trace))?;
        let switch_ids = ids_of(self.members().map(|member| &member.switches))?;
        let trace = self.trace_kind.map(|kind| kind.describe(trace_name, trace_ids));
        let switches = self.switch_kind.describe("dummy:u", switch_ids);
        Ok(trace.into_iter().chain([switches]).collect())
    }

    pub fn set_filter(&self, filter: &CStr) -> Result<(), Obstacle> {
        let mut events = self.members().flat_map(|member| &member.trace);
        let result = events.try_for_each(|event| event.set_filter(filter));
        let what = "the address filter";
        result.map_err(|error| Obstacle::Refused { what, error })
    }

    pub fn enable(&self) -> Result<(), RecordError> {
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
        self.streams.iter().any(|stream| stream.may_have_stalled)
    }

    /// Empties the rings that must not fill up. With `restart`, revives a trace that one stopped.
    pub fn drain(
        &mut self,
        file: &mut DataFile,
        summary: &mut Summary,
        restart: bool,
    ) -> Result<(), RecordError> {
        self.streams.iter_mut().try_for_each(|stream| match self.mode {
            AuxMode::Overwrite => stream.drain_records(file, summary),
            AuxMode::Consume => stream.drain_trace(file, summary, restart),
        })
    }

    /// Copies the rings of a snapshot recording to memory. Tracing must be disabled.
    pub fn capture(&self) -> Vec<Capture> {
        match self.mode {
            AuxMode::Overwrite => self.streams.iter().map(Stream::capture).collect(),
            AuxMode::Consume => Vec::new(),
        }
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
        for (stream, capture) in self.streams.iter_mut().zip(captures) {
            let collected = stream.write_capture(&capture, file, summary)?;
            if hit.is_some_and(|hit| stream.holds(hit)) {
                of_hit = collected;
            }
        }
        Ok(of_hit)
    }
}
