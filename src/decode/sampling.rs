//! From samples to their chains, and from a sampled recording to batches of marks.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use rayon::ScopeFifo;
use rayon::prelude::*;

use super::Recording;
use super::pipeline::{Pipeline, Progress};
use super::stats::Stats;
use super::stitching::{Replay, Wanted};
use crate::calls::Track;
use crate::error::Result;
use crate::flow::Tally;
use crate::recording::Sample;
use crate::samples::{BranchStacks, Chain, ChainFinder, Painter, Symbolizer};
use crate::stack::Batch;

const SAMPLES_PER_TASK: usize = 256;
const SAMPLES_PER_ROUND: usize = 64 * SAMPLES_PER_TASK;

impl<'r> Pipeline<'r> {
    pub(super) fn symbolizer(&self) -> Symbolizer<'r> {
        let Recording { capture, images, .. } = self.recording;
        Symbolizer::new(capture, images, self.detail)
    }

    /// The chains that the samples carry themselves, worked out in parallel and given in order.
    fn visit_own_chains(
        &self,
        samples: &[&Sample],
        progress: Progress,
        mut visit: impl FnMut(&Sample, Chain) -> Result<()>,
    ) -> Result<()> {
        let (mut branch_stacks, idle) = (BranchStacks::default(), Mutex::new(Vec::new()));
        let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
        let size = |samples: &[&Sample]| {
            samples.iter().map(|sample| sample.body.len() as u64).sum::<u64>()
        };
        let (mut done, total) = (0, size(samples));
        for round in samples.chunks(SAMPLES_PER_ROUND).take_while(|_| !self.is_stopped()) {
            let stacks: Vec<_> = round
                .iter()
                .map(|&sample| {
                    (
                        sample,
                        branch_stacks.add(sample.thread, &self.recording.capture.fields(sample)),
                    )
                })
                .collect();
            let work = |task: &[(&Sample, Vec<u64>)]| -> Vec<Chain> {
                let mut symbolizer = idle().pop().unwrap_or_else(|| self.symbolizer());
                let chains =
                    task.iter().map(|(sample, calls)| symbolizer.chain(sample, calls)).collect();
                idle().push(symbolizer);
                chains
            };
            let chains: Vec<Chain> = self
                .pool
                .install(|| stacks.par_chunks(SAMPLES_PER_TASK).flat_map_iter(work).collect());
            round.iter().zip(chains).try_for_each(|(sample, chain)| visit(sample, chain))?;
            done += size(round);
            progress(done, total);
        }
        Ok(())
    }

    /// Gives each sample its chain: from the trace if that covers it, and else its own.
    pub(super) fn visit_chains(
        &self,
        samples: &[&Sample],
        progress: Progress,
        mut visit: impl FnMut(&Sample, Chain) -> Result<()>,
    ) -> Result<Stats> {
        let symbolizer = self.symbolizer();
        // A stub has no frame, but a chain must end where its sample was taken.
        let mut visit = |sample: &Sample, mut chain: Chain| {
            let place = symbolizer.place(sample);
            if place.role.is_plumbing() && chain.last() != Some(&place.function.into()) {
                chain.push(place.function.into());
            }
            visit(sample, chain)
        };
        if self.recording.capture.is_sampled() {
            self.visit_own_chains(samples, progress, visit)?;
            let times =
                samples.first().zip(samples.last()).map(|(first, last)| (first.time, last.time));
            return Stats::new(self, &Tally { times, ..Tally::default() });
        }
        let mut finder =
            ChainFinder::new(samples.iter().map(|&sample| (sample, symbolizer.place(sample))));
        let wanted = Wanted { max_depth: usize::MAX, instruction_counts: false, cpu_tracks: false };
        let (stats, _) =
            Replay::survey(self, wanted, progress)?.run(|track, part| finder.add(track, part))?;
        let mut traced = finder.finish().into_iter();
        self.visit_own_chains(samples, progress, |sample, own| {
            visit(sample, traced.next().flatten().unwrap_or(own))
        })?;
        Ok(stats)
    }
}

/// What the stitch is to a trace.
pub(super) fn draw_samples<'s>(
    pipeline: &'s Pipeline,
    max_depth: usize,
    progress: Progress,
    mut consume: impl FnMut(Batch, &ScopeFifo<'s>),
    check: impl Fn() -> Result<()>,
) -> Result<(Stats, BTreeSet<Track>)> {
    let capture = &pipeline.recording.capture;
    let event = capture.main_event();
    let samples: Vec<&Sample> =
        pipeline.samples().filter(|sample| Some(capture.event_name(sample)) == event).collect();
    pipeline.pool.in_place_scope_fifo(|scope| {
        let (mut painter, mut batch) =
            (Painter::new(capture, &samples, max_depth), Batch::default());
        pipeline.visit_own_chains(&samples, progress, |sample, chain| {
            painter.add(sample, chain, &mut batch);
            if !batch.is_full() {
                return Ok(());
            }
            consume(std::mem::take(&mut batch), scope);
            check()
        })?;
        let tally = Tally { times: painter.times, ..Tally::default() };
        let tracks = painter.finish(&mut batch).collect();
        consume(batch, scope);
        Ok((Stats::new(pipeline, &tally)?, tracks))
    })
}
