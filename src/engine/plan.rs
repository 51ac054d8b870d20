//! Splits the selected trace into chunks, each of which starts at a PSB.
//!
//! Chunk edges depend on the input and the chunk size alone, so the number of threads changes nothing.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::selection::Selection;
use super::span_head::SpanHead;
use crate::error::{Error, Result};
use crate::flow::{Cause, END_OF_TIME, FlowSink, Graph, Selected, Tally, Trail, walk};
use crate::parallel::{Stopwatch, Workers};
use crate::pt::{Segments, SyncPoint};
use crate::recording::{Capture, Source, SpanEnd};
use crate::stack::{Coverage, Covered, LAST_IN_ORDER, MergeOrder};

#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub stream: usize,
    span: usize,
    pub offsets: Range<usize>,
    start_time: u64,
    /// When the next chunk of its span starts.
    pub end_time: Option<u64>,
    /// The chunk before it in its stream is not needed.
    pub follows_skip: bool,
}

impl Chunk {
    fn order(&self) -> MergeOrder {
        (self.start_time, self.stream)
    }

    pub fn walk<'code>(
        &self,
        trail: &Trail,
        graph: &mut Graph<'code>,
        sink: &mut impl FlowSink<'code>,
        tally: &mut Tally,
    ) {
        for segment in trail.segments.within(self.offsets.clone()) {
            walk(trail, &segment, graph, sink, tally);
        }
    }

    pub fn trail<'a>(&self, capture: &'a Capture, selected: &'a Selected) -> Trail<'a> {
        trail(capture, selected, self.stream, self.span)
    }
}

fn trail<'a>(
    capture: &'a Capture,
    selected: &'a Selected,
    stream: usize,
    span: usize,
) -> Trail<'a> {
    let stream = &capture.streams[stream];
    Trail {
        capture,
        segments: Segments::new(capture, &stream.spans[span]),
        source: stream.source,
        selected,
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// In the order in which the stitch needs them.
    pub chunks: Vec<Chunk>,
    pub coverage: Coverage,
    heads: Vec<SpanHead>,
}

impl Plan {
    pub fn new(
        capture: &Capture,
        selection: &Selection,
        chunk_size: usize,
        workers: &Workers,
        stage: &Stopwatch,
    ) -> Result<Self> {
        let mut plan = Self::default();
        let mut has_psb = false;
        for (index, stream) in
            capture.streams.iter().enumerate().filter(|(_, stream)| selection.has_stream(stream))
        {
            for span in 0..stream.spans.len() {
                let trail = trail(capture, &selection.selected, index, span);
                let first = trail.segments.sync_point(0);
                plan.heads.push(SpanHead::new(&trail, index, first.as_ref()));
                if let Some(first) = first {
                    has_psb = true;
                    plan.add_span(&trail, selection, (index, span), first, |start, end| {
                        find_starts(&trail, start, end, chunk_size, workers, stage)
                    });
                }
            }
        }
        if !has_psb && !capture.is_sampled() {
            return Err(Error::format(
                &capture.path,
                "its trace has no PSB packet to start decoding at; record again with a larger ring, or if the file was copied, copy it again",
            ));
        }
        plan.chunks.sort_by_key(Chunk::order);
        Ok(plan)
    }

    /// Counts the selected bytes that come before a span's first PSB, and so are in no chunk.
    pub fn tally_heads(&self, capture: &Capture, selection: &Selection) -> Tally {
        let mut tally = Tally::default();
        for head in
            self.heads.iter().filter(|head| selection.has_stream(&capture.streams[head.stream]))
        {
            let is_damage = head.cause == Cause::Damage;
            // When they ran is not known, so damage counts for any window that may reach them.
            let may_reach =
                head.until.is_none_or(|until| *selection.selected.times.start() <= until);
            if !selection.has_window() || (is_damage && may_reach) {
                tally.trace_bytes += head.bytes;
                *tally.undecoded_bytes.entry(head.cause).or_default() += head.bytes;
                *tally.gaps.entry(Cause::Damage).or_default() += u64::from(is_damage);
            }
        }
        tally.gaps.retain(|_, count| *count > 0);
        tally
    }

    /// The place of a chunk among the stitch's input, or a place after all if there is none.
    pub fn order_of(&self, number: usize) -> MergeOrder {
        self.chunks.get(number).map_or(LAST_IN_ORDER, Chunk::order)
    }

    fn add_span(
        &mut self,
        trail: &Trail,
        selection: &Selection,
        (stream, span): (usize, usize),
        first: SyncPoint,
        find_starts: impl FnOnce(SyncPoint, usize) -> Vec<(usize, Option<u64>)>,
    ) {
        let times = &trail.selected.times;
        let end = first_after(trail, *times.end());
        let start = last_until(trail, *times.start()).unwrap_or_else(|| first.clone());
        if start.offset >= end {
            return;
        }
        if let Source::Cpu(cpu) = trail.source {
            self.coverage.0.entry(cpu).or_default().push(covered(trail, &start));
        }

        let starts = find_starts(start, end);
        let mut follows_skip = false;
        let mut start_time = self
            .chunks
            .last()
            .filter(|last| last.stream == stream)
            .map_or(0, |last| last.start_time);
        for (index, &(offset, time)) in starts.iter().enumerate() {
            let (next_offset, next_time) = starts.get(index + 1).copied().unwrap_or((end, None));
            start_time = start_time.max(time.unwrap_or(0));
            let end_time = next_time.unwrap_or(END_OF_TIME).max(start_time);
            let is_needed = match trail.source {
                Source::Thread(thread) => selection.needed[thread.0 as usize],
                Source::Cpu(cpu) => {
                    let mut occupants =
                        trail.capture.history.schedule.occupants(cpu, widen(start_time, end_time));
                    occupants.any(|(thread, _)| selection.needed[thread.0 as usize])
                }
            };
            if is_needed {
                let offsets = offset..next_offset;
                self.chunks.push(Chunk {
                    stream,
                    span,
                    offsets,
                    start_time,
                    end_time: next_time,
                    follows_skip,
                });
            }
            follows_skip = !is_needed;
        }
    }
}

/// The offset and time of each chunk from `first` up to `end`. Finding a PSB costs page faults, so
/// a long span is cut into stripes that are searched in parallel.
fn find_starts(
    trail: &Trail,
    first: SyncPoint,
    end: usize,
    chunk_size: usize,
    workers: &Workers,
    stage: &Stopwatch,
) -> Vec<(usize, Option<u64>)> {
    let every = |first: SyncPoint, size: usize, end: usize| {
        std::iter::successors(Some(first), move |start| {
            let from = start.offset.saturating_add(size.max(start.psb.size));
            (from < end).then(|| trail.segments.sync_point(from))?.filter(|next| next.offset < end)
        })
    };
    let stripes = Vec::from_iter(every(first, chunk_size.saturating_mul(64).max(1 << 20), end));
    let ends = Vec::from_iter(stripes.iter().skip(1).map(|next| next.offset).chain([end]));
    let search = |(first, end)| {
        Vec::from_iter(
            every(first, chunk_size, end).map(|start| (start.offset, trail.time_of(&start))),
        )
    };
    let stripes = Vec::from_iter(stripes.into_iter().zip(ends));
    match stripes.len() {
        1 => stripes.into_iter().flat_map(search).collect(),
        _ => workers.map(stage, stripes, search).concat(),
    }
}

/// A thread runs on for a little after the record that says it left.
fn widen(from: u64, to: u64) -> std::ops::RangeInclusive<u64> {
    const SWITCH_NS: u64 = 100_000;
    from.saturating_sub(SWITCH_NS)..=to + SWITCH_NS
}

fn covered(trail: &Trail, start: &SyncPoint) -> Covered {
    let (span, times) = (trail.segments.span, &trail.selected.times);
    let from = trail.time_of(start).unwrap_or(0).max(*times.start());
    let copied = trail.capture.parameters.time_scale.map(|scale| scale.nanoseconds(span.reference));
    let to = span.lost_at.or(copied).filter(|&to| to >= from).unwrap_or(END_OF_TIME);
    let then = if span.ending == SpanEnd::Truncated { Cause::LostData } else { Cause::NotRecorded };
    Covered { times: from..=to.min(*times.end()), then }
}

/// Bisects the span. Gives the last PSB at or before `time`, and the offset of the first after it.
fn bisect(trail: &Trail, time: u64) -> (Option<SyncPoint>, usize) {
    let length = trail.segments.span.len();
    let (mut before, mut after, mut unknown) = (None, length, 0..length);
    while !unknown.is_empty() {
        let middle = unknown.start.midpoint(unknown.end);
        match trail.segments.sync_point(middle) {
            Some(point) if trail.time_of(&point).is_none_or(|found| found <= time) => {
                unknown.start = point.offset + 1;
                before = Some(point);
            }
            point => {
                after = point.map_or(after, |point| point.offset);
                unknown.end = middle;
            }
        }
    }
    (before, after)
}

fn last_until(trail: &Trail, time: u64) -> Option<SyncPoint> {
    (time > 0).then(|| bisect(trail, time).0).flatten()
}

fn first_after(trail: &Trail, time: u64) -> usize {
    if time < END_OF_TIME { bisect(trail, time).1 } else { trail.segments.span.len() }
}
