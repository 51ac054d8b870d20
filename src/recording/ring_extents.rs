//! How much trace the kernel says that it wrote, to hold against how much the file has.

use std::collections::BTreeMap;
use std::ops::Range;

use super::attr::{Stamp, Task};
use super::cursor::Cursor;
use super::format::aux_flag;

#[derive(Default)]
pub struct RingExtents {
    /// The ring offsets that `AUX` records cover, by the CPU and the thread that wrote them.
    written: BTreeMap<(Option<u32>, Option<u32>), Range<u64>>,
    /// The file has an `ITRACE_START` record.
    pub(super) has_start: bool,
}

fn union(one: Range<u64>, other: Range<u64>) -> Range<u64> {
    one.start.min(other.start)..one.end.max(other.end)
}

impl RingExtents {
    /// Takes an `AUX` record's fields.
    pub(super) fn add(&mut self, stamp: Stamp, mut fields: Cursor) -> Option<()> {
        let (offset, size, flags) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let written = offset..offset.checked_add(size)?;
        if size > 0 && flags & aux_flag::OVERWRITE == 0 {
            let tid = stamp.task.map(|task| task.tid).filter(|&tid| tid != Task::UNKNOWN.tid);
            let extent = self.written.entry((stamp.cpu, tid)).or_insert(written.clone());
            *extent = union(extent.clone(), written);
        }
        Some(())
    }

    /// By CPU, or else by thread.
    pub(super) fn by_ring(&self, is_per_cpu: bool) -> BTreeMap<u32, Range<u64>> {
        let mut rings = BTreeMap::<u32, Range<u64>>::new();
        for (&(cpu, tid), written) in &self.written {
            if let Some(ring) = if is_per_cpu { cpu } else { tid } {
                let extent = rings.entry(ring).or_insert(written.clone());
                *extent = union(extent.clone(), written.clone());
            }
        }
        rings
    }
}
