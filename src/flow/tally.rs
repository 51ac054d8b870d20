//! What a walk counted.

use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use super::event::Cause;

#[derive(Clone, Copy, Default)]
pub struct Executed {
    pub instructions: u64,
    /// Near calls and returns, plumbing included.
    pub calls: u64,
    pub returns: u64,
}

impl AddAssign for Executed {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.calls += other.calls;
        self.returns += other.returns;
    }
}

#[derive(Default)]
pub struct Tally {
    pub executed: Executed,
    /// Bytes of trace that were followed through the code.
    pub decoded_bytes: u64,
    pub gaps: FxHashMap<Cause, u64>,
    /// The first and last times at which something was seen.
    pub times: Option<(u64, u64)>,
}

impl Tally {
    pub fn cover(&mut self, (first, last): (u64, u64)) {
        self.times = Some(
            self.times.map_or((first, last), |(start, end)| (start.min(first), end.max(last))),
        );
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.executed += other.executed;
        self.decoded_bytes += other.decoded_bytes;
        for (cause, count) in other.gaps {
            *self.gaps.entry(cause).or_default() += count;
        }
        if let Some(times) = other.times {
            self.cover(times);
        }
    }
}
