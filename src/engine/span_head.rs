//! Explains the bytes before a span's first PSB, which cannot be decoded.

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::flow::{Cause, Trail};
use crate::pt::{Packet, Packets, SyncPoint, find_zeroed};
use crate::recording::{PSB, SpanStart};

#[derive(Serialize, Deserialize)]
pub struct SpanHead {
    pub stream: usize,
    pub bytes: u64,
    /// [`Cause::NotRecorded`] if nothing is wrong.
    pub cause: Cause,
    /// The time of the PSB after it.
    pub until: Option<u64>,
}

impl SpanHead {
    /// `first` is the span's first PSB, if it has one.
    pub fn new(trail: &Trail, stream: usize, first: Option<&SyncPoint>) -> Self {
        let span = trail.segments.span;
        let head = trail.segments.bytes(0..first.map_or(span.len(), |first| first.offset));
        let is_blank = head.iter().all(|&byte| byte == 0);
        let cause = match span.start {
            SpanStart::FirstByte => before_first_psb(trail, &head),
            // What was never written of a ring is blank, and is followed by that PSB.
            SpanStart::Anywhere if !is_blank && hides_psb(trail, &head, first) => Cause::Damage,
            SpanStart::Anywhere => Cause::NotRecorded,
            SpanStart::Restart | SpanStart::AfterLoss => Cause::LostData,
        };
        let until = first.and_then(|first| trail.time_of(first));
        Self { stream, bytes: head.len() as u64, cause, until }
    }
}

/// Tracing starts with a PSB, and only packets that say nothing about the code can come before it.
fn before_first_psb(trail: &Trail, head: &[u8]) -> Cause {
    let mut packets = Packets::new(head, trail.segments.errata);
    let mut cause = Cause::NotRecorded;
    while let Ok(packet) = packets.read() {
        match packet {
            Packet::Ovf => cause = Cause::Overflow,
            _ if packet.is_incidental() => {}
            _ => return Cause::Damage,
        }
    }
    if packets.offset < head.len() || find_zeroed(head).is_some() { Cause::Damage } else { cause }
}

/// Whether the start of a wrapped ring is more than the end of one intact segment.
fn hides_psb(trail: &Trail, head: &[u8], first: Option<&SyncPoint>) -> bool {
    // The CPU may have been writing over the oldest bytes while they were copied.
    const UNSETTLED: usize = 256;
    const SEGMENTS_MEASURED: usize = 8;
    let settled = head.get(UNSETTLED..).unwrap_or_default();
    let Some(first) = first else {
        // A ring may end in the middle of a PSB+, or in what was never written.
        return find_zeroed(settled).is_some_and(|run| run.start > 0 && run.end < settled.len());
    };
    // PSBs come only about as often as was asked, so the ring's own are measured too.
    let segments = trail.segments.within(first.offset..usize::MAX).take(SEGMENTS_MEASURED);
    let longest = segments.map(|segment| segment.bytes.len()).max().unwrap_or(0);
    let period = trail.capture.parameters.psb_period.map(|period| period.max(longest));
    find_zeroed(head).is_some()
        // A payload can end in the bytes of a PSB, and so make the one after it look longer.
        || memmem::find(settled, &PSB).is_some_and(|at| at + 2 * PSB.len() <= settled.len())
        || period.is_some_and(|period| head.len() > period + period / 8 + 2 * UNSETTLED)
}
