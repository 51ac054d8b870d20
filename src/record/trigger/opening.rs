//! Opens one breakpoint in each thread of a process.

use perf_event_open_sys::bindings::PERF_SAMPLE_READ;
use rustc_hash::FxHashSet;

use super::probes::Purposes;
use crate::record::attrs::EventKind;
use crate::record::cpu_rings::CpuRings;
use crate::record::machine::Obstacle;
use crate::record::sys::Event;
use crate::record::target::{Arrival, for_each_thread};
use crate::record::tracer::Tracer;
use crate::record::tracker::TaskChange;
use crate::record::{RecordError, procfs};
use crate::recording::format::aux_action;

/// Which threads get breakpoints.
#[derive(Clone)]
pub(in crate::record) enum Reach {
    /// These, and not the threads that they create.
    Threads(Vec<u32>),
    /// These, and all that they start.
    Processes(FxHashSet<u32>),
    /// Any process whose mappings we learn of.
    Everything,
}

/// What breakpoints are attached to.
#[derive(Clone, Copy)]
pub(super) struct Outlets<'a> {
    pub rings: &'a CpuRings,
    pub tracer: &'a Tracer,
}

#[derive(Default)]
pub(super) struct Opened {
    pub events: Vec<Event>,
    /// Some thread could not be given its gate, because it has no trace event of its own.
    pub is_partial: bool,
}

fn breakpoint(address: u64, purposes: Purposes, is_enabled: bool) -> EventKind {
    let mut kind = EventKind::breakpoint_with_stack(address).timed();
    kind.attr.set_disabled((!is_enabled).into());
    // Another program would have other code at this address.
    kind.attr.set_remove_on_exec(1);
    kind.attr.wakeup_events = purposes.wakes_recorder().into();
    if purposes.pauses {
        kind = kind.with_aux_action(aux_action::PAUSE);
    }
    if purposes.resumes {
        kind = kind.with_aux_action(aux_action::RESUME);
        // Otherwise the kernel swaps the events of two threads instead of switching them, and with
        // them whether the trace is paused.
        kind.attr.sample_type |= PERF_SAMPLE_READ as u64;
    }
    kind
}

impl Reach {
    /// A child inherits its breakpoints, but needs new ones after an `exec` or a `dlopen`.
    pub(super) fn follow(&mut self, change: &TaskChange) {
        let Self::Processes(pids) = self else { return };
        if let &TaskChange::Born { pid, creator, .. } = change
            && pid != creator.pid
        {
            // A stranger may have been given the pid of one that has ended.
            _ = if pids.contains(&creator.pid) { pids.insert(pid) } else { pids.remove(&pid) };
        }
    }

    pub(super) fn open(
        &self,
        (address, purposes): (u64, Purposes),
        is_enabled: bool,
        pid: u32,
        outlets: Outlets,
    ) -> Result<Opened, RecordError> {
        let mut opened = Opened::default();
        let kind = breakpoint(address, purposes, is_enabled);
        let mut open = |kind, tid, arrival| {
            let events = if purposes.is_gate() {
                open_gate(kind, tid, outlets.tracer)
            } else {
                open_reporter(kind, tid, outlets.rings).map(Some)
            };
            match (events, arrival) {
                // It has most likely inherited the breakpoints, which may fill its registers.
                (
                    Ok(None) | Err(RecordError::Machine(Obstacle::NoFreeBreakpoint)),
                    Arrival::Late,
                ) => {}
                (Ok(None), Arrival::Early) => opened.is_partial = true,
                (events, _) => opened.events.extend(events?.unwrap_or_default()),
            }
            Ok::<_, RecordError>(())
        };
        match self {
            Self::Threads(tids) => {
                let mut chosen = procfs::threads(pid).into_iter().filter(|tid| tids.contains(tid));
                chosen.try_for_each(|tid| open(kind, tid, Arrival::Early))?;
            }
            Self::Processes(pids) if !pids.contains(&pid) => {}
            _ if pid == std::process::id() || pid == 0 => {}
            _ => for_each_thread(pid, |tid, arrival| open(kind.inherited(true), tid, arrival))?,
        }
        Ok(opened)
    }
}

fn open_reporter(
    mut kind: EventKind,
    tid: u32,
    rings: &CpuRings,
) -> Result<Vec<Event>, RecordError> {
    match rings.open(&kind, Some(tid)) {
        // `remove_on_exec` came with Linux 5.13.
        Err(RecordError::Machine(Obstacle::Refused { .. })) => {
            kind.attr.set_remove_on_exec(0);
            rings.open(&kind, Some(tid))
        }
        result => result,
    }
}

/// A gate acts on the leader of its group, and needs no ring. `None` if the thread has no leader.
fn open_gate(
    kind: EventKind,
    tid: u32,
    tracer: &Tracer,
) -> Result<Option<Vec<Event>>, RecordError> {
    let mut events = None;
    for (cpu, trace) in tracer.trace_events_of(tid) {
        events.get_or_insert_with(Vec::new).extend(kind.open_in_group(
            Some(tid),
            cpu,
            Some(trace),
        )?);
    }
    Ok(events)
}
