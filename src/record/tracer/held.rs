//! The records that have been taken out of one ring, and are not on disk yet.

use rustc_hash::{FxHashMap, FxHashSet};

use super::backlog::{Backlog, Role};
use super::switches::{Appearances, Switches};
use crate::record::Summary;
use crate::record::batch::{Batch, Sighting};
use crate::recording::format::record;
use crate::recording::{RingParser, RingRecord, Sideband};

/// What the rings have in common.
#[derive(Default)]
pub(super) struct Common {
    /// The recorder's stops and starts, and the kernel's reports of loss.
    pub log: Backlog,
    /// The threads that have run while the trace was on.
    pub traced: FxHashSet<u32>,
    /// For events that were opened anew, the ids of the first ones, which the file's header lists.
    pub aliases: FxHashMap<u64, u64>,
}

#[derive(Default)]
pub(super) struct HeldRecords {
    pub switches: Switches,
    pub samples: Backlog,
    others: Backlog,
    /// The time of the last sample that was dropped to make room, and that no snapshot has.
    pub samples_lost_until: Option<u64>,
}

impl HeldRecords {
    pub fn sort(
        &mut self,
        record: &RingRecord,
        parser: &RingParser,
        common: &mut Common,
        summary: &mut Summary,
    ) {
        let (seen, role) =
            (Sighting { tid: record.id.tid, time: record.id.time }, Role::of(record));
        match record.content {
            Some(Sideband::Lost { records }) => {
                summary.lost_records += records;
                common.log.push(seen, role, record.bytes);
            }
            Some(Sideband::TraceLoss { has_holes, .. }) => {
                summary.has_holes |= has_holes;
                common.log.push(seen, role, record.bytes);
            }
            _ if role != Role::Other => {
                self.switches.add(seen, role, record.bytes, &mut common.traced)
            }
            _ if record.kind == record::SAMPLE => {
                self.samples.push(seen, role, &parser.without_stack_padding(record))
            }
            _ => self.others.push(seen, role, record.bytes),
        }
    }

    /// Drops the oldest samples, and other records that are no switches.
    pub fn shrink(&mut self, sample_limit: usize, other_limit: usize) {
        self.samples_lost_until = self.samples.shrink_to(sample_limit).or(self.samples_lost_until);
        self.others.shrink_to(other_limit);
    }

    pub fn drop_samples_before(&mut self, time: u64) {
        if self.samples.count_before(time) > 0 {
            self.samples.forget_before(time);
            self.samples_lost_until = Some(time);
        }
    }

    pub fn sightings_from(&self, time: u64) -> impl Iterator<Item = Sighting> {
        self.switches.sightings_from(time).chain(self.samples.sightings())
    }

    /// Adds what is not written yet to a snapshot. If the next one `will_repeat` it, it is kept.
    pub fn release(&mut self, batch: &mut Batch, will_repeat: bool) {
        self.others.forget_before(batch.since);
        self.switches.backlog.release(&mut batch.records, will_repeat);
        self.others.release(&mut batch.records, will_repeat);
        batch.samples += self.samples.release(&mut batch.records, will_repeat);
        if !will_repeat {
            self.shrink(0, 0);
            self.samples_lost_until = None;
        }
    }

    /// Hands everything over to a full recording, and remembers only who has the CPU.
    pub fn stream(&mut self, batch: &mut Batch) {
        self.release(batch, false);
        self.switches.thin_before(u64::MAX, &Appearances::default(), &FxHashSet::default());
    }
}
