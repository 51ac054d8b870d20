//! What the recorder has to tell the user. The command line puts it into words.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use super::ByteSize;
use super::machine::Obstacle;
use super::trigger_notice::{HitDescription, TriggerNotice, TriggerTally};

pub(crate) trait Observer {
    fn notice(&mut self, notice: Notice);

    /// Lets the user choose one of `names`, for a trigger given as `?`.
    fn pick_function(&mut self, names: &[String]) -> Result<usize, String>;
}

#[derive(Debug)]
pub(crate) enum Notice {
    SizeRounded {
        requested: ByteSize,
        used: ByteSize,
    },
    SizeReduced {
        preferred: ByteSize,
        used: ByteSize,
    },
    NoCycleTiming {
        source: &'static str,
    },
    TermReplaced {
        term: &'static str,
        wanted: u64,
        used: u64,
    },
    /// The recording goes ahead, but will be the worse for this.
    Handicap(Obstacle),
    EarlierRecordingKept(PathBuf),
    Trigger(TriggerNotice),
    /// This kernel may never match a filter on this file.
    FilterOnOverlay(PathBuf),
    /// One thread has loaded a filter's file, and the kernel places the filter for that one alone.
    FilterLoadedLate(PathBuf),
    /// A child process has mapped a filter's file, and has now started a thread or a process.
    FilterInChild {
        file: PathBuf,
        pid: u32,
    },
    /// Everything that runs from now on is traced, unless tracing is paused.
    Ready {
        rings: usize,
        ring_size: ByteSize,
    },
    /// A full recording has no `size`: it is only written out up to this moment.
    Snapshot {
        number: u32,
        cause: SnapshotCause,
        size: Option<ByteSize>,
        fate: Fate,
    },
    /// No room could be set aside for the next snapshot.
    NoReserve(io::Error),
    CodeNotSaved {
        path: PathBuf,
        problem: String,
    },
    HookFailed {
        snapshot: PathBuf,
        problem: String,
    },
    WaitingForHook,
    /// The cgroup has been made anew, and is traced again.
    CgroupRecreated(PathBuf),
    /// The thread's trace was still frozen from the hit before.
    HitWhileFrozen,
    /// The ring had moved on past the hit, or past the start of its span, when it was stopped.
    HitOverwritten {
        only_span_start: bool,
        by: Duration,
    },
}

#[derive(Debug)]
pub(crate) enum SnapshotCause {
    Trigger(HitDescription),
    Signal,
    Control,
    CgroupRemoved,
    /// The command was killed by a signal of its own making.
    Crash,
    End,
}

/// What has become of a snapshot.
#[derive(Debug)]
pub(crate) enum Fate {
    /// It is in the recording's one file.
    Added,
    /// It is a recording of its own, here.
    Kept(PathBuf),
    /// All that there is room for are worse moments.
    Outranked,
    Lost(io::Error),
}

impl Fate {
    pub fn is_kept(&self) -> bool {
        matches!(self, Self::Added | Self::Kept(_))
    }
}

/// What the snapshots that are kept amount to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Holdings {
    pub snapshots: usize,
    pub trace_bytes: u64,
    pub samples: u64,
    /// A span must be longer than this to be kept.
    pub span_to_beat: Option<Duration>,
}

/// Why the recording ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EndReason {
    /// With its status if it was a launched command.
    TargetExited(Option<ExitStatus>),
    Interrupted {
        from_terminal: bool,
    },
    DurationElapsed,
    StopCommand,
    SnapshotLimit,
    DiskLimit,
    CgroupRemoved,
    Failed,
}

#[derive(Debug, Default)]
pub(crate) struct Summary {
    /// How many were taken, and how many of those could not be saved.
    pub snapshots: u32,
    pub lost_snapshots: u32,
    /// Set once there is a snapshot that is a recording of its own.
    pub holdings: Option<Holdings>,
    pub trace_bytes: u64,
    /// Whether the trace is more than timing packets.
    pub has_instructions: bool,
    pub samples: u64,
    pub trigger_hits: u32,
    /// How often a full ring stopped the trace.
    pub truncations: u64,
    /// From each of those stops until tracing was restarted, added up over the rings.
    pub truncated_time: Duration,
    /// For how long the target ran on CPUs that it had no events on.
    pub time_elsewhere: Duration,
    /// The command has exited, and processes that it started go on.
    pub has_survivors: bool,
    /// Whether a virtual machine ran on a CPU that cannot trace meanwhile.
    pub has_holes: bool,
    /// Records of mappings, threads and switches that the kernel had no room for.
    pub lost_records: u64,
    pub lost_wakeups: u64,
    pub triggers: TriggerTally,
    pub missing_images: Vec<PathBuf>,
}
