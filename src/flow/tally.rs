//! What a walk counted.

use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use super::event::Cause;
use crate::image::{ImageId, Location};

/// Something that the walk went on with, although the trace does not settle it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Doubt {
    /// Which thread ran.
    Thread,
    /// Whether this image ran, or the one that it was mapped over.
    Code(ImageId),
    /// How often this function went round a loop that makes no packets.
    Rounds(Location),
}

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
    pub trace_bytes: u64,
    /// Those that were followed through the code.
    pub decoded_bytes: u64,
    /// Those of guests' code.
    pub guest_bytes: u64,
    /// The others, by why they were not.
    pub undecoded_bytes: FxHashMap<Cause, u64>,
    pub gaps: FxHashMap<Cause, u64>,
    pub doubts: FxHashMap<Doubt, u64>,
    /// It met a value from PTWRITE or its emulation, selected or not.
    pub has_writes: bool,
    /// The first and last times at which something was seen.
    pub times: Option<(u64, u64)>,
}

impl Tally {
    /// Takes back bytes that were counted as decoded.
    pub fn lose_bytes(&mut self, cause: Cause, bytes: usize) {
        self.decoded_bytes -= bytes as u64;
        *self.undecoded_bytes.entry(cause).or_default() += bytes as u64;
    }

    pub(super) fn skip_guest_bytes(&mut self, bytes: usize) {
        self.decoded_bytes -= bytes as u64;
        self.guest_bytes += bytes as u64;
    }

    pub fn cover(&mut self, (first, last): (u64, u64)) {
        self.times = Some(
            self.times.map_or((first, last), |(start, end)| (start.min(first), end.max(last))),
        );
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.executed += other.executed;
        self.trace_bytes += other.trace_bytes;
        self.decoded_bytes += other.decoded_bytes;
        for (cause, bytes) in other.undecoded_bytes {
            *self.undecoded_bytes.entry(cause).or_default() += bytes;
        }
        self.guest_bytes += other.guest_bytes;
        self.has_writes |= other.has_writes;
        for (doubt, count) in other.doubts {
            *self.doubts.entry(doubt).or_default() += count;
        }
        for (cause, count) in other.gaps {
            *self.gaps.entry(cause).or_default() += count;
        }
        if let Some(times) = other.times {
            self.cover(times);
        }
    }
}
