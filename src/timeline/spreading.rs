//! Gives a length to calls that share a timestamp, because Perfetto draws a slice of none as a wide chevron.
//!
//! Each such call takes a nanosecond from the time that follows, which moves the others as little
//! as can be. Events keep their order, and are back on their measured times as soon as there is room.
//!
//! ```text
//!           f(  )   g(  h(  )   )   i(  )
//! measured  10  10  10  10  10  10  10  25
//! drawn     10  11  11  11  12  12  12  25
//! ```

use std::hint::select_unpredictable;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::calls::{FrameEvent, PackedEvents, Track};

/// Where calls keep coming faster than one a nanosecond, the picture falls no further behind.
const MAX_DELAY: u64 = 1000;

/// How far the drawing of a track has got.
#[derive(Clone, Copy, PartialEq)]
pub struct Spread {
    /// The drawn time of the last beginning or end.
    last: u64,
    /// The same if that was a beginning, and else later than any time.
    leaf_start: u64,
    /// 0 keeps the measured times.
    max_delay: u64,
}

impl Spread {
    fn new(max_delay: u64) -> Self {
        Self { last: 0, leaf_start: u64::MAX, max_delay }
    }

    /// The drawn time of the next beginning or end, and whether it ends a leaf that has a length.
    #[inline(always)]
    pub fn place(&mut self, time: u64, is_end: bool) -> (u64, bool) {
        let latest = time.wrapping_add(self.max_delay);
        let ends_leaf = select_unpredictable(is_end, latest, 0) > self.leaf_start;
        self.last = self.last.wrapping_add(ends_leaf.into()).max(time);
        self.leaf_start = select_unpredictable(is_end, u64::MAX, self.last);
        (self.last, ends_leaf)
    }

    /// The drawn time of an instant, or of either end of a loop.
    pub fn not_before_last(self, time: u64) -> u64 {
        self.last.min(time.saturating_add(self.max_delay)).max(time)
    }

    /// Any event, at its drawn time.
    pub fn pass(&mut self, event: FrameEvent) -> FrameEvent {
        let time = match event.is_begin() || event.is_end() {
            true => self.place(event.time, event.is_end()).0,
            false => self.not_before_last(event.time),
        };
        FrameEvent { time, ..event }
    }

    fn after(mut self, events: &PackedEvents, range: Range<usize>) -> Self {
        frames(events, range).for_each(|(time, is_end)| _ = self.place(time, is_end));
        self
    }

    /// A delay soon dies away, so the last few events mostly decide: if the least delay before them
    /// and the greatest lead to the same place, so does any other.
    fn after_all(self, events: &PackedEvents) -> Self {
        let mut count = 32;
        while let Some(first) = events.len().checked_sub(count) {
            let range = first..events.len();
            let Some((time, _)) = frames(events, range.clone()).next() else { break };
            let latest = time.saturating_add(self.max_delay);
            let [low, high] = [0, latest].map(|last| {
                Self { last, ..Self::new(self.max_delay) }.after(events, range.clone())
            });
            if low == high {
                return low;
            }
            count *= 4;
        }
        self.after(events, 0..events.len())
    }
}

/// The time of each beginning and end, and whether it is an end.
fn frames(events: &PackedEvents, range: Range<usize>) -> impl Iterator<Item = (u64, bool)> {
    let all = events.blocks(range).flatten();
    all.map(|(time, key)| FrameEvent { time, key: events.keys[key] })
        .filter(|event| event.is_begin() || event.is_end())
        .map(|event| (event.time, event.is_end()))
}

/// Hands the spread from each piece of a track to the next, so that the workers can draw them apart.
pub struct Spreader {
    fresh: Spread,
    /// Each with the measured time of its last beginning or end.
    tracks: FxHashMap<Track, (Spread, u64)>,
    /// A delay reached a hole, or the end of a late filling. Only events in their true order can be spread there.
    pub has_crossed_hole: bool,
}

impl Spreader {
    pub fn new(is_wanted: bool) -> Self {
        let fresh = Spread::new(if is_wanted { MAX_DELAY } else { 0 });
        Self { fresh, tracks: FxHashMap::default(), has_crossed_hole: false }
    }

    /// Gives the spread at the start of these events, which come next on the track.
    pub fn take(&mut self, track: Track, events: &PackedEvents) -> Spread {
        let frame_time = |index| frames(events, index..index + 1).next().map(|(time, _)| time);
        if self.fresh.max_delay == 0 {
            return self.fresh;
        }
        let (spread, now) = self.tracks.entry(track).or_insert((self.fresh, 0));
        let mut times = (0..events.len()).filter_map(frame_time);
        let Some(first) = times.next() else { return *spread };
        let last = times.next_back().unwrap_or(first);
        if first < *now {
            self.has_crossed_hole |= self.fresh.after_all(events).last > last;
            return self.fresh;
        }
        *now = last;
        std::mem::replace(spread, spread.after_all(events))
    }

    /// The track has an unfilled hole here.
    pub fn note_hole(&mut self, track: Track) {
        self.has_crossed_hole |=
            self.tracks.get(&track).is_some_and(|(spread, now)| spread.last > *now);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calls::{Category, Name};

    #[test]
    fn endless_calls_at_one_time_fall_only_so_far_behind() {
        let mut spread = Spread::new(MAX_DELAY);
        let ends = Vec::from_iter(
            (0..1500).map(|_| [false, true].map(|is_end| spread.place(7, is_end))[1]),
        );
        assert_eq!([ends[0], ends[999], ends[1499]], [(8, true), (1007, true), (1007, false)]);
    }

    proptest! {
        #[test]
        fn it_does_not_matter_where_pieces_end(
            steps in prop::collection::vec((any::<bool>(), 0..1000_u64), 1..3000),
            rarity in 1..1000_u64,
            size in 1..1500_usize,
        ) {
            let mut time = 5000;
            let events = Vec::from_iter(steps.iter().map(|&(is_end, dice)| {
                time += if dice % rarity == 0 { dice % 7 } else { 0 };
                if is_end { FrameEvent::end(time) } else { FrameEvent::begin(time, Name::NONE, Category::Call) }
            }));
            let (mut spreader, mut whole) = (Spreader::new(true), Spread::new(MAX_DELAY));
            for piece in events.chunks(size) {
                prop_assert!(spreader.take(Track::Cpu(0), &PackedEvents::pack(piece)) == whole);
                piece.iter().for_each(|&event| _ = whole.pass(event));
            }
        }
    }
}
