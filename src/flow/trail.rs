//! What a walk needs to know besides a segment's bytes.

use std::ops::RangeInclusive;

use super::attribution::Attribution;
use crate::pt::{Segment, Segments, SyncPoint, Timing};
use crate::recording::{Capture, Source, SpaceId, ThreadId};

/// Later times come from damaged timestamps. Perfetto's times are signed, and this leaves them room.
pub const END_OF_TIME: u64 = 1 << 62;

/// The times and threads whose instructions are counted and listed.
pub struct Selected {
    pub times: RangeInclusive<u64>,
    /// Indexed by thread.
    pub threads: Vec<bool>,
}

/// What the segments of one span have in common.
pub struct Trail<'a> {
    pub capture: &'a Capture,
    pub segments: Segments<'a>,
    pub source: Source,
    pub selected: &'a Selected,
}

impl Trail<'_> {
    /// `None` for a PSB+ that lacks its timestamp.
    pub fn time_of(&self, point: &SyncPoint) -> Option<u64> {
        match self.capture.parameters.time_scale {
            Some(scale) => {
                Some(scale.nanoseconds(point.psb.tsc?)).filter(|&time| time < END_OF_TIME)
            }
            None => Some(self.segments.span.stream_offset + point.offset as u64),
        }
    }

    pub fn timing(&self, segment: &Segment) -> Timing {
        let next = segment.next.as_ref().and_then(|next| self.time_of(next));
        let start = self.time_of(&segment.start).or(next).unwrap_or(0);
        let latest = next.filter(|&next| next >= start).unwrap_or(END_OF_TIME);
        Timing { scale: self.capture.parameters.time_scale, start, latest }
    }

    /// Whether the next segment is this one again, or an earlier one.
    pub fn goes_back(&self, segment: &Segment) -> bool {
        let Some(next) = &segment.next else { return false };
        let (Some(start), Some(end)) = (self.time_of(&segment.start), self.time_of(next)) else {
            return false;
        };
        let following = next.offset..next.offset + segment.bytes.len();
        end < start || (end == start && self.segments.bytes(following) == segment.bytes)
    }

    /// The thread's address space at `time`, and the time of the next exec.
    pub fn space_at(&self, thread: ThreadId, time: u64) -> (SpaceId, u64) {
        let history = &self.capture.history;
        let Some(residents) = history.residents.get(&self.source) else {
            return history.tasks.space_at(thread, time);
        };
        let next = residents.partition_point(|resident| resident.since <= time);
        (residents[next - 1].space, residents.get(next).map_or(u64::MAX, |next| next.since))
    }

    /// Whose trace it is at `time`, going by the switch records alone.
    pub fn thread_at(&self, time: u64) -> ThreadId {
        Attribution::new(&self.capture.history.schedule, self.source, time).thread
    }
}
