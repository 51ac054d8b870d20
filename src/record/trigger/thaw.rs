//! Starts a trace again that the kernel has frozen at a hit.
//!
//! Only another event of the trace's group can do that, so each thread has a timer that goes off
//! once. An inherited event cannot be made to go off once, so this needs a ring for each thread.

use perf_event_open_sys::bindings as abi;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::record::RecordError;
use crate::record::attrs::EventKind;
use crate::record::sys::Event;
use crate::record::tracer::Tracer;
use crate::recording::format::aux_action;

/// The shortest period that the kernel's timer events have.
const DELAY_NS: u64 = 10_000;

#[derive(Default)]
pub(super) struct Thaw {
    tids: Vec<u32>,
    timers: FxHashMap<u32, Event>,
    frozen: FxHashSet<u32>,
}

impl Thaw {
    pub fn new(tids: &[u32]) -> Self {
        Self { tids: tids.to_vec(), ..Self::default() }
    }

    pub fn open(&mut self, tracer: &Tracer) -> Result<(), RecordError> {
        let mut kind = EventKind::dummy().with_aux_action(aux_action::RESUME);
        kind.attr.config = abi::PERF_COUNT_SW_CPU_CLOCK.into();
        kind.attr.sample_period = DELAY_NS;
        kind.attr.set_disabled(1);
        for &tid in &self.tids {
            for (cpu, trace) in tracer.trace_events_of(tid) {
                let timer = kind.open_in_group(Some(tid), cpu, Some(trace))?;
                self.timers.extend(timer.map(|timer| (tid, timer)));
            }
        }
        Ok(())
    }

    pub fn note_frozen(&mut self, tid: u32) {
        self.frozen.insert(tid);
    }

    /// Any thread may have frozen itself with a hit that was lost.
    pub fn note_loss(&mut self) {
        self.frozen.extend(self.timers.keys());
    }

    pub fn thaw(&mut self) -> Result<(), RecordError> {
        let mut timers = self.frozen.drain().filter_map(|tid| self.timers.get(&tid));
        timers
            .try_for_each(Event::enable_once)
            .map_err(RecordError::while_trying_to("thaw the trace"))
    }
}
