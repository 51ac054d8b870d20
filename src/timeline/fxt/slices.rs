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
use crate::timeline::spreading::Spread;

const BEGIN_TO_COMPLETE: u64 = event_header(Phase::Complete, 3) - event_header(Phase::Begin, 2);

#[derive(Clone, Copy)]
pub struct SliceWriter {
    /// The number of words in the buffer.
    pub used: usize,
    /// Until it has written a record, the one before is not its own to complete.
    has_written: bool,
}

impl SliceWriter {
    pub fn new(used: usize) -> Self {
        Self { used, has_written: false }
    }

    /// Takes each event's time and key, up to one that has no header, which it gives back.
    /// `words` must have room for two words each. It moves `spread` past the events that it takes.
    #[inline(never)]
    pub fn put(
        &mut self,
        words: &mut [u64],
        events: &mut impl Iterator<Item = (u64, usize)>,
        headers: &[Option<NonZeroU64>],
        spread: &mut Spread,
    ) -> Option<(u64, usize)> {
        if !self.has_written {
            let (time, key) = events.next()?;
            let Some(header) = headers[key] else { return Some((time, key)) };
            let (time, _) = spread.place(time, header == END_HEADER);
            words[self.used..][..2].copy_from_slice(&[header.get(), time]);
            *self = Self { used: self.used + 2, has_written: true };
        }
        // A beginning that is to be completed is the last two words.
        let (mut behind, mut moving) = (self.used - 2, *spread);
        // Whether a slice is a leaf is hard to predict, so nothing here branches on it.
        let other = events.find(|&(time, key)| {
            let Some(header) = headers[key] else { return true };
            let (time, completes) = moving.place(time, header == END_HEADER);
            let near = &mut words[behind..][..4];
            near[0] += select_unpredictable(completes, BEGIN_TO_COMPLETE, 0);
            (near[2], near[3]) = (select_unpredictable(completes, time, header.get()), time);
            behind += 2 - usize::from(completes);
            false
        });
        (self.used, *spread) = (behind + 2, moving);
        other
    }
}
