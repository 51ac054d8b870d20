//! A task or a marked request as one call: its pieces' trees as one, with its waits between them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::call::Call;
use super::call_trees::judge_trees;
use super::cause::{Cause, Kind};
use super::parked_calls::judge_plain_calls;
use super::time_breakdown::{Breakdown, Sideband};
use crate::calls::{Label, Matcher, Name, Names, Subject, Track};
use crate::engine::{Decoder, Recording, Stats};
use crate::error::{Error, Result};
use crate::flow;
use crate::profile::Cost;
use crate::requests::{
    AllRequests, Await, Piece, Request, Requests, StateMachine, requests_if_any,
};
use crate::text::printable;

const MAX_LISTED_NAMES: usize = 20;

/// The marked requests of that name, or else the tasks of that function. For after the pass that
/// looked for the function, and gave `as_function`.
pub fn requests_named(
    decoder: &Decoder,
    names: &Names,
    (query, as_function): (&str, Result<()>),
    stats: &mut Stats,
) -> Result<Vec<Request>> {
    let Requests { mut list, warnings, .. } = requests_if_any(decoder)?;
    if decoder.selection.has_window() {
        // Only a pass over the window gives the events of its tasks, which the whole ones need.
        let needs_events = |request: &Request| request.function.is_some() && !request.is_cut;
        list.retain(needs_events);
        let all = AllRequests::default().selected_by(decoder)?.list;
        list.extend(all.into_iter().filter(|request| !needs_events(request)));
        list.sort_by_key(|request| (request.start(), request.pieces[0].track));
    }
    let marked = list.iter().filter(|request| request.function.is_none());
    let marked = BTreeSet::from_iter(marked.map(|request| request.name.clone()));
    if marked.contains(query) {
        list.retain(|request| request.function.is_none() && *request.name == *query);
    } else if let Err(error) = as_function {
        let marked = Vec::from_iter(marked.into_iter().take(MAX_LISTED_NAMES)).join(", ");
        let marked =
            (!marked.is_empty()).then(|| format!("marked requests: {}", printable(&marked)));
        let lines = [error.to_string()].into_iter().chain(marked).chain(warnings);
        return Err(Error::Selection(Vec::from_iter(lines).join("\n")));
    } else {
        let matcher = Matcher::new(query, names);
        list.retain(|request| request.function.is_some_and(|name| matcher.matches(name)));
    }
    stats.warnings.extend(warnings);
    Ok(list)
}

/// Whether the call is one poll of an async function, whose task the recording does not tell.
pub fn is_poll(call: &Call, recording: &Recording) -> bool {
    let is_plain = call.is_of_function() && call.request.is_none();
    matches!(call.function.subject(), Subject::Function(start)
        if is_plain && StateMachine::at(start, &recording.images).is_some())
}

impl Call {
    pub fn of_request(index: usize, request: &Request) -> Self {
        Self {
            function: request.function.unwrap_or(Name::NONE),
            is_cut: request.is_cut,
            has_gap: request.has_gap,
            request: Some(index as u32),
            ..Self::during(request.pieces[0].track, request.start(), request.end())
        }
    }

    pub fn request_in<'a>(&self, requests: &'a [Request]) -> Option<&'a Request> {
        requests.get(self.request? as usize)
    }
}

/// The parts of each call that lie on one track, each with the index of its call. A parked call has none.
pub fn in_pieces(calls: &[Call], requests: &[Request]) -> (Vec<usize>, Vec<Call>) {
    let pieces_of = |(index, &call): (usize, &Call)| {
        let Some(request) = call.request_in(requests) else {
            return Vec::from_iter(call.last_stint.is_none().then_some((index, call)));
        };
        let part = |piece: &Piece| {
            let (start, duration) = (piece.times.start, piece.duration());
            (index, Call { track: piece.track, events: piece.events, start, duration, ..call })
        };
        request
            .pieces
            .iter()
            .filter(|it| it.events.is_some() || it.duration() > 0)
            .map(part)
            .collect()
    };
    calls.iter().enumerate().flat_map(pieces_of).unzip()
}

/// Gives, for each of `calls`, what `judge` makes of its index and its breakdown. That is `None` if
/// the trace has nothing of the call.
pub fn judge_calls<T: Send>(
    decoder: &Decoder,
    (calls, requests): (&[Call], &[Request]),
    sideband: &Sideband,
    judge: impl Fn(usize, Breakdown) -> T + Sync,
) -> Result<Vec<Option<T>>> {
    if requests.is_empty() {
        return judge_plain_calls(decoder, calls, sideband, judge);
    }
    let breakdowns = break_down_requests(decoder, calls, requests, sideband)?.into_iter();
    Ok(breakdowns.enumerate().map(|(index, breakdown)| Some(judge(index, breakdown))).collect())
}

fn break_down_requests(
    decoder: &Decoder,
    calls: &[Call],
    requests: &[Request],
    sideband: &Sideband,
) -> Result<Vec<Breakdown>> {
    let (owners, pieces) = in_pieces(calls, requests);
    let break_down = |index, traced| sideband.break_down(&pieces[index], &traced);
    let parts = judge_trees(decoder, &pieces, sideband.has_fault_samples(), break_down)?;
    let new = |call: &Call| Breakdown::new(call.function, !call.is_of_function());
    let mut wholes = Vec::from_iter(calls.iter().map(new));
    for ((owner, piece), part) in owners.into_iter().zip(&pieces).zip(parts) {
        let gap = [Label::Gap(flow::Cause::NotRecorded).into()];
        match part {
            Some(part) => wholes[owner].absorb(&part),
            None => wholes[owner].add_time(gap.into_iter(), piece.duration),
        }
    }
    for (call, whole) in calls.iter().zip(&mut wholes) {
        for (place, times) in call.request_in(requests).into_iter().flat_map(Request::waits) {
            whole.add_time(path_to(place), times.end - times.start);
        }
    }
    Ok(wholes)
}

fn path_to(place: &Await) -> impl Iterator<Item = Name> {
    place.frames().iter().skip(1).copied().chain([Label::Await.into()])
}

/// For a cause that is an await: picks the one whose time grew most. Several may be in one function.
pub fn place_await(cause: &mut Cause, request: Option<&Request>, typical: Option<&Request>) {
    let Some(request) = request.filter(|_| cause.kind == Kind::Await) else { return };
    let cost_at = |request: &Request, place: &Await| {
        let mut cost = Cost::default();
        for (_, times) in request.waits().filter(|&(other, _)| other == place) {
            cost += Cost { time: times.end - times.start, calls: 1, ..Cost::default() };
        }
        cost
    };
    let mut places = Vec::new();
    for (place, _) in request.waits() {
        places.extend((!places.contains(&place)).then_some(place));
    }
    let costs = |place| (place, cost_at(request, place), typical.map(|it| cost_at(it, place)));
    let worst = places.into_iter().map(costs).min_by_key(|(_, cost, typical)| {
        Reverse(cost.time.saturating_sub(typical.map_or(0, |typical| typical.time)))
    });
    let Some((place, cost, typical_cost)) = worst else { return };
    (cause.function, cause.path) = (place.function(), path_to(place).collect());
    (cause.cost, cause.typical_cost) = (cost, typical_cost);
    (cause.source, cause.awaited) = (place.source().cloned(), Some(place.clone()));
}

/// The thread that has most of a request's `absences`, which are cut down to its own.
pub fn main_waiter(request: &Request, absences: &mut Vec<Range<u64>>) -> Option<Track> {
    let track_at = |times: &Range<u64>| {
        let begun = request.pieces.partition_point(|piece| piece.times.start <= times.start);
        request.pieces[begun.saturating_sub(1)].track
    };
    let mut totals = BTreeMap::<Track, u64>::new();
    absences.iter().for_each(|it| *totals.entry(track_at(it)).or_default() += it.end - it.start);
    let (waiter, _) = totals.into_iter().max_by_key(|&(_, time)| time)?;
    absences.retain(|times| track_at(times) == waiter);
    absences.sort_by_key(|times| times.start);
    Some(waiter)
}
