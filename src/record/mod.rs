//! Records Intel PT, or else samples, through `perf_event_open`.
//!
//! Three sets of rings feed one recording, and one thread waits on all of them:
//!
//! - `tracer`: the trace and the samples, and the context switches that say whose they are;
//! - `tracker`: mappings, threads and changes to the kernel's code, on every CPU;
//! - `trigger`: hardware breakpoints.
//!
//! They are kept apart so that a flood in one cannot cost records in another. `start` sets them
//! up around the target, and `session` runs until the recording ends. What they yield waits in
//! memory until a `batch` of trace needs it, and then goes to the `destination`. Nothing here prints: what
//! the user should know goes to an [`Observer`].

mod attrs;
mod batch;
mod birth_race;
mod census;
mod cgroup;
mod code;
mod code_query;
mod control;
mod cpu_rings;
mod destination;
mod error;
mod events;
mod family;
mod filter;
mod filter_watch;
mod housekeeping;
mod inventory;
mod jit_saver;
mod jit_shadow;
mod kernel;
mod layout;
mod machine;
mod notice;
mod options;
mod procfs;
mod pt_config;
mod sampled_event;
mod sampler;
mod sampling;
mod session;
mod snapshot;
mod start;
mod symbols;
mod sys;
mod target;
#[cfg(test)]
mod tests;
mod tracefs;
mod tracer;
mod tracker;
mod trigger;
mod trigger_notice;
mod wall_clock;

pub(crate) use code_query::{CodeQuery, TriggerSpan};
pub(crate) use error::RecordError;
pub(crate) use filter::FilterQuery;
pub(crate) use machine::{
    Abilities, ByteSize, MAX_TRACE_RING, checkup, describe_machine, parse_cpu_list,
};
pub(crate) use notice::{EndReason, Fate, Notice, Observer, SnapshotCause, Summary};
pub(crate) use options::{Options, PrivilegeLevels, TargetChoice, TimerResolution, TraceMode};
pub(crate) use sampled_event::EventList;
pub(crate) use sampling::{CallGraph, Sampling, parse_frequency, parse_payload};
pub(crate) use session::Recorded;
pub(crate) use sys::adopt_descriptor;
pub(crate) use target::{LaunchedCommand, TraceableProcess, traceable_processes};
pub(crate) use trigger_notice::{BreakpointLoad, HitDescription, NoFreeze, TriggerNotice};

/// Fails with the reason why this machine has no Intel PT.
pub(crate) fn require_intel_pt() -> Result<(), RecordError> {
    machine::Pmu::find()?;
    Ok(())
}

/// Makes a recording. An error means that it never began, and that nothing was left behind.
pub(crate) fn record(
    options: &Options,
    observer: &mut dyn Observer,
) -> Result<Recorded, RecordError> {
    let pmu = options.sampling.is_none().then(machine::Pmu::find).transpose()?;
    Ok(start::start(options, pmu.as_ref(), observer)?.run())
}
