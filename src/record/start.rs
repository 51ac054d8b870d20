//! Takes a recording from its options to the moment when it is ready.
//!
//! The order matters. Events are opened before /proc is read, so that no mapping falls between
//! the two. The kernel is copied after that and before tracing starts. The directory gets its name
//! last, so that a failure leaves earlier recordings as they were.

use std::fs::File;
use std::io::{self, Write};

use nix::sys::resource::Resource;

use super::attrs::EventKind;
use super::birth_race::BirthRace;
use super::cgroup::Cgroup;
use super::control::Control;
use super::destination::Blueprint;
use super::events::{EventPlan, Events};
use super::filter::{self, CodeRange};
use super::filter_watch::FilterWatch;
use super::housekeeping::Housekeeping;
use super::inventory::Inventory;
use super::kernel::RunningKernel;
use super::layout::Layout;
use super::machine::{Obstacle, Pmu, describe_host, online_cpus};
use super::session::{Session, SessionState};
use super::symbols::Search;
use super::sys::{self, Signals};
use super::target::Target;
use super::tracer::{Tracer, Wakeups};
use super::trigger::{PollLog, Reach, TriggerPlan, TriggerQueries, Triggers};
use super::wall_clock::save_clocks;
use super::{Notice, Observer, Options, RecordError, Summary, TraceMode, procfs};
use crate::recording::format::{VERSION, entry};
use crate::recording::write::{Preamble, PtDescription, RecordingDirectory, Synthetic};

/// Without a `pmu`, everything but the trace itself is recorded.
pub(super) fn start<'a>(
    options: &'a Options,
    pmu: Option<&Pmu>,
    observer: &'a mut dyn Observer,
) -> Result<Session<'a>, RecordError> {
    let online = online_cpus().map_err(RecordError::while_trying_to("list the CPUs"))?;
    check_privileges(options, online[0])?;
    let open_kernel = || RunningKernel::open(options.sampling.is_none());
    let kernel = options.traces_kernel().then(open_kernel).transpose()?;
    let cgroup = options.cgroup.as_deref().map(Cgroup::find).transpose()?;
    let open_control = |fifo| Control::open(fifo, options.ack_fifo.as_deref());
    let control = options.control_fifo.as_deref().map(open_control).transpose()?;
    let signals = Signals::block().map_err(RecordError::while_trying_to("handle signals"))?;
    // Forked before any limit is raised or lock taken, since it would inherit them.
    let mut target = Target::acquire(&options.subject, &signals, options.needs_symbols())?;
    let mut directory = RecordingDirectory::stage(&options.output)?;
    let descriptor_limit = sys::raise_limit(Resource::RLIMIT_NOFILE);

    let mut lookup =
        Lookup { options, kernel: kernel.as_ref(), triggers: TriggerQueries::new(options, pmu) };
    let mut found = ResolvedQueries::default();
    if options.needs_symbols() && target.launch.is_none() {
        let pids = cgroup.as_ref().map_or_else(|| target.pids.clone(), Cgroup::members);
        found = lookup.run(&pids, false, observer)?;
    }
    let layout = Layout::choose(options, &target, &online)?;
    let starts_at_exec = target.launch.is_some()
        && !(layout.is_cpu_wide() || options.needs_symbols() || options.start_paused);
    let plan = EventPlan {
        options,
        pmu,
        online: &online,
        layout: &layout,
        pids: &target.pids,
        cgroup: cgroup.as_ref().and_then(Cgroup::descriptor),
        descriptor_limit,
        may_watch_cpus: EventKind::dummy().open(None, Some(online[0])).is_ok(),
        starts_at_exec,
    };
    let name_version = |mut file: File| writeln!(file, "{VERSION}");
    directory.create_file(entry::VERSION).and_then(name_version).map_err(RecordError::Write)?;
    save_clocks(&directory.images()).map_err(RecordError::Write)?;
    let mut events = plan.open(observer)?;
    if options.needs_symbols() && target.launch.is_some() {
        found = lookup.run_in_command(&mut target, &signals, &mut events.tracer, observer)?;
    }
    apply_filters(&found.ranges, pmu, &layout, &mut events.tracer)?;
    let filtered_files = found.ranges.iter().filter_map(CodeRange::file).collect();
    let filter_watch = FilterWatch::new(filtered_files, &target.pids, observer);

    let mut preamble = describe(options, pmu, &layout, &events, &found.ranges, &online)
        .map_err(RecordError::while_trying_to("identify an event"))?;
    if let Some(kernel) = &kernel {
        preamble.records.extend(kernel.save(&directory)?);
    }
    let rings_size = events.ring_size.0 * events.tracer.ring_count() as u64;
    let blueprint = Blueprint::new(options, &directory, preamble, rings_size)?;
    let all_pids = if layout.is_cpu_wide() { procfs::processes() } else { target.pids.clone() };
    let mut inventory = take_inventory(&all_pids, layout.is_cpu_wide(), &target, options)
        .map_err(RecordError::while_trying_to("read the vDSO"))?;
    let mut summary = Summary::default();
    // What is in the rings by now is older than the mappings that the triggers are armed from.
    events.tracker.drain(&mut inventory, &mut summary, kernel.as_ref());
    let all_pids = cgroup.as_ref().map_or(all_pids, Cgroup::members);

    let reach = trigger_reach(layout, &target);
    let mut triggers = events
        .trigger_rings
        .map(|rings| Triggers::new(rings, found.triggers, reach, options.after));
    if let Some(triggers) = &mut triggers {
        triggers.arm(&all_pids, &events.tracer, observer)?;
    }
    let mut birth_race = BirthRace::default();
    events.tracer.set_paused(options.start_paused)?;
    if starts_at_exec {
        events.tracer.expect_start_at_exec();
    } else if !options.start_paused {
        // First, so that no poll is traced without its hit.
        triggers.iter_mut().try_for_each(|triggers| triggers.set_polls_enabled(true).map(drop))?;
        events.tracer.enable()?;
        triggers.iter_mut().try_for_each(|triggers| triggers.set_enabled(true).map(drop))?;
        birth_race.note_switch(events.tracer.clock());
    }
    target.launch.iter_mut().try_for_each(|launch| launch.release())?;

    if let Some(earlier) = directory.publish()? {
        observer.notice(Notice::EarlierRecordingKept(earlier));
    }
    let output = blueprint.start(options, directory.images());
    let output = output.map_err(RecordError::while_trying_to("start a thread"))?;
    if events.tracer.tsc_conversion().is_none() && options.sampling.is_none() {
        observer.notice(Notice::Handicap(Obstacle::NoTscClock));
    }
    observer
        .notice(Notice::Ready { rings: events.tracer.ring_count(), ring_size: events.ring_size });
    Ok(Session {
        options,
        observer,
        state: SessionState::new(options),
        tracer: events.tracer,
        tracker: events.tracker,
        triggers,
        birth_race,
        filter_watch,
        kernel,
        target,
        control,
        signals,
        cgroup,
        inventory,
        housekeeping: Housekeeping::new(options, descriptor_limit),
        summary,
        output,
        directory,
    })
}

/// Opens the event that needs the most privileges first, so that a refusal names a remedy which is
/// enough for all the others.
fn check_privileges(options: &Options, any_cpu: u32) -> Result<(), RecordError> {
    let mut kind = match (options.traces_kernel(), &options.cpus) {
        (true, _) => EventKind::kernel_code_changes(),
        (false, Some(_)) => EventKind::dummy(),
        (false, None) => return Ok(()),
    };
    kind.attr.set_disabled(1);
    kind.open(None, Some(any_cpu))?;
    Ok(())
}

#[derive(Default)]
struct ResolvedQueries {
    triggers: TriggerPlan,
    ranges: Vec<CodeRange>,
}

/// Looks up the triggers and filters: in a launched program, and then again with its libraries.
struct Lookup<'a> {
    options: &'a Options,
    kernel: Option<&'a RunningKernel>,
    triggers: TriggerQueries<'a>,
}

impl Lookup<'_> {
    fn run(
        &mut self,
        pids: &[u32],
        is_before_libraries: bool,
        observer: &mut dyn Observer,
    ) -> Result<ResolvedQueries, RecordError> {
        let search = Search::new(pids, is_before_libraries);
        let triggers = self.triggers.resolve(&search, observer)?;
        let mut found = ResolvedQueries { triggers, ranges: Vec::new() };
        for filter in &self.options.filters {
            found.ranges.extend(filter.resolve(&search, self.kernel)?);
        }
        Ok(found)
    }

    /// Runs the held command no further than it takes for its symbols to have addresses.
    fn run_in_command(
        &mut self,
        target: &mut Target,
        signals: &Signals,
        tracer: &mut Tracer,
        observer: &mut dyn Observer,
    ) -> Result<ResolvedQueries, RecordError> {
        let Some(launch) = &mut target.launch else {
            return Ok(ResolvedQueries::default());
        };
        launch.run_to_exec(signals)?;
        match self.run(&target.pids, true, observer) {
            Err(RecordError::Lookup(error)) if error.may_be_in_library() => {}
            result => return result,
        }
        // The loader is part of the trace, unless a filter that is not set yet would leave it out.
        let traces_loader = self.options.filters.is_empty() && !self.options.start_paused;
        if traces_loader {
            tracer.enable()?;
        }
        launch.run_to_entry(signals)?;
        // The command is held, so only whole CPUs would fill their rings during the look-up.
        if self.options.cpus.is_some() {
            tracer.disable(None)?;
        }
        self.run(&target.pids, false, observer)
    }
}

fn apply_filters(
    ranges: &[CodeRange],
    pmu: Option<&Pmu>,
    layout: &Layout,
    tracer: &mut Tracer,
) -> Result<(), RecordError> {
    let (needed, available) = (ranges.len(), pmu.map_or(0, Pmu::address_ranges));
    if needed > available {
        return Err(RecordError::TooManyFilters { needed, available });
    }
    if layout.is_cpu_wide() && ranges.iter().any(CodeRange::is_in_a_file) {
        return Err(RecordError::FileFilterOnCpus);
    }
    if needed > 0 {
        tracer.set_filter(&filter::for_kernel(ranges))?;
    }
    Ok(())
}

fn trigger_reach(layout: Layout, target: &Target) -> Reach {
    match layout {
        Layout::PerThread(tids) => Reach::Threads(tids),
        Layout::WholeCpus(_) if !target.pids.is_empty() => {
            Reach::Processes(target.pids.iter().copied().collect())
        }
        Layout::WholeCpus(_) | Layout::SharedPerCpu(_) => Reach::Everything,
    }
}

fn describe(
    options: &Options,
    pmu: Option<&Pmu>,
    layout: &Layout,
    events: &Events,
    filters: &[CodeRange],
    online: &[u32],
) -> io::Result<Preamble> {
    let mut descriptions = events.tracer.describe(&events.trace_name)?;
    descriptions.extend(events.tracker.describe()?);
    descriptions.extend(events.tracer.wakeups.iter().flat_map(Wakeups::describe));
    descriptions.extend(options.has_triggers().then(Triggers::describe));
    descriptions.extend((!options.tasks.is_empty()).then(PollLog::describe));
    let mut records = Vec::new();
    if let Some(pmu) = pmu {
        let description = PtDescription {
            pmu_type: pmu.type_id,
            term_mask: &|term| pmu.mask(term),
            tsc_conversion: events.tracer.tsc_conversion(),
            is_snapshot: options.mode == TraceMode::Snapshot && options.aux_sample.is_none(),
            has_ring_per_cpu: !matches!(layout, Layout::PerThread(_)),
            is_cpu_wide: layout.is_cpu_wide(),
            tsc_ctc_ratio: pmu.tsc_ctc_ratio,
            max_nonturbo_ratio: pmu.max_nonturbo_ratio,
            filter: &filter::describe(filters),
            has_event_trace: pmu.capability("event_trace") != 0,
        };
        records = description.records();
    }
    if events.is_gated {
        records.extend(Synthetic::by_recorder(0).trace_is_gated());
    }
    Ok(Preamble { events: descriptions, records, host: describe_host(online) })
}

fn take_inventory(
    pids: &[u32],
    is_cpu_wide: bool,
    target: &Target,
    options: &Options,
) -> io::Result<Inventory> {
    let mut inventory = Inventory::new(is_cpu_wide, options.sampling.is_none())?;
    for &pid in pids {
        inventory.scan_threads(pid, 0);
        // The kernel reports a launched command's mappings from its exec on. What it runs before
        // that is our own code, and is traced only along with a whole CPU.
        let is_launched = target.launch.is_some() && target.pids == [pid];
        if !is_launched || is_cpu_wide {
            inventory.scan_mappings(pid, 0);
        }
    }
    Ok(inventory)
}
