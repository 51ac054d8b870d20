//! Timelines that leave something out, or add something to each slice. They take the tracks in order.

use super::focus::{NamedFocus, Subjects};
use super::pipeline::{Pipeline, Progress};
use super::stats::Thinning;
use super::stitching::{Replay, Wanted};
use super::timeline::Body;
use crate::analysis::Histogram;
use crate::calls::Names;
use crate::calls::Track;
use crate::error::Result;
use crate::export::fxt::{self, Encoder};
use crate::export::{Extras, Kept, Shaped, Shaper};
use crate::flow::Note;
use crate::output::Output;

#[derive(Clone, Default)]
pub struct Shape {
    pub min_duration: u64,
    pub max_depth: Option<usize>,
    pub subjects: Option<Subjects>,
    pub max_slices: Option<u64>,
    pub counts: bool,
    pub source: bool,
}

impl Shape {
    pub(super) fn is_plain(&self) -> bool {
        self.min_duration == 0
            && self.max_depth.is_none()
            && self.subjects.is_none()
            && !self.counts
            && !self.source
    }

    fn shaper<'a>(
        &'a self,
        threshold: u64,
        pipeline: &Pipeline,
        names: &'a Names,
    ) -> Shaper<NamedFocus<'a>> {
        let focus = self.subjects.as_ref().map(|subjects| NamedFocus::new(subjects, names));
        let bus_megahertz = pipeline.recording.capture.parameters.bus_megahertz();
        Shaper::new(focus, self.max_depth.unwrap_or(usize::MAX), threshold, bus_megahertz)
    }
}

/// How to fit the budget, if the slices are over it, and how many loops there is room for then.
fn plan_thinning(replay: &Replay, shape: &Shape, names: &Names) -> Result<Option<(Thinning, u64)>> {
    let Some(budget) = shape.max_slices else { return Ok(None) };
    // A window repeats the callers that it opens under.
    if replay.slices <= budget && !matches!(shape.subjects, Some(Subjects::Between(..))) {
        return Ok(None);
    }
    let (mut ranks, mut shaper) =
        (Histogram::default(), shape.shaper(shape.min_duration, replay.pipeline, names));
    replay.run(|track, part| {
        shaper.add(track, part, |shaped| match shaped {
            Shaped::Kept(Kept::End { rank, .. }) => ranks.record(rank),
            Shaped::Note(_, Note::CoreRatio(_)) | Shaped::Kept(_) => {}
            Shaped::Note(..) => ranks.record(u64::MAX),
        });
    })?;
    let (all, share_for_calls) = (ranks.count(), budget - budget / 10);
    if all <= budget {
        return Ok(None);
    }
    let (mut kept, mut min_duration_ns) = (all, 0);
    for bucket in ranks.buckets() {
        if kept > share_for_calls && bucket.longest < u64::MAX {
            (kept, min_duration_ns) = (kept - bucket.count, bucket.longest + 1);
        }
    }
    Ok(Some((
        Thinning { dropped_slices: all - kept, min_duration_ns, folded_loops: 0 },
        budget.saturating_sub(kept),
    )))
}

pub(super) fn write_shaped(
    pipeline: &Pipeline,
    wanted: Wanted,
    shape: &Shape,
    names: &Names,
    output: &Output,
    progress: Progress,
) -> Result<Body> {
    const PART_SIZE: usize = 1 << 20;
    let capture = &pipeline.recording.capture;
    let replay =
        Replay::survey(pipeline, Wanted { instruction_counts: shape.counts, ..wanted }, progress)?;
    let thinning = plan_thinning(&replay, shape, names)?;
    let (threshold, loop_room) =
        thinning.map_or((0, 0), |(thinning, room)| (thinning.min_duration_ns, room));
    let mut shaper = shape.shaper(threshold.max(shape.min_duration), pipeline, names);
    let instructions = shape.counts && !capture.is_sampled();
    let extras = Extras {
        source: shape.source,
        instructions,
        cycles: pipeline.timer_resolution() == Some(1),
    };

    output.write(0, fxt::preamble());
    let (mut encoder, mut parts, mut loops) = (Encoder::new(Vec::new(), names), 1, 0);
    let mut put = |track: Track, shaped: Shaped| {
        match shaped {
            Shaped::Kept(Kept::Loop(_)) if loops == loop_room => {}
            Shaped::Kept(kept) => {
                loops += u64::from(matches!(kept, Kept::Loop(_)));
                encoder.put_kept(track, kept, extras);
            }
            Shaped::Note(time, note) => encoder.put_note(capture, track, time, note),
        }
        if encoder.bytes.len() >= PART_SIZE {
            output.write(parts, std::mem::replace(&mut encoder.bytes, output.buffer()));
            parts += 1;
        }
    };
    let (mut stats, tracks) =
        replay.run(|track, part| shaper.add(track, part, |shaped| put(track, shaped)))?;
    shaper.finish(put);
    shaper.focus.as_ref().map_or(Ok(()), NamedFocus::check)?;
    output.write(parts, encoder.bytes);
    stats.slices = encoder.slices;
    stats.thinning = thinning.map(|(thinning, _)| Thinning { folded_loops: loops, ..thinning });
    Ok(Body { stats, tracks, parts })
}
