//! Why a machine cannot record. `doctor` and a failing `record` show the same text.

use std::io;

use super::ByteSize;
use super::privileges::Privileges;
use crate::record::sys::EventAttr;

/// Each message is the cause, then a line with the remedy.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error(
        "no Intel PT here: {model} is not an Intel CPU\n\
         Record on an Intel machine. Recordings decode on any machine."
    )]
    NotIntel { model: String },
    #[error(
        "no Intel PT here: this is a virtual machine, and its hypervisor does not pass PT on\n\
         Record on the host or on a bare-metal instance. Recordings decode on any machine."
    )]
    VirtualMachine,
    #[error(
        "no Intel PT here: {model} does not have it, or the firmware has turned it off\n\
         Record on Broadwell, Goldmont or later, and look for Processor Trace in the firmware setup."
    )]
    CpuWithoutPt { model: String },
    #[error(
        "no Intel PT here: the CPU has it, but the kernel's intel_pt driver did not start\n\
         `sudo dmesg | grep -iw pt` says why; a firmware debugger may have left tracing on."
    )]
    NoDriver,
    #[error(
        "no Intel PT here: /sys/bus/event_source or /proc/cpuinfo is missing\n\
         Mount /sys and /proc, and use a kernel built with CONFIG_PERF_EVENTS."
    )]
    NoPerfEvents,
    #[error(
        "kernel.perf_event_paranoid is {level}, and {purpose} needs {needed} or less\n\
         Run `sudo sysctl kernel.perf_event_paranoid={needed}`, or record as the host's root; \
         root in a user namespace, such as a rootless container, does not count."
    )]
    Paranoid { level: i32, needed: i32, purpose: &'static str },
    #[error(
        "thread {tid} belongs to another user, or runs with privileges that you lack\n\
         Record as that user or as root."
    )]
    ForeignThread { tid: u32 },
    #[error(
        "perf_event_open is forbidden by a seccomp filter or a security module: {0}\n\
         In Docker or Podman, add `--cap-add PERFMON --cap-add IPC_LOCK`; \
         otherwise look in the audit log."
    )]
    Forbidden(io::Error),
    #[error(
        "Intel PT is busy: another tracer has these threads or CPUs, or traces threads while we \
         trace CPUs (or the reverse), or LBR or BTS is in use\n\
         End the other ptrace-rs, perf, gdb or profiler. \
         `sudo ls -l /proc/*/fd | grep -e ^/proc -e perf_event` shows who holds events."
    )]
    Busy,
    #[error(
        "the cgroup has gone, or the perf_event controller is not active in it\n\
         Where nothing manages cgroups, enabling any controller at their root activates it: \
         `echo +pids >/sys/fs/cgroup/cgroup.subtree_control`."
    )]
    NoCgroupEvents,
    #[error(
        "the rings need {needed} of locked memory, and {allowed} is allowed, less what your \
         other tracers hold\n\
         Use a smaller --snapshot-size, or --per-thread, or run \
         `sudo sysctl kernel.perf_event_mlock_kb={per_cpu_kb}`."
    )]
    LockedMemory { needed: ByteSize, allowed: ByteSize, per_cpu_kb: u64 },
    #[error(
        "the kernel has no memory for a ring of {0}\n\
         Use a smaller --snapshot-size. Broadwell needs each ring in one piece, at most 4 MiB."
    )]
    NoMemory(ByteSize),
    #[error(
        "out of file descriptors: each thread needs a few for every CPU\n\
         Raise the hard limit (`ulimit -Hn`), or use --per-thread, -t or -C."
    )]
    TooManyFiles,
    #[error(
        "cannot read the kernel's code from /proc/kcore: {0}\n\
         Record as root, outside any container, on a kernel with CONFIG_PROC_KCORE that is not \
         in confidentiality lockdown (/sys/kernel/security/lockdown). Or use `--scope user`."
    )]
    KcoreHidden(io::Error),
    #[error(
        "/proc/kallsyms hides the kernel's addresses\n\
         Run `sudo sysctl kernel.kptr_restrict=1` and record as root. Or use `--scope user`."
    )]
    KallsymsHidden,
    #[error(
        "the kernel's clock is not the TSC, so a trace cannot be lined up with context switches\n\
         Record with --per-thread, or boot with `tsc=reliable` (and `no-kvmclock` in a guest)."
    )]
    NoTscClock,
    #[error(
        "no hardware breakpoint is free: a thread has four, shared with debuggers\n\
         Use fewer triggers, or detach the debugger."
    )]
    NoFreeBreakpoint,
    #[error(
        "the kernel refused {what}: {error}\n\
         `ptrace-rs doctor` shows what this machine supports."
    )]
    Refused { what: &'static str, error: io::Error },
}

/// Explains why `perf_event_open` failed for `what`, on one thread or on a whole CPU.
pub(crate) fn explain_refusal(
    error: io::Error,
    what: &'static str,
    attr: &EventAttr,
    tid: Option<u32>,
) -> Obstacle {
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM | libc::ENOSYS) => {
            let traces_kernel = attr.exclude_kernel() == 0;
            explain_denial(error, Privileges::read(), traces_kernel, tid)
        }
        Some(libc::EBUSY) => Obstacle::Busy,
        Some(libc::EMFILE | libc::ENFILE) => Obstacle::TooManyFiles,
        Some(libc::ENOSPC) => Obstacle::NoFreeBreakpoint,
        _ => Obstacle::Refused { what, error },
    }
}

fn explain_denial(
    error: io::Error,
    privileges: Privileges,
    traces_kernel: bool,
    tid: Option<u32>,
) -> Obstacle {
    // Kernel tracing watches every CPU for changes to the kernel's code.
    let (needed, purpose) = match (traces_kernel, tid) {
        (true, _) => (0, "tracing the kernel"),
        (false, None) => (0, "tracing whole CPUs"),
        (false, Some(_)) => (2, "tracing your own programs"),
    };
    let level = privileges.paranoid;
    // The kernel's own checks all say EACCES.
    if error.raw_os_error() != Some(libc::EACCES) || privileges.overrides_paranoid() {
        return Obstacle::Forbidden(error);
    }
    match tid {
        _ if level > needed => Obstacle::Paranoid { level, needed, purpose },
        Some(tid) if tid != 0 => Obstacle::ForeignThread { tid },
        _ => Obstacle::Forbidden(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_names_the_setting_that_would_lift_it() {
        let explain = |errno, paranoid, capabilities, kernel, tid| {
            let privileges = Privileges { paranoid, capabilities };
            explain_denial(io::Error::from_raw_os_error(errno), privileges, kernel, tid).to_string()
        };
        assert!(explain(libc::EACCES, 3, 0, false, Some(7)).contains("paranoid=2`"));
        assert!(explain(libc::EACCES, 2, 0, false, None).contains("paranoid=0`"));
        assert!(explain(libc::EACCES, 2, 0, true, Some(7)).contains("tracing the kernel"));
        assert!(explain(libc::EACCES, 2, 0, false, Some(7)).contains("thread 7 belongs"));
        assert!(explain(libc::EPERM, 2, 0, false, Some(7)).contains("seccomp"));
        assert!(explain(libc::EACCES, 2, u64::MAX, true, None).contains("security module"));
    }
}
