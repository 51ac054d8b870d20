//! Times each outermost call of one function, and keeps the slowest and a typical one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::histogram::Histogram;
use crate::calls::{Category, FrameEvent, Name, Track};
use crate::stack::{Focus, Lens, Part, Seen};

/// The median is picked from at most this many calls, spread evenly over all.
const MAX_CANDIDATES: usize = 1 << 17;

/// From a function's entry until it, or what it jumped to, returns.
#[derive(Clone, Copy)]
pub struct Call {
    pub track: Track,
    /// Its place among the function's calls on its track, from 0.
    pub number: u64,
    pub function: Name,
    pub start: u64,
    pub duration: u64,
    /// How many calls before it have the same start, as they do under a coarse timer.
    pub ties: usize,
    is_cut: bool,
    has_gap: bool,
}

/// Gives each track's marks to a lens of its own.
pub struct Windows<F> {
    pub focus: F,
    lenses: BTreeMap<Track, Lens>,
}

impl<F: Focus> Windows<F> {
    pub fn new(focus: F) -> Self {
        Self { focus, lenses: BTreeMap::new() }
    }

    pub fn add(&mut self, track: Track, part: Part, mut see: impl FnMut(Seen)) {
        if let Part::Marks { marks, .. } = part {
            let lens =
                self.lenses.entry(track).or_insert_with(|| Lens::new(track, false, usize::MAX));
            marks.iter().for_each(|&mark| lens.look(mark, &mut self.focus, &mut see));
        }
    }
}

/// A track's latest call, which a tail call may still extend.
#[derive(Default)]
pub struct Timer {
    call: Option<Call>,
    opening: Option<u64>,
    depth: usize,
}

impl Timer {
    /// Gives the call before, when another begins.
    pub fn see(&mut self, track: Track, seen: Seen) -> Option<Call> {
        let mark: FrameEvent = match seen {
            Seen::FrameEvent(mark) => mark,
            Seen::Opening(number) => {
                self.opening = Some(number);
                return None;
            }
        };
        self.depth = if mark.is_begin() { self.depth + 1 } else { self.depth.saturating_sub(1) };
        if let Some((number, (function, category))) = self.opening.take().zip(mark.begins()) {
            let ties =
                self.call.filter(|last| last.start == mark.time).map_or(0, |last| last.ties + 1);
            let is_cut = category == Category::Inferred;
            return self.call.replace(Call {
                track,
                number,
                function,
                start: mark.time,
                duration: 0,
                ties,
                is_cut,
                has_gap: false,
            });
        }
        let call = self.call.as_mut()?;
        call.duration = mark.time.saturating_sub(call.start);
        call.has_gap |= mark.begins().is_some_and(|(_, category)| category == Category::Gap);
        call.is_cut |= self.depth == 0 && mark.is_cut();
        None
    }

    pub fn finish(self) -> Option<Call> {
        self.call
    }
}

pub struct Ranking {
    /// Of the calls that were seen whole.
    pub durations: Histogram,
    /// Calls that a gap or the trace's edge cuts.
    pub cut: u64,
    /// Slowest first. A call with a gap inside can be among them, if both its ends were seen.
    pub slowest: Vec<Call>,
    wanted: usize,
    whole: u64,
    stride: u64,
    candidates: Vec<Call>,
}

impl Ranking {
    pub fn new(wanted: usize) -> Self {
        Self {
            durations: Histogram::default(),
            cut: 0,
            slowest: Vec::new(),
            wanted,
            whole: 0,
            stride: 1,
            candidates: Vec::new(),
        }
    }

    pub fn add(&mut self, call: Call) {
        let key = |call: &Call| (Reverse(call.duration), call.start, call.track, call.number);
        let rank = self.slowest.partition_point(|slower| key(slower) < key(&call));
        if rank < self.wanted && !call.is_cut {
            self.slowest.insert(rank, call);
            self.slowest.truncate(self.wanted);
        }
        if call.is_cut || call.has_gap {
            self.cut += 1;
            return;
        }
        self.durations.record(call.duration);
        if self.whole.is_multiple_of(self.stride) {
            self.candidates.push(call);
        }
        self.whole += 1;
        if self.candidates.len() == MAX_CANDIDATES {
            self.candidates = self.candidates.iter().copied().step_by(2).collect();
            self.stride *= 2;
        }
    }

    pub fn median(&mut self) -> Option<Call> {
        self.candidates.sort_by_key(|call| (call.duration, call.start, call.track, call.number));
        self.candidates.get(self.candidates.len().checked_sub(1)? / 2).copied()
    }
}
