//! A launched command, held before its `exec` until the events are open.

use std::ffi::{CString, OsString, c_char};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

const STEP_PTRACE: u8 = 0;
const STEP_EXEC: u8 = 1;

pub(crate) enum ExecFailure {
    Ptrace(io::Error),
    Exec(io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChildState {
    Running,
    /// Stopped under ptrace, about to receive this signal.
    Trapped(i32),
    Ended(ExitStatus),
}

/// Dropping it kills the command unless [`Child::disown`] was called, so that a failed start
/// leaves nothing behind, stopped or running.
pub(crate) struct Child {
    pid: Pid,
    gate: PipeWriter,
    failure: PipeReader,
    status: Option<ExitStatus>,
    disowned: bool,
}

impl Child {
    /// Forks. With `under_ptrace`, the command will stop before its first instruction.
    pub(crate) fn hold(
        command: &[OsString],
        mut mask: SigSet,
        under_ptrace: bool,
    ) -> io::Result<Self> {
        let arguments = command.iter().map(|word| CString::new(word.as_bytes()));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        if arguments.is_empty() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let pointers = arguments.iter().map(|word| word.as_ptr());
        let argv: Vec<_> = pointers.chain([std::ptr::null()]).collect();
        if under_ptrace {
            // A blocked signal would not stop the child.
            mask.remove(Signal::SIGTRAP);
        }
        let (gate_reader, gate) = io::pipe()?;
        let (failure, failure_writer) = io::pipe()?;
        // SAFETY: the child runs only `become_command`, which neither allocates nor returns.
        let pid = Errno::result(unsafe { libc::fork() })?;
        if pid == 0 {
            let gate = [gate_reader.as_raw_fd(), gate.as_raw_fd()];
            // SAFETY: this is the child, and `argv` is a terminated array of live strings.
            unsafe { become_command(&argv, &mask, under_ptrace, gate, failure_writer.as_raw_fd()) }
        }
        Ok(Self { pid: Pid::from_raw(pid), gate, failure, status: None, disowned: false })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    pub(crate) fn release(&mut self) {
        // The write fails only if the child is dead, which `state` will tell.
        let _ = self.gate.write_all(&[1]);
    }

    /// Waits until the released child has run `exec` or has died, and says why it could not.
    pub(crate) fn exec_failure(&mut self) -> Option<ExecFailure> {
        let mut report = [0; 2];
        self.failure.read_exact(&mut report).ok()?;
        let error = io::Error::from_raw_os_error(report[1].into());
        Some(match report[0] {
            STEP_PTRACE => ExecFailure::Ptrace(error),
            _ => ExecFailure::Exec(error),
        })
    }

    pub(crate) fn disown(&mut self) {
        self.disowned = true;
    }

    pub(crate) fn state(&mut self) -> io::Result<ChildState> {
        self.wait_with(libc::WNOHANG)
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.state(), Ok(ChildState::Running | ChildState::Trapped(_)))
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            match self.wait_with(0) {
                Ok(ChildState::Ended(status)) => return Ok(status),
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
    }

    fn wait_with(&mut self, flags: i32) -> io::Result<ChildState> {
        if let Some(status) = self.status {
            return Ok(ChildState::Ended(status));
        }
        let mut raw = 0;
        // SAFETY: the kernel writes one int through the pointer.
        if Errno::result(unsafe { libc::waitpid(self.pid.as_raw(), &mut raw, flags) })? == 0 {
            return Ok(ChildState::Running);
        }
        let status = ExitStatus::from_raw(raw);
        if let Some(signal) = status.stopped_signal() {
            return Ok(ChildState::Trapped(signal));
        }
        self.status = Some(status);
        Ok(ChildState::Ended(status))
    }

    /// Sends a signal, unless the child has been reaped and its pid may be somebody else's.
    pub(crate) fn signal(&self, signal: Signal) {
        if self.status.is_none() {
            let _ = kill(self.pid, signal);
        }
    }

    /// Lets the trapped child go on, with a signal unless that is 0.
    pub(crate) fn resume(&self, signal: i32) -> io::Result<()> {
        self.ptrace(libc::PTRACE_CONT as _, signal)
    }

    pub(crate) fn detach(&self) -> io::Result<()> {
        self.ptrace(libc::PTRACE_DETACH as _, 0)
    }

    fn ptrace(&self, request: libc::c_long, signal: i32) -> io::Result<()> {
        let [pid, unused, signal] = [self.pid.as_raw(), 0, signal].map(libc::c_long::from);
        // SAFETY: neither of the requests above reads or writes this process's memory.
        let result = unsafe { libc::syscall(libc::SYS_ptrace, request, pid, unused, signal) };
        Ok(Errno::result(result).map(drop)?)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.disowned {
            self.signal(Signal::SIGKILL);
            let _ = self.wait();
        }
    }
}

/// # Safety
///
/// Only for a forked child. `argv` holds at least one string and ends with a null pointer.
unsafe fn become_command(
    argv: &[*const c_char],
    mask: &SigSet,
    under_ptrace: bool,
    [gate_reader, gate_writer]: [RawFd; 2],
    failure: RawFd,
) -> ! {
    // SAFETY: none of these calls allocates or takes a lock, and every pointer is to a live value.
    unsafe {
        // With our own copy closed, a recorder that dies ends the read, and so this process.
        libc::close(gate_writer);
        let mut byte = 0u8;
        if libc::read(gate_reader, (&raw mut byte).cast(), 1) == 1 {
            // Rust ignores SIGPIPE, and `exec` would pass that on.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            let _ = mask.thread_set_mask();
            let step = if under_ptrace && libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0) < 0 {
                STEP_PTRACE
            } else {
                libc::execvp(argv[0], argv.as_ptr());
                STEP_EXEC
            };
            let report = [step, Errno::last_raw() as u8];
            libc::write(failure, report.as_ptr().cast(), report.len());
        }
        libc::_exit(127)
    }
}
