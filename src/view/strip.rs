//! What a thread did over time, in bins that widen as the recording turns out to be longer.

use serde::{Deserialize, Serialize};

use crate::calls::{Category, FrameEvent, Label, Subject};
use crate::flow::Cause;

/// The whole recording takes between half as many and this many.
const MAX_BINS: u64 = 2048;

/// The binary logarithm of a bin's width. Bins are aligned to it, so narrow ones merge exactly.
pub fn shift_for(duration: u64) -> u32 {
    (duration / MAX_BINS).checked_ilog2().map_or(0, |bits| bits + 1)
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    OffCpu,
    Gap,
    NotRecorded,
    /// Outside the selection.
    Absent,
}

impl State {
    fn after(event: FrameEvent) -> Self {
        match event.begins().map(|(name, _)| name.subject()) {
            Some(Subject::Label(Label::Blocked | Label::Preempted)) => Self::OffCpu,
            Some(Subject::Label(Label::Gap(Cause::NotRecorded))) => Self::NotRecorded,
            Some(Subject::Label(Label::Gap(_))) => Self::Gap,
            None if event.is_cut() => Self::Absent,
            _ => Self::Running,
        }
    }
}

/// A bin in which something happened.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bin {
    /// Its time, shifted.
    pub number: u64,
    /// Of its first event. A snapshot can be far shorter than a bin.
    pub start: u64,
    pub slices: u64,
    pub has_gap: bool,
    /// At its end, and so until the next.
    pub state: State,
}

#[derive(Default)]
pub struct Strip {
    shift: u32,
    pub bins: Vec<Bin>,
}

impl Strip {
    pub fn of(mut events: &[FrameEvent], shift: u32) -> Self {
        let mut bins = Vec::new();
        while let Some(first) = events.first() {
            let number = first.time >> shift;
            let within;
            (within, events) = events
                .split_at(events.partition_point(|event| event.time >> shift <= number).max(1));
            let count =
                |is_wanted: fn(&&FrameEvent) -> bool| within.iter().filter(is_wanted).count();
            let has_gap = count(|event| event.is_begin_of(Category::Gap)) > 0
                && within.iter().any(|&event| State::after(event) == State::Gap);
            let slices = count(|event| event.is_begin()) as u64;
            bins.push(Bin {
                number,
                start: first.time,
                slices,
                has_gap,
                state: State::after(within[within.len() - 1]),
            });
        }
        Self { shift, bins }
    }

    /// Appends what follows on the same track.
    pub fn append(&mut self, later: Self) {
        self.widen(later.shift);
        let wider = self.shift - later.shift;
        later
            .bins
            .into_iter()
            .for_each(|bin| self.push(Bin { number: bin.number >> wider, ..bin }));
    }

    pub fn widen(&mut self, shift: u32) {
        if shift > self.shift {
            let narrow = std::mem::replace(self, Self { shift, bins: Vec::new() });
            self.append(narrow);
        }
    }

    /// One strip for many, whose bins are all as wide as `shift` says. It shows slices and gaps, and no states.
    pub fn sum(strips: impl Iterator<Item = Self>, shift: u32) -> Self {
        let mut bins = Vec::from_iter(strips.flat_map(|strip| strip.bins));
        bins.sort_unstable_by_key(|bin| bin.number);
        let mut sum = Self { shift, bins: Vec::new() };
        bins.into_iter().for_each(|bin| sum.push(Bin { state: State::Absent, ..bin }));
        sum
    }

    pub fn slices(&self) -> u64 {
        self.bins.iter().map(|bin| bin.slices).sum()
    }

    fn push(&mut self, bin: Bin) {
        match self.bins.last_mut().filter(|last| last.number >= bin.number) {
            Some(last) => {
                last.start = last.start.min(bin.start);
                last.slices += bin.slices;
                last.has_gap |= bin.has_gap;
                last.state = bin.state;
            }
            None => self.bins.push(bin),
        }
    }
}
