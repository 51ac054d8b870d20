//! A timeline of just the calls that an explanation is about, and of the threads that they waited for.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use super::model::{Explanation, SlowCall};
use super::parked_calls::{Piece, pieces_of};
use crate::calls::{Subjects, Track};
use crate::engine::{Decoder, Stats};
use crate::error::Result;
use crate::requests::Request;
use crate::timeline::{Shape, write_timeline};

/// `decoder` must be the one that found the calls.
pub fn write_excerpts(
    decoder: &Decoder,
    Explanation { slowest: calls, requests, .. }: &Explanation,
    shape: Shape,
    path: &Path,
) -> Result<Stats> {
    let start = |slow: &SlowCall| {
        let [first, _] = slow.call.events?;
        let is_alone = tracks(slow, requests).count() == 1 && slow.call.is_of_function();
        is_alone.then_some((slow.call.track, first))
    };
    if let Some(starts) = calls.iter().map(start).collect() {
        let times = Vec::from_iter(calls.iter().map(|slow| slow.call.times()));
        let shape = Shape { subjects: Some(Subjects::Chosen(starts)), ..shape };
        return write_timeline(decoder, &shape, Some(&times), path);
    }
    // An excerpt is closed at its track's next event, which may come at any later time.
    let from_first = calls.iter().map(|slow| slow.call.start).min().unwrap_or(0)..=u64::MAX;
    let widened = decoder.widened()?;
    let decoder = widened.as_ref().unwrap_or(decoder);
    let stints = pieces_of(decoder, &Vec::from_iter(calls.iter().map(|slow| slow.call)))?;
    let shape =
        Shape { subjects: Some(Subjects::During(windows(calls, requests, &stints))), ..shape };
    write_timeline(decoder, &shape, Some(&[from_first]), path)
}

fn tracks(slow: &SlowCall, requests: &[Request]) -> impl Iterator<Item = Track> {
    let pieces = slow.call.request_in(requests).into_iter().flat_map(|request| &request.pieces);
    let others = slow.chain.threads().filter_map(|holder| holder.party.thread().map(Track::Thread));
    others.chain([slow.call.track]).chain(pieces.map(|piece| piece.track))
}

/// Each thread is shown for all of each call that it had a part in.
fn windows(
    calls: &[SlowCall],
    requests: &[Request],
    stints: &[Vec<Piece>],
) -> BTreeMap<Track, Vec<RangeInclusive<u64>>> {
    let mut in_order = Vec::from_iter(calls.iter().zip(stints));
    in_order.sort_by_key(|(slow, _)| slow.call.start);
    let mut windows = BTreeMap::<Track, Vec<RangeInclusive<u64>>>::new();
    for (slow, stints) in in_order {
        for track in tracks(slow, requests).chain(stints.iter().map(|piece| piece.track)) {
            let list = windows.entry(track).or_default();
            let earlier = list.pop_if(|last| *last.end() >= slow.call.start);
            let (start, end) = earlier.unwrap_or(slow.call.times()).into_inner();
            list.push(start..=end.max(slow.call.end()));
        }
    }
    windows
}
