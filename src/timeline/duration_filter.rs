//! Drops the short slices of some consecutive events, and sums up the calls that it dropped.
//!
//! Its output is valid input, so it can be applied again with a higher threshold, or to
//! neighbouring outputs together. The result is as if that had been done at once. Slices that
//! begin or end outside the events are left in.

use super::extra::Extra;
use super::rank::{ESSENTIAL, Rank, rank_of};
use crate::calls::{Category, FrameEvent, Name};

pub const MAX_LOOP_FUNCTIONS: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Threshold {
    pub min_duration: u64,
    pub min_rank: Rank,
    /// So many slices of exactly `min_rank` are dropped too, those that end first.
    pub ties_to_drop: u64,
    /// Whether the dropped calls are summed up, for loops.
    pub folds_loops: bool,
}

/// The calls that were dropped between two kept slices, or the edges of their caller.
#[derive(Clone, Copy)]
pub struct DroppedCalls {
    pub start: u64,
    pub end: u64,
    pub calls: u64,
    functions: [Name; MAX_LOOP_FUNCTIONS],
    /// More than there is room for means that it is no loop.
    distinct: usize,
}

impl DroppedCalls {
    const NONE: Self = Self {
        start: 0,
        end: 0,
        calls: 0,
        functions: [Name::NONE; MAX_LOOP_FUNCTIONS],
        distinct: 0,
    };

    /// Reads them back from an [`Extra::Dropped`] and the beginnings after it.
    pub fn read(start: u64, calls: u64, beginnings: &[FrameEvent]) -> Self {
        let mut dropped = Self::NONE;
        dropped.extend(start, calls, beginnings);
        dropped
    }

    /// Empty if there were too many.
    pub fn functions(&self) -> &[Name] {
        self.functions.get(..self.distinct).unwrap_or_default()
    }

    fn extend(&mut self, start: u64, calls: u64, beginnings: &[FrameEvent]) {
        self.add_calls(start, beginnings.first().map_or(start, |first| first.time), calls);
        beginnings
            .iter()
            .filter_map(|event| event.begins())
            .for_each(|(name, _)| self.add_function(name));
        if beginnings.is_empty() {
            self.distinct = MAX_LOOP_FUNCTIONS + 1;
        }
    }

    #[inline(always)]
    fn add_calls(&mut self, start: u64, end: u64, calls: u64) {
        self.start = if self.calls == 0 { start } else { self.start };
        (self.end, self.calls) = (end, self.calls + calls);
    }

    #[inline(always)]
    fn add_function(&mut self, name: Name) {
        // Without short cuts, since which function comes next is hard to predict.
        let is_known =
            self.functions.iter().fold(false, |is_known, &known| is_known | (known == name));
        let slot = &mut self.functions[self.distinct.min(MAX_LOOP_FUNCTIONS - 1)];
        *slot = if is_known { *slot } else { name };
        self.distinct += usize::from(!is_known);
    }

    fn flush(&mut self, output: &mut Vec<FrameEvent>) {
        if self.calls == 0 {
            return;
        }
        // What is no loop needs no count, and a constant key packs better.
        let functions = self.functions();
        let calls = if functions.is_empty() { 1 } else { self.calls };
        output.push(Extra::Dropped { calls, functions: functions.len() as u8 }.at(self.start));
        output.extend(
            functions.iter().map(|&name| FrameEvent::begin(self.end, name, Category::Call)),
        );
        *self = Self::NONE;
    }
}

#[derive(Clone, Copy)]
struct OpenSlice {
    begin: FrameEvent,
    /// The highest rank within it so far.
    inner: Rank,
    /// Since its last kept slice.
    dropped: DroppedCalls,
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
pub struct Filtered {
    pub events: Vec<FrameEvent>,
    /// Of the kept instants, and of the kept slices that lie wholly within the events.
    pub ranks: Vec<Rank>,
    pub edges: Edges,
    /// The numbers of events up to the first and the last of those that `ranks` is about.
    pub kept_ends: Option<(usize, usize)>,
    /// The slices that only their rank dropped, and the longest of them.
    pub dropped: u64,
    pub longest_dropped: u64,
}

pub struct DurationFilter {
    pub threshold: Threshold,
    /// The first stands for whatever is open around the events.
    open: Vec<OpenSlice>,
    /// So many of those are in the output. The others may yet be dropped.
    shown: usize,
    output: Filtered,
}

impl DurationFilter {
    pub fn new(threshold: Threshold) -> Self {
        let outside =
            OpenSlice { begin: FrameEvent::end(0), inner: 0, dropped: DroppedCalls::NONE };
        Self { threshold, open: vec![outside], shown: 1, output: Filtered::default() }
    }

    pub fn add(&mut self, events: &[FrameEvent]) {
        // The extras that belong to the next end or instant start here.
        let (mut next, mut prefix) = (0, 0);
        while let Some(&event) = events.get(next) {
            next += 1;
            if event.is_begin() {
                self.open.push(OpenSlice { begin: event, inner: 0, dropped: DroppedCalls::NONE });
            } else if event.is_end() {
                self.end(event.time, &events[prefix..next]);
            } else {
                match Extra::of(event.key) {
                    Some(Extra::Dropped { calls, functions }) => {
                        let beginnings = &events[next..][..functions.into()];
                        self.top().dropped.extend(event.time, calls, beginnings);
                        next += beginnings.len();
                    }
                    Some(extra) if extra.is_instant() => {
                        self.show_open();
                        self.keep(ESSENTIAL, &events[prefix..next]);
                    }
                    _ => continue,
                }
            }
            prefix = next;
        }
    }

    #[inline(always)]
    fn top(&mut self) -> &mut OpenSlice {
        let last = self.open.len() - 1;
        &mut self.open[last]
    }

    /// `events` is the end, with the extras before it.
    #[inline(always)]
    fn end(&mut self, time: u64, events: &[FrameEvent]) {
        if self.open.len() == 1 {
            return self.end_outside(time, events);
        }
        let OpenSlice { begin, inner, .. } = *self.top();
        let (rank, duration) = (rank_of(begin, time, inner), time.saturating_sub(begin.time));
        let Threshold { min_duration, min_rank, ties_to_drop, folds_loops } = &mut self.threshold;
        let is_long_enough = duration >= *min_duration || rank == ESSENTIAL;
        let is_dropped_tie = *ties_to_drop > 0 && rank == *min_rank && is_long_enough;
        if is_long_enough && rank >= *min_rank && !is_dropped_tie {
            self.show_open();
            self.open.pop();
            self.shown -= 1;
            return self.keep(rank, events);
        }
        *ties_to_drop -= u64::from(is_dropped_tie);
        let folds_loops = *folds_loops;
        self.open.truncate(self.open.len() - 1);
        if is_long_enough {
            self.output.dropped += 1;
            self.output.longest_dropped = self.output.longest_dropped.max(duration);
            self.top().inner = self.top().inner.max(rank);
        }
        if let Some((name, Category::Call | Category::Tail)) =
            begin.begins().filter(|_| folds_loops)
        {
            let dropped = &mut self.top().dropped;
            dropped.add_calls(begin.time, time, 1);
            dropped.add_function(name);
        }
    }

    #[cold]
    fn end_outside(&mut self, time: u64, events: &[FrameEvent]) {
        self.show_open();
        self.output.events.extend_from_slice(events);
        self.output.edges.ends.push((time, std::mem::take(&mut self.open[0].inner)));
    }

    #[inline(always)]
    fn keep(&mut self, rank: Rank, events: &[FrameEvent]) {
        self.top().inner = self.top().inner.max(rank);
        let output = &mut self.output;
        events.iter().for_each(|&event| output.events.push(event));
        output.ranks.push(rank);
        let end = output.events.len();
        output.kept_ends.get_or_insert((end, end)).1 = end;
    }

    /// Brings the output up to date, since all that is open now is kept.
    #[inline(always)]
    fn show_open(&mut self) {
        self.open[self.shown - 1].dropped.flush(&mut self.output.events);
        for slice in &mut self.open[self.shown..] {
            self.output.events.push(slice.begin);
            slice.dropped.flush(&mut self.output.events);
        }
        self.shown = self.open.len();
    }

    pub fn finish(mut self) -> Filtered {
        self.show_open();
        self.output.edges.between = self.open[0].inner;
        self.output.edges.begins =
            self.open[1..].iter().map(|slice| (slice.begin, slice.inner)).collect();
        self.output
    }
}
