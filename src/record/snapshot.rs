//! Makes snapshots of an overwritten ring, whose head does not say how often it has gone round.

use std::collections::VecDeque;

use memchr::memmem;

use super::records::Record;
use crate::recording::PSB;

const TSC_PACKET_MASK: u64 = (1 << 56) - 1;

/// What a snapshot adds to a stream.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Addition<'a> {
    pub offset: u64,
    pub trace: &'a [u8],
    /// Whether trace from before this was overwritten unseen.
    pub follows_loss: bool,
}

/// Remembers where the last snapshot of a ring ended.
#[derive(Default)]
pub(super) struct SnapshotHistory {
    head: u64,
    end_offset: u64,
    /// From the last PSB to the end. Its timestamp makes it unique, so while the ring still holds
    /// it in the same place, the hardware has not gone round.
    last_segment: Vec<u8>,
}

impl SnapshotHistory {
    /// `ring` is the whole ring, oldest byte first, as it stood when it stopped at `head`.
    ///
    /// A snapshot that continues the last one repeats just its last segment. Decoders recognise
    /// that overlap, and so know that nothing is missing in between.
    pub fn advance<'a>(&mut self, ring: &'a [u8], head: u64) -> Option<Addition<'a>> {
        let size = ring.len() as u64;
        let advanced = head.wrapping_sub(self.head).checked_rem(size)?;
        let (old, _) = ring.split_at((size - advanced) as usize);
        let (trace, end_offset, follows_loss);
        if !self.last_segment.is_empty() && old.ends_with(&self.last_segment) {
            if advanced == 0 {
                return None;
            }
            trace = &ring[old.len() - self.last_segment.len()..];
            (end_offset, follows_loss) = (self.end_offset + advanced, false);
        } else {
            trace = &ring[memmem::find(ring, &PSB)?..];
            // The kernel hands out a ring of zeros, so anything beyond the first head is a lap.
            follows_loss = self.end_offset != 0 || old.iter().any(|&byte| byte != 0);
            end_offset = self.end_offset + advanced + if follows_loss { size } else { 0 };
        }
        let last_psb = memmem::rfind(trace, &PSB).unwrap_or(0);
        *self = Self { head, end_offset, last_segment: trace[last_psb..].to_vec() };
        Some(Addition {
            offset: end_offset.saturating_sub(trace.len() as u64),
            trace,
            follows_loss,
        })
    }
}

/// The TSC at each PSB, with the top bits taken from `now`, which must be a later TSC.
pub(super) fn sync_times(trace: &[u8], now: u64) -> impl Iterator<Item = u64> {
    memmem::find_iter(trace, &PSB)
        .filter_map(|start| timestamp_in_header(&trace[start + PSB.len()..]))
        .map(move |tsc| now.saturating_sub(now.wrapping_sub(tsc) & TSC_PACKET_MASK))
}

/// Finds the TSC packet among the few kinds that may follow a PSB, in any order.
fn timestamp_in_header(mut header: &[u8]) -> Option<u64> {
    loop {
        let length = match *header {
            [0x19, ..] => return Some(u64::from_le_bytes(*header.first_chunk()?) >> 8),
            [0x00, ..] => 1,                           // PAD
            [0x59 | 0x99, ..] | [0x02, 0x82, ..] => 2, // MTC, MODE, the rest of a longer run
            [0x02, 0x03, ..] => 4,                     // CBR
            [0x02, 0x73 | 0xc8, ..] => 7,              // TMA, VMCS
            [0x02, 0x43, ..] => 8,                     // PIP
            [fup, ..] if fup & 0x1f == 0x1d => [1, 3, 5, 7, 7, 1, 9, 1][usize::from(fup >> 5)],
            [cyc, ..] if cyc & 0b111 == 0b011 => 1,
            [cyc, ..] if cyc & 0b111 == 0b111 => 2 + header[1..].iter().position(|b| b & 1 == 0)?,
            _ => return None,
        };
        header = header.get(length..)?;
    }
}

/// The context switches or the samples of one ring, held back until a snapshot needs them, so that waiting
/// hours for a trigger does not fill the disk.
#[derive(Default)]
pub(super) struct Backlog {
    bytes: VecDeque<u8>,
    /// Each record's time and size.
    entries: VecDeque<(u64, usize)>,
}

impl Backlog {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn push(&mut self, record: Record<'_>) {
        self.bytes.extend(record.0);
        self.entries.push_back((record.time(), record.0.len()));
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// Drops the oldest records, as a ring would, and gives the time of the last that it dropped.
    pub fn shrink_to(&mut self, limit: usize) -> Option<u64> {
        let mut dropped = None;
        while let Some((time, size)) = self.entries.pop_front_if(|_| self.bytes.len() > limit) {
            self.bytes.drain(..size);
            dropped = Some(time);
        }
        dropped
    }

    /// Keeps the last switch before `time` (an out and an in), which names the thread at `time`.
    pub fn forget_before(&mut self, time: u64) {
        let older = self.entries.partition_point(|&(when, _)| when < time);
        let forgotten = self.entries.drain(..older.saturating_sub(2));
        let size: usize = forgotten.map(|(_, size)| size).sum();
        self.bytes.drain(..size);
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self).bytes.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::record::records::records;
    use crate::recording::write::{SampleId, Synthetic};

    const RING_SIZE: usize = 512;
    const SEGMENT_SIZE: usize = 100;

    /// Segments that differ in nothing but their timestamps, as in a tight loop.
    fn endless_trace(length: usize) -> Vec<u8> {
        let segment = |number: u64| {
            let mut bytes = [&PSB[..], &(number << 8 | 0x19).to_le_bytes()].concat();
            bytes.resize(SEGMENT_SIZE, 0xfe);
            bytes
        };
        (1..).flat_map(segment).take(length).collect()
    }

    proptest! {
        #[test]
        fn snapshots_hold_the_newest_trace_and_join_up_unless_lapped(
            steps in prop::collection::vec(prop_oneof![0..1500usize, Just(0), Just(512)], 1..8),
        ) {
            let mut history = SnapshotHistory::default();
            let mut written = 0;
            for step in steps {
                let before = written;
                written += step;
                // The hardware never stops inside a PSB's header.
                written += 24usize.saturating_sub(written % SEGMENT_SIZE);
                let all = [vec![0; RING_SIZE], endless_trace(written)].concat();
                let ring = &all[written..];
                let Some(added) = history.advance(ring, (written % RING_SIZE) as u64) else {
                    prop_assert_eq!(written, before);
                    continue;
                };
                let last_psb = before - before % SEGMENT_SIZE;
                let oldest_psb = written.saturating_sub(RING_SIZE).next_multiple_of(SEGMENT_SIZE);
                prop_assert_eq!(added.trace, &all[RING_SIZE + last_psb.max(oldest_psb)..]);
                prop_assert_eq!(added.follows_loss, oldest_psb > last_psb);
            }
        }
    }

    #[test]
    fn the_timestamp_is_found_behind_other_packets_and_gets_its_top_byte() {
        let before_tsc = b"\x00\x99\x01\x07\x19\x18\x3d\x19\x19\x02\x03\x19\x00";
        let trace = [b"\x02\x82", &PSB[..], before_tsc, b"\x19\x05\0\0\0\0\0\0"].concat();
        let times: Vec<_> = sync_times(&trace, 3 << 56 | 99).collect();
        assert_eq!(times, [3 << 56 | 5]);
        assert_eq!(sync_times(&trace[..trace.len() - 1], 99).count(), 0);
    }

    #[test]
    fn the_backlog_keeps_the_switch_that_names_the_oldest_trace() {
        let mut backlog = Backlog::default();
        for time in [10, 20, 30, 40, 50] {
            let id = SampleId { time, ..SampleId::default() };
            backlog.push(Record(&Synthetic(id).thread_name(b"any")));
        }
        backlog.forget_before(45);
        let kept: Vec<_> = records(&backlog.take()).map(|r| r.sample_id().time).collect();
        assert_eq!(kept, [30, 40, 50]);
    }
}
