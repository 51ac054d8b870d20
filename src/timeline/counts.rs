//! The instructions and cycles in each slice, for `--counts`.

use super::extra::Extra;
use crate::calls::{FrameEvent, PackedEvents, Remark, Run};

/// Instructions, and then nanoseconds in code times the core's ratio, which are cycles but for a
/// constant factor. Whole numbers add up alike wherever the chunks end.
type Counts = [u64; 2];

fn plus(one: Counts, other: Counts) -> Counts {
    [0, 1].map(|index| one[index].wrapping_add(other[index]))
}

fn minus(one: Counts, other: Counts) -> Counts {
    [0, 1].map(|index| one[index].wrapping_sub(other[index]))
}

/// A part of a track. All counts are from its start.
#[derive(Default)]
pub struct CountedPart {
    total: Counts,
    /// At each end of a slice that began earlier.
    at_outer_ends: Vec<Counts>,
    /// At the beginning of each slice that is still open.
    at_open: Vec<Counts>,
}

impl CountedPart {
    /// Appends `later`, and fills in the awaited counts among its events.
    pub fn join<'a>(&mut self, later: Self, events: impl Iterator<Item = &'a mut PackedEvents>) {
        let inside =
            |at_end| minus(plus(self.total, at_end), self.at_open.pop().unwrap_or_default());
        let awaited: Vec<u64> = later.at_outer_ends.into_iter().flat_map(inside).collect();
        for key in events.flat_map(|events| &mut events.keys) {
            if let Some(Extra::AwaitedCount(number)) = Extra::of(*key) {
                *key = Extra::Count(awaited[number as usize]).at(0).key;
            }
        }
        self.at_open.extend(later.at_open.into_iter().map(|at_begin| plus(self.total, at_begin)));
        self.total = plus(self.total, later.total);
    }
}

/// Counts through one run.
pub struct Counter {
    pub part: CountedPart,
    /// For each open slice, drawn or not: whether it stands for code that was followed.
    is_code: Vec<bool>,
    now: u64,
    core_ratio: u8,
}

impl Counter {
    pub fn new(run: &Run) -> Self {
        let stack = run.stack.iter().filter_map(|event| event.begins());
        Self {
            part: CountedPart::default(),
            is_code: stack.map(|(_, category)| category.is_code()).collect(),
            now: run.since,
            core_ratio: run.core_ratio.unwrap_or(0),
        }
    }

    pub fn add_work(&mut self, instructions: u64) {
        self.part.total[0] += instructions;
    }

    /// This undoes the clock's conversion of CYC packets into time.
    fn advance(&mut self, time: u64) {
        if self.is_code.last() == Some(&true) {
            let cycles = time.saturating_sub(self.now).wrapping_mul(self.core_ratio.into());
            self.part.total = plus(self.part.total, [0, cycles]);
        }
        self.now = self.now.max(time);
    }

    pub fn follow_remark(&mut self, time: u64, remark: Remark) {
        if remark.moves_track_on() {
            self.advance(time);
        }
        if let Remark::CoreRatio(ratio) = remark {
            self.core_ratio = ratio;
        }
    }

    /// Takes each of the run's events, before it is drawn.
    pub fn follow(&mut self, event: FrameEvent) {
        self.advance(event.time);
        match event.begins() {
            Some((_, category)) => self.is_code.push(category.is_code()),
            None => drop(self.is_code.pop()),
        }
    }

    /// Takes each event that is drawn, and adds what must come before it to `drawn`.
    pub fn draw(&mut self, event: FrameEvent, drawn: &mut Vec<FrameEvent>) {
        let CountedPart { total, at_outer_ends, at_open } = &mut self.part;
        if event.is_begin() {
            return at_open.push(*total);
        }
        let counts = at_open.pop().map(|at_begin| minus(*total, at_begin).map(Extra::Count));
        let counts = counts.unwrap_or_else(|| {
            let first = 2 * at_outer_ends.len() as u64;
            at_outer_ends.push(*total);
            [first, first + 1].map(Extra::AwaitedCount)
        });
        drawn.extend(counts.map(|count| count.at(event.time)));
    }
}
