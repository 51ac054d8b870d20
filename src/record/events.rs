//! Opens every event and maps every ring, as large as the locked-memory limit allows.

use std::os::fd::RawFd;

use super::attrs::EventKind;
use super::cpu_rings::{CpuRings, RingError, Wake};
use super::layout::Layout;
use super::machine::{Obstacle, Pmu, RingCounts, RingSizes, locked_memory_allowance};
use super::pt_config::PtConfig;
use super::sampler::Sampler;
use super::sampling::MAX_SAMPLE_PAYLOAD;
use super::sys::AuxMode;
use super::target::{Arrival, for_each_thread};
use super::tracer::{Storage, Tracer, Wakeups};
use super::tracker::{Tracker, Watch};
use super::trigger::can_pause_trace;
use super::{ByteSize, Notice, Observer, Options, PrivilegeLevels, RecordError, TraceMode, procfs};
use crate::recording::format::aux_action;

pub(super) struct EventPlan<'a> {
    pub options: &'a Options,
    pub pmu: Option<&'a Pmu>,
    pub online: &'a [u32],
    pub layout: &'a Layout,
    pub pids: &'a [u32],
    pub cgroup: Option<RawFd>,
    /// How many descriptors this process may have open.
    pub descriptor_limit: u64,
    /// Whether this user may open events on whole CPUs.
    pub may_watch_cpus: bool,
    /// The kernel starts the trace at the held command's `exec`.
    pub starts_at_exec: bool,
}

pub(super) struct Events {
    pub tracer: Tracer,
    pub tracker: Tracker,
    /// Those of triggers, and of `--task`.
    pub trigger_rings: Option<(CpuRings, Option<CpuRings>)>,
    /// The PT event in perf's syntax.
    pub trace_name: String,
    /// The trace starts paused, for `--only-between`.
    pub is_gated: bool,
    pub ring_size: ByteSize,
}

impl EventPlan<'_> {
    fn aux_mode(&self) -> AuxMode {
        match self.options.mode {
            TraceMode::Full if !self.options.is_mainly_samples() => AuxMode::Consume,
            _ => AuxMode::Overwrite,
        }
    }

    fn storage(&self, sizes: RingSizes) -> Storage {
        const SAMPLES_IN_ALL: u64 = 512 << 20;
        let options = self.options;
        let usual =
            (SAMPLES_IN_ALL / self.ring_counts().trace.max(1) as u64).clamp(4 << 20, 64 << 20);
        let usual = usual.min(self.largest_default_ring());
        let asked = options.ring_size.filter(|_| options.is_mainly_samples());
        let sample_limit = asked.map_or(usual, |size| size.0.max(options.largest_sample()));
        // Samples travel in the ring of records, so that is then the large one.
        let swapped = RingSizes {
            records: sizes.trace.max(sizes.records),
            trace: sizes.records.max(2 * MAX_SAMPLE_PAYLOAD.0.next_power_of_two()),
        };
        Storage {
            sizes: if options.is_mainly_samples() { swapped } else { sizes },
            mode: self.aux_mode(),
            sample_limit: (options.mode == TraceMode::Snapshot).then_some(sample_limit as usize),
            snapshots_stand_alone: options.archives(),
        }
    }

    /// Small enough for several snapshots to fit in `--max-disk`.
    fn largest_default_ring(&self) -> u64 {
        const SNAPSHOTS: u64 = 8;
        let limit = self.options.max_disk.filter(|_| self.options.archives());
        let rings = self.ring_counts().trace.max(1) as u64;
        limit.map_or(u64::MAX, |limit| {
            (limit.0 / SNAPSHOTS / rings / 2 + 1).next_power_of_two().max(64 << 10)
        })
    }

    /// The CPUs on which the target's threads get events.
    fn target_cpus(&self) -> &[u32] {
        match self.layout {
            Layout::SharedPerCpu(cpus) => cpus,
            Layout::WholeCpus(_) | Layout::PerThread(_) => self.online,
        }
    }

    fn leaves_cpus_out(&self) -> bool {
        self.target_cpus().len() < self.online.len()
    }

    /// Each event on a thread is copied to every thread that it creates, so whole CPUs are cheaper.
    fn watch(&self) -> Watch<'_> {
        match self.layout {
            Layout::WholeCpus(_) => Watch::Everything,
            _ if self.may_watch_cpus => Watch::FromCpus(self.pids),
            _ => Watch::Threads,
        }
    }

    /// The kernel's code can be changed from any CPU.
    fn tracked_cpus(&self) -> &[u32] {
        if self.options.traces_kernel() { self.online } else { self.target_cpus() }
    }

    fn ring_counts(&self) -> RingCounts {
        let trace = self.layout.ring_count();
        let sets = usize::from(self.options.has_breakpoints()) + self.options.tasks.len().min(1);
        let triggers = sets * self.target_cpus().len();
        RingCounts { trace, records: trace + self.tracked_cpus().len() + triggers }
    }

    /// Refuses before the target is disturbed, if even the events that are certain do not fit.
    fn check_descriptors(&self) -> Result<(), RecordError> {
        let Layout::SharedPerCpu(cpus) = self.layout else { return Ok(()) };
        let threads: usize = self.pids.iter().map(|&pid| procfs::threads(pid).len()).sum();
        // The trace or the clock that is sampled, and the switches.
        let each = 2
            + self.options.events.len()
            + usize::from(!self.may_watch_cpus)
            + usize::from(self.options.has_breakpoints());
        let per_thread = each * cpus.len() + usize::from(self.leaves_cpus_out());
        let (needed, limit) = ((threads * per_thread) as u64, self.descriptor_limit);
        if needed > limit {
            return Err(RecordError::TooManyEvents { threads, cpus: cpus.len(), needed, limit });
        }
        Ok(())
    }

    pub fn open(&self, observer: &mut dyn Observer) -> Result<Events, RecordError> {
        let requested = self.options.ring_size.filter(|_| !self.options.is_mainly_samples());
        let rounded = requested.map(ByteSize::rounded_for_ring);
        if let Some((requested, used)) =
            requested.zip(rounded).filter(|(asked, used)| asked != used)
        {
            observer.notice(Notice::SizeRounded { requested, used });
        }
        self.check_descriptors()?;
        let counts = self.ring_counts();
        let allowance = locked_memory_allowance(self.online.len());
        let mut obstacle = Obstacle::NoMemory(ByteSize(0));
        let mut candidates = RingSizes::candidates(rounded, self.aux_mode(), counts, allowance);
        if rounded.is_none() && !self.options.is_mainly_samples() {
            candidates.retain(|sizes| sizes.trace <= self.largest_default_ring());
        }
        if let Some(size) = self.options.sideband_size {
            candidates.iter_mut().for_each(|sizes| sizes.records = size.rounded_for_ring().0);
            candidates.dedup();
        }
        for sizes in candidates {
            obstacle = match self.open_with(sizes, observer) {
                Ok(events) => return Ok(events),
                Err(RingError::Other(error)) => return Err(error),
                Err(RingError::OverLockedLimit) => sizes.over_limit(counts, self.online.len()),
                Err(RingError::NoMemory) => Obstacle::NoMemory(ByteSize(sizes.trace)),
            };
        }
        Err(obstacle.into())
    }

    fn open_with(
        &self,
        sizes: RingSizes,
        observer: &mut dyn Observer,
    ) -> Result<Events, RingError> {
        let options = self.options;
        let window = options.aux_sample.map_or(sizes.trace, u64::from);
        let is_filtered = !options.filters.is_empty();
        let choose =
            |pmu| PtConfig::choose(pmu, options.resolution, is_filtered, &options.pt_terms, window);
        let config = self.pmu.map(choose).transpose()?;
        let trace = self.pmu.zip(config.as_ref()).map(|(pmu, config)| self.trace_kind(pmu, config));
        let is_gated = options.only_between.is_some() && self.pmu.is_some_and(can_pause_trace);
        let action = if is_gated { aux_action::START_PAUSED } else { 0 };
        let trace = trace.map(|kind| kind.with_aux_action(action));
        let inherit = matches!(self.layout, Layout::SharedPerCpu(_));
        let mut samplers = Sampler::all(options, self.online);
        samplers
            .iter_mut()
            .for_each(|sampler| sampler.kind.attr.set_enable_on_exec(self.starts_at_exec.into()));
        let storage = self.storage(sizes);
        let mut tracer = Tracer::new(trace, samplers, inherit, storage);
        tracer.confine_to(self.cgroup);
        let mut tracker = Tracker::new(self.tracked_cpus(), sizes.records, self.watch())?;
        if options.traces_kernel() {
            // First, because opening the other events itself patches the kernel.
            tracker.follow_kernel_code()?;
        }
        self.attach(&mut tracer, &mut tracker)?;
        if tracer.ring_count() == 0 {
            return Err(RecordError::TargetGone.into());
        }
        let map_trigger_rings =
            || CpuRings::map(self.target_cpus(), sizes.records, Wake::WhenAsked);
        let trigger_rings = options.has_breakpoints().then(map_trigger_rings).transpose()?;
        let poll_rings = (!options.tasks.is_empty()).then(map_trigger_rings).transpose()?;
        let trigger_rings = trigger_rings.map(|rings| (rings, poll_rings));
        // Last, since it is left out if there is no memory for it.
        let sees_every_switch = self.layout.is_cpu_wide() && self.cgroup.is_none();
        let open_wakeups = || Wakeups::open(self.online, sizes.records, sees_every_switch);
        tracer.wakeups =
            (self.may_watch_cpus && !options.omits_wakeups).then(open_wakeups).flatten();

        let modifiers = match options.scope {
            PrivilegeLevels::User => "u",
            PrivilegeLevels::Kernel => "k",
            PrivilegeLevels::Both => "uk",
        };
        let terms = config.as_ref().map(PtConfig::terms).unwrap_or_default();
        config.into_iter().flat_map(|config| config.fallbacks).for_each(|n| observer.notice(n));
        let preferred = RingSizes::preferred_trace_size(self.aux_mode());
        let (preferred, used) = (preferred.min(self.largest_default_ring()), sizes.trace);
        if options.ring_size.is_none() && used < preferred && !options.is_mainly_samples() {
            let (preferred, used) = (ByteSize(preferred), ByteSize(used));
            observer.notice(Notice::SizeReduced { preferred, used });
        }
        Ok(Events {
            tracer,
            tracker,
            trigger_rings,
            is_gated,
            trace_name: format!("intel_pt/{terms}/{modifiers}"),
            ring_size: ByteSize(
                storage
                    .sample_limit
                    .filter(|_| options.is_mainly_samples())
                    .map_or(used, |limit| limit as u64),
            ),
        })
    }

    fn trace_kind(&self, pmu: &Pmu, config: &PtConfig<'_>) -> EventKind {
        let mut kind = EventKind::intel_pt(pmu.type_id, config.bits, self.options.scope);
        kind.attr.set_enable_on_exec(self.starts_at_exec.into());
        // In this mode KVM gives PT to its guests, and host tracing must leave them out.
        let pt_mode = procfs::setting("/sys/module/kvm_intel/parameters/pt_mode");
        kind.attr.set_exclude_guest(pt_mode.is_some_and(|mode| mode == "1").into());
        kind
    }

    /// Mappings are followed on every CPU and in every thread of the target, traced or not.
    fn attach(&self, tracer: &mut Tracer, tracker: &mut Tracker) -> Result<(), RingError> {
        match self.layout {
            Layout::WholeCpus(cpus) => {
                cpus.iter().try_for_each(|&cpu| tracer.attach(None, Some(cpu)))
            }
            Layout::PerThread(tids) => {
                for tid in self.pids.iter().flat_map(|&pid| procfs::threads(pid)) {
                    tracker.keep(tracker.open(tid)?);
                }
                tids.iter().try_for_each(|&tid| tracer.attach(Some(tid), None))
            }
            Layout::SharedPerCpu(_) => self.pids.iter().try_for_each(|&pid| {
                for_each_thread(pid, |tid, arrival| {
                    self.attach_thread(tid, arrival, tracer, tracker)
                })
            }),
        }
    }

    fn attach_thread(
        &self,
        tid: u32,
        arrival: Arrival,
        tracer: &mut Tracer,
        tracker: &mut Tracker,
    ) -> Result<(), RingError> {
        let tracking = tracker.open(tid)?;
        let mut has_inherited = false;
        for &cpu in self.target_cpus() {
            match tracer.attach(Some(tid), Some(cpu)) {
                // It has inherited this PT event, and so the tracking that was opened before it.
                Err(RingError::Other(RecordError::Machine(Obstacle::Busy)))
                    if arrival == Arrival::Late =>
                {
                    has_inherited = true;
                }
                result => result?,
            }
        }
        if !has_inherited {
            tracker.keep(tracking);
            if self.leaves_cpus_out() {
                tracer.time_everywhere(tid)?;
            }
        }
        Ok(())
    }
}
