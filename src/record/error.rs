//! Why a recording failed. Each message is the cause, then a line with the remedy.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use super::machine::{ByteSize, Obstacle};
use crate::image::debug::lines::LineError;
use crate::recording::write::DirectoryError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RecordError {
    #[error(transparent)]
    Machine(#[from] Obstacle),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Lookup(#[from] LookupError),
    #[error(transparent)]
    Directory(#[from] DirectoryError),
    #[error(transparent)]
    Cgroup(#[from] CgroupError),

    #[error("there is no process or thread {0}\nLook for its id with `ps -eLf`.")]
    NoSuchThread(u32),
    #[error(
        "{tid} is a thread of process {pid}\nUse `-p {pid}` for all its threads, or `-t {tid}`."
    )]
    NotAProcess { tid: u32, pid: u32 },
    #[error("the target exited before it could be traced\nLaunch it with `record -- COMMAND`.")]
    TargetGone,
    #[error("cannot sample {event}: {error}\n{remedy}")]
    CannotSample { event: String, error: io::Error, remedy: &'static str },
    #[error(
        "cannot sample {event} {wanted} times a second: this kernel allows at most {limit}\n\
         Ask for fewer, or run `sudo sysctl kernel.perf_event_max_sample_rate={wanted}`."
    )]
    SampleRate { event: String, wanted: u64, limit: u64 },
    #[error(
        "{threads} threads on {cpus} CPUs need over {needed} file descriptors, and the limit is {limit}\n\
         Raise the hard limit (`ulimit -Hn`), pin the target to fewer CPUs, or use --per-thread, -t or -C."
    )]
    TooManyEvents { threads: usize, cpus: usize, needed: u64, limit: u64 },
    #[error("CPU {0} is not online\n/sys/devices/system/cpu/online lists those that are.")]
    CpuOffline(u32),
    #[error("cannot run {command}: {error}\nCheck its name, its permissions and PATH.")]
    Exec { command: String, error: io::Error },
    #[error(
        "cannot pause the command to look up its symbols: ptrace: {0}\n\
         Allow ptrace (kernel.yama.ptrace_scope, seccomp), or start the program and use -p."
    )]
    Ptrace(io::Error),
    #[error(
        "the command ended before its libraries were loaded ({0})\nCheck that it runs by itself."
    )]
    EndedEarly(ExitStatus),
    #[error("interrupted before the recording began")]
    Interrupted,

    #[error(
        "the triggers need {} hardware breakpoints, and a CPU has 4:\n{}\
         Use fewer, or choose among them by address.",
        .0.len(), indented(.0)
    )]
    TooManyBreakpoints(Vec<String>),
    #[error("cannot time the calls of {name}: {reason}\n{}", propose(spans))]
    CannotTimeCalls { name: String, reason: String, spans: Vec<String> },
    #[error(
        "the two ends of --only-between are the same instruction\n\
         Name the place where the trace is to stop, as in `--only-between read_order,send_reply`."
    )]
    EmptyStretch,
    #[error(
        "the filters need {needed} address ranges, and this CPU has {available}\n\
         Use fewer, or cover neighbouring functions with one `--filter FIRST,LAST`."
    )]
    TooManyFilters { needed: usize, available: usize },
    #[error(
        "the kernel cannot filter by a program's symbols while whole CPUs are traced\n\
         Leave out -a and -C, or filter by kernel symbols."
    )]
    FileFilterOnCpus,
    #[error(
        "the kernel cannot filter by `{0}`, whose page is also mapped as data\n\
         Link with `-Wl,-z,separate-code`, or filter by another function."
    )]
    FilterInDataPage(String),
    #[error("cannot use {path} as a FIFO: {error}\nMake it with `mkfifo`.")]
    Fifo { path: PathBuf, error: io::Error },

    #[error("cannot write the recording: {0}\nFree some space, or record elsewhere with -o.")]
    Write(io::Error),
    #[error(
        "--max-disk {limit} is too little: these rings need at least {needed}, and the code that runs comes on top\n\
         Raise it, or lower --snapshot-size."
    )]
    DiskLimitTooLow { limit: ByteSize, needed: ByteSize },
    #[error(
        "cannot make a hard link in the recording: {0}\n\
         Kept snapshots share their code that way, so record to another file system with -o."
    )]
    NoHardLinks(io::Error),
    #[error(
        "{0} of the snapshots could not be saved; those that were are whole\n\
         Free some space or raise --max-disk, or record elsewhere with -o."
    )]
    SnapshotsLost(u32),
    #[error("cannot {0}: {1}")]
    System(&'static str, io::Error),
}

impl RecordError {
    /// For `map_err` on a call that has no more specific explanation.
    pub(super) fn while_trying_to(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |error| match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => Obstacle::TooManyFiles.into(),
            _ => Self::System(action, error),
        }
    }
}

/// Why `--cgroup` names nothing that can be traced.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CgroupError {
    #[error(
        "no cgroup file system with the perf_event controller is mounted\n\
         In a container, pass `--cgroupns host` and mount the host's /sys/fs/cgroup."
    )]
    NotMounted,
    #[error(
        "there is no cgroup `{name}` in {root}\n\
         Start the service or the container first. `cat /proc/PID/cgroup` shows the path of a process."
    )]
    NotFound { name: String, root: PathBuf },
    #[error(
        "`{name}` matches several cgroups\nName one of them:{}",
        found.iter().map(|path| format!("\n    {}", path.display())).collect::<String>()
    )]
    Ambiguous { name: String, found: Vec<PathBuf> },
    #[error("cannot open the cgroup {0}: {1}\nRecord as root.")]
    Open(PathBuf, io::Error),
}

/// Why the terms of the PT event cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error(
        "`{0}` in --pt-config is not a term\nWrite NAME or NAME=NUMBER, as in cyc,cyc_thresh=2."
    )]
    Syntax(String),
    #[error("this kernel knows no PT term `{term}`\nIt knows {known}.")]
    UnknownTerm { term: String, known: String },
    #[error(
        "this CPU lacks the {capability} capability, which `{term}` needs\nLeave the term out."
    )]
    Unsupported { term: &'static str, capability: &'static str },
    #[error("{term}={value} is not possible on this CPU\nChoose from {allowed}.")]
    BadValue { term: String, value: u64, allowed: String },
    #[error("`{0}` needs `{1}`\nAdd {1}=1 to --pt-config.")]
    NeedsTerm(&'static str, &'static str),
}

/// Why a trigger or a filter names no code.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LookupError {
    #[error(
        "no function `{name}` in {searched}\n{}\
         A function that was inlined everywhere has no symbol: mark it noinline, or use FILE:LINE. \
         If it is loaded or run later, say where it is: `{name}@PATH`. \
         For a trigger in a JIT's code, attach with -p once its perf map has the function.",
        suggest(similar)
    )]
    UnknownFunction { name: String, searched: String, similar: Vec<String> },
    #[error(
        "no async function or coroutine `{name}` in {searched}\n{}\
         One that was inlined has no symbol: name the one that awaits it, or mark its future (see \
         docs/requests.md). If it is loaded or run later, say where it is: `{name}@PATH`.",
        suggest(similar)
    )]
    UnknownTask { name: String, searched: String, similar: Vec<String> },
    #[error(
        "`{0}` is no async function or coroutine, or its body was inlined\n\
         Name the one that awaits it, or mark its requests with ptrace_rs.h (see docs/requests.md)."
    )]
    NotPolled(String),
    #[error(
        "{searched} has neither ptrace_rs_trigger nor magic_trace_stop_indicator\n\
         Include ptrace_rs.h and call ptrace_rs_trigger, or name another function."
    )]
    NoMarker { searched: String },
    #[error(
        "`{0}` is an indirect function: it only picks an implementation when the program loads\n\
         Name the implementation, or a function that calls it."
    )]
    IndirectFunction(String),
    #[error(
        "there is no code at {address:#x} in {searched}\n\
         Give an address as `nm` prints it, or as /proc/PID/maps places it."
    )]
    NoCodeAt { address: u64, searched: String },
    #[error("cannot find {line} in {searched}: {reason}")]
    Line { line: String, searched: String, reason: LineError },
    #[error(
        "cannot read {path}: {error}\n\
         After the @, give the path of an ELF file, or the name of a library that is loaded."
    )]
    Binary { path: PathBuf, error: io::Error },
    #[error(
        "there is no program in which to look for `{0}`\n\
         Add -p PID or a command (not a kernel thread), or say where it is: `{0}@PATH`."
    )]
    NoProgram(String),
    #[error("`{0}` {1}\nUse mangled names (see `nm`), or filter by the whole file: `@PATH`.")]
    NoRange(String, &'static str),
    #[error("`{0}` is in a library that is not loaded yet\nAttach with -p once it is.")]
    NotLoaded(String),
    #[error("no function was picked: {0}")]
    NotPicked(String),
}

impl LookupError {
    /// Whether a library that is not loaded yet might have what was not found.
    pub fn may_be_in_library(&self) -> bool {
        !matches!(self, Self::IndirectFunction(_) | Self::NotPicked(_) | Self::NoRange(..))
    }
}

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("    {line}\n")).collect()
}

fn suggest(similar: &[String]) -> String {
    if similar.is_empty() { String::new() } else { format!("Did you mean:\n{}", indented(similar)) }
}

fn propose(spans: &[String]) -> String {
    if spans.is_empty() {
        return "Name a function that returns, or time two places with --trigger-span START,STOP."
            .to_owned();
    }
    format!("Each of these spans fits:\n{}", indented(spans).trim_end())
}
