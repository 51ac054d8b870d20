//! From chunks to a timeline: walk, settle, stitch, and export.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::ScopeFifo;

use super::pipeline::{Pipeline, Progress, Stopwatch};
use super::plan::Chunk;
use super::stats::Stats;
use super::{DecodeOptions, Recording};
use crate::error::Result;
use crate::export::{Names, Slice, SliceCollector, fxt};
use crate::flow::{Graph, Tally, Trail, walk};
use crate::stack::{Batch, ChunkStacks, LAST_TURN, SettledChunk, Stitch, Track};

/// Small enough for a chunk's marks to stay in cache, and for a 4 MiB snapshot to keep 16 cores busy.
const DEFAULT_CHUNK_SIZE: usize = 128 << 10;

fn settle(chunk: &Chunk, trail: &Trail, graph: &mut Graph, tally: &mut Tally) -> SettledChunk {
    let mut stacks = ChunkStacks::new(chunk.offsets.len().min(DEFAULT_CHUNK_SIZE) / 2);
    for segment in trail.segments.within(chunk.offsets.clone()) {
        walk(trail, &segment, graph, &mut stacks, tally);
    }
    stacks.finish()
}

/// Gives each batch to `export`, in order, and then the tracks that were drawn on.
fn stitch<'s>(
    pipeline: &'s Pipeline,
    by_cpu: bool,
    progress: Progress,
    mut export: impl FnMut(Batch, &ScopeFifo<'s>),
    check: impl Fn() -> Result<()>,
) -> Result<(Stats, BTreeSet<Track>)> {
    let Recording { capture, images, .. } = pipeline.recording;
    let mut stitch =
        Stitch::new(capture, images, &pipeline.plan.coverage, &pipeline.selection.scope);
    let stitching = Stopwatch::default();
    let tally = pipeline.run(progress, &settle, |chunk, settled, next, scope| {
        stitching.time(|| {
            let deliver = &mut |batch| export(batch, scope);
            stitch.push(chunk.stream, settled, chunk.follows_skip);
            stitch.advance(next, deliver);
            if next == LAST_TURN {
                stitch.finish(deliver);
                if by_cpu {
                    stitch.draw_cpus(deliver);
                }
            }
        });
        check()
    })?;
    let mut stats = Stats::new(pipeline, &tally)?;
    stats.stage_seconds.stitch = stitching.seconds();
    Ok((stats, stitch.tracks))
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
            options.by_cpu,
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
        self.write_timeline_with_progress(options, path.as_ref(), &|_, _| {})
    }

    pub(crate) fn write_timeline_with_progress(
        &self,
        options: &DecodeOptions,
        path: &Path,
        progress: Progress,
    ) -> Result<Stats> {
        let (names, output) = (self.names(), self.create_output(path)?);
        let (slices, encoding, writing) =
            (AtomicU64::new(0), Stopwatch::default(), Stopwatch::default());
        let pipeline = Pipeline::new(self, options, DEFAULT_CHUNK_SIZE)?;
        let write_batch = |part: usize, batch: Batch| {
            let mut bytes = output.buffer();
            slices.fetch_add(
                encoding.time(|| fxt::put_batch(&mut bytes, &batch, &names)),
                Ordering::Relaxed,
            );
            drop(batch);
            writing.time(|| output.write(part, bytes));
        };
        let write_batch = &write_batch;

        output.write(0, fxt::preamble());
        let mut part = 0;
        let (mut stats, tracks) = stitch(
            &pipeline,
            options.by_cpu,
            progress,
            |batch, scope| {
                part += 1;
                scope.spawn_fifo(move |_| write_batch(part, batch));
            },
            || output.check(),
        )?;
        output.write(part + 1, epilogue(&pipeline, &names, tracks));
        output.commit()?;

        stats.slices = slices.into_inner();
        stats.stage_seconds.encode = encoding.seconds();
        stats.stage_seconds.write = writing.seconds();
        stats.seconds = pipeline.seconds();
        Ok(stats)
    }
}

/// The triggers, and the name of every track.
fn epilogue(pipeline: &Pipeline, names: &Names, mut tracks: BTreeSet<Track>) -> Vec<u8> {
    let scope = &pipeline.selection.scope;
    let mut bytes = Vec::new();
    for trigger in &pipeline.recording.capture.history.triggers {
        if scope.times.contains(&trigger.time) && scope.threads[trigger.thread.0 as usize] {
            tracks.insert(Track::Thread(trigger.thread));
            fxt::put_trigger(&mut bytes, names.ids(Track::Thread(trigger.thread)), trigger);
        }
    }
    for track in tracks {
        fxt::put_track_name(&mut bytes, &names.of_track(track));
    }
    bytes
}
