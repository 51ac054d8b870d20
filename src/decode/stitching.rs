//! From chunks to batches of marks, which every consumer of stacks is built on.

use std::collections::BTreeSet;

use rayon::ScopeFifo;

use super::Recording;
use super::pipeline::{Pipeline, Progress, Stopwatch};
use super::plan::Chunk;
use super::sampling::draw_samples;
use super::stats::Stats;
use crate::calls::Track;
use crate::error::Result;
use crate::flow::{Graph, Tally, Trail};
use crate::stack::{Batch, ChunkStacks, Fills, Inliner, LAST_TURN, Part, SettledChunk, Stitch};

/// Small enough for a chunk's marks to stay in cache, and for a 4 MiB snapshot to keep 16 cores busy.
pub const DEFAULT_CHUNK_SIZE: usize = 128 << 10;

/// What a consumer wants of the stacks.
pub struct Wanted {
    /// Deeper frames get no marks.
    pub max_depth: usize,
    pub instruction_counts: bool,
    pub cpu_tracks: bool,
}

fn settle<const COUNTS: bool, const SCOPES: bool>(
    chunk: &Chunk,
    trail: &Trail,
    graph: &mut Graph,
    tally: &mut Tally,
) -> SettledChunk {
    let mut stacks =
        ChunkStacks::<COUNTS, SCOPES>::new(chunk.offsets.len().min(DEFAULT_CHUNK_SIZE) / 2);
    chunk.walk(trail, graph, &mut stacks, tally);
    stacks.finish()
}

/// Gives each batch to `consume`, in order and on this thread, and then the tracks that were drawn
/// on. `consume` should pass the heavy work on to the scope. It stops when `check` fails.
pub fn stitch<'s>(
    pipeline: &'s Pipeline,
    wanted: &Wanted,
    progress: Progress,
    mut consume: impl FnMut(Batch, &ScopeFifo<'s>),
    check: impl Fn() -> Result<()>,
) -> Result<(Stats, BTreeSet<Track>)> {
    let Recording { capture, images, .. } = pipeline.recording;
    if capture.is_sampled() {
        return draw_samples(pipeline, wanted.max_depth, progress, consume, check);
    }
    let inline_room = if pipeline.detail.inlines { wanted.max_depth / 4 } else { 0 };
    let mut inliner = pipeline.detail.inlines.then(|| Inliner::new(images, inline_room));
    let mut stitch =
        Stitch::new(capture, images, &pipeline.plan.coverage, &pipeline.selection.scope);
    let stitching = Stopwatch::default();
    let deliver = |chunk: &Chunk, settled, next, scope: &ScopeFifo<'s>| {
        stitching.time(|| {
            let deliver = &mut |batch| match &mut inliner {
                Some(inliner) => consume(inliner.expand(&batch), scope),
                None => consume(batch, scope),
            };
            stitch.push(chunk.stream, settled, chunk.follows_skip);
            stitch.advance(next, deliver);
            if next == LAST_TURN {
                stitch.finish(deliver);
                if wanted.cpu_tracks {
                    stitch.draw_cpus(deliver);
                }
            }
        });
        check()
    };
    let tally = if pipeline.detail.inlines {
        pipeline.run(progress, &settle::<true, true>, deliver)
    } else if wanted.instruction_counts {
        pipeline.run(progress, &settle::<true, false>, deliver)
    } else {
        pipeline.run(progress, &settle::<false, false>, deliver)
    }?;
    let mut stats = Stats::new(pipeline, &tally)?;
    stats.stage_seconds.stitch = stitching.seconds();
    Ok((stats, stitch.tracks))
}

/// Goes through a recording's tracks in their true order, as often as a consumer needs.
pub struct Replay<'a, 'r> {
    pub pipeline: &'a Pipeline<'r>,
    wanted: Wanted,
    progress: Progress<'a>,
    fills: Fills,
    /// How many slices the tracks have.
    pub slices: u64,
}

impl<'a, 'r> Replay<'a, 'r> {
    /// Takes one decode.
    pub fn survey(
        pipeline: &'a Pipeline<'r>,
        wanted: Wanted,
        progress: Progress<'a>,
    ) -> Result<Self> {
        let (mut fills, mut slices) = (Fills::default(), 0);
        let collect = |batch: Batch, _: &ScopeFifo| {
            fills.collect(&batch);
            slices += batch.slices();
        };
        stitch(pipeline, &wanted, progress, collect, || Ok(()))?;
        Ok(Self { pipeline, wanted, progress, fills, slices })
    }

    /// Takes one decode. `visit` gets neither holes nor late marks.
    pub fn run(&self, mut visit: impl FnMut(Track, Part)) -> Result<(Stats, BTreeSet<Track>)> {
        stitch(
            self.pipeline,
            &self.wanted,
            self.progress,
            |batch, _| self.fills.replay(&batch, &mut visit),
            || Ok(()),
        )
    }
}
