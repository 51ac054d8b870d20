//! What the triggers have to tell the user. The command line puts it into words.

use std::path::PathBuf;
use std::time::Duration;

use super::RecordError;
use crate::recording::SpanKind;

#[derive(Debug)]
pub(crate) enum TriggerNotice {
    /// The trigger's file is not mapped yet. It is armed when that happens.
    Waits {
        name: String,
        file: PathBuf,
    },
    NotArmed {
        name: String,
        error: RecordError,
    },
    /// All of these are armed.
    Ambiguous {
        name: String,
        places: Vec<String>,
    },
    /// These are in a JIT's memory.
    Generated {
        name: String,
        places: Vec<String>,
    },
    /// A process runs another file than the one that the trigger was found in, under its path.
    FileReplaced {
        name: String,
        file: PathBuf,
        pid: u32,
    },
    /// A call that leaves by a tail call to one of `callees` is timed only until then.
    TailCallsLeftOut {
        name: String,
        callees: Vec<String>,
        spans: Vec<String>,
    },
    /// The two hits of a span take a large part of the limit.
    CostNearLimit {
        cost: Duration,
        limit: Duration,
    },
    HeavyLoad(BreakpointLoad),
    NoFreeze(NoFreeze),
    /// `--only-between` is ignored.
    CannotPause,
    /// Some threads of this process never start tracing under `--only-between`.
    NotGated {
        pid: u32,
    },
    /// Under `--only-between`, a thread's trace is on or off for each CPU separately.
    GatedPerCpu,
}

/// Why it is the recorder, and not the kernel, that stops the trace at a hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoFreeze {
    Unsupported,
    WholeCpus,
    SeveralSnapshots,
    OnlyBetween,
    NoFreeBreakpoints,
    /// These threads have inherited their trace, so no event can be added to its group.
    Inherited {
        pid: u32,
    },
}

/// The hit that a snapshot is taken for: of several, the one with the longest span.
#[derive(Clone, Debug)]
pub(crate) struct HitDescription {
    pub name: String,
    pub tid: u32,
    pub arguments: [u64; 2],
    pub span: Option<(SpanKind, Duration)>,
    /// How many more fired before the snapshot was taken.
    pub others: usize,
}

/// What the breakpoints have cost the target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BreakpointLoad {
    pub hits: u64,
    pub cost: Duration,
    /// The target's CPU time while they were on.
    pub cpu_time: Duration,
}

impl BreakpointLoad {
    pub fn percent(&self) -> f64 {
        (100.0 * self.cost.div_duration_f64(self.cpu_time)).min(100.0)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TriggerTally {
    /// Spans and calls.
    pub begun: u64,
    pub ended: u64,
    /// Those that were open when the triggers went off for a cooldown or a pause.
    pub interrupted: u64,
    /// Of those that ended, how many did so at a tail call.
    pub ended_at_tail_call: u64,
    pub longest: Duration,
    pub lost_hits: u64,
    /// Of the functions of `--task`.
    pub polls: u64,
    pub lost_polls: u64,
    /// The files of triggers that were never mapped.
    pub never_loaded: Vec<PathBuf>,
    /// Set if it is a large share.
    pub heavy_load: Option<BreakpointLoad>,
}
