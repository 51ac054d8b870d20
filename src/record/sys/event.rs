//! One descriptor from `perf_event_open`.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use nix::errno::Errno;
use perf_event_open_sys::{bindings, ioctls, perf_event_open};

use super::descriptors::{new_descriptor, wait_for_any};

pub(crate) type EventAttr = bindings::perf_event_attr;

/// perf refuses a file whose attrs are larger than its own, and perf 6.1's has this size.
const ATTR_SIZE: usize = 128;
const _: () = assert!(size_of::<EventAttr>() >= ATTR_SIZE);

pub(crate) fn new_attr(pmu_type: u32, config: u64) -> EventAttr {
    EventAttr { type_: pmu_type, size: ATTR_SIZE as u32, config, ..EventAttr::default() }
}

/// The attr as perf.data stores it.
pub(crate) fn attr_bytes(attr: &EventAttr) -> Vec<u8> {
    // SAFETY: the struct is at least this long, and is made of integers with no padding.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(attr).cast(), ATTR_SIZE) }.to_vec()
}

pub(crate) struct Event(OwnedFd);

impl Event {
    /// Opens an event on one thread (0 is the caller) or all, and on one CPU or all.
    pub fn open(
        attr: &EventAttr,
        tid: Option<u32>,
        cpu: Option<u32>,
        leader: Option<&Event>,
    ) -> io::Result<Self> {
        Self::open_with_flags(*attr, tid.map_or(-1, |tid| tid as i32), cpu, leader, 0)
    }

    /// Opens an event on one CPU, for the threads in the cgroup whose directory is `cgroup`.
    pub fn open_in_cgroup(
        attr: &EventAttr,
        cgroup: RawFd,
        cpu: Option<u32>,
        leader: Option<&Event>,
    ) -> io::Result<Self> {
        Self::open_with_flags(*attr, cgroup, cpu, leader, bindings::PERF_FLAG_PID_CGROUP)
    }

    fn open_with_flags(
        mut attr: EventAttr,
        target: i32,
        cpu: Option<u32>,
        leader: Option<&Event>,
        flags: u32,
    ) -> io::Result<Self> {
        let cpu = cpu.map_or(-1, |cpu| cpu as i32);
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        let flags = (flags | bindings::PERF_FLAG_FD_CLOEXEC).into();
        // SAFETY: `attr` outlives the call, and its size field is within the struct.
        let fd = unsafe { perf_event_open(&mut attr, target, cpu, leader, flags) };
        new_descriptor(fd.into()).map(Self)
    }

    /// Enables the event, and the copies that other threads have inherited.
    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) })
    }

    /// Enables it until its next sample. The kernel refuses this for an event that is inherited.
    pub fn enable_once(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { ioctls::REFRESH(self.0.as_raw_fd(), 1) })
    }

    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) })
    }

    /// The identifier in this event's records.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the kernel writes one u64 through the pointer.
        check(unsafe { ioctls::ID(self.0.as_raw_fd(), &mut id) })?;
        Ok(id)
    }

    /// For how many nanoseconds it and its inherited copies have been on a CPU. Its `read_format`
    /// must ask for that and nothing else.
    pub fn time_running(&self) -> io::Result<u64> {
        let mut words = [[0; 8]; 2];
        nix::unistd::read(&self.0, words.as_flattened_mut())?;
        Ok(u64::from_ne_bytes(words[1]))
    }

    /// Sends this event's output to the ring that is mapped on `owner`.
    pub fn redirect_to(&self, owner: &Event) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        check(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) })
    }

    pub fn set_filter(&self, filter: &CStr) -> io::Result<()> {
        // SAFETY: the kernel only reads the string, which is terminated.
        check(unsafe { ioctls::SET_FILTER(self.0.as_raw_fd(), filter.as_ptr().cast_mut()) })
    }

    /// Sends SIGTRAP to a thread at each of the event's samples.
    pub fn trap_on_sample(&self, tid: u32) -> io::Result<()> {
        const F_SETSIG: libc::c_int = 10;
        const F_SETOWN_EX: libc::c_int = 15;
        const F_OWNER_TID: libc::c_int = 0;
        let (fd, owner) = (self.0.as_raw_fd(), [F_OWNER_TID, tid as libc::c_int]);
        // SAFETY: the only pointer is to two ints, which is how `f_owner_ex` is laid out.
        unsafe {
            check(libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()))?;
            check(libc::fcntl(fd, F_SETSIG, libc::SIGTRAP))?;
            check(libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC))
        }
    }

    /// Whether its thread, and every thread that inherited it, is gone.
    ///
    /// Asking consumes the ring's wake-up, so the ring must be read afterwards.
    pub fn has_ended(&self) -> bool {
        wait_for_any(&[self.as_fd()], Some(Duration::ZERO)).is_ok_and(|ended| ended[0])
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn check(result: libc::c_int) -> io::Result<()> {
    Ok(Errno::result(result).map(drop)?)
}
