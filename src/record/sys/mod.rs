//! Safe wrappers over the system calls and shared memory that recording needs.

mod child;
mod descriptors;
mod event;
mod ring;
mod signals;

use std::io;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub(crate) use child::Child;
pub(super) use child::{ChildState, ExecFailure};
pub(crate) use descriptors::adopt_descriptor;
pub(super) use descriptors::{is_readable, mount_detached, open_pidfd, wait_for_any};
pub(super) use event::{Event, EventAttr, attr_bytes, new_attr};
pub(super) use ring::{AuxMode, PAGE_SIZE, Ring};
pub(super) use signals::{Request, Signals, unblock_signals_in};

pub(super) fn read_tsc() -> u64 {
    // SAFETY: every x86-64 CPU has RDTSC, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// This process's vDSO, which is the same in every 64-bit process. `length` is its mapping's.
pub(super) fn vdso(length: usize) -> io::Result<Vec<u8>> {
    // SAFETY: the call takes no pointers.
    let base = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
    let (mut reader, writer) = io::pipe()?;
    let mut image = vec![0; length];
    // Going through a pipe turns a wrong length into an error instead of a crash, and unlike
    // /proc/self/mem it works in a binary that has file capabilities.
    for (index, page) in image.chunks_mut(PAGE_SIZE).enumerate() {
        let source = (base as usize + index * PAGE_SIZE) as *const libc::c_void;
        let fd = std::os::fd::AsRawFd::as_raw_fd(&writer);
        // SAFETY: the kernel only reads `source`, and checks that it is mapped.
        let written = Errno::result(unsafe { libc::write(fd, source, page.len()) })?;
        io::Read::read_exact(&mut reader, &mut page[..written as usize])?;
    }
    Ok(image)
}

pub(super) fn thread_exists(tid: u32) -> bool {
    // With no signal, the call only looks the thread up.
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(tid as i32), None) != Err(Errno::ESRCH)
}

/// Widens the calling thread's affinity as far as its cpuset lets it.
pub(super) fn allow_every_cpu() -> io::Result<()> {
    // A bit for each of the 8,192 CPUs that a kernel can have.
    let mask = [u64::MAX; 128];
    // SAFETY: the kernel only reads the mask, and no more of it than the size given.
    let result = unsafe { libc::sched_setaffinity(0, size_of_val(&mask), mask.as_ptr().cast()) };
    Ok(Errno::result(result).map(drop)?)
}

/// Raises a soft limit as far as it may go, and returns the limit then in force.
pub(super) fn raise_limit(resource: Resource) -> u64 {
    match getrlimit(resource) {
        Ok((_, hard)) if setrlimit(resource, hard, hard).is_ok() => hard,
        Ok((soft, _)) => soft,
        Err(_) => 0,
    }
}
