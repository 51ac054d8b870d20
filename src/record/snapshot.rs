//! Makes snapshots of an overwritten ring, whose head does not say how often it has gone round.

use memchr::memmem;

use crate::pt::{Clock, Errata, Packet, Packets, Psb};
use crate::recording::{ClockRatios, PSB};

/// What a snapshot adds to the saved trace of its ring.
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
    /// Whether the ring is as it was at the last snapshot.
    pub fn has_seen(&self, ring: &[u8], head: u64) -> bool {
        head == self.head && !self.last_segment.is_empty() && ring.ends_with(&self.last_segment)
    }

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
            let mut start = memmem::find(ring, &PSB)?;
            // The payload before a PSB can end in the same two bytes, and perf may crash on that.
            while ring[start + 2..].starts_with(&PSB) {
                start += 2;
            }
            trace = &ring[start..];
            // The kernel hands out a ring of zeros, so other bytes beyond the head mean that it went round.
            follows_loss = self.end_offset != 0 || has_any_but_zeros(old);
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

/// Without an early exit within a page, so that it is vectorised.
fn has_any_but_zeros(bytes: &[u8]) -> bool {
    bytes.chunks(4096).any(|page| page.iter().fold(0, |all, byte| all | byte) != 0)
}

/// The offset and the TSC of each whole PSB+. `now` supplies the top bits, which TSC packets lack.
pub(super) fn sync_points(trace: &[u8], now: u64) -> impl Iterator<Item = (usize, u64)> {
    let (errata, clock) = (Errata::of(None), Clock::new(ClockRatios::default(), now));
    let finder = memmem::Finder::new(&PSB);
    // Matches may overlap, because a payload just before a PSB can end in the same bytes.
    let starts = std::iter::successors(finder.find(trace), move |&last| {
        Some(last + 2 + finder.find(&trace[last + 2..])?)
    });
    starts.filter_map(move |start| {
        Some((start, Psb::parse(&trace[start..], errata, clock.clone())?.tsc?))
    })
}

/// False if `trace`, which starts with a whole packet, shows that no traced code ran.
pub(super) fn has_instructions(trace: &[u8]) -> bool {
    let mut packets = Packets::new(trace, Errata::of(None));
    while let Ok(packet) = packets.read() {
        if matches!(packet, Packet::TipPge(_) | Packet::Fup(_) | Packet::Ovf) {
            return true;
        }
    }
    packets.offset < trace.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
    fn a_snapshot_starts_at_its_psb_and_not_in_the_payload_before() {
        let ring = [b"\x2d\x02\x82", &PSB[..], b"\x02\x23"].concat();
        assert_eq!(SnapshotHistory::default().advance(&ring, 0).unwrap().trace, &ring[3..]);
    }

    #[test]
    fn the_timestamp_is_found_behind_other_packets_and_gets_its_top_byte() {
        let before_tsc = b"\x00\x99\x01\x07\x19\x18\x3d\x19\x19\x02\x03\x19\x00";
        let trace = [b"\x02\x82", &PSB[..], before_tsc, b"\x19\x05\0\0\0\0\0\0\x02\x23"].concat();
        let points: Vec<_> = sync_points(&trace, 3 << 56 | 99).collect();
        assert_eq!(points, [(2, 3 << 56 | 5)]);
        assert_eq!(sync_points(&trace[..trace.len() - 1], 99).count(), 0);
    }
}
