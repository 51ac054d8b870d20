//! Tasks and marked requests, each on a track of its own, with its pieces and waits below it.

use std::cmp::Reverse;
use std::ops::Range;

use super::fxt::{Argument, Encoder, Event, Phase};
use super::shape::Shape;
use super::writer::Writer;
use crate::calls::{Names, Subjects};
use crate::error::Result;
use crate::requests::{Piece, Request, Requests};

/// They take at most one part in this many of the budget, or what the calls leave.
const SHARE_OF_BUDGET: u64 = 4;
const REQUESTS_PER_WRITE: usize = 1024;
/// Above the ids of the spans that fired.
const FIRST_TRACK_ID: u64 = 1 << 32;

pub struct RequestTracks {
    requests: Requests,
    /// To fit the budget.
    pub left_out: u64,
}

fn slices_of(request: &Request) -> u64 {
    2 * request.pieces.len() as u64 + request.instants.len() as u64
}

impl RequestTracks {
    /// Keeps those that go with the calls that are shown.
    pub fn new(mut requests: Requests, shape: &Shape, names: &Names) -> Self {
        let is_shown = |request: &Request| match &shape.subjects {
            None => true,
            Some(Subjects::Calls(query)) => {
                request.function.is_some_and(|it| names.is_named(query, it))
            }
            Some(Subjects::During(windows)) => request.pieces.iter().all(|piece| {
                let mut windows = windows.get(&piece.track).into_iter().flatten();
                windows.any(|it| it.contains(&request.start()) && it.contains(&request.end()))
            }),
            Some(Subjects::Chosen(_) | Subjects::Between(..) | Subjects::BetweenCut(..)) => false,
        };
        requests.list.retain(|it| it.duration() >= shape.min_duration && is_shown(it));
        requests.instants.retain(|_| shape.subjects.is_none());
        Self { requests, left_out: 0 }
    }

    /// Keeps the longest that fit beside the `calls`, and gives how many slices they take.
    pub fn fit(&mut self, budget: u64, calls: u64) -> u64 {
        let Requests { list, instants, .. } = &mut self.requests;
        let (room, before) =
            (budget.saturating_sub(calls).max(budget / SHARE_OF_BUDGET), list.len());
        let mut taken = 0;
        list.sort_by_key(|request| Reverse(request.duration()));
        list.retain(|request| {
            let fits = taken + slices_of(request) <= room;
            taken += if fits { slices_of(request) } else { 0 };
            fits
        });
        list.sort_by_key(|request| (request.start(), request.pieces[0].track));
        let instants_left_out = instants.len().saturating_sub((room - taken) as usize);
        instants.truncate(instants.len() - instants_left_out);
        self.left_out = (before - list.len() + instants_left_out) as u64;
        taken + instants.len() as u64
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        let mut ids = FIRST_TRACK_ID..;
        for requests in self.requests.list.chunks(REQUESTS_PER_WRITE) {
            writer.append(|encoder| {
                requests.iter().zip(&mut ids).for_each(|(it, id)| put_request(encoder, id, it));
            })?;
        }
        writer.append(|encoder| {
            for instant in &self.requests.instants {
                encoder.switch_to(instant.track);
                encoder.put_instant(
                    instant.time,
                    &instant.name,
                    &[("id", id_argument(instant.id))],
                );
            }
        })
    }
}

/// Perfetto would show a large count as a negative number.
fn id_argument(id: u64) -> Argument<'static> {
    if i64::try_from(id).is_ok() { Argument::Count(id) } else { Argument::Word(id) }
}

fn put_request(encoder: &mut Encoder, id: u64, request: &Request) {
    let (names, category) = (encoder.names, request.noun());
    encoder.switch_to(request.pieces[0].track);
    let mut put = |phase, time, name: &str, arguments: &[(&str, Argument)]| {
        encoder.put_event_with_id(&Event { phase, time, category, name, arguments }, Some(id));
        encoder.slices += u64::from(phase != Phase::AsyncEnd);
    };
    let id = request.function.map_or(id_argument(request.id), |_| Argument::Word(request.id));
    let arguments = [
        ("id", id),
        ("number", Argument::Count(request.number + 1)),
        ("whole", Argument::Count(request.is_whole().into())),
    ];
    put(Phase::AsyncBegin, request.start(), &request.name, &arguments);
    let (mut now, mut instants) = (request.start(), request.instants.iter().peekable());
    // A piece can outlast the start of the next, and slices must nest.
    let mut put_part = |times: Range<u64>, name: &str, arguments: &[(&str, Argument)]| {
        put(Phase::AsyncBegin, now.max(times.start.min(request.end())), name, arguments);
        now = now.max(times.end.min(request.end()));
        while let Some(instant) = instants.next_if(|instant| instant.time <= now) {
            put(Phase::AsyncInstant, instant.time, &instant.name, &[]);
        }
        put(Phase::AsyncEnd, now, name, &[]);
    };
    let mut waits = request.waits();
    for piece @ Piece { track, times, .. } in &request.pieces {
        let thread = names.of_track(*track);
        let doubt = if piece.is_inferred { " (start inferred)" } else { "" };
        let name = format!("on {thread}{doubt}");
        if !piece.is_outside {
            put_part(times.clone(), &name, &[("tid", Argument::Count(thread.tid.into()))]);
        }
        if let Some((place, times)) = waits.next() {
            put_part(times, &place.describe(|name| names.of(name).to_string()), &[]);
        }
    }
    put(Phase::AsyncEnd, request.end(), &request.name, &[]);
}
