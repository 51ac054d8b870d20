//! Pairs the beginnings and ends among some consecutive events, and ranks each slice.

use std::ops::Range;

use super::extra::Extra;
use super::loops::MIN_LOOP_CALLS;
use super::rank::{ESSENTIAL, NEVER_DRAWN, Rank, rank_of};
use crate::calls::{Category, FrameEvent};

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
    /// Of the instants, and of the slices that lie wholly within the events, as they end.
    pub ranks: Vec<Rank>,
    /// How many have been left out of those, and the highest of them.
    forgotten: (u64, Rank),
    pub edges: Edges,
}

impl Ranking {
    /// How many ranks are below `min_rank` and would else be drawn, and the highest of those.
    pub fn count_below(&self, min_rank: Rank) -> (u64, Rank) {
        let below = self.ranks.iter().map(|&rank| if rank < min_rank { rank } else { NEVER_DRAWN });
        let count = below.clone().filter(|&rank| rank != NEVER_DRAWN).count() as u64;
        (self.forgotten.0 + count, below.fold(self.forgotten.1, Rank::max))
    }

    /// Keeps only a count of the ranks below `min_rank`.
    pub fn forget_below(&mut self, min_rank: Rank) {
        self.forgotten = self.count_below(min_rank);
        let mut count = 0;
        // Which are kept is hard to predict, so this does not branch on it.
        for index in 0..self.ranks.len() {
            let rank = self.ranks[index];
            self.ranks[count] = rank;
            count += usize::from(rank >= min_rank);
        }
        self.ranks.truncate(count);
    }

    /// For when those slices have been dropped.
    pub fn take_forgotten(&mut self) -> (u64, Rank) {
        std::mem::take(&mut self.forgotten)
    }
}

#[derive(Clone, Copy)]
pub struct RankedEvent {
    /// That of its slice. [`ESSENTIAL`] if that reaches outside the events.
    pub rank: Rank,
    /// The index of its slice's other event, or its own if there is none among the events.
    pub partner: u32,
}

pub struct RankedEvents {
    pub events: Vec<RankedEvent>,
    pub ranking: Ranking,
    /// The insides of the slices that may have enough children for a loop. Most have not.
    pub crowded: Vec<Range<usize>>,
}

#[derive(Clone, Copy, Default)]
struct OpenSlice {
    /// The index after that of its beginning.
    first_inside: usize,
    /// The highest rank within it so far.
    inner: Rank,
    children: u32,
}

struct Ranker<'a> {
    input: &'a [FrameEvent],
    min_duration: u64,
    /// At first it stands for whatever is open around the events.
    top: OpenSlice,
    below: Vec<OpenSlice>,
    result: RankedEvents,
}

/// Slices that are shorter than `min_duration` are [`NEVER_DRAWN`].
pub fn rank(input: &[FrameEvent], min_duration: u64) -> RankedEvents {
    let result = RankedEvents {
        events: vec![RankedEvent { rank: NEVER_DRAWN, partner: 0 }; input.len()],
        ranking: Ranking { ranks: Vec::with_capacity(input.len() / 2), ..Ranking::default() },
        crowded: Vec::new(),
    };
    let (top, below) = Default::default();
    let mut ranker = Ranker { input, min_duration, top, below, result };
    let (mut next, mut has_prefixes) = (0, false);
    loop {
        next = ranker.pass_whole_slices(next);
        let Some(&event) = input.get(next) else { break };
        has_prefixes |= Extra::is_prefix(event.key);
        next = ranker.pass_other(event, next);
    }
    if has_prefixes {
        for index in (1..input.len()).rev().filter(|index| Extra::is_prefix(input[index - 1].key)) {
            ranker.result.events[index - 1].rank = ranker.result.events[index].rank;
        }
    }
    ranker.finish()
}

impl Ranker<'_> {
    /// Gives the index of the first event that is an extra, or ends a slice from before the events.
    #[inline(never)]
    fn pass_whole_slices(&mut self, from: usize) -> usize {
        let Self { input, min_duration, below, result, .. } = self;
        let (input, events) = (*input, &mut result.events[..input.len()]);
        let OpenSlice { mut first_inside, mut inner, mut children } = self.top;
        let mut index = from;
        while let Some(&event) = input.get(index) {
            if event.is_begin() {
                below.push(OpenSlice { first_inside, inner, children });
                inner = if event.is_begin_of(Category::Gap) { ESSENTIAL } else { NEVER_DRAWN };
                (first_inside, children) = (index + 1, 0);
            } else if event.is_end()
                && let Some(parent) = below.pop()
            {
                let (begin, start) = (first_inside - 1, input[first_inside - 1].time);
                let rank = rank_of(start..event.time, inner, *min_duration);
                events[begin] = RankedEvent { rank, partner: index as u32 };
                events[index] = RankedEvent { rank, partner: begin as u32 };
                result.ranking.ranks.push(rank);
                if children >= MIN_LOOP_CALLS {
                    result.crowded.push(first_inside..index);
                }
                (first_inside, inner) = (parent.first_inside, parent.inner.max(rank));
                children = parent.children + 1;
            } else {
                break;
            }
            index += 1;
        }
        self.top = OpenSlice { first_inside, inner, children };
        index
    }

    /// Gives the index of the next event.
    fn pass_other(&mut self, event: FrameEvent, index: usize) -> usize {
        let Self { top, result, .. } = self;
        let mut rank = NEVER_DRAWN;
        if event.is_end() {
            rank = ESSENTIAL;
            result.crowded.push(top.first_inside..index);
            result.ranking.edges.ends.push((event.time, top.inner));
            *top = OpenSlice { first_inside: index + 1, ..OpenSlice::default() };
        } else if Extra::is_instant(event.key) {
            (rank, top.inner) = (ESSENTIAL, ESSENTIAL);
            result.ranking.ranks.push(ESSENTIAL);
        } else if let Some(Extra::Dropped { functions, .. }) = Extra::of(event.key) {
            top.children += MIN_LOOP_CALLS;
            return index + 1 + usize::from(functions);
        }
        result.events[index] = RankedEvent { rank, partner: index as u32 };
        index + 1
    }

    fn finish(self) -> RankedEvents {
        let Self { input, top, below: mut open, mut result, .. } = self;
        open.push(top);
        let mut end = input.len();
        for slice in open[1..].iter().rev() {
            result.crowded.push(slice.first_inside..end);
            end = slice.first_inside - 1;
            result.events[end] = RankedEvent { rank: ESSENTIAL, partner: end as u32 };
            result.ranking.edges.begins.push((input[end], slice.inner));
        }
        result.crowded.push(open[0].first_inside..end);
        result.ranking.edges.begins.reverse();
        result.ranking.edges.between = open[0].inner;
        result
    }
}
