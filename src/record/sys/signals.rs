//! Signals, received through a descriptor so that one `poll` waits for everything.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

const STOP_SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Snapshot,
    /// `from_terminal` means Ctrl-C, which a launched command has received as well.
    Stop {
        from_terminal: bool,
    },
}

/// While it lives, the signals that it handles are blocked in this thread and in new ones.
pub(crate) struct Signals {
    fd: SignalFd,
    original_mask: SigSet,
}

impl Signals {
    pub fn block() -> io::Result<Self> {
        let mut set: SigSet = STOP_SIGNALS.into_iter().collect();
        // Under nohup a hang-up must stay without effect.
        if is_ignored(Signal::SIGHUP) {
            set.remove(Signal::SIGHUP);
        }
        // While SIGCHLD is ignored, the kernel throws a child's exit status away.
        if is_ignored(Signal::SIGCHLD) {
            // SAFETY: the default action runs no code of ours.
            unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        }
        // With SIGXFSZ blocked, a file size limit is a write error like a full disk.
        set.extend([Signal::SIGUSR2, Signal::SIGCHLD, Signal::SIGXFSZ]);
        let fd = SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        let original_mask = set.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        Ok(Self { fd, original_mask })
    }

    pub fn original_mask(&self) -> SigSet {
        self.original_mask
    }

    pub fn take_requests(&self) -> Vec<Request> {
        let received = std::iter::from_fn(|| self.fd.read_signal().ok().flatten());
        let request = |info: libc::signalfd_siginfo| match info.ssi_signo as i32 {
            libc::SIGUSR2 => Some(Request::Snapshot),
            libc::SIGCHLD | libc::SIGXFSZ => None,
            signal => Some(Request::Stop {
                from_terminal: signal == libc::SIGINT && info.ssi_code == libc::SI_KERNEL,
            }),
        };
        received.filter_map(request).collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for Signals {
    /// Lets Ctrl-C work again. SIGUSR2 stays blocked, so that a late one cannot kill us.
    fn drop(&mut self) {
        self.take_requests();
        let was_unblocked = |&signal: &Signal| !self.original_mask.contains(signal);
        let set: SigSet = STOP_SIGNALS.into_iter().filter(was_unblocked).collect();
        let _ = set.thread_unblock();
    }
}

/// Starts a command with no signal blocked, whatever this thread blocks.
pub(crate) fn unblock_signals_in(command: &mut Command) {
    // SAFETY: `pthread_sigmask` is safe between fork and exec, and nothing is allocated.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
