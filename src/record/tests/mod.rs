//! The recorder against this machine's kernel, with everything but the PT event itself.
//!
//! `tests/record/workload.c` explains the steps that these tests give it.

mod lifecycle;
mod rings;
mod triggers;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

use nix::sys::stat::Mode as FileMode;

use super::attrs::EventKind;
use super::sys::{PAGE_SIZE, Ring};
use super::{Notice, Observer, Options, RecordError, Recorded, SnapshotCause, TargetChoice, start};
use crate::recording::{Cursor, RingRecord};

fn records(drained: &[u8]) -> impl Iterator<Item = RingRecord<'_>> {
    EventKind::dummy().parser().records(drained)
}

/// Goes round the test harness, which hides the output of a test that passes. In CI, it fails.
fn say_skipped(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI skips no test, and {reason}");
    let thread = std::thread::current();
    let _ = writeln!(io::stderr(), "skipped {}: {reason}", thread.name().unwrap_or_default());
}

fn has_perf_events() -> bool {
    let is_allowed = EventKind::dummy().open_on_self(None).is_ok();
    if !is_allowed {
        say_skipped("perf_event_open is not allowed here");
    }
    is_allowed
}

/// Some sandboxes open a breakpoint that then never fires.
fn has_breakpoints() -> bool {
    #[inline(never)]
    fn bait() {
        std::hint::black_box("a body that no other function has");
    }
    let bait: fn() = std::hint::black_box(bait);
    let mut samples = Vec::new();
    if let Ok(event) = EventKind::breakpoint(bait as usize as u64).open_on_self(None) {
        let mut ring = Ring::map(&event, PAGE_SIZE).unwrap();
        bait();
        ring.drain(&mut samples);
    }
    if samples.is_empty() {
        say_skipped("hardware breakpoints do not work here");
    }
    !samples.is_empty()
}

/// A folder with the workload, its FIFOs and the recording.
struct Bench(tempfile::TempDir);

impl Bench {
    fn new() -> Self {
        Self::with_flags(&[])
    }

    fn with_flags(compiler_flags: &[&str]) -> Self {
        let bench = Self(tempfile::tempdir().unwrap());
        let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/record/build"));
        assert!(build.arg(bench.0.path()).args(compiler_flags).status().unwrap().success());
        for fifo in ["control", "ack", "told", "go"] {
            nix::unistd::mkfifo(&bench.path(fifo), FileMode::S_IRWXU).unwrap();
        }
        bench
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn command(&self, steps: &str) -> Vec<std::ffi::OsString> {
        let start =
            [self.path("workload").into(), format!("cd={}", self.path("").display()).into()];
        start.into_iter().chain(steps.split_whitespace().map(Into::into)).collect()
    }

    fn options(&self, steps: &str) -> Options {
        Options {
            output: self.path("perf.data"),
            subject: TargetChoice::Command(self.command(steps)),
            control_fifo: Some(self.path("control")),
            ack_fifo: Some(self.path("ack")),
            // Those events are on whole CPUs, so only the virtual machine's scenarios open them.
            omits_wakeups: true,
            ..Options::default()
        }
    }

    /// The data section, read by the header's offset and size.
    fn data(&self) -> Vec<u8> {
        let file = fs::read(self.path("perf.data/data")).unwrap();
        let field = |offset| Cursor::at(&file, offset).unwrap().u64().unwrap() as usize;
        file[field(40)..][..field(48)].to_vec()
    }

    fn count_records(&self, kind: u32) -> usize {
        records(&self.data()).filter(|record| record.kind == kind).count()
    }
}

#[derive(Default)]
struct Log<'a> {
    notices: Vec<Notice>,
    on_ready: Option<Box<dyn FnOnce() + 'a>>,
}

impl Observer for Log<'_> {
    fn notice(&mut self, notice: Notice) {
        if let Some(action) = self.on_ready.take_if(|_| matches!(notice, Notice::Ready { .. })) {
            action();
        }
        self.notices.push(notice);
    }

    fn pick_function(&mut self, names: &[String]) -> Result<usize, String> {
        names.iter().position(|name| name == "gamma_ray").ok_or_else(|| "not offered".to_owned())
    }
}

impl Log<'_> {
    /// Records, and waits for a launched command's status.
    fn record(&mut self, options: &Options) -> Result<(Recorded, Option<u8>), RecordError> {
        let mut recorded = start::start(options, None, self)?.run();
        let status = recorded.command.take().map(|command| command.wait().unwrap());
        recorded.error.take().map_or(Ok((recorded, status)), Err)
    }

    fn causes(&self) -> Vec<String> {
        let describe = |notice: &Notice| match notice {
            Notice::Snapshot { cause: SnapshotCause::Trigger(hit), .. } => {
                Some(format!("{}{:?}", hit.name, hit.arguments))
            }
            Notice::Snapshot { cause, .. } => Some(format!("{cause:?}")),
            _ => None,
        };
        self.notices.iter().filter_map(describe).collect()
    }
}
