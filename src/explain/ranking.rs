//! Keeps the durations of a function's calls, the slowest of them and a typical one.

use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

use super::call::Call;
use super::scatter::{Grid, Scatter};
use crate::calls::{Histogram, Name, bucket_of};

/// Up to this many calls, the median is exact. Beyond, it is the longest call in its bucket.
const MAX_LISTED: u64 = 1 << 17;

/// How many ordinary calls a slow one's branches are compared with.
const MAX_CONTROLS: usize = 200;

/// Which calls the rankings of one pass keep.
pub struct Keeper<'a> {
    /// How many of the slowest.
    most: usize,
    /// Only those of at least this duration.
    least: u64,
    /// Only those that it picks.
    is_picked: Option<&'a (dyn Fn(&Call) -> bool + Sync)>,
    /// The whole calls that have been joined so far on all tracks, recursive ones included.
    found: AtomicU64,
    /// Set if the calls are to be plotted over time.
    pub grid: Option<Grid>,
}

impl<'a> Keeper<'a> {
    pub fn new(
        most: usize,
        least: u64,
        is_picked: Option<&'a (dyn Fn(&Call) -> bool + Sync)>,
    ) -> Self {
        Self { most, least, is_picked, found: AtomicU64::new(0), grid: None }
    }

    /// Counts the calls that are being joined. Once they are far too many for an exact median, each
    /// track keeps only a short list. It may still be needed, if most turn out to be recursive.
    pub fn quota(&self, joined: u64) -> Quota<'_> {
        let found = self.found.fetch_add(joined, Ordering::Relaxed);
        Quota { keeper: self, listed: if found <= 4 * MAX_LISTED { MAX_LISTED } else { 256 } }
    }

    /// For a ranking that gets the calls of all tracks.
    pub fn whole_quota(&self) -> Quota<'_> {
        Quota { keeper: self, listed: MAX_LISTED }
    }

    /// Makes one ranking of all the tracks'.
    pub fn merge(&self, tracks: impl Iterator<Item = Ranking>) -> Ranking {
        let mut all = Ranking::default();
        tracks.for_each(|track| all.merge(track, self.whole_quota()));
        let ParkedCounts { first_pieces, last_pieces, whole, .. } = all.parked;
        all.cut = all.cut.saturating_sub(last_pieces) + first_pieces.saturating_sub(whole);
        all.slowest.sort_unstable_by_key(Call::slowness);
        all.slowest.truncate(self.most);
        all
    }
}

#[derive(Clone, Copy)]
pub struct Quota<'a> {
    keeper: &'a Keeper<'a>,
    listed: u64,
}

/// A call whose fiber is parked is first found in pieces, and then again as a whole.
#[derive(Clone, Copy, Default)]
pub struct ParkedCounts {
    first_pieces: u64,
    /// Of the whole calls. Their last pieces count as cut.
    last_pieces: u64,
    pub whole: u64,
    pub guessed: u64,
}

#[derive(Default)]
pub struct Ranking {
    /// Of the calls that were seen whole.
    pub durations: Histogram,
    /// Calls that a gap or the trace's edge cuts.
    pub cut: u64,
    pub parked: ParkedCounts,
    /// Slowest first, once all is merged. A call with a gap inside can be among them, if both its
    /// ends were seen.
    pub slowest: Vec<Call>,
    /// More than one if the name that was asked for fits several.
    pub functions: Vec<Name>,
    pub whole: u64,
    /// Empty without a grid.
    pub scatter: Scatter,
    /// No shorter call can be among the slowest any more.
    least: u64,
    /// The whole calls, or the last of them if they are too many.
    listed: Vec<Call>,
    longest_by_bucket: FxHashMap<u16, Call>,
}

impl Ranking {
    /// Numbers a call, which comes after all so far on one track.
    pub fn add(&mut self, call: Call, quota: Quota) {
        let call = Call { number: self.whole + self.cut, ..call };
        self.add_function(call.function);
        if !call.is_cut && quota.keeper.is_picked.is_none_or(|is_picked| is_picked(&call)) {
            self.consider_slowest(call, quota.keeper);
        }
        if let Some(grid) = quota.keeper.grid.filter(|_| !call.is_cut) {
            self.scatter.add(grid, call);
        }
        if call.is_cut || call.has_gap {
            self.cut += 1;
            return;
        }
        self.durations.record(call.duration);
        self.whole += 1;
        if let Some(last) = call.last_stint {
            self.parked.whole += 1;
            self.parked.guessed += u64::from(last.is_guess);
            self.parked.last_pieces += u64::from(call.end() > last.start);
        }
        self.consider_typical(call);
        self.list(&[call], quota);
    }

    /// Counts a call that has been parked, unless this is a later piece of it.
    pub fn add_first_piece(&mut self, call: &Call) {
        self.add_function(call.function);
        self.parked.first_pieces += u64::from(!call.is_cut);
    }

    fn add_function(&mut self, function: Name) {
        if !self.functions.contains(&function) {
            self.functions.push(function);
        }
    }

    fn consider_slowest(&mut self, call: Call, keeper: &Keeper) {
        if call.duration < self.least.max(keeper.least) {
            return;
        }
        self.slowest.push(call);
        if self.slowest.len() >= 2 * keeper.most {
            let (_, last, _) =
                self.slowest.select_nth_unstable_by_key(keeper.most - 1, Call::slowness);
            self.least = last.duration;
            self.slowest.truncate(keeper.most);
        }
    }

    fn consider_typical(&mut self, call: Call) {
        let longest = self.longest_by_bucket.entry(bucket_of(call.duration)).or_insert(call);
        if call.slowness() < longest.slowness() {
            *longest = call;
        }
    }

    fn list(&mut self, calls: &[Call], quota: Quota) {
        self.listed.extend(calls);
        if self.whole > quota.listed && self.listed.len() > 2 * MAX_CONTROLS {
            self.listed.drain(..self.listed.len() - MAX_CONTROLS);
        }
    }

    /// Some whole calls that took no longer than `limit`, the nearest to a slow one first.
    pub fn controls(&self, slow: &Call, limit: u64) -> Vec<Call> {
        let is_complete = self.listed.len() as u64 == self.whole;
        let first = if is_complete { 0 } else { self.listed.len().saturating_sub(MAX_CONTROLS) };
        let mut calls = Vec::from_iter(
            self.listed[first..]
                .iter()
                .filter(|call| call.duration <= limit && call.last_stint.is_none()),
        );
        let distance = |call: &&Call| (call.start.abs_diff(slow.start), call.track, call.number);
        if calls.len() > MAX_CONTROLS {
            calls.select_nth_unstable_by_key(MAX_CONTROLS, distance);
            calls.truncate(MAX_CONTROLS);
        }
        calls.sort_unstable_by_key(distance);
        calls.into_iter().copied().collect()
    }

    /// Adds the calls that come next on the same track.
    pub fn append(&mut self, mut later: Self, quota: Quota) {
        let calls = self.whole + self.cut;
        let kept = later.slowest.iter_mut().chain(&mut later.listed);
        kept.chain(later.longest_by_bucket.values_mut()).for_each(|call| call.number += calls);
        later.scatter.renumber(calls);
        self.merge(later, quota);
    }

    /// Adds calls that are already numbered.
    fn merge(&mut self, other: Self, quota: Quota) {
        self.durations.merge(&other.durations);
        self.scatter.merge(other.scatter);
        (self.whole, self.cut) = (self.whole + other.whole, self.cut + other.cut);
        self.parked.first_pieces += other.parked.first_pieces;
        self.parked.last_pieces += other.parked.last_pieces;
        self.parked.whole += other.parked.whole;
        self.parked.guessed += other.parked.guessed;
        other.functions.into_iter().for_each(|function| self.add_function(function));
        other.slowest.into_iter().for_each(|call| self.consider_slowest(call, quota.keeper));
        other.longest_by_bucket.into_values().for_each(|call| self.consider_typical(call));
        self.list(&other.listed, quota);
    }

    /// Of the whole calls that took no longer than `limit`.
    pub fn median(&mut self, limit: u64) -> Option<Call> {
        if self.listed.len() as u64 == self.whole {
            let count = self.listed.iter().filter(|call| call.duration <= limit).count();
            let order = |call: &Call| (call.duration, call.start, call.track, call.number);
            return Some(
                *self.listed.select_nth_unstable_by_key(count.checked_sub(1)? / 2, order).1,
            );
        }
        let mut buckets = self.durations.buckets();
        buckets.retain(|bucket| bucket.longest <= limit);
        let (count, mut seen) = (buckets.iter().map(|bucket| bucket.count).sum::<u64>(), 0);
        let middle = buckets.into_iter().find(|bucket| {
            seen += bucket.count;
            2 * seen >= count
        })?;
        self.longest_by_bucket.get(&bucket_of(middle.longest)).copied()
    }
}
