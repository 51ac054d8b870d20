//! The quick way to apply the final threshold to a large piece, where that keeps whole levels.
//!
//! It gives what [`filter`] would. Each event's level is known from when the piece was ranked, so
//! nothing is unpacked, paired or ranked again.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::duration_filter::{Threshold, filter};
use super::extra::Extra;
use super::loops::{DroppedCalls, MIN_LOOP_CALLS};
use super::piece::Piece;
use super::rank::{ESSENTIAL, Level, NEVER_DRAWN, Rank, count_below, level_of, parts_levels};
use crate::calls::{FrameEvent, PackedEvents};

/// Smaller pieces are filtered together, so that they make fewer seams.
const MIN_EVENTS: usize = 1 << 10;

/// A piece that has been filtered, and cut just after its first and its last kept slice.
pub struct Sieved {
    pub head: Vec<FrameEvent>,
    pub body: Piece,
    pub tail: Vec<FrameEvent>,
}

/// The piece's body, if the sieve can take it.
pub fn body_of(piece: &Piece, threshold: Threshold) -> Option<Range<usize>> {
    let Piece { events, levels, .. } = piece;
    let keeps_levels = threshold.ties_to_drop == 0 && parts_levels(threshold.min_rank);
    if !keeps_levels
        || !threshold.folds_loops
        || levels.len() < MIN_EVENTS
        || !events.has_spare_key()
    {
        return None;
    }
    // A slice that reaches outside the piece counts as essential.
    let whole_and_kept = level_of(threshold.min_rank) + 1..level_of(ESSENTIAL);
    let ends_kept = |&index: &usize| {
        let mut event = events.blocks(index..index + 1).flatten();
        whole_and_kept.contains(&levels[index])
            && event.any(|(time, key)| FrameEvent { time, key: events.keys[key] }.is_end())
    };
    Some((0..levels.len()).find(ends_kept)? + 1..(0..levels.len()).rfind(ends_kept)? + 1)
}

/// Also gives how many slices it dropped, and the highest rank of those.
pub fn sieve(piece: Piece, body: Range<usize>, threshold: Threshold) -> (Sieved, (u64, Rank)) {
    let Piece { mut events, mut levels, ranking, slices, .. } = piece;
    let (dropped, highest) = count_below(&ranking.unwrap_or_default().ranks, threshold.min_rank);
    let mut slices = slices - dropped;
    let [head, tail] = [0..body.start, body.end..events.len()].map(|part| {
        let mut unpacked = Vec::with_capacity(part.len());
        events.unpack(part, &mut unpacked);
        let filtered = filter(&unpacked, threshold);
        slices -= filtered.slices_in(filtered.all());
        filtered.events(filtered.all())
    });

    let highest_dropped = level_of(threshold.min_rank);
    let (places, loops): (Vec<_>, _) =
        find_loops(&events, &levels, body.clone(), highest_dropped).into_iter().unzip();
    places.iter().for_each(|&place| levels[place] = level_of(ESSENTIAL));
    events.set_keys(&places, Extra::Loop.at(0).key);
    levels[..body.start].fill(level_of(NEVER_DRAWN));
    levels[body.end..].fill(level_of(NEVER_DRAWN));
    events.retain(&levels, |level| level > highest_dropped);
    let body = Piece { events, slices, loops, ..Piece::default() };
    (Sieved { head, body, tail }, (dropped, highest))
}

/// Each loop, with the index of its first event.
#[inline(never)]
fn find_loops(
    events: &PackedEvents,
    levels: &[Level],
    body: Range<usize>,
    highest_dropped: Level,
) -> Vec<(usize, DroppedCalls)> {
    const LOOP_EVENTS: u64 = 2 * MIN_LOOP_CALLS as u64;
    // How many dropped events each key stands for.
    let weight_of = |&key: &u64| match Extra::of(key) {
        Some(Extra::Dropped { calls, .. }) => (2 * calls).min(LOOP_EVENTS),
        _ => 1,
    };
    let weights = Vec::from_iter(events.keys.iter().map(weight_of));
    // Which events are kept is hard to predict, so each is noted as the end of a candidate, and
    // the note is written over unless it is one.
    let (mut candidates, mut count) = (vec![(0, 0); body.len() / 2 + 1], 0);
    let (mut index, mut first, mut weight) = (body.start as u32, body.start as u32, 0);
    for block in events.blocks(body) {
        for ((_, key), &level) in block.zip(&levels[index as usize..]) {
            let is_kept = level > highest_dropped;
            candidates[count] = (first, index);
            count += usize::from(is_kept & (weight >= LOOP_EVENTS));
            index += 1;
            weight = (weight + weights[key]) & u64::from(is_kept).wrapping_sub(1);
            first = select_unpredictable(is_kept, index, first);
        }
    }
    let mut unpacked = Vec::new();
    let as_loop = |&(first, end): &(u32, u32)| {
        unpacked.clear();
        events.unpack(first as usize..end as usize, &mut unpacked);
        Some((first as usize, sum_up(&unpacked)?))
    };
    candidates[..count].iter().filter_map(as_loop).collect()
}

/// `None` unless these whole slices are a loop.
fn sum_up(mut events: &[FrameEvent]) -> Option<DroppedCalls> {
    let (mut calls, mut depth, mut outermost) = (DroppedCalls::NONE, 0_usize, *events.first()?);
    while let Some(&event) = events.split_off_first().filter(|_| calls.may_be_loop()) {
        if let Some(Extra::Dropped { calls: count, functions }) = Extra::of(event.key) {
            let beginnings = events.split_off(..usize::from(functions))?;
            if depth == 0 {
                calls.read(event.time, count, beginnings);
            }
        } else if event.is_begin() {
            outermost = if depth == 0 { event } else { outermost };
            depth += 1;
        } else if event.is_end() {
            depth -= 1;
            if depth == 0 {
                calls.add(outermost, event.time);
            }
        }
    }
    calls.is_loop().then_some(calls)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calls::{Category, Name};

    /// Steps of 0 to 2 call a function, and the others return.
    fn track(steps: &[(u64, u64)]) -> Vec<FrameEvent> {
        let mut time = 0;
        let step = |&(step, delay): &(u64, u64)| {
            time += delay * delay * delay / 4000;
            match step {
                0..3 => {
                    let call = FrameEvent::begin(time, Name::NONE, Category::Call);
                    let function = step * (1 + time / 3000 % 3) + time % 2;
                    FrameEvent { key: call.key ^ function, ..call }
                }
                _ => FrameEvent::end(time),
            }
        };
        steps.iter().map(step).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn it_gives_what_the_general_filter_gives(
            steps in prop::collection::vec((0..6_u64, 0..30_u64), 20_000),
            leaves in prop::collection::vec((0..20_000_usize, 0..40_usize), 30),
            (earlier, rise) in (0..8_u32, 0..40_u32),
        ) {
            let mut steps = steps;
            for (at, count) in leaves {
                steps.splice(at..at, [(1, 0), (5, 16)].repeat(count));
            }
            let at = |half_buckets: u32| Threshold { min_rank: half_buckets << 18, folds_loops: true, ..Threshold::default() };
            let (events, threshold) = (track(&steps), at(earlier + rise));
            let piece = Piece::ranked(filter(&events, at(earlier)));
            let mut held = Vec::new();
            piece.events.unpack(0..piece.events.len(), &mut held);
            let part = body_of(&piece, threshold).unwrap();
            let (sieved, dropped) = sieve(piece, part.clone(), threshold);

            let filtered = filter(&held, threshold);
            prop_assert_eq!(dropped, (filtered.dropped, filtered.highest_dropped));
            let contents = |piece: Piece| {
                let mut events = Vec::new();
                piece.events.unpack(0..piece.events.len(), &mut events);
                events.iter_mut().filter(|event| Extra::of(event.key).is_some()).for_each(|event| event.time = 0);
                let loops = piece.loops.iter().map(|calls| (calls.start, calls.end, calls.calls, calls.functions().len()));
                (events, piece.slices, Vec::from_iter(loops))
            };
            for (seam, part) in [(sieved.head, 0..part.start), (sieved.tail, part.end..held.len())] {
                let seam = filter(&seam, threshold);
                let seam = Piece::settled(&seam, seam.all());
                prop_assert!(contents(seam) == contents(Piece::settled(&filtered, part)));
            }
            prop_assert!(contents(sieved.body) == contents(Piece::settled(&filtered, part)));
        }
    }
}
