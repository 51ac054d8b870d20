//! The hot loop of the encoder: beginnings and ends that have no arguments.
//!
//! ```text
//! begin, end   | header | start | header | end |
//! complete     | header | start | end |
//! ```
//!
//! Perfetto nests a complete record rightly only if it is a leaf that takes some time.

use std::hint::select_unpredictable;
use std::num::NonZeroU64;

use super::records::{END_HEADER, Phase, event_header};

const BEGIN_TO_COMPLETE: u64 = event_header(Phase::Complete, 3) - event_header(Phase::Begin, 2);

#[derive(Clone, Copy)]
pub struct SliceWriter {
    /// The number of words in the buffer.
    pub used: usize,
    /// The last record's place and header, and its time if it is a beginning.
    last: usize,
    last_header: u64,
    leaf_start: u64,
}

impl SliceWriter {
    pub fn new(used: usize) -> Self {
        Self { used, last: used, last_header: 0, leaf_start: u64::MAX }
    }

    /// Takes each event's time and key, up to one that has no header, which it gives back.
    /// `words` must have room for two words each.
    #[inline(never)]
    pub fn put(
        &mut self,
        words: &mut [u64],
        events: &mut impl Iterator<Item = (u64, usize)>,
        headers: &[Option<NonZeroU64>],
    ) -> Option<(u64, usize)> {
        let Self { mut used, mut last, mut last_header, mut leaf_start } = *self;
        // Whether a slice is a leaf is hard to predict, so nothing here branches on it.
        let other = events.find(|&(time, key)| {
            let Some(header) = headers[key] else { return true };
            let is_end = header == END_HEADER;
            let completes = select_unpredictable(is_end, time, 0) > leaf_start;
            words[last] = last_header + select_unpredictable(completes, BEGIN_TO_COMPLETE, 0);
            (last, last_header) = (used, select_unpredictable(completes, time, header.get()));
            (words[used + 1], words[used]) = (time, last_header);
            used += 2 - usize::from(completes);
            leaf_start = select_unpredictable(is_end, u64::MAX, time);
            false
        });
        *self = Self { used, last, last_header, leaf_start };
        other
    }
}
