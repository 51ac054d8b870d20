//! The course of one task or marked request, in words.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::wording::{Wording, brief};
use crate::requests::Request;
use crate::units::{counted, duration, grouped};

const MAX_WAITS: usize = 3;
const MAX_INSTANTS: usize = 8;
/// A wait is listed if it has one part in this many of the request's time.
const LEAST_SHARE: u64 = 20;

/// What the figures of these may leave out.
pub fn caveats(requests: &[Request]) -> impl Iterator<Item = String> {
    let late = requests.first().is_some_and(Request::may_begin_late).then(|| {
        "Clang runs a coroutine up to its first suspension in its caller, so a task counts from its first resumption".into()
    });
    let doubtful = requests.iter().filter(|request| request.may_be_unfinished()).count() as u64;
    let unfinished = (doubtful > 0).then(|| {
        format!(
            "{} may be unfinished: the trace shows only that no poll followed the last",
            grouped(doubtful)
        )
    });
    late.into_iter().chain(unfinished)
}

/// Which one it is, and where it ran.
pub fn request_title(request: &Request, names: &Wording) -> String {
    let threads = BTreeSet::from_iter(request.pieces.iter().map(|piece| piece.track));
    let first = names.of_track(request.pieces[0].track);
    let others = match threads.len() as u64 - 1 {
        0 => String::new(),
        others => format!(" and {}", counted(others, "other thread")),
    };
    let which = match request.function {
        Some(_) => {
            let polls = counted(request.pieces.len() as u64, "poll");
            format!("task {} at {}, in {polls}", grouped(request.number + 1), request.spell_id())
        }
        None => format!("request with id {}", request.spell_id()),
    };
    format!("{which} on {first}{others}")
}

/// Its longest waits and its instants in order, each with how far into the request it came.
pub fn request_lines(request: &Request, names: &Wording) -> Vec<String> {
    let mut waits = Vec::from_iter(request.waits().zip(&request.pieces[1..]));
    waits.retain(|((_, times), _)| times.end - times.start > request.duration() / LEAST_SHARE);
    waits.sort_by_key(|((_, times), _)| Reverse(times.end - times.start));
    let waits = waits.into_iter().take(MAX_WAITS).map(|((place, times), next)| {
        let (time, thread) = (duration(times.end - times.start), names.of_track(next.track));
        let place = place.describe(|name| brief(name, names));
        (times.start, format!("waited {time} {place}, then ran on {thread}"))
    });
    let instants = request.instants.iter().take(MAX_INSTANTS);
    let mut events = Vec::from_iter(waits.chain(instants.map(|it| (it.time, it.name.to_string()))));
    events.sort_by_key(|&(time, _)| time);
    let line = |(time, what): (u64, String)| {
        format!("   after {}: {what}", duration(time.saturating_sub(request.start())))
    };
    let guess = request.pieces.iter().find(|piece| piece.is_inferred).map(|piece| {
        let thread = names.of_track(piece.track);
        format!(
            "   a guess: {thread} took it up as soon as it was free; a resume marker would say when"
        )
    });
    events.into_iter().map(line).chain(guess).collect()
}
