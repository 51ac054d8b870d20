//! Which times each CPU's trace covers.
//!
//! Rings reach back different lengths, so a thread can run unseen on one CPU between two sightings
//! on another. Its frames must not be joined across that.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::flow::Cause;
use crate::recording::{Schedule, ThreadId};

#[derive(Serialize, Deserialize)]
pub struct Covered {
    pub times: RangeInclusive<u64>,
    /// Why the trace does not go on.
    pub then: Cause,
}

/// Each CPU's stretches of trace, in time order. Empty for a recording of threads.
#[derive(Default, Serialize, Deserialize)]
pub struct Coverage(pub BTreeMap<u32, Vec<Covered>>);

impl Coverage {
    /// The stretches that start at or before `time`.
    fn begun(&self, cpu: u32, time: u64) -> &[Covered] {
        let all = self.0.get(&cpu).map_or(&[][..], Vec::as_slice);
        &all[..all.partition_point(|covered| *covered.times.start() <= time)]
    }

    /// Why a thread last seen at `from`, and seen again on `cpu` at `to`, may have moved on meanwhile.
    pub(super) fn missed(
        &self,
        schedule: &Schedule,
        thread: ThreadId,
        cpu: u32,
        from: u64,
        to: u64,
    ) -> Option<Cause> {
        if let [.., earlier, current] = self.begun(cpu, to)
            && earlier.then == Cause::NotRecorded
            && from < *current.times.start()
        {
            return Some(Cause::NotRecorded);
        }
        schedule.stays_from(thread, from).iter().take_while(|stay| stay.times.start < to).find_map(
            |stay| {
                // A ring's end is known less exactly than its start, so the current stay counts as covered.
                let end = if stay.times.end < to { stay.times.end } else { stay.times.start };
                match self.begun(stay.cpu?, stay.times.start.max(from)).last() {
                    Some(covered) => (end > *covered.times.end()).then_some(covered.then),
                    None => Some(Cause::NotRecorded),
                }
            },
        )
    }
}
