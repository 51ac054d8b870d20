//! Finds the calls in one pass, and then goes back to just the slowest and the median.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::call_finder::CallFinder;
use super::call_trees::CallTrees;
use super::divergence::{Divergence, Paths};
use super::ranking::{Call, Quota, Ranking};
use super::time_breakdown::{Breakdown, Comparer, Excess};
use crate::calls::{CallFilter, Histogram, Matcher, Names, Position, Subjects, Track};
use crate::engine::{Decoder, Halt, Stats};
use crate::error::{Error, Result};
use crate::recording::Capture;
use crate::recording::event_names::is_page_fault;

pub struct SlowCall {
    pub call: Call,
    pub breakdown: Breakdown,
    pub excesses: Vec<Excess>,
    pub divergence: Divergence,
}

pub struct Explanation<'r> {
    pub names: Names<'r>,
    /// More than one if the name that was asked for fits several.
    pub functions: BTreeSet<Arc<str>>,
    pub durations: Histogram,
    pub cut_calls: u64,
    pub median: (Call, Breakdown),
    pub slowest: Vec<SlowCall>,
    /// The timer's step in nanoseconds.
    pub resolution: Option<u64>,
    pub stats: Stats,
}

impl Explanation<'_> {
    /// What picks the slowest calls out of another pass of the same decoder, and their times.
    pub fn subjects(&self) -> (Subjects, Vec<RangeInclusive<u64>>) {
        subjects_of(self.slowest.iter().map(|slow| &slow.call))
    }
}

fn id_of(call: &Call) -> (Track, Position) {
    (call.track, call.position)
}

fn subjects_of<'a>(
    calls: impl Iterator<Item = &'a Call> + Clone,
) -> (Subjects, Vec<RangeInclusive<u64>>) {
    (Subjects::Chosen(calls.clone().map(id_of).collect()), calls.map(Call::times).collect())
}

/// Explains the `count` slowest calls of `function`.
pub fn explain<'r>(decoder: &Decoder<'r>, function: &str, count: usize) -> Result<Explanation<'r>> {
    let recording = decoder.recording;
    if recording.capture.is_sampled() {
        return Err(Error::format(
            &recording.capture.path,
            "it is sampled, and samples do not show single calls; use `report`, or record on a CPU with Intel PT",
        ));
    }
    let names = recording.names();
    let finder =
        CallFinder { function: Matcher::new(function, &names), slowest: count, found: 0.into() };
    let (consumed, mut ranking) = (decoder.consume(&finder)?, Ranking::default());
    finder.function.check()?;
    consumed
        .parts
        .into_values()
        .for_each(|found| ranking.merge(found.into_ranking(), Quota::new(count, 0)));
    let median = ranking.median().ok_or_else(|| {
        Error::Selection(format!("no call of {function} was seen from its entry to its return; record with a larger ring, or name a function that it calls"))
    })?;

    let (resolution, mut comparer) = (recording.timer_resolution(), Comparer::default());
    let chosen = ranking.slowest.iter().chain([&median]).map(|call| (id_of(call), *call)).collect();
    let breakdowns = break_down(decoder, chosen, &names, resolution.unwrap_or(0), &mut comparer)?;
    let breakdown = |call: &Call| breakdowns.get(&id_of(call)).cloned().unwrap_or_default();
    let (typical, mut paths) = (breakdown(&median), Paths::new(decoder, median));
    let mut slowest = Vec::new();
    for call in ranking.slowest {
        let (breakdown, least) =
            (breakdown(&call), call.duration.saturating_sub(median.duration) / 10);
        let excesses = comparer.excesses(&breakdown, &typical, least);
        slowest.push(SlowCall {
            call,
            breakdown,
            excesses,
            divergence: paths.divergence_of(&call)?,
        });
    }
    let functions = ranking.functions.iter().map(|&name| names.of(name)).collect();
    drop(finder);
    Ok(Explanation {
        names,
        functions,
        durations: ranking.durations,
        cut_calls: ranking.cut,
        median: (median, typical),
        slowest,
        resolution,
        stats: consumed.stats.updated(decoder),
    })
}

/// `slack` is how far after a page fault's slice its sample may be stamped.
fn break_down(
    decoder: &Decoder,
    calls: BTreeMap<(Track, Position), Call>,
    names: &Names,
    slack: u64,
    comparer: &mut Comparer,
) -> Result<BTreeMap<(Track, Position), Breakdown>> {
    let (faults, (subjects, times)) =
        (page_faults(&decoder.recording.capture), subjects_of(calls.values()));
    let consumer = CallTrees {
        filter: CallFilter::new(&subjects, names),
        calls,
        has_fault_samples: !faults.is_empty(),
    };
    let consumed = decoder.try_consume(&consumer, true, Some(&times), &mut |_| Ok(()));
    let trees = consumed.map_err(Halt::into_error)?.parts.into_values().flatten();
    let break_down = |(id @ (track, _), tree)| {
        let has_fault = |during: RangeInclusive<u64>| {
            faults
                .range((track, *during.start())..=(track, during.end().saturating_add(slack)))
                .next()
                .is_some()
        };
        (id, comparer.break_down(&tree, has_fault))
    };
    Ok(trees.map(break_down).collect())
}

fn page_faults(capture: &Capture) -> BTreeSet<(Track, u64)> {
    let faults =
        capture.history.samples.iter().filter(|sample| is_page_fault(capture.event_name(sample)));
    faults.map(|sample| (Track::Thread(sample.thread), sample.time)).collect()
}
