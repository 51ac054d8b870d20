//! The first pass: times all the calls, and chooses the slow ones and the one to compare them with.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::call::Call;
use super::call_finder::{CallFinder, FoundCalls};
use super::cause::NOISE_NS;
use super::fired::Fired;
use super::model::Slowness;
use super::ranking::{Keeper, ParkedCounts, Ranking};
use super::requests::requests_named;
use super::scatter::{Grid, Scatter};
use super::span_finder::{FoundSpans, SpanFinder};
use crate::calls::{Histogram, Matcher, Name, Names};
use crate::engine::{Decoder, Stats};
use crate::error::{Error, Result};
use crate::requests;
use crate::units::split_names;

/// Each slow call is decoded again, so no more than these are, unless the user says which are slow.
const MAX_UNUSUAL: usize = 1000;
const MAX_CHOSEN: usize = 100_000;

#[derive(Clone)]
pub enum Subject {
    Function(String),
    /// From each entry of one function to the next entry of another.
    Span(String, String),
}

impl Subject {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        match split_names(text)[..] {
            [function] if !function.is_empty() => Ok(Self::Function(function.into())),
            [start, stop] if !start.is_empty() && !stop.is_empty() => {
                Ok(Self::Span(start.into(), stop.into()))
            }
            _ => Err("name one function, or the two ends of a span as START,STOP"),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Function(function) => function.clone(),
            Self::Span(start, stop) => format!("{start} → {stop}"),
        }
    }
}

pub struct Request {
    pub subject: Subject,
    /// How many calls to explain one by one.
    pub top: usize,
    pub slower_than: Option<u64>,
    /// Then just these are the slow calls.
    pub fired: Option<Fired>,
}

impl Request {
    pub fn of_fired(fired: Fired, top: usize, slower_than: Option<u64>) -> Self {
        let subject = match &fired.names[..] {
            [start, stop] => Subject::Span(start.clone(), stop.clone()),
            names => Subject::Function(names.concat()),
        };
        Self { subject, top, slower_than, fired: Some(fired) }
    }
}

#[derive(Clone)]
pub struct Choice {
    pub subjects: BTreeSet<Arc<str>>,
    pub durations: Histogram,
    pub cut_calls: u64,
    pub parked: ParkedCounts,
    pub typical: Option<Call>,
    pub is_typical_of_the_rest: bool,
    /// Some calls that are not slow, the nearest to the slowest first.
    pub controls: Vec<Call>,
    pub slowness: Slowness,
    /// Slowest first: the slow calls, and after them any others that are among the top.
    pub calls: Vec<Call>,
    /// How many of `calls` are slow.
    pub slow_among_them: usize,
    /// How many are slow in all.
    pub slow_calls: u64,
    /// If the calls are tasks or marked requests, all of those.
    pub requests: Arc<[requests::Request]>,
    /// Empty without a grid.
    pub scatter: Scatter,
    pub stats: Stats,
}

/// The error is that of a name that matched nothing.
fn rank(
    decoder: &Decoder,
    names: &Names,
    subject: &Subject,
    keeper: &Keeper,
) -> Result<(Ranking, Stats, Result<()>)> {
    Ok(match subject {
        Subject::Function(function) => {
            let finder = CallFinder { function: Matcher::new(function, names), keeper };
            let consumed = decoder.consume(&finder)?;
            let tracks = consumed.parts.into_values().flat_map(FoundCalls::into_rankings);
            (keeper.merge(tracks), consumed.stats, finder.function.check())
        }
        Subject::Span(start, stop) => {
            let [start, stop] = [start, stop].map(|function| Matcher::new(function, names));
            let finder = SpanFinder { start, stop, keeper };
            let consumed = decoder.consume(&finder)?;
            let tracks = consumed.parts.into_values().map(FoundSpans::into_ranking);
            (keeper.merge(tracks), consumed.stats, finder.start.check().and(finder.stop.check()))
        }
    })
}

fn rank_requests(requests: &[requests::Request], keeper: &Keeper) -> Result<Ranking> {
    if let [first, ..] = requests
        && requests.iter().all(|request| request.is_cut)
    {
        return Err(Error::Selection(format!(
            "no {} {} was seen from its beginning to its end; select more time, or record with --full or a larger ring, and see `report --requests`",
            first.noun(),
            first.name
        )));
    }
    let mut ranking = Ranking::default();
    for (index, request) in requests.iter().enumerate() {
        ranking.add(Call::of_request(index, request), keeper.whole_quota());
    }
    Ok(keeper.merge([ranking].into_iter()))
}

/// A call is unusual if it takes over twice the median, and the clock cannot be why.
pub fn unusual_above(median: u64, resolution: Option<u64>) -> u64 {
    median.saturating_add(median.max(resolution.unwrap_or(0).saturating_mul(2)).max(NOISE_NS))
}

pub fn choose(
    decoder: &Decoder,
    names: &Names,
    request @ Request { subject, top, slower_than, .. }: &Request,
    resolution: Option<u64>,
    grid: Option<Grid>,
) -> Result<Choice> {
    if let Some(fired) = &request.fired {
        return choose_fired(decoder, names, request, fired, grid);
    }
    let most = if slower_than.is_some() { MAX_CHOSEN } else { MAX_UNUSUAL }.max(*top);
    let mut keeper = Keeper::new(most, slower_than.map_or(0, |time| time.saturating_add(1)), None);
    keeper.grid = grid;
    let (mut ranking, mut stats, found) = rank(decoder, names, subject, &keeper)?;
    let requests = match subject {
        Subject::Function(name) => requests_named(decoder, names, (name, found), &mut stats)?,
        Subject::Span(..) => found.map(|()| Vec::new())?,
    };
    if !requests.is_empty() {
        ranking = rank_requests(&requests, &keeper)?;
    }
    let median = ranking.median(u64::MAX);
    if median.is_none() && ranking.slowest.is_empty() {
        return Err(Error::Selection(match subject {
            Subject::Function(function) => format!(
                "no call of {function} was seen from its entry to its return; record with a larger ring, or name a function that it calls"
            ),
            Subject::Span(start, stop) => format!(
                "no thread was seen to enter {start} and then {stop}; check their order, or record with a larger ring"
            ),
        }));
    }
    let unusual = median.map_or(0, |median| unusual_above(median.duration, resolution));
    let threshold = slower_than.unwrap_or(unusual);
    let is_typical_of_the_rest = median.is_some_and(|median| median.duration > threshold);
    let typical = if is_typical_of_the_rest { ranking.median(threshold) } else { median };

    let mut calls = std::mem::take(&mut ranking.slowest);
    let slow_among_them = calls.partition_point(|call| call.duration > threshold);
    calls.truncate(slow_among_them.max(*top));
    let controls = calls.first().map_or(Vec::new(), |slow| ranking.controls(slow, threshold));
    let buckets = ranking.durations.buckets().into_iter();
    let counted: u64 =
        buckets.filter(|bucket| bucket.longest > threshold).map(|bucket| bucket.count).sum();
    let kept = slow_among_them as u64;
    Ok(Choice {
        subjects: subjects(subject, &ranking, names),
        durations: ranking.durations,
        cut_calls: ranking.cut,
        parked: ranking.parked,
        typical,
        is_typical_of_the_rest,
        controls,
        slowness: slower_than.map_or(Slowness::Unusual(unusual), Slowness::Chosen),
        calls,
        slow_among_them,
        slow_calls: if slow_among_them < most { kept } else { counted.max(kept) },
        requests: requests.into(),
        scatter: ranking.scatter,
        stats,
    })
}

/// The trace may lack a span's start, or have no call at its ends, and that is no error here.
fn choose_fired(
    decoder: &Decoder,
    names: &Names,
    request: &Request,
    fired: &Fired,
    grid: Option<Grid>,
) -> Result<Choice> {
    let has_fired = |call: &Call| fired.within(call).next().is_some();
    let mut keeper = Keeper::new(MAX_CHOSEN, 0, Some(&has_fired));
    keeper.grid = grid;
    let (mut ranking, stats, _) = rank(decoder, names, &request.subject, &keeper)?;
    let mut calls = std::mem::take(&mut ranking.slowest);
    fired.complete(&mut calls);
    calls.retain(|call| request.slower_than.is_none_or(|time| call.duration > time));
    let limit = calls.last().map_or(u64::MAX, |quickest| quickest.duration.saturating_sub(1));
    let median = ranking.median(u64::MAX);
    let is_typical_of_the_rest = median.is_some_and(|median| median.duration > limit);
    let typical = if is_typical_of_the_rest { ranking.median(limit) } else { median };
    // A slow call may have come while the trigger was cooling down.
    let usual = typical.map_or(0, |typical| unusual_above(typical.duration, None)).min(limit);
    Ok(Choice {
        subjects: subjects(&request.subject, &ranking, names),
        typical,
        controls: calls.first().map_or(Vec::new(), |slow| ranking.controls(slow, usual)),
        durations: ranking.durations,
        cut_calls: ranking.cut,
        parked: ranking.parked,
        is_typical_of_the_rest,
        slowness: Slowness::Fired(request.slower_than),
        slow_among_them: calls.len(),
        slow_calls: calls.len() as u64,
        requests: Arc::default(),
        calls,
        scatter: ranking.scatter,
        stats,
    })
}

fn subjects(subject: &Subject, ranking: &Ranking, names: &Names) -> BTreeSet<Arc<str>> {
    match subject {
        Subject::Function(_) if ranking.functions.iter().any(|&name| name != Name::NONE) => {
            ranking.functions.iter().map(|&name| names.of(name)).collect()
        }
        _ => [subject.name().into()].into(),
    }
}
