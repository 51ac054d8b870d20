//! The traced program's life: finding or launching it, and learning of its end.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::attrs::EventKind;
use super::sys::{self, Child, ChildState, ExecFailure, Request, Signals};
use super::{EndReason, RecordError, TargetChoice, procfs};

/// How often to list a process's threads, since it may make them faster than we can attach.
const MAX_LISTINGS: usize = 4;
/// SIGCHLD may go to a thread that does not block it, so a trap is also looked for this often.
const TRAP_RECHECK: Duration = Duration::from_millis(50);

/// When a thread appeared, while events were being opened on its process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    /// The thread existed before any of its process had events.
    Early,
    /// It was created meanwhile, and may have inherited them.
    Late,
}

/// Visits a process's threads, and those that are created while that is going on.
pub(super) fn for_each_thread<E>(
    pid: u32,
    mut visit: impl FnMut(u32, Arrival) -> Result<(), E>,
) -> Result<(), E> {
    let mut seen = HashSet::new();
    for listing in 0..MAX_LISTINGS {
        let mut new = procfs::threads(pid);
        new.retain(|&tid| seen.insert(tid));
        if new.is_empty() {
            break;
        }
        let arrival = if listing == 0 { Arrival::Early } else { Arrival::Late };
        new.into_iter().try_for_each(|tid| visit(tid, arrival))?;
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct Target {
    pub pids: Vec<u32>,
    /// Set when only these threads of the processes are wanted.
    pub tids: Option<Vec<u32>>,
    pub launch: Option<Launch>,
    /// One for each process that is still running, if the kernel has pidfds.
    exits: Option<Vec<OwnedFd>>,
}

impl Target {
    /// A command is forked, and held before its `exec`.
    pub fn acquire(
        subject: &TargetChoice,
        signals: &Signals,
        needs_symbols: bool,
    ) -> Result<Self, RecordError> {
        let process_of = |tid| {
            procfs::status(tid).map(|status| status.pid).map_err(|_| RecordError::NoSuchThread(tid))
        };
        let mut target = Self::default();
        match subject {
            TargetChoice::None => return Ok(target),
            TargetChoice::Command(words) => {
                let launch = Launch::hold(words, signals, needs_symbols)?;
                target.pids.push(launch.child.pid());
                target.launch = Some(launch);
            }
            TargetChoice::Processes(ids) => {
                for &tid in ids {
                    match process_of(tid)? {
                        pid if pid == tid => target.pids.push(pid),
                        pid => return Err(RecordError::NotAProcess { tid, pid }),
                    }
                }
            }
            TargetChoice::Threads(tids) => {
                target.pids = tids.iter().map(|&tid| process_of(tid)).collect::<Result<_, _>>()?;
                target.tids = Some(distinct(tids.clone()));
            }
        }
        target.pids = distinct(target.pids);
        target.exits = target.pids.iter().map(|&pid| sys::open_pidfd(pid).ok()).collect();
        Ok(target)
    }

    pub fn existing_threads(&self) -> Vec<u32> {
        let all = || self.pids.iter().flat_map(|&pid| procfs::threads(pid)).collect();
        self.tids.clone().unwrap_or_else(all)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.exits.iter().flatten().map(OwnedFd::as_fd)
    }

    pub fn end_reason(&mut self, has_traced_threads: bool) -> Option<EndReason> {
        if let Some(exits) = &mut self.exits {
            exits.retain(|exit| !sys::is_readable(exit.as_fd()));
        }
        match self.launch.as_mut().map(|launch| launch.child.state()) {
            Some(Ok(ChildState::Ended(status))) => Some(EndReason::TargetExited(Some(status))),
            Some(Ok(_)) => None,
            Some(Err(_)) => Some(EndReason::TargetExited(None)),
            None => {
                let have_exited = self.exits.as_ref().is_some_and(Vec::is_empty);
                (have_exited || !has_traced_threads).then_some(EndReason::TargetExited(None))
            }
        }
    }
}

fn distinct(mut ids: Vec<u32>) -> Vec<u32> {
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// A launched command, until the recording ends.
pub(super) struct Launch {
    child: Child,
    name: String,
    under_ptrace: bool,
}

impl Launch {
    fn hold(
        words: &[OsString],
        signals: &Signals,
        under_ptrace: bool,
    ) -> Result<Self, RecordError> {
        let child = Child::hold(words, signals.original_mask(), under_ptrace);
        let child = child.map_err(RecordError::while_trying_to("start a process"))?;
        Ok(Self { child, name: words[0].to_string_lossy().into_owned(), under_ptrace })
    }

    fn check_exec(&mut self) -> Result<(), RecordError> {
        match self.child.exec_failure() {
            None => Ok(()),
            Some(ExecFailure::Ptrace(error)) => Err(RecordError::Ptrace(error)),
            Some(ExecFailure::Exec(error)) => {
                Err(RecordError::Exec { command: self.name.clone(), error })
            }
        }
    }

    /// Runs to just before the program's first instruction, when only it and its loader are mapped.
    pub fn run_to_exec(&mut self, signals: &Signals) -> Result<(), RecordError> {
        self.child.release();
        self.wait_for_trap(signals)
    }

    /// Runs on until the loader has mapped the libraries and is done.
    pub fn run_to_entry(&mut self, signals: &Signals) -> Result<(), RecordError> {
        let entry = procfs::entry_point(self.child.pid());
        let entry =
            entry.ok_or_else(|| RecordError::Ptrace(io::ErrorKind::PermissionDenied.into()))?;
        // Not ptrace's own kind of breakpoint, which keeps its debug register until the next exec.
        let breakpoint = EventKind::breakpoint(entry).open(Some(self.child.pid()), None)?;
        let trap = breakpoint.iter().try_for_each(|event| event.trap_on_sample(self.child.pid()));
        trap.map_err(RecordError::Ptrace)?;
        self.child.resume(0).map_err(RecordError::Ptrace)?;
        self.wait_for_trap(signals)
    }

    fn wait_for_trap(&mut self, signals: &Signals) -> Result<(), RecordError> {
        loop {
            match self.child.state().map_err(RecordError::Ptrace)? {
                ChildState::Trapped(libc::SIGTRAP) => return Ok(()),
                ChildState::Trapped(signal) => {
                    self.child.resume(signal).map_err(RecordError::Ptrace)?
                }
                ChildState::Ended(status) => {
                    self.check_exec()?;
                    return Err(RecordError::EndedEarly(status));
                }
                ChildState::Running => {
                    let waited = sys::wait_for_any(&[signals.as_fd()], Some(TRAP_RECHECK));
                    waited.map_err(RecordError::Ptrace)?;
                    if signals.take_requests().iter().any(|&request| request != Request::Snapshot) {
                        return Err(RecordError::Interrupted);
                    }
                }
            }
        }
    }

    /// Lets the command run freely.
    pub fn release(&mut self) -> Result<(), RecordError> {
        if self.under_ptrace {
            return self.child.detach().map_err(RecordError::Ptrace);
        }
        self.child.release();
        self.check_exec()
    }

    /// Asks the command to end with the recording, unless it is to keep running.
    pub fn conclude(mut self, end_reason: EndReason, keep_running: bool) -> LaunchedCommand {
        self.child.disown();
        let mut expected_signal = None;
        match end_reason {
            EndReason::TargetExited(_) => {}
            // A second signal would cut short the shutdown that Ctrl-C has begun.
            EndReason::Interrupted { from_terminal: true } => expected_signal = Some(libc::SIGINT),
            _ if keep_running => {}
            _ => {
                expected_signal = Some(libc::SIGTERM);
                self.child.signal(Signal::SIGTERM);
                self.child.signal(Signal::SIGCONT);
            }
        }
        LaunchedCommand { child: self.child, expected_signal }
    }
}

/// A launched command after its recording.
pub(crate) struct LaunchedCommand {
    child: Child,
    /// Dying of this is how the recording was meant to end, and no failure.
    expected_signal: Option<i32>,
}

impl LaunchedCommand {
    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    pub fn is_running(&mut self) -> bool {
        !self.child.has_ended()
    }

    /// Waits for its end, and returns its status as a shell would.
    pub fn wait(mut self) -> io::Result<u8> {
        let status: ExitStatus = self.child.wait()?;
        Ok(match status.signal() {
            Some(signal) if Some(signal) == self.expected_signal => 0,
            Some(signal) => 128 + signal as u8,
            None => status.code().unwrap_or_default() as u8,
        })
    }
}

pub(crate) struct TraceableProcess {
    pub pid: u32,
    pub command_line: String,
}

/// The programs that this user may attach to, the newest first.
pub(crate) fn traceable_processes() -> Vec<TraceableProcess> {
    let own_uid = nix::unistd::geteuid().as_raw();
    let is_ours = |&pid: &u32| {
        let is_own_user = || procfs::status(pid).is_ok_and(|status| status.uid == own_uid);
        pid != std::process::id() && (own_uid == 0 || is_own_user())
    };
    let pids = procfs::processes().into_iter().rev().filter(is_ours);
    let processes =
        pids.map(|pid| TraceableProcess { pid, command_line: procfs::command_line(pid) });
    processes.filter(|process| !process.command_line.is_empty()).collect()
}
