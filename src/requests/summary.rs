//! The figures of all the requests of one name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::model::{Await, Request};
use crate::calls::{Histogram, Names};

pub struct Summary<'a> {
    /// One of them, for its name and its kind.
    pub first: &'a Request,
    /// Of the whole ones, as are the other figures.
    pub durations: Histogram,
    pub total: u64,
    pub waiting: u64,
    pub pieces: u64,
    /// How many are not whole.
    pub cut: u64,
    /// How many of the whole ones may be unfinished.
    pub ends_inferred: u64,
    /// Longest in all first.
    pub awaits: Vec<AwaitSummary<'a>>,
}

pub struct AwaitSummary<'a> {
    pub place: &'a Await,
    pub durations: Histogram,
    pub total: u64,
}

/// Longest in all first.
pub fn summarise<'a>(list: &'a [Request], names: &Names) -> Vec<Summary<'a>> {
    let mut by_name = BTreeMap::<_, Vec<&Request>>::new();
    for request in list {
        by_name.entry((&request.name, request.noun())).or_default().push(request);
    }
    let mut summaries = Vec::from_iter(by_name.values().map(|alike| summary_of(alike, names)));
    summaries.sort_by_key(|summary| Reverse(summary.total));
    summaries
}

fn summary_of<'a>(alike: &[&'a Request], names: &Names) -> Summary<'a> {
    let whole = Vec::from_iter(alike.iter().filter(|request| request.is_whole()));
    let (mut durations, mut awaits) = (Histogram::default(), BTreeMap::new());
    for request in &whole {
        durations.record(request.duration());
        for (place, times) in request.waits() {
            // By text, since a function has another `Name` in each place where it is inlined.
            let text = place.describe(|name| names.of(name).to_string());
            let new = || AwaitSummary { place, durations: Histogram::default(), total: 0 };
            let summary = awaits.entry(text).or_insert_with(new);
            summary.durations.record(times.end - times.start);
            summary.total = summary.total.saturating_add(times.end - times.start);
        }
    }
    let mut awaits = Vec::from_iter(awaits.into_values());
    awaits.sort_by_key(|summary| Reverse(summary.total));
    let sum = |figure: fn(&Request) -> u64| {
        whole.iter().map(|it| figure(it)).fold(0, u64::saturating_add)
    };
    Summary {
        first: alike[0],
        durations,
        total: sum(Request::duration),
        waiting: sum(Request::waiting_time),
        pieces: sum(|request| request.pieces.len() as u64),
        cut: (alike.len() - whole.len()) as u64,
        ends_inferred: sum(|request| request.is_end_inferred.into()),
        awaits,
    }
}
