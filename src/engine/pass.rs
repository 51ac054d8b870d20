//! One pass from chunks to runs: the walk on the workers, and the stitch on this thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::ScopeFifo;

use super::decoder::{DEFAULT_CHUNK_SIZE, Decoder};
use super::index::{Checkpoints, Index, Leg};
use super::mapper::Halt;
use super::plan::{Chunk, Plan};
use super::selection::Selection;
use crate::error::Error;
use crate::flow::{Cause, FlowSink, Graph, Selected, Tally, Watch, walk};
use crate::stack::{
    Batch, ChunkStacks, Cut, Hindsight, PendingRun, QueuedChunk, Sequencer, SettledChunk,
    SteppedStacks, Stitch,
};

/// What a pass without an index learns.
#[derive(Default)]
pub struct Learnt {
    pub checkpoints: Checkpoints,
    pub hindsight: Hindsight,
    pub lacks_lineage: bool,
}

/// What the walk reports besides frames.
#[derive(Clone, Copy)]
pub enum Extra<'a> {
    Nothing,
    Work,
    Steps(&'a Arc<Watch>),
}

pub struct Pass<'a, 'r> {
    decoder: &'a Decoder<'r>,
    plan: &'a Plan,
    index: Option<&'a Index>,
    selection: &'a Selection,
    extra: Extra<'a>,
    wants_stints: bool,
    /// For the trace of CPUs that are not selected.
    nothing: Selected,
    cut: Cut,
    /// The most events that a KiB of trace has made. Room for as many saves copying them.
    events_per_kib: AtomicUsize,
}

pub type Deliver<'d> = &'d mut dyn FnMut(Vec<PendingRun>) -> Result<(), Halt>;

impl<'a, 'r> Pass<'a, 'r> {
    /// A selection by time or CPU needs the index.
    pub fn new(
        decoder: &'a Decoder<'r>,
        (plan, index): (&'a Plan, Option<&'a Index>),
        selection: &'a Selection,
        (extra, wants_stints): (Extra<'a>, bool),
    ) -> Self {
        let Selected { times, threads } = &selection.selected;
        let nothing = Selected { times: times.clone(), threads: vec![false; threads.len()] };
        let (cut, events_per_kib) = (selection.cut(), AtomicUsize::new(256));
        Self { decoder, plan, index, selection, extra, wants_stints, nothing, cut, events_per_kib }
    }

    fn walk(&self, number: usize, graph: &mut Graph<'r>) -> (QueuedChunk, Tally) {
        graph.set_watch(if let Extra::Steps(watch) = self.extra { Some(watch) } else { None });
        let settle = match (self.extra, self.decoder.detail.inlines) {
            (Extra::Nothing, false) => Self::settle::<false, false>,
            (Extra::Work, false) => Self::settle::<true, false>,
            (Extra::Steps(_), false) => Self::settle_with_steps::<false>,
            (Extra::Nothing, true) => Self::settle::<false, true>,
            (Extra::Work, true) => Self::settle::<true, true>,
            (Extra::Steps(_), true) => Self::settle_with_steps::<true>,
        };
        settle(self, number, graph)
    }

    fn settle<const COUNTS: bool, const SCOPES: bool>(
        &self,
        number: usize,
        graph: &mut Graph<'r>,
    ) -> (QueuedChunk, Tally) {
        let mut stacks = ChunkStacks::<COUNTS, SCOPES>::new(self.expected_events(number));
        let walked = self.walk_into(&mut stacks, number, graph);
        (self.queue(stacks.finish(), number), walked)
    }

    fn settle_with_steps<const SCOPES: bool>(
        &self,
        number: usize,
        graph: &mut Graph<'r>,
    ) -> (QueuedChunk, Tally) {
        let times = &self.selection.selected.times;
        let mut stacks = SteppedStacks::<SCOPES>::new(self.expected_events(number), times);
        let walked = self.walk_into(&mut stacks, number, graph);
        let (settled, steps) = stacks.finish();
        (self.queue(settled, number).with_steps(steps), walked)
    }

    fn kib(&self, number: usize) -> usize {
        self.plan.chunks[number].offsets.len().div_ceil(1 << 10)
    }

    fn expected_events(&self, number: usize) -> usize {
        self.kib(number).min(DEFAULT_CHUNK_SIZE >> 10) * self.events_per_kib.load(Ordering::Relaxed)
    }

    fn walk_into(
        &self,
        sink: &mut impl FlowSink<'r>,
        number: usize,
        graph: &mut Graph<'r>,
    ) -> Tally {
        let (chunk, capture): (&Chunk, _) =
            (&self.plan.chunks[number], &self.decoder.recording.capture);
        let is_selected = self.selection.has_stream(&capture.streams[chunk.stream]);
        let selected = if is_selected { &self.selection.selected } else { &self.nothing };
        let (trail, times) = (chunk.trail(capture, selected), &selected.times);
        let mut walked = Tally::default();
        for segment in trail.segments.within(chunk.offsets.clone()) {
            let mut tally = Tally::default();
            walk(&trail, &segment, graph, sink, &mut tally);
            // The walk clamps its times to the selection, so those of a segment outside are equal.
            let is_outside = tally.times.is_some_and(|(first, last)| {
                first == last && [times.start(), times.end()].contains(&&first)
            }) && tally.executed.instructions == 0
                && tally.gaps.is_empty();
            if is_selected && !(is_outside && self.selection.has_window()) {
                walked += tally;
            }
        }
        walked
    }

    fn queue(&self, settled: SettledChunk, number: usize) -> QueuedChunk {
        let (chunk, kib) = (&self.plan.chunks[number], self.kib(number));
        // A small chunk's last segment can reach far beyond it.
        if kib >= DEFAULT_CHUNK_SIZE >> 11 {
            let with_margin = settled.settled.events.len() / kib * 9 / 8;
            self.events_per_kib.fetch_max(with_margin, Ordering::Relaxed);
        }
        let will_wait = self.decoder.has_many_streams();
        let queued = QueuedChunk::new(settled, number, self.decoder.detail.inlines, will_wait);
        queued.between(chunk.follows_skip, chunk.end_time)
    }

    /// Gives `deliver` the runs of one leg. Without an index, that is the whole trace.
    pub fn run(&self, leg: Leg, deliver: Deliver) -> Result<(Tally, Learnt), Halt> {
        let pending = leg.from.map_or(&[][..], |from| &from.stitch.pending);
        let first = leg.from.map_or(0, |from| from.next_chunk);
        let end = leg.to.map_or(self.plan.chunks.len(), |to| to.next_chunk);
        let numbers = Vec::from_iter(pending.iter().map(|&(number, _)| number).chain(first..end));
        let walk = |number, graph: &mut Graph<'r>| self.walk(number, graph);
        self.decoder.workers.scope(|scope: &ScopeFifo| {
            let chunks = self.decoder.walk_chunks(scope, self.plan, &numbers, &walk);
            self.stitch(leg, chunks, deliver)
        })
    }

    fn stitch(
        &self,
        leg: Leg,
        chunks: impl Iterator<Item = (usize, (QueuedChunk, Tally))>,
        deliver: Deliver,
    ) -> Result<(Tally, Learnt), Halt> {
        let (capture, images) = (&self.decoder.recording.capture, &self.decoder.recording.images);
        let unusable = |cause| {
            Error::format(
                &capture.path,
                format!("its index is unusable ({cause}); please report this"),
            )
        };
        let mut stitch = Stitch::new(capture, images, &self.plan.coverage, self.wants_stints);
        let mut sequencer = Sequencer::new(&self.cut, self.index.map(|index| &index.hindsight));
        if let (Some(from), Some(index)) = (leg.from, self.index) {
            stitch.restore(&from.stitch).map_err(unusable)?;
            let renumber = |scope| index.checkpoints.renumber(scope, images);
            sequencer.restore(&from.sequencer, renumber).map_err(unusable)?;
        }
        let mut put = |sequencer: &mut Sequencer, batch: Batch| {
            let runs = sequencer.sequence(batch);
            if sequencer.needs_hindsight { Err(Halt::NeedsCallers) } else { deliver(runs) }
        };

        let mut resumed = leg.from.iter().flat_map(|from| &from.stitch.pending);
        let (mut walked, mut checkpoints) = (Tally::default(), Checkpoints::default());
        for (number, (chunk, counted)) in chunks {
            self.decoder.check_wanted()?;
            walked += counted;
            let stream = self.plan.chunks[number].stream;
            if let Some(&(_, first_residue)) = resumed.next() {
                stitch.push(stream, chunk, first_residue);
                continue;
            }
            let next = (number + 1, self.plan.order_of(number + 1));
            stitch.push(stream, chunk, 0);
            stitch.advance(next.1, &mut |batch| put(&mut sequencer, batch))?;
            if self.index.is_none() && next.0 < self.plan.chunks.len() {
                checkpoints
                    .offer(self.plan, next, (&stitch, &mut sequencer), images)
                    .map_err(unusable)?;
            }
        }
        if leg.to.is_none() {
            stitch.finish(&mut |batch| put(&mut sequencer, batch))?;
        }
        if self.selection.has_window() {
            put(&mut sequencer, Batch::end_of_cut())?;
        }
        if self.decoder.draws_cpus {
            // These tracks come from the sideband, whole, so they start afresh.
            let mut sequencer = Sequencer::new(&self.cut, None);
            let Cut { threads, times, .. } = &self.cut;
            stitch.draw_cpus(threads, times, &mut |batch| put(&mut sequencer, batch))?;
        }
        for &cause in sequencer.gaps_at_start().iter().filter(|&&cause| cause != Cause::NotRecorded)
        {
            *walked.gaps.entry(cause).or_default() += 1;
        }
        Ok((
            walked,
            Learnt {
                checkpoints,
                hindsight: sequencer.into_hindsight(),
                lacks_lineage: stitch.lacks_lineage(),
            },
        ))
    }
}
