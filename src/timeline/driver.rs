//! From a recording to a timeline's file.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::atomic::Ordering;

use super::annotations::epilogue;
use super::collector::{Collector, Held};
use super::edges::join_calls;
use super::piece::Piece;
use super::request_tracks::RequestTracks;
use super::scheduling::{Scheduling, Shown};
use super::seams::settle;
use super::shape::Shape;
use super::spans::spans_of;
use super::thinning::Thinner;
use super::writer::Writer;
use crate::calls::{CallFilter, Subjects, Track};
use crate::engine::{DEFAULT_CHUNK_SIZE, DecodeOptions, Decoder, Halt, Recording, Stats};
use crate::error::Result;
use crate::recording::{History, Schedule};
use crate::stack::Joiner;
use crate::waits::{Extent, Waits};

/// Without a budget, slices are written once this many are held. With one, they may be this
/// many over it.
const SLICES_PER_ROUND: u64 = 1 << 19;

impl Recording {
    /// Writes a Fuchsia trace, which opens in Perfetto. It is compressed if its name ends in `.gz`
    /// or `.zst`, and appears whole or not at all.
    pub fn write_timeline(&self, options: &DecodeOptions, path: impl AsRef<Path>) -> Result<Stats> {
        let decoder = Decoder::new(self, options, DEFAULT_CHUNK_SIZE, &|_, _| {})?;
        write_timeline(&decoder, &Shape::default(), None, path.as_ref())
    }
}

/// With `focus`, the shape's subjects all lie within those times.
pub fn write_timeline(
    decoder: &Decoder,
    shape: &Shape,
    focus: Option<&[RangeInclusive<u64>]>,
    path: &Path,
) -> Result<Stats> {
    if let Some(between @ Subjects::Between(start, stop)) = &shape.subjects
        && decoder.selection.cuts_tracks()
    {
        let subjects =
            Some(Subjects::BetweenCut(start.clone(), stop.clone(), spans_of(between, decoder)?));
        return write_timeline(decoder, &Shape { subjects, ..shape.clone() }, focus, path);
    }
    let names = decoder.recording.names();
    let mut output = decoder.recording.create_output(path)?;
    // What is written as it comes must be final: in order for a threshold, and shallow enough for
    // an output that cannot be taken back.
    let must_be_final =
        shape.max_slices.is_none() && (shape.min_duration > 0 || !output.is_staged());
    let needs_callers = shape.subjects.is_some() || shape.max_depth.is_some() || shape.counts;
    let stats = decoder.retry_with_callers(|is_retry| {
        output.rewind()?;
        let mut collector = Collector {
            shape,
            filter: shape.subjects.as_ref().map(|subjects| CallFilter::new(subjects, &names)),
            thinner: Thinner::new(decoder, shape),
            knows_callers: is_retry
                || must_be_final
                || needs_callers
                || decoder.always_knows_callers(),
            sketches: choose_sketches(&decoder.recording.capture.history, focus.is_some()),
            held_slices: Default::default(),
            is_too_deep: Default::default(),
        };
        let mut writer = Writer::new(decoder, shape, &names, &output);
        let first_due = shape.max_slices.unwrap_or(0).saturating_add(SLICES_PER_ROUND);
        let mut due_at = first_due;
        let mut after_join = |joiner: &mut Joiner<Held>| {
            if collector.is_too_deep.load(Ordering::Relaxed) {
                return Err(Halt::NeedsCallers);
            }
            if collector.held_slices.load(Ordering::Relaxed) >= due_at {
                let held = make_room(&collector, joiner, &mut writer)?;
                check_order(&collector, &writer)?;
                collector.held_slices.store(held, Ordering::Relaxed);
                // What cannot be dropped must not be looked at again after every run.
                let limit = shape.max_slices.map(|budget| collector.thinner.prunes_at(budget));
                let limit = limit.filter(|&limit| limit > held + held / 20).unwrap_or(u64::MAX);
                due_at = first_due.max(limit.min(held + held / 5));
            }
            Ok(())
        };
        let consumed = decoder.try_consume(&collector, is_retry, focus, &mut after_join)?;
        collector.filter.as_ref().map_or(Ok(()), CallFilter::check)?;
        decoder.stages.join.time(|| finish(&mut collector, consumed.parts, consumed.stats, writer))
    })?;
    output.commit()?;
    Ok(stats.updated(decoder))
}

/// Wakers are deduced from the whole recording, so a pass with a focus leaves that to another.
fn choose_sketches(history: &History, has_focus: bool) -> Option<Extent> {
    let History { schedule, tasks, wakeups, .. } = history;
    let have_blocked =
        tasks.ids().any(|id| schedule.stays_from(id, 0).windows(2).any(|pair| !pair[0].preempted));
    let have_run = tasks.ids().filter(|&id| !schedule.stays_from(id, 0).is_empty()).count();
    let needs_deduction = have_blocked && have_run > 1 && wakeups.is_empty();
    match () {
        () if have_run == 0 || (has_focus && needs_deduction) => None,
        () if has_focus => Some(Extent::WithCallers),
        () if needs_deduction || !wakeups.is_empty() => Some(Extent::WithFrames),
        () => Some(Extent::WithoutFrames),
    }
}

/// Without a budget or the index, a hole's filling is written after what follows it.
fn check_order(collector: &Collector, writer: &Writer) -> Result<(), Halt> {
    let has_late_fillings = !collector.knows_callers && collector.shape.max_slices.is_none();
    if has_late_fillings && writer.spreader.has_crossed_hole {
        Err(Halt::NeedsCallers)
    } else {
        Ok(())
    }
}

/// Thins what is held, or without a budget writes it. Gives how many slices are left.
fn make_room(collector: &Collector, joiner: &mut Joiner<Held>, writer: &mut Writer) -> Result<u64> {
    let (tracks, mut lists): (Vec<Track>, Vec<_>) =
        joiner.parts().map(|(track, held)| (track, &mut held.pieces)).unzip();
    if let Some(budget) = collector.shape.max_slices {
        collector.thinner.raise_threshold(&mut lists);
        if collector.held_slices.load(Ordering::Relaxed) >= collector.thinner.prunes_at(budget) {
            collector.thinner.prune(lists);
        }
    } else {
        let settled = match collector.thinner.threshold() {
            Some(threshold) => settle(&collector.thinner, lists, threshold, false),
            None => lists.into_iter().map(std::mem::take).collect(),
        };
        writer.write(tracks.into_iter().zip(settled).collect(), u64::MAX)?;
    }
    Ok(joiner.parts().flat_map(|(_, held)| &held.pieces).map(|piece| piece.slices).sum())
}

/// Takes the edges of the chosen calls out of the threads' tracks.
fn take_shown(tracks: &mut BTreeMap<Track, Held>, schedule: &Schedule) -> Shown {
    let mut shown = Shown::new();
    for (&track, held) in tracks {
        let Track::Thread(thread) = track else { continue };
        let edges = join_calls(std::mem::take(&mut held.edges), track, schedule);
        let calls = edges.as_chunks().0.iter().map(|[start, end]| start.time..end.time);
        shown.insert(thread, calls.collect());
    }
    shown
}

fn extent_of(shown: &Shown) -> Option<(u64, u64)> {
    let all = shown.values().flatten();
    all.clone().map(|times| times.start).min().zip(all.map(|times| times.end).max())
}

fn finish(
    collector: &mut Collector,
    mut tracks: BTreeMap<Track, Held>,
    mut stats: Stats,
    mut writer: Writer,
) -> Result<Stats, Halt> {
    fn lists(tracks: &mut BTreeMap<Track, Held>) -> Vec<&mut Vec<Piece>> {
        tracks.values_mut().map(|held| &mut held.pieces).collect()
    }
    let (shape, decoder) = (collector.shape, collector.thinner.decoder);
    let sketches =
        tracks.iter_mut().map(|(&track, held)| (track, std::mem::take(&mut held.sketches)));
    let history = &decoder.recording.capture.history;
    let waits = match collector.sketches {
        None if history.schedule.has_switch_records() => Waits::find(decoder, None)?,
        _ => Waits::new(decoder.recording, sketches, decoder.selection.has_all_threads()),
    };
    let shown = shape.subjects.is_some().then(|| take_shown(&mut tracks, &history.schedule));
    let extent = shown.as_ref().and_then(extent_of);
    let mut scheduling = Scheduling::new(&waits, shown, shape.min_duration);
    let mut found = shape.requests.selected_by(decoder)?;
    stats.warnings.append(&mut found.warnings);
    let mut requests = RequestTracks::new(found, shape, &decoder.recording.names());
    if let Some(budget) = shape.max_slices {
        let held = tracks.values().flat_map(|held| &held.pieces).map(|piece| piece.slices).sum();
        let calls = if collector.thinner.has_dropped() { budget } else { held };
        let of_waits = scheduling.fit(budget, calls);
        collector.thinner.reserve(of_waits + requests.fit(budget, calls + of_waits));
    }
    let thinner = &collector.thinner;
    let settled = match thinner.final_threshold(lists(&mut tracks)) {
        Some(threshold) => settle(thinner, lists(&mut tracks), threshold, true),
        None => lists(&mut tracks).into_iter().map(std::mem::take).collect(),
    };
    let thinning = thinner.conclude(settled.iter().flatten());
    let min_loop = thinning.map_or(u64::MAX, |(_, min_loop)| min_loop);
    writer.write(tracks.keys().copied().zip(settled).collect(), min_loop)?;
    check_order(collector, &writer)?;
    scheduling.write(&history.schedule, &mut writer)?;
    requests.write(&mut writer)?;
    (stats.waits_left_out, stats.requests_left_out) = (scheduling.left_out, requests.left_out);

    // Perfetto opens on all that a timeline has, so nothing may lie far from the chosen calls.
    let (start, end) = extent.unwrap_or((0, u64::MAX));
    let within = |(track, mut held): (Track, Held)| {
        held.frequencies.retain(|&(time, _)| time <= end);
        held.frequencies.iter_mut().for_each(|(time, _)| *time = start.max(*time));
        (track, held.frequencies)
    };
    let frequencies = tracks.into_iter().map(within).collect();
    let has_samples = collector.shape.subjects.is_none();
    stats.slices = writer.finish(|encoder| {
        epilogue(encoder, thinner.decoder, frequencies, has_samples, stats.start_ns.max(start))
    })?;
    stats.thinning = thinning.map(|(thinning, _)| thinning);
    Ok(stats)
}
