//! From batches of marks to a timeline.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use super::pipeline::{Pipeline, Progress, Stopwatch};
use super::stats::Stats;
use super::stitching::{DEFAULT_CHUNK_SIZE, Wanted, stitch};
use super::{DecodeOptions, Recording};
use crate::error::Result;
use crate::export::{Names, Slice, SliceCollector, fxt};
use crate::stack::{Batch, Track};

fn wanted(options: &DecodeOptions) -> Wanted {
    // Perfetto nests 512 slices, and a gap with time off the CPU in it takes two more.
    Wanted { max_depth: 510, instruction_counts: false, cpu_tracks: options.by_cpu }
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
            &wanted(options),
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
