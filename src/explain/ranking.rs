//! Keeps the durations of a function's calls, the slowest of them and a typical one.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use crate::calls::{Histogram, Name, Position, Track, bucket_of};

/// Up to this many calls, the median is exact. Beyond, it is the longest call in its bucket.
const MAX_LISTED: u64 = 1 << 17;

/// How many calls a ranking keeps.
#[derive(Clone, Copy)]
pub struct Quota {
    slowest: usize,
    listed: u64,
}

impl Quota {
    /// Once the calls `found` on all tracks are far too many for an exact median, each track
    /// keeps only a short list. It may still be needed, if most of them turn out to be recursive.
    pub fn new(slowest: usize, found: u64) -> Self {
        Self { slowest, listed: if found <= 4 * MAX_LISTED { MAX_LISTED } else { 256 } }
    }
}

/// From a function's entry until it, or what it jumped to, returns.
#[derive(Clone, Copy)]
pub struct Call {
    pub track: Track,
    /// Of its beginning.
    pub position: Position,
    /// Its place among the function's calls on its track, from 0.
    pub number: u64,
    pub function: Name,
    pub start: u64,
    pub duration: u64,
    /// How many calls before it have the same start, as they do under a coarse timer.
    pub ties: usize,
    /// Its entry or its return was not seen.
    pub is_cut: bool,
    pub has_gap: bool,
}

impl Call {
    pub fn times(&self) -> RangeInclusive<u64> {
        self.start..=self.start + self.duration
    }

    /// Lowest for the slowest.
    fn slowness(&self) -> impl Ord + use<> {
        (Reverse(self.duration), self.start, self.track, self.number)
    }
}

#[derive(Default)]
pub struct Ranking {
    /// Of the calls that were seen whole.
    pub durations: Histogram,
    /// Calls that a gap or the trace's edge cuts.
    pub cut: u64,
    /// Slowest first. A call with a gap inside can be among them, if both its ends were seen.
    pub slowest: Vec<Call>,
    /// More than one if the name that was asked for fits several.
    pub functions: Vec<Name>,
    pub whole: u64,
    /// The whole calls, unless they are too many.
    listed: Vec<Call>,
    longest_by_bucket: FxHashMap<u16, Call>,
    /// The latest start, and how many calls have it.
    latest: (u64, usize),
}

impl Ranking {
    /// Numbers a call, which comes after all so far on one track.
    pub fn add(&mut self, call: Call, quota: Quota) {
        let ties = if self.latest.0 == call.start { self.latest.1 } else { 0 };
        let call = Call { number: self.whole + self.cut, ties, ..call };
        self.latest = (call.start, ties + 1);
        self.add_function(call.function);
        if !call.is_cut {
            self.consider_slowest(call, quota);
        }
        if call.is_cut || call.has_gap {
            self.cut += 1;
            return;
        }
        self.durations.record(call.duration);
        self.whole += 1;
        self.consider_typical(call);
        self.list(&[call], quota);
    }

    fn add_function(&mut self, function: Name) {
        if !self.functions.contains(&function) {
            self.functions.push(function);
        }
    }

    fn consider_slowest(&mut self, call: Call, quota: Quota) {
        if self.slowest.get(quota.slowest - 1).is_none_or(|last| call.slowness() < last.slowness())
        {
            let rank = self.slowest.partition_point(|slower| slower.slowness() < call.slowness());
            self.slowest.insert(rank, call);
            self.slowest.truncate(quota.slowest);
        }
    }

    fn consider_typical(&mut self, call: Call) {
        let longest = self.longest_by_bucket.entry(bucket_of(call.duration)).or_insert(call);
        if call.slowness() < longest.slowness() {
            *longest = call;
        }
    }

    fn list(&mut self, calls: &[Call], quota: Quota) {
        if self.whole <= quota.listed {
            self.listed.extend(calls);
        } else {
            self.listed = Vec::new();
        }
    }

    /// Adds the calls that come next on the same track.
    pub fn append(&mut self, mut later: Self, quota: Quota) {
        let (calls, (start, ties)) = (self.whole + self.cut, self.latest);
        let kept = later.slowest.iter_mut().chain(&mut later.listed);
        for call in kept.chain(later.longest_by_bucket.values_mut()) {
            call.number += calls;
            call.ties += if call.start == start { ties } else { 0 };
        }
        if later.whole + later.cut > 0 {
            self.latest =
                (later.latest.0, later.latest.1 + if later.latest.0 == start { ties } else { 0 });
        }
        self.merge(later, quota);
    }

    /// Adds calls that are already numbered.
    pub fn merge(&mut self, other: Self, quota: Quota) {
        self.durations.merge(&other.durations);
        (self.whole, self.cut) = (self.whole + other.whole, self.cut + other.cut);
        other.functions.into_iter().for_each(|function| self.add_function(function));
        other.slowest.into_iter().for_each(|call| self.consider_slowest(call, quota));
        other.longest_by_bucket.into_values().for_each(|call| self.consider_typical(call));
        self.list(&other.listed, quota);
    }

    pub fn median(&mut self) -> Option<Call> {
        if self.listed.len() as u64 != self.whole {
            return self.longest_by_bucket.get(&bucket_of(self.durations.percentile(50)?)).copied();
        }
        self.listed.sort_by_key(|call| (call.duration, call.start, call.track, call.number));
        self.listed.get(self.listed.len().checked_sub(1)? / 2).copied()
    }
}
