//! From batches of marks to a timeline.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use super::pipeline::{Pipeline, Progress, Stopwatch};
use super::shaping::{Shape, write_shaped};
use super::stats::Stats;
use super::stitching::{DEFAULT_CHUNK_SIZE, Replay, Wanted, stitch};
use super::{DecodeOptions, Recording};
use crate::calls::Names;
use crate::calls::Track;
use crate::error::Result;
use crate::export::fxt::{self, Encoder};
use crate::export::{Slice, SliceCollector};
use crate::output::Output;
use crate::stack::{Batch, Part};

pub(super) fn wanted(options: &DecodeOptions) -> Wanted {
    // Perfetto nests 512 slices, and a gap with time off the CPU in it takes two more.
    Wanted { max_depth: 510, instruction_counts: false, cpu_tracks: options.by_cpu }
}

/// A timeline's slices, written as the parts of a file after the preamble.
pub(super) struct Body {
    pub stats: Stats,
    pub tracks: BTreeSet<Track>,
    pub parts: usize,
}

impl Recording {
    /// Decodes the recording into memory: by thread, then by start, each parent before its children.
    ///
    /// This takes about 100 bytes per slice, whereas [`Self::write_timeline`] needs little memory
    /// for a recording of any size.
    pub fn slices(&self, options: &DecodeOptions) -> Result<(Vec<Slice>, Stats)> {
        let pipeline = Pipeline::new(self, options, DEFAULT_CHUNK_SIZE)?;
        let mut collector = SliceCollector::default();
        let (stats, _) = stitch(
            &pipeline,
            &wanted(options),
            &|_, _| {},
            |batch, _| collector.add(&batch),
            || Ok(()),
        )?;
        let slices = collector.finish(&self.names());
        let stats = Stats { slices: slices.len() as u64, ..stats };
        Ok((slices, stats))
    }

    /// Writes a Fuchsia trace, which opens in Perfetto. It is compressed if its name ends in `.gz`
    /// or `.zst`, and appears whole or not at all.
    pub fn write_timeline(&self, options: &DecodeOptions, path: impl AsRef<Path>) -> Result<Stats> {
        self.write_shaped_timeline(options, &Shape::default(), path.as_ref(), &|_, _| {})
    }

    pub(crate) fn write_shaped_timeline(
        &self,
        options: &DecodeOptions,
        shape: &Shape,
        path: &Path,
        progress: Progress,
    ) -> Result<Stats> {
        let names = self.names();
        let start = || -> Result<(Output, Pipeline)> {
            let output = self.create_output(path)?;
            Ok((output, Pipeline::new(self, options, DEFAULT_CHUNK_SIZE)?))
        };
        let (mut output, mut pipeline) = start()?;
        let budget = shape.max_slices.unwrap_or(u64::MAX);
        // Most timelines fit, so the fast way is tried first, unless it cannot be taken back.
        let fits = || {
            Replay::survey(&pipeline, wanted(options), progress)
                .map(|survey| survey.slices <= budget)
        };
        let mut whole = None;
        if shape.is_plain() && (output.is_staged() || shape.max_slices.is_none() || fits()?) {
            let budget = if output.is_staged() { budget } else { u64::MAX };
            whole = write_whole(&pipeline, &wanted(options), budget, &names, &output, progress)?;
            if whole.is_none() {
                (output, pipeline) = (start()?.0, pipeline.resumed());
            }
        }
        let body = match whole {
            Some(body) => body,
            None => write_shaped(&pipeline, wanted(options), shape, &names, &output, progress)?,
        };
        let mut stats = body.stats;
        let mut encoder = Encoder::new(Vec::new(), &names);
        put_epilogue(&mut encoder, &pipeline, shape, &stats, body.tracks);
        output.write(body.parts + 1, encoder.bytes);
        output.commit()?;
        stats.slices += encoder.slices;
        stats.seconds = pipeline.seconds();
        Ok(stats)
    }
}

/// Encodes in parallel. `None` if the slices are more than `budget`.
fn write_whole(
    pipeline: &Pipeline,
    wanted: &Wanted,
    budget: u64,
    names: &Names,
    output: &Output,
    progress: Progress,
) -> Result<Option<Body>> {
    let (slices, encoding, writing) =
        (AtomicU64::new(0), Stopwatch::default(), Stopwatch::default());
    let capture = &pipeline.recording.capture;
    let write_batch = &|number: usize, batch: Batch| {
        let mut encoder = Encoder::new(output.buffer(), names);
        encoding.time(|| {
            batch.visit(|track, part| match part {
                Part::Marks { marks, .. } | Part::Late { marks, .. } => {
                    encoder.put_marks(track, marks)
                }
                Part::Note { time, note } => encoder.put_note(capture, track, time, note),
                _ => {}
            });
        });
        drop(batch);
        if slices.fetch_add(encoder.slices, Ordering::Relaxed) + encoder.slices > budget {
            pipeline.stop();
        }
        writing.time(|| output.write(number, encoder.bytes));
    };

    output.write(0, fxt::preamble());
    let mut parts = 0;
    let (mut stats, tracks) = stitch(
        pipeline,
        wanted,
        progress,
        |batch, scope| {
            parts += 1;
            scope.spawn_fifo(move |_| write_batch(parts, batch));
        },
        || output.check(),
    )?;
    stats.slices = slices.into_inner();
    stats.stage_seconds.encode = encoding.seconds();
    stats.stage_seconds.write = writing.seconds();
    Ok((!pipeline.is_stopped()).then_some(Body { stats, tracks, parts }))
}

/// What comes from the recording and not from its trace, and the name of every track.
fn put_epilogue(
    encoder: &mut Encoder,
    pipeline: &Pipeline,
    shape: &Shape,
    stats: &Stats,
    mut tracks: BTreeSet<Track>,
) {
    let (capture, scope) = (&pipeline.recording.capture, &pipeline.selection.scope);
    for trigger in &capture.history.triggers {
        if scope.times.contains(&trigger.time) && scope.threads[trigger.thread.0 as usize] {
            tracks.insert(Track::Thread(trigger.thread));
            encoder.put_trigger(trigger);
        }
    }
    if shape.subjects.is_none() {
        let drawn = capture.main_event();
        let samples: Vec<_> =
            pipeline.samples().filter(|sample| Some(capture.event_name(sample)) != drawn).collect();
        tracks.extend(samples.iter().map(|sample| Track::Thread(sample.thread)));
        encoder.put_samples(capture, &samples);
    }
    if let (Some(clocks), Some(&track)) = (capture.clocks, tracks.first()) {
        encoder.put_wall_clock(track, stats.start_ns, clocks);
    }
    for track in tracks {
        fxt::put_track_name(&mut encoder.bytes, &encoder.names.of_track(track));
    }
}
