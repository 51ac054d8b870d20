//! Records that wait in memory for a snapshot, so that waiting for days does not fill the disk.

use std::collections::VecDeque;

use crate::record::batch::Sighting;
use crate::recording::format::record;
use crate::recording::{RingRecord, Sideband};

/// What a record says about who has the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Its thread came onto the CPU.
    Arrival,
    Departure,
    /// Its thread was on the CPU when its trace began.
    TraceStart,
    Other,
}

impl Role {
    pub fn of(record: &RingRecord) -> Self {
        match record.content {
            Some(Sideband::SwitchIn { .. }) => Self::Arrival,
            Some(Sideband::SwitchOut { .. }) => Self::Departure,
            _ if record.kind == record::ITRACE_START => Self::TraceStart,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub time: u64,
    pub tid: u32,
    size: u16,
    pub role: Role,
    /// It is in the recording's one file, and later snapshots need not repeat it.
    pub is_written: bool,
}

/// In order of time.
#[derive(Default)]
pub(super) struct Backlog {
    bytes: VecDeque<u8>,
    entries: VecDeque<Entry>,
}

impl Backlog {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn entries(&self) -> &VecDeque<Entry> {
        &self.entries
    }

    pub fn sightings(&self) -> impl Iterator<Item = Sighting> {
        self.entries.iter().map(|&Entry { tid, time, .. }| Sighting { tid, time })
    }

    /// How many records are older than `time`.
    pub fn count_before(&self, time: u64) -> usize {
        self.entries.partition_point(|entry| entry.time < time)
    }

    pub fn push(&mut self, Sighting { tid, time }: Sighting, role: Role, record: &[u8]) {
        self.bytes.extend(record);
        let size = record.len() as u16;
        self.entries.push_back(Entry { time, tid, size, role, is_written: false });
    }

    /// The time from which on the records fit in `limit` bytes.
    pub fn fits_from(&self, limit: usize) -> u64 {
        let mut size = 0;
        let is_too_much = |entry: &&Entry| {
            size += usize::from(entry.size);
            size > limit
        };
        self.entries.iter().rev().find(is_too_much).map_or(0, |entry| entry.time + 1)
    }

    /// Drops the oldest records, as a ring would, and gives the time of the last that is thereby lost.
    pub fn shrink_to(&mut self, limit: usize) -> Option<u64> {
        let mut lost = None;
        while let Some(entry) = self.entries.pop_front_if(|_| self.bytes.len() > limit) {
            self.bytes.drain(..usize::from(entry.size));
            lost = (!entry.is_written).then_some(entry.time).or(lost);
        }
        lost
    }

    /// Of the oldest `count` records, keeps those that `is_needed`.
    pub fn thin(&mut self, count: usize, mut is_needed: impl FnMut(&Entry) -> bool) {
        let mut kept = Vec::new();
        for entry in self.entries.drain(..count) {
            let bytes = self.bytes.drain(..usize::from(entry.size));
            if is_needed(&entry) {
                kept.push((entry, Vec::from_iter(bytes)));
            }
        }
        for (entry, bytes) in kept.into_iter().rev() {
            self.entries.push_front(entry);
            bytes.into_iter().rev().for_each(|byte| self.bytes.push_front(byte));
        }
    }

    pub fn forget_before(&mut self, time: u64) {
        self.thin(self.count_before(time), |_| false);
    }

    /// Appends the records that are not written yet, and says how many. Unless `will_repeat`, they
    /// count as written from now on.
    pub fn release(&mut self, records: &mut Vec<u8>, will_repeat: bool) -> u64 {
        let unwritten = self.entries.iter_mut().rev().take_while(|entry| !entry.is_written);
        let (mut count, mut size) = (0, 0);
        for entry in unwritten {
            entry.is_written = !will_repeat;
            (count, size) = (count + 1, size + usize::from(entry.size));
        }
        let (front, back) = self.bytes.as_slices();
        let from_back = size.min(back.len());
        records.extend_from_slice(&front[front.len() - (size - from_back)..]);
        records.extend_from_slice(&back[back.len() - from_back..]);
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn released(backlog: &mut Backlog, will_repeat: bool) -> Vec<u8> {
        let mut records = Vec::new();
        backlog.release(&mut records, will_repeat);
        records
    }

    #[test]
    fn a_record_is_released_once_unless_snapshots_repeat_it() {
        let mut backlog = Backlog::default();
        let push = |backlog: &mut Backlog, time: u8| {
            backlog.push(Sighting { tid: 1, time: time.into() }, Role::Other, &[time; 2])
        };
        (1..=4).for_each(|time| push(&mut backlog, time));
        backlog.thin(3, |entry| entry.time == 2);
        assert_eq!(released(&mut backlog, true), [2, 2, 4, 4]);
        assert_eq!(released(&mut backlog, false), [2, 2, 4, 4]);
        (5..=7).for_each(|time| push(&mut backlog, time));
        assert_eq!(backlog.fits_from(4), 6);
        assert_eq!(backlog.shrink_to(6), None);
        assert_eq!(backlog.shrink_to(4), Some(5));
        assert_eq!(released(&mut backlog, false), [6, 6, 7, 7]);
    }
}
