//! One ring of records per CPU, which any number of events write to.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use super::RecordError;
use super::attrs::EventKind;
use super::sys::{Event, Ring};

/// A failure to set up rings. After the first two kinds, smaller rings are tried.
pub(super) enum RingError {
    OverLockedLimit,
    NoMemory,
    Other(RecordError),
}

impl RingError {
    pub fn from_mmap(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EPERM) => Self::OverLockedLimit,
            Some(libc::ENOMEM) => Self::NoMemory,
            _ => RecordError::System("map a ring", error).into(),
        }
    }

    /// For rings whose size is settled.
    pub fn into_error(self) -> RecordError {
        let code = match self {
            Self::OverLockedLimit => libc::EPERM,
            Self::NoMemory => libc::ENOMEM,
            Self::Other(error) => return error,
        };
        RecordError::System("map a ring", io::Error::from_raw_os_error(code))
    }
}

impl<E: Into<RecordError>> From<E> for RingError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wake {
    OnEveryRecord,
    /// When a ring is half full, or when an event with `wakeup_events` writes a sample.
    WhenAsked,
}

struct CpuRing {
    cpu: u32,
    /// An idle event on the recorder itself, so that the ring outlives every traced thread.
    owner: Event,
    ring: Ring,
}

pub(super) struct CpuRings(Vec<CpuRing>);

impl CpuRings {
    pub fn map(cpus: &[u32], size: u64, wake: Wake) -> Result<Self, RingError> {
        let mut kind = EventKind::dummy();
        kind.attr.set_disabled(1);
        if wake == Wake::OnEveryRecord {
            kind.attr.set_watermark(1);
            kind.attr.wakeup_watermark = 1;
        }
        let map_one = |&cpu| {
            let owner = kind.open_on_self(Some(cpu))?;
            let ring = Ring::map(&owner, size as usize).map_err(RingError::from_mmap)?;
            Ok(CpuRing { cpu, owner, ring })
        };
        cpus.iter().map(map_one).collect::<Result<_, _>>().map(Self)
    }

    /// Opens an event on every CPU, for one thread or all. Stops early if the thread exits.
    pub fn open(&self, kind: &EventKind, tid: Option<u32>) -> Result<Vec<Event>, RecordError> {
        let mut events = Vec::new();
        for ring in &self.0 {
            let Some(event) = kind.open(tid, Some(ring.cpu))? else {
                break;
            };
            let failed = RecordError::while_trying_to("share a ring");
            event.redirect_to(&ring.owner).map_err(failed)?;
            events.push(event);
        }
        Ok(events)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.iter().map(|ring| ring.owner.as_fd())
    }

    pub fn rings(&mut self) -> impl Iterator<Item = &mut Ring> {
        self.0.iter_mut().map(|ring| &mut ring.ring)
    }
}
