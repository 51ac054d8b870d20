//! Drops the short slices of some consecutive events, and sums up the calls that it dropped.
//!
//! Its output is valid input, so it can be applied again with a higher threshold, or to
//! neighbouring outputs together. The result is as if that had been done at once. Slices that
//! begin or end outside the events are left in.

use std::ops::Range;

use super::extra::Extra;
use super::loops::{DroppedCalls, MIN_LOOP_CALLS};
use super::rank::{ESSENTIAL, Rank, rank_of, shortest_of_rank};
use crate::calls::{Category, FrameEvent};

#[derive(Clone, Copy, Default)]
pub struct Threshold {
    pub min_duration: u64,
    pub min_rank: Rank,
    /// So many slices of exactly `min_rank` are dropped too, those that end first.
    pub ties_to_drop: u64,
    /// Whether the dropped calls are summed up, for loops.
    pub folds_loops: bool,
}

/// The slices that reach outside some events, each with the highest rank within it there.
#[derive(Default)]
pub struct Edges {
    /// The time of each end whose beginning came earlier.
    pub ends: Vec<(u64, Rank)>,
    /// The highest rank after the last of those, and before the first of these.
    pub between: Rank,
    pub begins: Vec<(FrameEvent, Rank)>,
}

#[derive(Default)]
pub struct Ranking {
    /// Of the kept instants, and of the kept slices that lie wholly within the events.
    pub ranks: Vec<Rank>,
    pub edges: Edges,
}

pub struct Filtered<'a> {
    input: &'a [FrameEvent],
    /// Indices into the input, in order.
    kept: Vec<u32>,
    /// Each with the index of one of its events, in order.
    dropped_calls: Vec<(u32, DroppedCalls)>,
    pub ranking: Ranking,
    /// From just after the first of those that `ranking` has ranks for, to just after the last.
    pub between_kept: Option<Range<usize>>,
    /// The slices that only their rank dropped, and the longest of them.
    pub dropped: u64,
    pub longest_dropped: u64,
    pub ties_left: u64,
}

#[derive(Clone, Copy)]
struct OpenSlice {
    /// The index after that of its beginning.
    first_inside: u32,
    /// How many events were kept before it. Its own are taken as kept until it ends.
    kept_before: u32,
    /// The highest rank within it so far.
    inner: Rank,
    children: u32,
}

/// In [`Filter::after`], for a slice that is kept.
const IS_KEPT: u32 = 1 << 31;

struct Filter<'a> {
    threshold: Threshold,
    /// For each whole slice, at its beginning's index: the index after its end.
    after: Vec<u32>,
    result: Filtered<'a>,
}

pub fn filter(input: &[FrameEvent], threshold: Threshold) -> Filtered<'_> {
    let result = Filtered {
        input,
        kept: Vec::new(),
        dropped_calls: Vec::new(),
        ranking: Ranking { ranks: Vec::with_capacity(input.len() / 2), edges: Edges::default() },
        between_kept: None,
        dropped: 0,
        longest_dropped: 0,
        ties_left: threshold.ties_to_drop,
    };
    let mut filter = Filter { threshold, after: vec![0; input.len()], result };
    filter.judge_slices();
    filter.result.dropped_calls.sort_by_key(|&(index, _)| index);
    filter.result
}

impl Filter<'_> {
    fn judge_slices(&mut self) {
        let (input, Threshold { min_duration, min_rank, .. }) = (self.result.input, self.threshold);
        let too_short = shortest_of_rank(min_rank);
        let (mut kept, mut count) = (vec![0; input.len()], 0);
        // At first it stands for whatever is open around the events.
        let mut top = OpenSlice { first_inside: 0, kept_before: 0, inner: 0, children: 0 };
        let (mut open, mut next) = (Vec::<OpenSlice>::new(), 0);
        let (mut dropped, mut longest_dropped) = (0, 0);
        while let Some(&event) = input.get(next) {
            kept[count] = next as u32;
            (count, next) = (count + 1, next + 1);
            if event.is_begin() {
                open.push(top);
                let inner = if event.is_begin_of(Category::Gap) { ESSENTIAL } else { 0 };
                let (first_inside, kept_before) = (next as u32, count as u32 - 1);
                top = OpenSlice { first_inside, kept_before, inner, children: 0 };
            } else if !event.is_end() {
                match Extra::of(event.key) {
                    Some(Extra::Dropped { functions, .. }) => {
                        (count, next) = (count - 1, next + usize::from(functions));
                        top.children += MIN_LOOP_CALLS;
                    }
                    _ if Extra::is_instant(event.key) => {
                        top.inner = ESSENTIAL;
                        self.note_kept(ESSENTIAL, next);
                    }
                    _ => {}
                }
            } else if let Some(parent) = open.pop() {
                let slice = std::mem::replace(&mut top, parent);
                let begin = slice.first_inside as usize - 1;
                let duration = event.time.saturating_sub(input[begin].time);
                let is_long_enough = duration >= min_duration || slice.inner == ESSENTIAL;
                top.children += 1;
                self.after[begin] = next as u32;
                // Once a trace is over its budget, most slices are too short to need ranking.
                if is_long_enough && (duration >= too_short || slice.inner > 0) {
                    let rank = rank_of(input[begin].time, duration, slice.inner);
                    top.inner = top.inner.max(rank);
                    if rank > min_rank || (rank == min_rank && self.keeps_tie()) {
                        self.after[begin] |= IS_KEPT;
                        self.note_kept(rank, next);
                        // Few slices have enough children for a loop, so the rest are spared this.
                        if slice.children >= MIN_LOOP_CALLS {
                            self.sum_up_dropped(begin + 1..next - 1);
                        }
                        continue;
                    }
                }
                count = slice.kept_before as usize;
                if is_long_enough {
                    (dropped, longest_dropped) = (dropped + 1, longest_dropped.max(duration));
                }
            } else {
                self.sum_up_dropped(top.first_inside as usize..next - 1);
                self.result.ranking.edges.ends.push((event.time, top.inner));
                top = OpenSlice { first_inside: next as u32, inner: 0, children: 0, ..top };
            }
        }
        kept.truncate(count);
        open.push(top);
        self.leave_open(&open);
        let result = &mut self.result;
        (result.kept, result.dropped, result.longest_dropped) = (kept, dropped, longest_dropped);
    }

    fn keeps_tie(&mut self) -> bool {
        self.result.ties_left.checked_sub(1).map(|left| self.result.ties_left = left).is_none()
    }

    #[inline(always)]
    fn note_kept(&mut self, rank: Rank, next: usize) {
        self.result.ranking.ranks.push(rank);
        self.result.between_kept.get_or_insert(next..next).end = next;
    }

    /// The first of `open` stands for the frame around the rest.
    fn leave_open(&mut self, open: &[OpenSlice]) {
        let input = self.result.input;
        let begins = open[1..].iter().map(|slice| slice.first_inside as usize - 1);
        for (slice, end) in open.iter().zip(begins.clone().chain([input.len()])) {
            self.sum_up_dropped(slice.first_inside as usize..end);
        }
        let begins = begins.zip(&open[1..]).map(|(begin, slice)| (input[begin], slice.inner));
        self.result.ranking.edges.begins = begins.collect();
        self.result.ranking.edges.between = open[0].inner;
    }

    /// `inside` holds whole slices, whose parent is kept.
    #[inline(never)]
    fn sum_up_dropped(&mut self, inside: Range<usize>) {
        if !self.threshold.folds_loops {
            return;
        }
        let Filtered { input, dropped_calls, .. } = &mut self.result;
        let (mut calls, mut next, mut last_dropped) = (DroppedCalls::NONE, inside.start, 0);
        while next < inside.end {
            let (index, event) = (next, input[next]);
            next += 1;
            let is_kept = if event.is_begin() {
                next = (self.after[index] & !IS_KEPT) as usize;
                if self.after[index] & IS_KEPT == 0 {
                    calls.add(event, input[next - 1].time);
                    last_dropped = index as u32;
                    continue;
                }
                true
            } else if let Some(Extra::Dropped { calls: count, functions }) = Extra::of(event.key) {
                next += usize::from(functions);
                calls.read(event.time, count, &input[index + 1..next]);
                last_dropped = index as u32;
                false
            } else {
                Extra::is_instant(event.key)
            };
            if is_kept && calls.calls > 0 {
                dropped_calls
                    .push((last_dropped, std::mem::replace(&mut calls, DroppedCalls::NONE)));
            }
        }
        dropped_calls.extend((calls.calls > 0).then_some((last_dropped, calls)));
    }
}

impl Filtered<'_> {
    pub fn all(&self) -> Range<usize> {
        0..self.input.len()
    }

    /// What is left of this part of the input, to be filtered again.
    pub fn events(&self, part: Range<usize>) -> Vec<FrameEvent> {
        self.gather(part, DroppedCalls::write)
    }

    /// The kept events in this part of the input. `put` adds what stands for the dropped calls.
    pub fn gather(
        &self,
        part: Range<usize>,
        mut put: impl FnMut(&DroppedCalls, &mut Vec<FrameEvent>),
    ) -> Vec<FrameEvent> {
        let place = |index| self.kept.partition_point(|&kept| (kept as usize) < index);
        let mut kept = &self.kept[place(part.start)..place(part.end)];
        let mut events = Vec::with_capacity(kept.len() + 2 * self.dropped_calls.len());
        let inside = self.dropped_calls.iter().filter(|(at, _)| part.contains(&(*at as usize)));
        for (at, calls) in inside {
            while let [index, rest @ ..] = kept
                && index < at
            {
                events.push(self.input[*index as usize]);
                kept = rest;
            }
            put(calls, &mut events);
        }
        events.extend(kept.iter().map(|&index| self.input[index as usize]));
        events
    }
}
