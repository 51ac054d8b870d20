//! From chunks to batches of marks, which every consumer of stacks is built on.

use std::collections::BTreeSet;

use rayon::ScopeFifo;

use super::Recording;
use super::pipeline::{Pipeline, Progress, Stopwatch};
use super::plan::Chunk;
use super::stats::Stats;
use crate::error::Result;
use crate::flow::{Graph, Tally, Trail, walk};
use crate::stack::{Batch, ChunkStacks, LAST_TURN, SettledChunk, Stitch, Track};

/// Small enough for a chunk's marks to stay in cache, and for a 4 MiB snapshot to keep 16 cores busy.
pub const DEFAULT_CHUNK_SIZE: usize = 128 << 10;

/// What a consumer wants of the stacks.
pub struct Wanted {
    /// Deeper frames get no marks.
    pub max_depth: usize,
    pub instruction_counts: bool,
    pub cpu_tracks: bool,
}

fn settle<const COUNTS: bool>(
    chunk: &Chunk,
    trail: &Trail,
    graph: &mut Graph,
    tally: &mut Tally,
) -> SettledChunk {
    let mut stacks = ChunkStacks::<COUNTS>::new(chunk.offsets.len().min(DEFAULT_CHUNK_SIZE) / 2);
    for segment in trail.segments.within(chunk.offsets.clone()) {
        walk(trail, &segment, graph, &mut stacks, tally);
    }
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
    let mut stitch = Stitch::new(
        capture,
        images,
        &pipeline.plan.coverage,
        &pipeline.selection.scope,
        wanted.max_depth,
    );
    let stitching = Stopwatch::default();
    let deliver = |chunk: &Chunk, settled, next, scope: &ScopeFifo<'s>| {
        stitching.time(|| {
            let deliver = &mut |batch| consume(batch, scope);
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
    let tally = if wanted.instruction_counts {
        pipeline.run(progress, &settle::<true>, deliver)
    } else {
        pipeline.run(progress, &settle::<false>, deliver)
    }?;
    let mut stats = Stats::new(pipeline, &tally)?;
    stats.stage_seconds.stitch = stitching.seconds();
    Ok((stats, stitch.tracks))
}
