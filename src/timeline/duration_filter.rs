//! Drops the short slices of some consecutive events, and sums up the calls that it dropped.
//!
//! Its output is valid input, so it can be applied again with a higher threshold, or to
//! neighbouring outputs together. The result is as if that had been done at once. Slices that
//! begin or end outside the events are left in.

use std::ops::Range;

use super::extra::Extra;
use super::loops::DroppedCalls;
use super::rank::{Level, NEVER_DRAWN, Rank, level_of};
use super::ranking::{RankedEvent, RankedEvents, Ranking, rank};
use crate::calls::FrameEvent;

#[derive(Clone, Copy, Default)]
pub struct Threshold {
    pub min_duration: u64,
    pub min_rank: Rank,
    /// So many slices of exactly `min_rank` are dropped too, those that end first.
    pub ties_to_drop: u64,
    /// Whether the dropped calls are summed up, for loops.
    pub folds_loops: bool,
}

pub struct Filtered<'a> {
    input: &'a [FrameEvent],
    ranked: Vec<RankedEvent>,
    /// Indices into the input, in order.
    kept: Vec<u32>,
    dropped_calls: Vec<DroppedCalls>,
    /// For each of those, the index of one of its events and its own. Sorted.
    dropped_at: Vec<(u32, u32)>,
    /// Of what is kept.
    pub ranking: Ranking,
    /// How many slices were dropped for their rank, and the highest of those.
    pub dropped: u64,
    pub highest_dropped: Rank,
    pub ties_left: u64,
}

pub fn filter(input: &[FrameEvent], threshold: Threshold) -> Filtered<'_> {
    let RankedEvents { events: ranked, ranking, crowded } = rank(input, threshold.min_duration);
    let mut filtered = Filtered {
        input,
        ranked,
        kept: Vec::new(),
        dropped_calls: Vec::new(),
        dropped_at: Vec::new(),
        ranking,
        dropped: 0,
        highest_dropped: NEVER_DRAWN,
        ties_left: threshold.ties_to_drop,
    };
    let min_rank = threshold.min_rank.max(NEVER_DRAWN + 1);
    if filtered.ties_left > 0 {
        filtered.drop_ties(min_rank);
    }
    filtered.keep_from(min_rank);
    for inside in crowded.into_iter().filter(|_| threshold.folds_loops) {
        // The event before it is its slice's beginning, or else one that is always kept.
        if inside.start == 0 || filtered.ranked[inside.start - 1].rank >= min_rank {
            filtered.sum_up_dropped(inside, min_rank);
        }
    }
    filtered.dropped_at.sort_by_key(|&(index, _)| index);
    filtered
}

impl Filtered<'_> {
    fn drop_ties(&mut self, tie: Rank) {
        for index in 0..self.input.len() {
            let RankedEvent { rank, partner } = self.ranked[index];
            if self.ties_left > 0 && rank == tie && self.input[index].is_end() {
                let events = self.ranked[partner as usize..=index].iter_mut();
                events.for_each(|event| event.rank = NEVER_DRAWN);
                (self.ties_left, self.dropped) = (self.ties_left - 1, self.dropped + 1);
                self.highest_dropped = tie;
            }
        }
        let ties = self.ranking.ranks.iter_mut().filter(|rank| **rank == tie);
        ties.take(self.dropped as usize).for_each(|rank| *rank = NEVER_DRAWN);
    }

    /// Which slices are kept is hard to predict, so nothing here branches on it.
    fn keep_from(&mut self, min_rank: Rank) {
        let (mut kept, mut count) = (vec![0; self.input.len()], 0);
        for (index, event) in (0..).zip(&self.ranked) {
            kept[count] = index;
            count += usize::from(event.rank >= min_rank);
        }
        kept.truncate(count);
        self.kept = kept;

        self.ranking.forget_below(min_rank);
        let (dropped, highest) = self.ranking.take_forgotten();
        self.dropped += dropped;
        self.highest_dropped = self.highest_dropped.max(highest);
    }

    /// `inside` holds whole slices, whose parent is kept.
    fn sum_up_dropped(&mut self, inside: Range<usize>, min_rank: Rank) {
        let (mut calls, mut next, mut last_dropped) = (DroppedCalls::NONE, inside.start, 0);
        while next < inside.end {
            let (index, event, ranked) = (next, self.input[next], self.ranked[next]);
            if let Some(Extra::Dropped { calls: count, functions }) = Extra::of(event.key) {
                next += 1 + usize::from(functions);
                calls.read(event.time, count, &self.input[index + 1..next]);
                last_dropped = index as u32;
                continue;
            }
            next = ranked.partner as usize + 1;
            if ranked.rank < min_rank {
                calls.add(event, self.input[next - 1].time);
                last_dropped = index as u32;
            } else if calls.calls > 0 {
                self.note_dropped(last_dropped, std::mem::replace(&mut calls, DroppedCalls::NONE));
            }
        }
        if calls.calls > 0 {
            self.note_dropped(last_dropped, calls);
        }
    }

    #[inline(always)]
    fn note_dropped(&mut self, at: u32, calls: DroppedCalls) {
        self.dropped_at.push((at, self.dropped_calls.len() as u32));
        self.dropped_calls.push(calls);
    }

    /// The input from just after the first whole slice or instant that is kept, to just after the last.
    pub fn between_kept(&self) -> Option<Range<usize>> {
        let ends_whole = |&&index: &&u32| {
            self.ranked[index as usize].partner < index && self.input[index as usize].is_end()
                || Extra::is_instant(self.input[index as usize].key)
        };
        let (first, last) =
            (self.kept.iter().find(ends_whole)?, self.kept.iter().rfind(ends_whole)?);
        Some(*first as usize + 1..*last as usize + 1)
    }

    /// How many of the kept slices and instants begin in this part of the input, which is quick
    /// if that is most of it.
    pub fn slices_in(&self, part: Range<usize>) -> u64 {
        let before = self.kept.iter().take_while(|&&index| (index as usize) < part.start);
        let after = self.kept.iter().rev().take_while(|&&index| index as usize >= part.end);
        let outside = before.chain(after).map(|&index| self.input[index as usize]);
        let outside = outside.filter(|event| event.is_begin() || Extra::is_instant(event.key));
        (self.ranking.ranks.len() + self.ranking.edges.begins.len() - outside.count()) as u64
    }

    pub fn all(&self) -> Range<usize> {
        0..self.input.len()
    }

    /// What is left of this part of the input, to be filtered again.
    pub fn events(&self, part: Range<usize>) -> Vec<FrameEvent> {
        self.gather(part, DroppedCalls::write)
    }

    /// Those of all that [`Self::events`] gives.
    pub fn levels(&self) -> Vec<Level> {
        let put = |calls: &DroppedCalls, levels: &mut Vec<Level>| {
            levels.resize(levels.len() + 1 + calls.functions().len(), level_of(NEVER_DRAWN));
        };
        self.gather_with(self.all(), |index| level_of(self.ranked[index].rank), put)
    }

    /// The kept events in this part of the input. `put` adds what stands for the dropped calls.
    pub fn gather(
        &self,
        part: Range<usize>,
        put: impl FnMut(&DroppedCalls, &mut Vec<FrameEvent>),
    ) -> Vec<FrameEvent> {
        self.gather_with(part, |index| self.input[index], put)
    }

    fn gather_with<T>(
        &self,
        part: Range<usize>,
        item: impl Fn(usize) -> T,
        mut put: impl FnMut(&DroppedCalls, &mut Vec<T>),
    ) -> Vec<T> {
        let place = |index| self.kept.partition_point(|&kept| (kept as usize) < index);
        let mut kept = &self.kept[place(part.start)..place(part.end)];
        let place = |index| self.dropped_at.partition_point(|&(at, _)| (at as usize) < index);
        let dropped_at = &self.dropped_at[place(part.start)..place(part.end)];
        let mut events = Vec::with_capacity(kept.len() + 2 * dropped_at.len());
        for &(at, calls) in dropped_at {
            let before = kept.split_off(..kept.iter().take_while(|&&index| index < at).count());
            events.extend(before.unwrap_or_default().iter().map(|&index| item(index as usize)));
            put(&self.dropped_calls[calls as usize], &mut events);
        }
        events.extend(kept.iter().map(|&index| item(index as usize)));
        events
    }
}
