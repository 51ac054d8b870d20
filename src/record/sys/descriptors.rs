//! File descriptors: taking ownership of them, and waiting for them.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

/// Takes ownership of the descriptor that a system call has just returned.
pub(super) fn new_descriptor(result: libc::c_long) -> io::Result<OwnedFd> {
    let fd = Errno::result(result)? as RawFd;
    // SAFETY: every caller passes a descriptor that the kernel has just made, so nothing owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// A descriptor that becomes readable when the whole process has exited. Needs Linux 5.3.
pub(crate) fn open_pidfd(pid: u32) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointers.
    new_descriptor(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })
}

/// The root of a read-only file system that is mounted nowhere, and goes with the descriptor.
pub(crate) fn mount_detached(kind: &CStr) -> io::Result<OwnedFd> {
    const CLOSE_ON_EXEC: libc::c_uint = 1;
    const FSCONFIG_CMD_CREATE: libc::c_uint = 6;
    const MOUNT_ATTR_RDONLY: libc::c_uint = 1;
    // SAFETY: the kernel only reads the string, which is terminated.
    let context =
        new_descriptor(unsafe { libc::syscall(libc::SYS_fsopen, kind.as_ptr(), CLOSE_ON_EXEC) })?;
    let (fd, null) = (context.as_raw_fd(), std::ptr::null::<u8>());
    // SAFETY: this command takes null for its key and its value.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_fsconfig, fd, FSCONFIG_CMD_CREATE, null, null, 0)
    })?;
    // SAFETY: the call takes no pointers.
    new_descriptor(unsafe {
        libc::syscall(libc::SYS_fsmount, fd, CLOSE_ON_EXEC, MOUNT_ATTR_RDONLY)
    })
}

/// Takes over a writable descriptor left open by our parent, and hides it from our children.
///
/// Call it before opening any file, so that the number cannot belong to one of ours.
pub(crate) fn adopt_descriptor(fd: RawFd) -> io::Result<File> {
    // SAFETY: the call takes no pointers, and fails on a closed descriptor.
    let flags = Errno::result(unsafe { libc::fcntl(fd, libc::F_GETFL) })?;
    if flags & libc::O_ACCMODE == libc::O_RDONLY {
        return Err(io::Error::other("it is open for reading only"));
    }
    // SAFETY: as above.
    let copy = new_descriptor(unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) }.into())?;
    if fd > libc::STDERR_FILENO {
        // SAFETY: the descriptor was inherited, so no object in this process owns it.
        unsafe { libc::close(fd) };
    }
    Ok(copy.into())
}

/// Waits until a descriptor is readable or has hung up, and says of each whether it has hung up.
pub(crate) fn wait_for_any(
    descriptors: &[BorrowedFd<'_>],
    timeout: Option<Duration>,
) -> io::Result<Vec<bool>> {
    let watch = |&fd| PollFd::new(fd, PollFlags::POLLIN);
    let mut polled: Vec<_> = descriptors.iter().map(watch).collect();
    let timeout = timeout.map(|timeout| timeout.min(Duration::from_secs(u32::MAX.into())).into());
    match ppoll(&mut polled, timeout, None) {
        Ok(_) | Err(Errno::EINTR) => {}
        Err(errno) => return Err(errno.into()),
    }
    let ended = PollFlags::POLLHUP | PollFlags::POLLERR;
    let has_ended = |fd: &PollFd| fd.revents().is_some_and(|flags| flags.intersects(ended));
    Ok(polled.iter().map(has_ended).collect())
}

pub(crate) fn is_readable(fd: BorrowedFd<'_>) -> bool {
    let mut polled = [PollFd::new(fd, PollFlags::POLLIN)];
    ppoll(&mut polled, Some(Duration::ZERO.into()), None).is_ok_and(|ready| ready > 0)
}
