//! The events that take samples: beside a trace, with a piece of it, or in its place.

use perf_event_open_sys::bindings as abi;

use super::attrs::EventKind;
use super::error::RecordError;
use super::machine::{CoreKinds, Obstacle};
use super::options::{Options, PrivilegeLevels, TargetChoice};
use super::procfs;
use super::sampled_event::{DEFAULT_FREQUENCY, Rate, SampledEvent};
use super::sampling::{CallGraph, max_frequency};
use super::sys::Event;
use crate::recording::event_names::{HARDWARE, SOFTWARE};
use crate::recording::write::Tracepoint;

/// All but the segment registers, as perf asks for them, so that it can unwind these samples too.
const GENERAL_REGISTERS: u64 = 0xff_0fff;

#[derive(Clone)]
pub(super) struct Sampler {
    pub name: String,
    pub kind: EventKind,
    pub tracepoint: Option<Tracepoint>,
    cores: CoreKinds,
}

impl Sampler {
    /// Every event that `options` ask for. They start disabled.
    pub fn all(options: &Options, online: &[u32]) -> Vec<Self> {
        let needs_clock = options.sampling.is_some()
            || (options.aux_sample.is_some() && options.events.is_empty());
        let cores = CoreKinds::find();
        let clock = needs_clock.then(|| clock(options, online, &cores));
        clock
            .iter()
            .chain(&options.events)
            .map(|event| Self::new(event, options, cores.clone()))
            .collect()
    }

    pub fn carries_trace(&self) -> bool {
        self.kind.attr.aux_sample_size > 0
    }

    /// One event for each kind of core that the thread can meet there. None if it has exited.
    pub fn open(
        &self,
        tid: Option<u32>,
        cpu: Option<u32>,
        leader: Option<&Event>,
    ) -> Result<Vec<Event>, RecordError> {
        let (mut kind, mut events) = (self.kind, Vec::new());
        for attr in self.cores.bind(self.kind.attr, cpu) {
            kind.attr = attr;
            let opened = kind.open_in_group(tid, cpu, leader);
            events.extend(opened.map_err(|obstacle| self.explain(obstacle))?);
        }
        Ok(events)
    }

    /// The kernel says only "no" to an event that the CPU lacks.
    fn explain(&self, obstacle: Obstacle) -> RecordError {
        let Obstacle::Refused { error, .. } = obstacle else { return obstacle.into() };
        let attr = &self.kind.attr;
        let too_low = |&limit: &u64| attr.freq() == 1 && attr.sample_period > limit;
        if let Some(limit) = max_frequency().filter(too_low) {
            let (event, wanted) = (self.name.clone(), attr.sample_period);
            return RecordError::SampleRate { event, wanted, limit };
        }
        let remedy = if self.tracepoint.is_some() {
            "This kernel does not let perf events use that tracepoint. Choose another."
        } else if attr.branch_sample_type != 0 {
            "LBR call stacks need an Intel CPU outside a virtual machine. Use --call-graph dwarf."
        } else if attr.precise_ip() > 0 {
            "The CPU may not sample it precisely. Try it with fewer p's."
        } else {
            "The CPU may not count it, as in most virtual machines. cpu-clock and page-faults work everywhere."
        };
        RecordError::CannotSample { event: self.name.clone(), error, remedy }
    }

    fn new(event: &SampledEvent, options: &Options, cores: CoreKinds) -> Self {
        let mut kind = EventKind::sampled(event, options.scope);
        let attr = &mut kind.attr;
        // The samples in one ring have one layout.
        if options.events.iter().any(|event| event.tracepoint.is_some()) {
            attr.sample_type |= abi::PERF_SAMPLE_RAW as u64;
        }
        if let Some(size) = options.aux_sample {
            attr.sample_type |= abi::PERF_SAMPLE_AUX as u64;
            attr.aux_sample_size = size;
        }
        if options.sampling.is_some() {
            attr.sample_type |= abi::PERF_SAMPLE_CALLCHAIN as u64;
            // Without this, newer kernels want privileges even though no sample is in the kernel.
            attr.set_exclude_callchain_kernel(
                attr.exclude_kernel() | attr.exclude_callchain_kernel(),
            );
            // It is the default, but only if it is written down can a reader tell which chains hit it.
            let max_stack = procfs::setting("/proc/sys/kernel/perf_event_max_stack");
            attr.sample_max_stack = max_stack.and_then(|text| text.parse().ok()).unwrap_or(0);
        }
        match options.sampling.map(|sampling| sampling.call_graph) {
            Some(CallGraph::Dwarf(size)) => {
                attr.sample_type |=
                    (abi::PERF_SAMPLE_REGS_USER | abi::PERF_SAMPLE_STACK_USER) as u64;
                (attr.sample_regs_user, attr.sample_stack_user) = (GENERAL_REGISTERS, size);
                attr.set_exclude_callchain_user(1);
            }
            Some(CallGraph::Lbr) if event.pmu != SOFTWARE && event.tracepoint.is_none() => {
                attr.sample_type |= abi::PERF_SAMPLE_BRANCH_STACK as u64;
                attr.branch_sample_type = (abi::PERF_SAMPLE_BRANCH_USER
                    | abi::PERF_SAMPLE_BRANCH_CALL_STACK
                    | abi::PERF_SAMPLE_BRANCH_NO_FLAGS
                    | abi::PERF_SAMPLE_BRANCH_NO_CYCLES
                    | abi::PERF_SAMPLE_BRANCH_HW_INDEX)
                    as u64;
            }
            _ => {}
        }
        Self { name: event.name.clone(), kind, tracepoint: event.tracepoint.clone(), cores }
    }
}

/// Cycles if every CPU can count them, and else the kernel's timer.
fn clock(options: &Options, online: &[u32], cores: &CoreKinds) -> SampledEvent {
    let sampling = options.sampling.unwrap_or_default();
    let rate = Rate::Frequency(sampling.frequency.unwrap_or(DEFAULT_FREQUENCY));
    let event = |name: &str, pmu| SampledEvent {
        name: name.into(),
        pmu,
        config: 0,
        rate,
        precision: 0,
        modes: None,
        tracepoint: None,
    };
    let probe = EventKind::sampled(&event("cycles", HARDWARE), PrivilegeLevels::User);
    let counts_on = |&cpu: &u32| {
        let attrs = cores.bind(probe.attr, Some(cpu));
        attrs.iter().all(|attr| Event::open(attr, Some(0), Some(cpu), None).is_ok())
    };
    // A sample that carries trace is in the trace's group, which cannot hold two cores' PMUs.
    let is_per_thread = options.per_thread || matches!(options.subject, TargetChoice::Threads(_));
    let mixes_pmus = cores.is_hybrid() && is_per_thread && options.aux_sample.is_some();
    let has_cycles = || !mixes_pmus && online.iter().all(counts_on);
    if sampling.call_graph == CallGraph::Lbr || has_cycles() {
        event("cycles", HARDWARE)
    } else {
        event("cpu-clock", SOFTWARE)
    }
}
