//! Joins the chunks: takes their residue in time order, and applies it to the threads' stacks.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::batch::Batch;
use super::coverage::Coverage;
use super::merge::{Merge, MergeOrder};
use super::queued::QueuedChunk;
use super::threads::Threads;
use crate::calls::{FrameEvent, Label, Track};
use crate::image::Images;
use crate::recording::Capture;

pub struct Stitch<'a> {
    queue: Merge<QueuedChunk>,
    threads: Threads<'a>,
    seen_until: u64,
}

/// All that it takes to go on from between two batches.
#[derive(Serialize, Deserialize)]
pub struct SavedStitch {
    pub threads: Vec<u8>,
    /// The chunks that were not used up, by their number, each with its next residue.
    pub pending: Vec<(usize, usize)>,
    /// Nothing that ran after this time had been stitched.
    pub seen_until: u64,
    /// All that ran before this time had.
    pub settled_until: u64,
}

impl<'a> Stitch<'a> {
    pub fn new(
        capture: &'a Capture,
        images: &'a Images,
        coverage: &'a Coverage,
        wants_stints: bool,
    ) -> Self {
        let mut threads = Threads::new(capture, images, coverage);
        threads.common.wants_stints = wants_stints;
        Self { queue: Merge::new(capture.streams.len()), threads, seen_until: 0 }
    }

    /// Whether it has met fibers, and was not asked to tell them apart.
    pub fn lacks_lineage(&self) -> bool {
        self.threads.common.lacks_lineage
    }

    /// `limit` is that of the last [`Self::advance`].
    pub fn save(&self, limit: MergeOrder) -> postcard::Result<SavedStitch> {
        let unsettled = self
            .queue
            .pending()
            .map(|(chunk, index)| chunk.running_since(index).unwrap_or(chunk.residue[index].time));
        let mut pending: Vec<_> =
            self.queue.pending().map(|(chunk, index)| (chunk.number, index)).collect();
        pending.sort_unstable();
        Ok(SavedStitch {
            threads: self.threads.save()?,
            pending,
            seen_until: self.seen_until,
            settled_until: unsettled.fold(limit.0, u64::min),
        })
    }

    /// The caller then pushes the pending chunks again.
    pub fn restore(&mut self, saved: &SavedStitch) -> postcard::Result<()> {
        self.threads.restore(&saved.threads)
    }

    pub fn push(&mut self, stream: usize, chunk: QueuedChunk, first_residue: usize) {
        self.queue.push(stream, chunk, first_residue);
    }

    /// Stitches all that comes before `limit`, the place of the next chunk in the order.
    pub fn advance<E>(
        &mut self,
        limit: MergeOrder,
        deliver: &mut impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(seen) = self.queue.next(limit, |stream, chunk, index| {
            self.threads.apply(stream, chunk, index);
            // Code can run on after a chunk's last event, up to the next PSB.
            let runs_on =
                chunk.residue[index].event.is_none() && chunk.running_since(index).is_some();
            chunk.end_time.filter(|_| runs_on).unwrap_or(0).max(chunk.residue[index].time)
        }) {
            self.seen_until = self.seen_until.max(seen);
            self.deliver_if_full(deliver)?;
        }
        deliver(self.threads.common.batch.take())
    }

    /// Ends every slice, and fills every hole.
    pub fn finish<E>(&mut self, deliver: &mut impl FnMut(Batch) -> Result<(), E>) -> Result<(), E> {
        for id in self.threads.common.capture.history.tasks.ids() {
            self.threads.thread(id).finish();
            self.deliver_if_full(deliver)?;
        }
        deliver(self.threads.common.batch.take())
    }

    /// Adds a track per CPU that shows which of the `shown` threads ran, as far as that CPU's trace
    /// reaches.
    pub fn draw_cpus<E>(
        &mut self,
        shown: &[bool],
        times: &RangeInclusive<u64>,
        deliver: &mut impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let history = &self.threads.common.capture.history;
        for (&cpu, stretches) in &self.threads.coverage.0 {
            let stays = stretches
                .iter()
                .flat_map(|covered| history.schedule.occupants(cpu, covered.times.clone()))
                .filter(|(_, stay)| stay.start <= *times.end() && stay.end >= *times.start());
            for (thread, stay) in stays {
                if shown[thread.0 as usize] && history.tasks[thread].idle_on.is_none() {
                    let (label, batch) = (Label::Thread(thread), &mut self.threads.common.batch);
                    batch.push(
                        Track::Cpu(cpu),
                        FrameEvent::begin(stay.start, label.into(), label.category()),
                    );
                    batch.push(Track::Cpu(cpu), FrameEvent::end(stay.end));
                    self.deliver_if_full(deliver)?;
                }
            }
        }
        deliver(self.threads.common.batch.take())
    }

    fn deliver_if_full<E>(
        &mut self,
        deliver: &mut impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        let batch = &mut self.threads.common.batch;
        if batch.is_full() { deliver(batch.take()) } else { Ok(()) }
    }
}
