//! What a timeline shows besides the trace's slices: counters, instants and the tracks' names.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::fxt::{Argument, Encoder, Event, Phase};
use crate::calls::Track;
use crate::engine::Decoder;
use crate::recording::{Capture, FiredSpan, Sample, SpanKind};

/// `frequencies` has every track that was drawn on, with the times and values of its core's ratio.
pub fn epilogue(
    encoder: &mut Encoder,
    decoder: &Decoder,
    frequencies: BTreeMap<Track, Vec<(u64, u8)>>,
    has_samples: bool,
    start: u64,
) {
    let (capture, selected) = (&decoder.recording.capture, &decoder.selection.selected);
    let mut tracks = BTreeSet::from_iter(frequencies.keys().copied());
    for (track, changes) in frequencies.into_iter().filter(|(_, changes)| !changes.is_empty()) {
        put_frequencies(encoder, capture, track, &changes);
    }
    for trigger in &capture.history.triggers {
        if selected.times.contains(&trigger.time) && selected.threads[trigger.thread.0 as usize] {
            let values = trigger.arguments.iter().flatten().map(|&value| Argument::Word(value));
            let arguments: Vec<_> = ["arg0", "arg1"].into_iter().zip(values).collect();
            tracks.insert(Track::Thread(trigger.thread));
            encoder.switch_to(Track::Thread(trigger.thread));
            encoder.put_instant(trigger.time, "trigger", &arguments);
        }
    }
    let is_shown = |span: &&FiredSpan| {
        selected.threads[span.thread.0 as usize]
            && span.start <= *selected.times.end()
            && span.end >= *selected.times.start()
    };
    for (number, span) in (1..).zip(capture.history.fired_spans().filter(is_shown)) {
        tracks.insert(Track::Thread(span.thread));
        put_span(encoder, number, span, &selected.times);
    }
    if has_samples {
        let drawn = capture.main_event();
        let is_instant = |sample: &&Sample| {
            Some(capture.event_name(sample)) != drawn
                && !capture.events[sample.event].is_scheduling()
        };
        let samples: Vec<_> = decoder.samples().filter(is_instant).collect();
        tracks.extend(samples.iter().map(|sample| Track::Thread(sample.thread)));
        put_samples(encoder, capture, &samples);
    }
    if let (Some(clocks), Some(&track)) = (capture.clocks, tracks.first()) {
        let utc = clocks.time_of_day(start);
        let arguments =
            [("utc", Argument::Text(&utc)), ("unix_ns", Argument::Count(clocks.unix_time(start)))];
        encoder.switch_to(track);
        encoder.put_instant(start, "wall clock", &arguments);
    }
    tracks.into_iter().for_each(|track| encoder.put_track_name(track));
}

/// On a track of its own, because a span need not nest with its thread's calls.
fn put_span(encoder: &mut Encoder, number: u64, span: &FiredSpan, shown: &RangeInclusive<u64>) {
    let track = Track::Thread(span.thread);
    let until = if span.kind == SpanKind::CallUntilTail { ", until its tail call" } else { "" };
    let name = &format!("trigger: {}{until}", span.name);
    let arguments = &[
        ("duration_ns", Argument::Count(span.duration_ns())),
        ("breakpoint_ns", Argument::Count(span.breakpoint_ns)),
        ("tid", Argument::Count(encoder.names.ids(track).1.into())),
        ("arg0", Argument::Word(span.arguments[0])),
        ("arg1", Argument::Word(span.arguments[1])),
    ];
    let (time, category) = (span.start.max(*shown.start()), "trigger");
    let begin = Event { phase: Phase::AsyncBegin, time, category, name, arguments };
    let end =
        Event { phase: Phase::AsyncEnd, time: span.end.min(*shown.end()), arguments: &[], ..begin };
    encoder.switch_to(track);
    [begin, end].iter().for_each(|event| encoder.put_event_with_id(event, Some(number)));
    encoder.slices += 1;
}

fn put_counter(encoder: &mut Encoder, time: u64, name: &str, unit: &str, value: f64) {
    // Perfetto labels the track `name:argument:id`, but only as far as a NUL.
    let (name, arguments) = (&format!("{name} ({unit})\0"), &[(unit, Argument::Real(value))]);
    encoder.put_event(&Event { phase: Phase::Counter, time, category: "", name, arguments });
}

fn put_frequencies(encoder: &mut Encoder, capture: &Capture, track: Track, changes: &[(u64, u8)]) {
    // Perfetto files a counter under its process, so the name must tell them apart.
    let name = match track {
        Track::Cpu(cpu) => format!("CPU {cpu} frequency"),
        Track::Thread(_) => format!("thread {} frequency", encoder.names.ids(track).1),
    };
    encoder.switch_to(track);
    for &(time, ratio) in changes {
        let megahertz = f64::from(ratio) * capture.parameters.bus_megahertz();
        put_counter(encoder, time, &name, "MHz", megahertz.round());
    }
}

/// An instant for each sample, and each event's rate in each process. Samples are in time order.
fn put_samples(encoder: &mut Encoder, capture: &Capture, samples: &[&Sample]) {
    const STEPS: u64 = 1000;
    let (Some(first), Some(last)) = (samples.first(), samples.last()) else { return };
    let step = (last.time.saturating_sub(first.time) / STEPS.min(samples.len() as u64)).max(1000);
    let mut rates = BTreeMap::new();
    for sample in samples {
        let (track, event) = (Track::Thread(sample.thread), capture.event_name(sample));
        let arguments =
            [("ip", Argument::Word(sample.ip)), ("period", Argument::Count(sample.period))];
        encoder.switch_to(track);
        encoder.put_instant(sample.time, event, &arguments);
        let (_, steps) =
            rates.entry((encoder.names.ids(track).0, event)).or_insert((track, BTreeMap::new()));
        let index = sample.time.saturating_sub(first.time) / step;
        *steps.entry(index).or_insert(0.0) += sample.period as f64;
        steps.entry(index + 1).or_insert(0.0);
    }
    for ((_, event), (track, steps)) in rates {
        encoder.switch_to(track);
        for (index, events) in steps {
            let time = first.time.saturating_add(index.saturating_mul(step));
            put_counter(encoder, time, event, "per ms", events * 1e6 / step as f64);
        }
    }
}
