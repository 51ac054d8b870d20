//! Reads the records that our own events put in a ring.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::recording::write::{Mapping, SampleId};

/// Every record but a sample ends with pid, tid, time, CPU and event id.
const SAMPLE_ID_SIZE: usize = 32;

/// One whole record. Offsets count from its first byte, and fields past its end read as zero.
#[derive(Clone, Copy)]
pub(super) struct Record<'a>(pub &'a [u8]);

/// The records in what was drained from a ring.
pub(super) fn records(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let size = usize::from(Record(bytes).u16_at(6));
        let (record, rest) = bytes.split_at_checked(size).filter(|_| size >= 8)?;
        bytes = rest;
        Some(Record(record))
    })
}

impl<'a> Record<'a> {
    fn field<const N: usize>(self, offset: usize) -> [u8; N] {
        let bytes = self.0.get(offset..).and_then(<[u8]>::first_chunk);
        bytes.copied().unwrap_or([0; N])
    }

    pub fn u16_at(self, offset: usize) -> u16 {
        u16::from_le_bytes(self.field(offset))
    }

    pub fn u32_at(self, offset: usize) -> u32 {
        u32::from_le_bytes(self.field(offset))
    }

    pub fn u64_at(self, offset: usize) -> u64 {
        u64::from_le_bytes(self.field(offset))
    }

    pub fn string_at(self, offset: usize) -> &'a [u8] {
        let rest = self.0.get(offset..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
    }

    pub fn kind(self) -> u32 {
        self.u32_at(0)
    }

    pub fn misc(self) -> u16 {
        self.u16_at(4)
    }

    pub fn sample_id(self) -> SampleId {
        let start = self.0.len().saturating_sub(SAMPLE_ID_SIZE);
        SampleId {
            pid: self.u32_at(start),
            tid: self.u32_at(start + 4),
            time: self.u64_at(start + 8),
            cpu: self.u32_at(start + 16),
            event: self.u64_at(start + 24),
        }
    }

    pub fn time(self) -> u64 {
        const SAMPLE_TIME_OFFSET: usize = 32;
        let is_sample = self.kind() == perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;
        if is_sample { self.u64_at(SAMPLE_TIME_OFFSET) } else { self.sample_id().time }
    }

    /// The body of an MMAP2 record.
    pub fn mapping(self) -> Mapping {
        Mapping {
            start: self.u64_at(16),
            length: self.u64_at(24),
            file_offset: self.u64_at(32),
            device: (self.u32_at(40), self.u32_at(44)),
            inode: self.u64_at(48),
            protection: self.u32_at(64),
            flags: self.u32_at(68),
            path: OsStr::from_bytes(self.string_at(72)).into(),
        }
    }

    /// How many records a LOST record stands for.
    pub fn lost_count(self) -> u64 {
        self.u64_at(16)
    }
}
