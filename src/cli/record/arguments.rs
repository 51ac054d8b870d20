//! The flags of `record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, ValueEnum, ValueHint};

use super::hook_command::HookCommand;
use crate::cli::input::{DEFAULT_INPUT, recording_directory};
use crate::cli::serving::Serving;
use crate::record::{
    self, ByteSize, CallGraph, CodeQuery, EventList, FilterQuery, MAX_TRACE_RING, Options,
    Sampling, TargetChoice, TraceMode, TriggerSpan, parse_cpu_list, parse_frequency, parse_payload,
};
use crate::units::{parse_count, parse_duration};

const TARGET: &str = "What to trace";
const TRACE: &str = "The trace";
const SAMPLES: &str = "Samples";
const TRIGGERS: &str = "When to take a snapshot";
const KEEPING: &str = "Running for days";
const SCRIPTS: &str = "Scripting";

#[derive(Clone, Copy, ValueEnum)]
enum ScopeFlag {
    User,
    Kernel,
    Both,
}

#[derive(Clone, Copy, ValueEnum)]
enum Resolution {
    /// A few hundred nanoseconds; the longest look back
    Low,
    /// Nanoseconds; a return may share a timestamp with nearby branches
    Normal,
    /// Nanoseconds, at every return too; the shortest look back
    High,
}

#[derive(Clone)]
struct CpuList(Vec<u32>);

#[derive(clap::Args)]
#[command(group = ArgGroup::new("subject").args(["command", "pid", "tid"]))]
#[command(group = ArgGroup::new("whole_cpus").args(["cpu", "all_cpus"]).conflicts_with_all(["tid", "per_thread"]))]
#[command(group = ArgGroup::new("pt_only").args(["pt", "filter", "timer_resolution", "pt_config", "aux_sample", "only_between", "task"]).multiple(true))]
#[command(group = ArgGroup::new("sampling_only").args(["sampling", "frequency", "call_graph"]).multiple(true).conflicts_with("pt_only"))]
#[command(group = ArgGroup::new("any_trigger").args(["trigger", "trigger_span"]).multiple(true))]
#[command(after_help = "Examples:
  ptrace-rs record --decode -- ./server          the last moments before exit or Ctrl-C
  ptrace-rs record -p 4711 --trigger Cart::add   the moments before a call
  ptrace-rs record -p 4711 --trigger Cart::add --slower-than 50us
  ptrace-rs record -p 4711 --trigger-span read_order,send_reply --slower-than 50us
  ptrace-rs record --full --task handle_request -- ./server
  ptrace-rs record --cgroup redis.service --trigger call --slower-than 1ms --keep 10
  ptrace-rs record -C 8,9-11 --scope both --duration 1s")]
pub struct Arguments {
    /// Launch this command, and trace it from its first instruction
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    /// The recording, a directory. An earlier one is kept as DIR.old
    #[arg(short, long, value_name = "DIR", default_value = DEFAULT_INPUT, value_parser = recording_directory())]
    output: PathBuf,
    /// Write the timeline as soon as the recording ends
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true, default_missing_value = "trace.fxt")]
    decode: Option<PathBuf>,
    /// Write the timeline, and show it in Perfetto as `view` does
    #[arg(long)]
    pub open: bool,

    /// Attach to these processes: all their threads, and all that they start
    #[arg(short, long, value_delimiter = ',', help_heading = TARGET)]
    pid: Vec<u32>,
    /// Attach to these threads only, each with a ring of its own
    #[arg(short, long, value_delimiter = ',', help_heading = TARGET)]
    tid: Vec<u32>,
    /// Trace whatever runs on these CPUs, such as 8,9-11
    #[arg(short = 'C', long, value_name = "CPUS", help_heading = TARGET)]
    #[arg(value_parser = |text: &str| parse_cpu_list(text).map(CpuList))]
    cpu: Option<CpuList>,
    /// Trace whatever runs on any CPU
    #[arg(short, long, help_heading = TARGET)]
    all_cpus: bool,
    /// Trace a container or a service, across restarts: its cgroup's path, its unit or its id
    #[arg(long, value_name = "PATH", conflicts_with_all = ["pid", "tid", "per_thread", "ignore_affinity"], help_heading = TARGET)]
    cgroup: Option<PathBuf>,
    /// One ring for each existing thread instead of each CPU. Later threads are not traced
    #[arg(long, help_heading = TARGET)]
    per_thread: bool,
    /// Be ready for the target on every CPU, and not only on those that it is pinned to now
    #[arg(long, conflicts_with_all = ["whole_cpus", "tid", "per_thread"], help_heading = TARGET)]
    ignore_affinity: bool,
    /// Whose code to trace
    #[arg(long, default_value = "user", help_heading = TARGET)]
    scope: ScopeFlag,
    /// Trace only FUNCTION, FIRST,LAST and all between them, or @FILE. May be repeated
    #[arg(long, value_name = "CODE", help_heading = TARGET)]
    filter: Vec<FilterQuery>,
    /// Trace a thread only from one place until it reaches the other. Needs Linux 6.13, or a backport
    #[arg(long, value_name = "START,STOP", conflicts_with_all = ["whole_cpus", "cgroup"], help_heading = TARGET)]
    only_between: Option<TriggerSpan>,
    /// Note which task each poll of this async function or C++ coroutine is for. May be repeated
    #[arg(long, value_name = "FUNCTION", conflicts_with = "aux_sample", help_heading = TARGET)]
    task: Vec<CodeQuery>,

    /// Save the whole trace as it is produced, instead of snapshots
    #[arg(long, help_heading = TRACE)]
    full: bool,
    /// The size of each ring [default: 4M, 16M with --full, or 64M of samples; less if memory is short]
    #[arg(long, visible_alias = "ring-size", value_name = "SIZE", value_parser = parse_ring_size, help_heading = TRACE)]
    snapshot_size: Option<ByteSize>,
    /// The size of each ring of mappings, switches or trigger hits [default: 512K, or less if memory is short]
    #[arg(long, value_name = "SIZE", value_parser = parse_ring_size, help_heading = TRACE)]
    sideband_size: Option<ByteSize>,
    /// How finely the trace is timed [default: normal]
    #[arg(long, value_name = "LEVEL", help_heading = TRACE)]
    timer_resolution: Option<Resolution>,
    /// Terms of the intel_pt event that override the resolution's, such as cyc_thresh=4,ptw
    #[arg(long, value_name = "TERMS", help_heading = TRACE)]
    pt_config: Option<String>,
    /// Fail where there is no Intel PT, instead of sampling
    #[arg(long, help_heading = TRACE)]
    pt: bool,

    /// Also take samples of these events, such as cache-misses,branch-misses/period=50/pp, or of
    /// tracepoints such as syscalls:sys_enter_futex
    #[arg(short, long, value_name = "EVENTS", help_heading = SAMPLES)]
    events: Vec<EventList>,
    /// Do not record who wakes each thread, which is otherwise done where it is permitted
    #[arg(long, help_heading = SAMPLES)]
    no_wakeups: bool,
    /// Keep only the trace just before each sample, for the whole run [default size: 8K]
    #[arg(long, value_name = "SIZE", num_args = 0..=1, require_equals = true, default_missing_value = "8K")]
    #[arg(value_parser = parse_payload, help_heading = SAMPLES)]
    aux_sample: Option<u32>,
    /// Take samples of the stack instead of a trace; this needs no Intel PT
    #[arg(long, help_heading = SAMPLES)]
    sampling: bool,
    /// Samples per second of running time, such as 5000, 5k or max [default: 997]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = parse_frequency, help_heading = SAMPLES)]
    frequency: Option<u64>,
    /// How samples find the stack: fp, dwarf, dwarf,SIZE or lbr [default: dwarf,16K]
    #[arg(long, value_name = "METHOD", help_heading = SAMPLES)]
    call_graph: Option<CallGraph>,

    /// When any thread reaches FUNCTION, 0xADDRESS or FILE:LINE, with @BINARY if it is loaded
    /// later. `.` is the marker in ptrace_rs.h, and `?` opens a picker. May be repeated
    #[arg(long, value_name = "PLACE", help_heading = TRIGGERS)]
    trigger: Vec<CodeQuery>,
    /// When a thread takes too long from one place to another
    #[arg(long, value_name = "START,STOP", requires = "slower_than", help_heading = TRIGGERS)]
    trigger_span: Option<TriggerSpan>,
    /// How long is too long, such as 50us: for --trigger-span, or else for a call of each --trigger
    #[arg(long, value_name = "TIME", requires = "any_trigger", value_parser = parse_duration, help_heading = TRIGGERS)]
    slower_than: Option<Duration>,
    /// Keep tracing for this long past a hit, such as 10ms
    #[arg(long, value_name = "TIME", requires = "any_trigger", value_parser = parse_duration, help_heading = TRIGGERS)]
    after: Option<Duration>,
    /// End after N snapshots, or never if 0 [default: end at the first trigger hit; 0 with --keep or --max-disk]
    #[arg(long, value_name = "N", value_parser = parse_count::<u32>, help_heading = TRIGGERS)]
    snapshots: Option<u32>,
    /// How long triggers rest after a hit [default: 100ms; 0s where the slowest spans are kept]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = TRIGGERS)]
    cooldown: Option<Duration>,
    /// End the recording after this long, such as 1s or 250ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = TRIGGERS)]
    duration: Option<Duration>,
    /// If the recording ends first, let the command run on instead of sending it SIGTERM
    #[arg(long, requires = "command", help_heading = TRIGGERS)]
    keep_running: bool,

    /// Retain only the N worst snapshots: by the length of their span, or else the newest
    #[arg(long, value_name = "N", value_parser = parse_keep, conflicts_with = "full", help_heading = KEEPING)]
    keep: Option<u32>,
    /// Bound the whole recording, such as 2G: the mildest snapshots make room, and --full ends
    #[arg(long, value_name = "SIZE", help_heading = KEEPING)]
    max_disk: Option<ByteSize>,
    /// Run this for each finished snapshot, with its path as the last argument. No shell is involved
    #[arg(long, value_name = "COMMAND", conflicts_with = "full", help_heading = KEEPING)]
    on_snapshot: Option<HookCommand>,

    /// Write `ready` to this file descriptor, and close it, once tracing has begun
    #[arg(long, value_name = "FD", value_parser = clap::value_parser!(i32).range(1..), help_heading = SCRIPTS)]
    pub ready_fd: Option<i32>,
    /// Read commands from this FIFO, one a line: snapshot, pause, resume, stop
    #[arg(long, value_name = "FIFO", help_heading = SCRIPTS)]
    control: Option<PathBuf>,
    /// Answer each command with `ok` or `error: ...` on this FIFO, once it has taken effect
    #[arg(long, value_name = "FIFO", requires = "control", help_heading = SCRIPTS)]
    control_ack: Option<PathBuf>,
    /// Trace nothing until the first `resume`
    #[arg(long, requires = "control", help_heading = SCRIPTS)]
    start_paused: bool,

    #[command(flatten)]
    pub serving: Serving,
}

fn parse_ring_size(text: &str) -> Result<ByteSize, String> {
    let size = text.parse()?;
    if size > MAX_TRACE_RING {
        Err(format!("a ring holds at most {MAX_TRACE_RING}"))
    } else {
        Ok(size)
    }
}

fn parse_keep(text: &str) -> Result<u32, String> {
    let problem = "keep at least 1; to keep all that fit, give only --max-disk";
    Some(parse_count::<u32>(text)?).filter(|&count| count > 0).ok_or_else(|| problem.into())
}

impl Arguments {
    pub fn timeline(&self) -> Option<PathBuf> {
        self.decode.clone().or(self.open.then(|| "trace.fxt".into()))
    }

    pub fn needs_intel_pt(&self) -> bool {
        self.pt
            || !self.filter.is_empty()
            || self.timer_resolution.is_some()
            || self.pt_config.is_some()
            || self.aux_sample.is_some()
            || self.only_between.is_some()
            || !self.task.is_empty()
    }

    pub fn to_options(&self) -> Options {
        let subject = match (&self.command[..], &self.pid[..], &self.tid[..]) {
            ([_, ..], ..) => TargetChoice::Command(self.command.clone()),
            (_, [_, ..], _) => TargetChoice::Processes(self.pid.clone()),
            (.., [_, ..]) => TargetChoice::Threads(self.tid.clone()),
            _ => TargetChoice::None,
        };
        let is_of_snapshots =
            self.snapshot_size.is_some() || self.keep.is_some() || self.on_snapshot.is_some();
        let is_full = self.full || (self.aux_sample.is_some() && !is_of_snapshots);
        let evicts = !is_full && (self.keep.is_some() || self.max_disk.is_some());
        // A rest could hide the very span that is worth keeping.
        let usual_cooldown = if evicts && self.slower_than.is_some() { 0 } else { 100 };
        Options {
            output: self.output.clone(),
            subject,
            cpus: self
                .cpu
                .clone()
                .map(|list| list.0)
                .or((self.all_cpus || self.cgroup.is_some()).then(Vec::new)),
            cgroup: self.cgroup.clone(),
            per_thread: self.per_thread,
            ignore_affinity: self.ignore_affinity,
            scope: match self.scope {
                ScopeFlag::User => record::PrivilegeLevels::User,
                ScopeFlag::Kernel => record::PrivilegeLevels::Kernel,
                ScopeFlag::Both => record::PrivilegeLevels::Both,
            },
            mode: if is_full { TraceMode::Full } else { TraceMode::Snapshot },
            ring_size: self.snapshot_size,
            sideband_size: self.sideband_size,
            resolution: match self.timer_resolution.unwrap_or(Resolution::Normal) {
                Resolution::Low => record::TimerResolution::Low,
                Resolution::Normal => record::TimerResolution::Normal,
                Resolution::High => record::TimerResolution::High,
            },
            pt_terms: self.pt_config.clone().unwrap_or_default(),
            sampling: (self.sampling || self.frequency.is_some() || self.call_graph.is_some())
                .then(|| Sampling {
                    frequency: self.frequency,
                    call_graph: self.call_graph.unwrap_or_default(),
                }),
            events: self.events.iter().flat_map(|list| list.0.clone()).collect(),
            omits_wakeups: self.no_wakeups,
            aux_sample: self.aux_sample,
            filters: self.filter.clone(),
            tasks: self.task.clone(),
            triggers: self.trigger.clone(),
            slow_calls: self.slower_than.filter(|_| self.trigger_span.is_none()),
            after: self.after.unwrap_or_default(),
            only_between: self.only_between.clone(),
            span: self.trigger_span.clone().zip(self.slower_than),
            snapshots: self.snapshots.or(evicts.then_some(0)),
            cooldown: self.cooldown.unwrap_or(Duration::from_millis(usual_cooldown)),
            keep: self.keep,
            max_disk: self.max_disk,
            on_snapshot: self.on_snapshot.clone().map(|command| command.0),
            duration: self.duration,
            control_fifo: self.control.clone(),
            ack_fifo: self.control_ack.clone(),
            start_paused: self.start_paused,
            keep_running: self.keep_running,
        }
    }
}
