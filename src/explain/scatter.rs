//! A function's durations over time, in memory that does not grow with its calls.

use rustc_hash::FxHashMap;

use super::call::Call;
use crate::calls::bucket_of;

const COLUMNS: u64 = 200;
/// Of the histogram's, which makes four rows for each doubling of the duration.
const BUCKETS_PER_ROW: u16 = 32;

/// Divides a time into columns.
#[derive(Clone, Copy)]
pub struct Grid {
    start: u64,
    width: u64,
}

impl Grid {
    pub fn over(start: u64, end: u64) -> Self {
        Self { start, width: end.saturating_sub(start) / COLUMNS + 1 }
    }
}

/// The calls that begin in one column and are about equally long.
#[derive(Clone, Copy)]
pub struct Dot {
    pub calls: u64,
    pub slowest: Call,
}

#[derive(Clone, Default)]
pub struct Scatter(FxHashMap<(u16, u16), Dot>);

impl Scatter {
    pub fn add(&mut self, grid: Grid, call: Call) {
        let column = (call.start.saturating_sub(grid.start) / grid.width).min(COLUMNS);
        // The histogram's first buckets are a nanosecond each, and not a share of a doubling.
        let row = bucket_of(call.duration.saturating_mul(128)) / BUCKETS_PER_ROW;
        self.add_dot((column as u16, row), Dot { calls: 1, slowest: call });
    }

    fn add_dot(&mut self, cell: (u16, u16), added: Dot) {
        let dot = self.0.entry(cell).or_insert(Dot { calls: 0, ..added });
        dot.calls += added.calls;
        if added.slowest.slowness() < dot.slowest.slowness() {
            dot.slowest = added.slowest;
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(cell, dot)| self.add_dot(cell, dot));
    }

    /// So many calls came before these on their track.
    pub fn renumber(&mut self, earlier: u64) {
        self.0.values_mut().for_each(|dot| dot.slowest.number += earlier);
    }

    /// Slowest first.
    pub fn into_dots(self) -> Vec<Dot> {
        let mut dots = Vec::from_iter(self.0.into_values());
        dots.sort_unstable_by_key(|dot| dot.slowest.slowness());
        dots
    }
}
