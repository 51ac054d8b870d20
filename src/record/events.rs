//! Opens every event and maps every ring, as large as the locked-memory limit allows.

use super::attrs::EventKind;
use super::cpu_rings::{CpuRings, RingError, Wake};
use super::machine::{Obstacle, Pmu, RingCounts, RingSizes, locked_memory_allowance};
use super::pt_config::PtConfig;
use super::sampler::Sampler;
use super::sampling::MAX_SAMPLE_PAYLOAD;
use super::sys::AuxMode;
use super::target::{Arrival, Target, for_each_thread};
use super::tracer::{Storage, Tracer};
use super::tracker::Tracker;
use super::{ByteSize, Notice, Observer, Options, PrivilegeLevels, RecordError, TraceMode, procfs};

/// What each trace ring belongs to.
pub(super) enum Layout {
    /// One for each of these CPUs, with whatever runs there.
    WholeCpus(Vec<u32>),
    /// One for each CPU, shared by the target's threads and all that they create.
    SharedPerCpu,
    /// One for each of these threads. The kernel cannot make such a ring follow new threads.
    PerThread(Vec<u32>),
}

impl Layout {
    pub fn choose(options: &Options, target: &Target, online: &[u32]) -> Result<Self, RecordError> {
        Ok(match &options.cpus {
            Some(cpus) if cpus.is_empty() => Self::WholeCpus(online.to_vec()),
            Some(cpus) => match cpus.iter().find(|cpu| !online.contains(cpu)) {
                Some(&cpu) => return Err(RecordError::CpuOffline(cpu)),
                None => Self::WholeCpus(cpus.clone()),
            },
            None if options.per_thread || target.tids.is_some() => {
                Self::PerThread(target.existing_threads())
            }
            None => Self::SharedPerCpu,
        })
    }

    pub fn is_cpu_wide(&self) -> bool {
        matches!(self, Self::WholeCpus(_))
    }
}

pub(super) struct EventPlan<'a> {
    pub options: &'a Options,
    pub pmu: Option<&'a Pmu>,
    pub online: &'a [u32],
    pub layout: &'a Layout,
    pub pids: &'a [u32],
    /// The kernel starts the trace at the held command's `exec`.
    pub starts_at_exec: bool,
}

pub(super) struct Events {
    pub tracer: Tracer,
    pub tracker: Tracker,
    pub trigger_rings: Option<CpuRings>,
    /// The PT event in perf's syntax.
    pub trace_name: String,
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
        let sample_limit =
            options.ring_size.filter(|_| options.is_mainly_samples()).map_or(usual, |size| size.0);
        // Samples travel in the ring of records, so that is then the large one.
        let swapped = RingSizes {
            records: sizes.trace,
            trace: sizes.records.max(2 * MAX_SAMPLE_PAYLOAD.0.next_power_of_two()),
        };
        Storage {
            sizes: if options.is_mainly_samples() { swapped } else { sizes },
            mode: self.aux_mode(),
            sample_limit: (options.mode == TraceMode::Snapshot).then_some(sample_limit as usize),
        }
    }

    fn ring_counts(&self) -> RingCounts {
        let trace = match self.layout {
            Layout::WholeCpus(each) | Layout::PerThread(each) => each.len(),
            Layout::SharedPerCpu => self.online.len(),
        };
        let sets_per_cpu = 1 + usize::from(self.options.has_triggers());
        RingCounts { trace, records: trace + sets_per_cpu * self.online.len() }
    }

    pub fn open(&self, observer: &mut dyn Observer) -> Result<Events, RecordError> {
        let requested = self.options.ring_size.filter(|_| !self.options.is_mainly_samples());
        let rounded = requested.map(ByteSize::rounded_for_ring);
        if let Some((requested, used)) =
            requested.zip(rounded).filter(|(asked, used)| asked != used)
        {
            observer.notice(Notice::SizeRounded { requested, used });
        }
        let counts = self.ring_counts();
        let allowance = locked_memory_allowance(self.online.len());
        let mut obstacle = Obstacle::NoMemory(ByteSize(0));
        for sizes in RingSizes::candidates(rounded, self.aux_mode(), counts, allowance) {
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
        let inherit = matches!(self.layout, Layout::SharedPerCpu);
        let mut samplers = Sampler::all(options, self.online);
        samplers
            .iter_mut()
            .for_each(|sampler| sampler.kind.attr.set_enable_on_exec(self.starts_at_exec.into()));
        let storage = self.storage(sizes);
        let mut tracer = Tracer::new(trace, samplers, inherit, storage);
        let mut tracker = Tracker::new(self.online, sizes.records, self.layout.is_cpu_wide())?;
        if options.traces_kernel() {
            // First, because opening the other events itself patches the kernel.
            tracker.follow_kernel_code()?;
        }
        self.attach(&mut tracer, &mut tracker)?;
        if tracer.ring_count() == 0 {
            return Err(RecordError::TargetGone.into());
        }
        let map_trigger_rings = || CpuRings::map(self.online, sizes.records, Wake::WhenAsked);
        let trigger_rings = options.has_triggers().then(map_trigger_rings).transpose()?;

        let modifiers = match options.scope {
            PrivilegeLevels::User => "u",
            PrivilegeLevels::Kernel => "k",
            PrivilegeLevels::Both => "uk",
        };
        let terms = config.as_ref().map(PtConfig::terms).unwrap_or_default();
        config.into_iter().flat_map(|config| config.fallbacks).for_each(|n| observer.notice(n));
        let (preferred, used) = (RingSizes::preferred_trace_size(self.aux_mode()), sizes.trace);
        if options.ring_size.is_none() && used < preferred && !options.is_mainly_samples() {
            let (preferred, used) = (ByteSize(preferred), ByteSize(used));
            observer.notice(Notice::SizeReduced { preferred, used });
        }
        Ok(Events {
            tracer,
            tracker,
            trigger_rings,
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
                tracker.keep(tracker.open(None)?);
                cpus.iter().try_for_each(|&cpu| tracer.attach(None, Some(cpu)))
            }
            Layout::PerThread(tids) => {
                for tid in self.pids.iter().flat_map(|&pid| procfs::threads(pid)) {
                    tracker.keep(tracker.open(Some(tid))?);
                }
                tids.iter().try_for_each(|&tid| tracer.attach(Some(tid), None))
            }
            Layout::SharedPerCpu => self.pids.iter().try_for_each(|&pid| {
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
        let mut tracking = tracker.open(Some(tid))?;
        for &cpu in self.online {
            match tracer.attach(Some(tid), Some(cpu)) {
                // It has inherited this PT event, and so the tracking that was opened before it.
                Err(RingError::Other(RecordError::Machine(Obstacle::Busy)))
                    if arrival == Arrival::Late =>
                {
                    tracking.clear();
                }
                result => result?,
            }
        }
        tracker.keep(tracking);
        Ok(())
    }
}
