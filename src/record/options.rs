//! What to record.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::sampled_event::SampledEvent;
use super::sampling::{CallGraph, Sampling};
use super::{ByteSize, CodeQuery, FilterQuery, TriggerSpan};

/// The program whose life bounds the recording, and in which triggers are looked up.
#[derive(Clone, Debug, Default)]
pub(crate) enum TargetChoice {
    /// Only CPUs are traced.
    #[default]
    None,
    Command(Vec<OsString>),
    Processes(Vec<u32>),
    Threads(Vec<u32>),
}

/// Whose code is traced: `--scope`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum PrivilegeLevels {
    #[default]
    User,
    Kernel,
    Both,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TraceMode {
    #[default]
    Snapshot,
    Full,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TimerResolution {
    Low,
    #[default]
    Normal,
    High,
}

#[derive(Default)]
pub(crate) struct Options {
    pub output: PathBuf,
    pub subject: TargetChoice,
    /// Trace whatever runs on these CPUs, instead of the subject's threads. Empty means all.
    pub cpus: Option<Vec<u32>>,
    /// On those CPUs, trace only this cgroup, as the user has named it.
    pub cgroup: Option<PathBuf>,
    pub per_thread: bool,
    /// Give the subject events on every CPU, and not just on those that it may use now.
    pub ignore_affinity: bool,
    pub scope: PrivilegeLevels,

    pub mode: TraceMode,
    pub ring_size: Option<ByteSize>,
    /// Of each ring of records.
    pub sideband_size: Option<ByteSize>,
    pub resolution: TimerResolution,
    pub pt_terms: String,
    /// Take samples instead of a trace.
    pub sampling: Option<Sampling>,
    pub events: Vec<SampledEvent>,
    /// Leave out the scheduler's tracepoints, even where they are permitted.
    pub omits_wakeups: bool,
    /// Keep only this much trace before each sample.
    pub aux_sample: Option<u32>,
    pub filters: Vec<FilterQuery>,

    /// The async functions whose polls are to be told apart.
    pub tasks: Vec<CodeQuery>,
    pub triggers: Vec<CodeQuery>,
    /// The `triggers` are functions, and fire only when a call takes longer than this.
    pub slow_calls: Option<Duration>,
    /// For how long the trace goes on past a hit.
    pub after: Duration,
    pub only_between: Option<TriggerSpan>,
    pub span: Option<(TriggerSpan, Duration)>,
    /// End after this many snapshots, whatever caused them; 0 is no limit. When unset, the first
    /// trigger hit ends the recording.
    pub snapshots: Option<u32>,
    pub cooldown: Duration,
    pub duration: Option<Duration>,

    /// How many of the worst snapshots to retain.
    pub keep: Option<u32>,
    pub max_disk: Option<ByteSize>,
    /// A program and its arguments, to which each finished snapshot's path is added.
    pub on_snapshot: Option<Vec<OsString>>,

    pub control_fifo: Option<PathBuf>,
    pub ack_fifo: Option<PathBuf>,
    pub start_paused: bool,
    /// Leave a launched command running when the recording ends first.
    pub keep_running: bool,
}

impl Options {
    pub(super) fn traces_kernel(&self) -> bool {
        self.scope != PrivilegeLevels::User
    }

    /// Whether samples are the bulk of the recording.
    pub fn is_mainly_samples(&self) -> bool {
        self.sampling.is_some() || self.aux_sample.is_some()
    }

    /// A history with less room could hold no sample at all.
    pub(super) fn largest_sample(&self) -> u64 {
        /// Its ids, registers and chain of addresses.
        const WITHOUT_PAYLOAD: u64 = 2 << 10;
        let stack = match self.sampling.map(|sampling| sampling.call_graph) {
            Some(CallGraph::Dwarf(size)) => size,
            _ => 0,
        };
        WITHOUT_PAYLOAD + u64::from(self.aux_sample.unwrap_or(stack))
    }

    /// Whether each snapshot is a recording of its own.
    pub fn archives(&self) -> bool {
        let is_asked = self.keep.is_some() || self.max_disk.is_some() || self.on_snapshot.is_some();
        is_asked && self.mode == TraceMode::Snapshot
    }

    pub fn has_triggers(&self) -> bool {
        !self.triggers.is_empty() || self.span.is_some()
    }

    pub(super) fn has_breakpoints(&self) -> bool {
        self.has_triggers() || self.only_between.is_some() || !self.tasks.is_empty()
    }

    pub(super) fn ends_at_first_hit(&self) -> bool {
        matches!(self.snapshots, None | Some(1))
    }

    /// Whether anything must be looked up in the subject's files before tracing begins.
    pub(super) fn needs_symbols(&self) -> bool {
        self.has_breakpoints() || !self.filters.is_empty()
    }
}
