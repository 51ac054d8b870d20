//! Finds a recording's tasks and marked requests, in one pass of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::{FxHashMap, FxHashSet};

use super::marked::add_marked;
use super::marker_words::{MarkerReader, looks_like_header};
use super::model::{Request, Requests};
use super::observer::Observer;
use super::polls::Polled;
use super::state_machine::{StateMachine, may_await};
use super::tasks::add_tasks;
use crate::calls::{Names, Track};
use crate::engine::{Consumed, Decoder, Recording, Stats};
use crate::error::Result;
use crate::flow::{Watch, Watched};
use crate::image::Location;
use crate::recording::{Branches, PollHit};
use crate::units::counted;

pub(super) fn may_have_requests(Recording { has_writes, capture, .. }: &Recording) -> bool {
    has_writes.load(Ordering::Relaxed) || !capture.history.polls.is_empty()
}

/// For after a pass of `decoder`. It makes no other, unless there may be something to find.
pub fn requests_if_any(decoder: &Decoder) -> Result<Requests> {
    let may_have = may_have_requests(decoder.recording);
    Ok(if may_have { find_requests(decoder)?.0 } else { Requests::default() })
}

/// Those that ran on any of the selected threads and CPUs, with all their pieces. Positions are
/// those of [`Decoder::widened`]. Only the selected time is read, so waits across its edges are missing.
pub fn find_requests(decoder: &Decoder) -> Result<(Requests, Stats)> {
    let (recording, mut found) = (decoder.recording, Requests::default());
    let (names, step) = (recording.names(), recording.timer_resolution());
    let hits = locate_hits(recording);
    let polled = Polled {
        machines: read_machines(&hits, recording),
        watch: Arc::new(Watch::new(Watched::by_name(may_await))),
        images: &recording.images,
    };
    let widened = decoder.widened()?;
    let Consumed { parts: mut threads, stats } =
        widened.as_ref().unwrap_or(decoder).consume(&Observer(&polled))?;
    if recording.capture.parameters.time_scale.is_none() {
        let mut writes = threads.values().flat_map(|seen| seen.writes.iter().flatten());
        let has_any = !hits.is_empty() || writes.any(|&(_, word)| looks_like_header(word));
        let warning = "tasks and marked requests are left out, because they need timestamps";
        found.warnings.extend(has_any.then(|| warning.into()));
        return Ok((found, stats));
    }
    threads.values_mut().for_each(|seen| seen.catch_up(&polled));
    let polls = Vec::from_iter(threads.iter().map(|(&track, it)| (track, &it.follower.polls[..])));
    add_tasks(&mut found, &polls, &hits, (&polled, &names, step));
    let unread = hits.iter().find(|(_, function)| !polled.machines.contains_key(function));
    found.warnings.extend(unread.map(|&(_, function)| {
        let name = recording.images.function_name(function);
        format!("the tasks of {name} are left out, because its code or its symbol is missing")
    }));

    let (mut reader, mut markers) = (MarkerReader::new(recording), Vec::new());
    for (track, seen) in &threads {
        let Track::Thread(thread) = *track else { continue };
        markers.extend(reader.read(thread, &seen.writes));
    }
    let births = threads.iter().filter_map(|(&track, seen)| Some((track, seen.first_time?)));
    add_marked(&mut found, markers, births.collect(), &names, step);
    found.warnings.extend((reader.unreadable() > 0).then(|| {
        let markers = counted(reader.unreadable(), "marker");
        format!("left out {markers} whose names are in no file; name markers with literals")
    }));

    let gaps = threads.iter().map(|(&track, seen)| (track, seen.gaps().collect())).collect();
    note_gaps(&mut found.list, &gaps, &names);
    // Without branches, a loss is on no thread's track.
    if recording.capture.parameters.settings.branches != Branches::All
        && stats.overflows + stats.lost_data + stats.errors > 0
    {
        found.list.iter_mut().for_each(|request| request.has_gap = true);
    }
    found.list.sort_by_key(|request| (request.start(), request.pieces[0].track));
    let mut counts = FxHashMap::<Arc<str>, u64>::default();
    for request in &mut found.list {
        let count = counts.entry(request.name.clone()).or_default();
        request.number = std::mem::replace(count, *count + 1);
    }
    found.list.retain(|it| {
        it.pieces.iter().any(|piece| is_selected(decoder, piece.track, piece.times.start))
    });
    found.instants.retain(|instant| is_selected(decoder, instant.track, instant.time));
    Ok((found, stats))
}

fn locate_hits(recording: &Recording) -> Vec<(&PollHit, Location)> {
    let (history, images) = (&recording.capture.history, &recording.images);
    let locate = |hit: &PollHit| {
        let (space, _) = history.tasks.space_at(hit.thread, hit.time);
        images.code(&history.tasks.spaces, space, hit.address, hit.time).location
    };
    history.polls.iter().map(|hit| (hit, locate(hit))).collect()
}

fn read_machines(
    hits: &[(&PollHit, Location)],
    Recording { images, .. }: &Recording,
) -> FxHashMap<Location, StateMachine> {
    let functions = FxHashSet::from_iter(hits.iter().map(|&(_, function)| function));
    let read = |function| Some((function, StateMachine::at(function, images)?));
    functions.into_iter().filter_map(read).collect()
}

/// While a request waits, a gap in any thread that runs such requests may hide a piece of it.
fn note_gaps(list: &mut [Request], gaps: &BTreeMap<Track, Vec<Range<u64>>>, names: &Names) {
    let key = |request: &Request| (request.name.clone(), names.ids(request.last().track).0);
    let mut workers = FxHashMap::<_, BTreeSet<Track>>::default();
    for request in &*list {
        let tracks = request.pieces.iter().map(|piece| piece.track);
        workers.entry(key(request)).or_default().extend(tracks.filter(|it| !gaps[it].is_empty()));
    }
    let has_gap = |track: &Track, times: &Range<u64>| {
        let gaps = &gaps[track];
        let next = gaps.get(gaps.partition_point(|gap| gap.end <= times.start));
        next.is_some_and(|gap| gap.start < times.end)
    };
    for request in list {
        let workers = &workers[&key(request)];
        request.has_gap |= request.pieces.iter().any(|piece| has_gap(&piece.track, &piece.times))
            || request.waits().any(|(_, times)| workers.iter().any(|it| has_gap(it, &times)));
    }
}

pub(super) fn is_selected(decoder: &Decoder, track: Track, time: u64) -> bool {
    let (Track::Thread(thread), selection) = (track, &decoder.selection) else { return false };
    let stay = decoder.recording.capture.history.schedule.stays_from(thread, time).first();
    selection.selected.threads[thread.0 as usize] && selection.has_cpu(stay.and_then(|it| it.cpu))
}
