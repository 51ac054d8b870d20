//! Feeds a consumer, in as few passes as it and the selection allow.
//!
//! | The consumer or the selection          | Passes                                        |
//! |----------------------------------------|-----------------------------------------------|
//! | needs no callers, and cuts no track    | one, which also makes the index               |
//! | needs callers, or cuts by time or CPU  | one for the index unless it is known, and then one over just the selected time |

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::cache::CacheEntry;
use super::decoder::Decoder;
use super::index::{Index, Leg};
use super::mapper::{AfterJoin, Halt, Mapper};
use super::pass::{Deliver, Extra, Pass};
use super::selection::Selection;
use super::stats::Stats;
use crate::calls::{Consumer, Track};
use crate::error::{Error, Result};
use crate::flow::Tally;
use crate::parallel::{Spares, lock};
use crate::stack::Joiner;

pub struct Consumed<P> {
    pub parts: BTreeMap<Track, P>,
    pub stats: Stats,
}

impl Halt {
    /// For a pass with the index, which has no other reason to halt.
    pub fn into_error(self) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::NeedsCallers => unreachable!("a pass with the index knows every caller"),
        }
    }
}

impl Decoder<'_> {
    /// Gives each track's result. A pass may start again, so all that the consumer learns must be
    /// in its parts.
    pub fn consume<C: Consumer>(&self, consumer: &C) -> Result<Consumed<C::Part>> {
        self.retry_with_callers(|knows_callers| {
            self.try_consume(consumer, knows_callers, None, &mut |_| Ok(()))
        })
    }

    /// Tries `attempt` without the index, and again with it if that turns out to be needed.
    pub fn retry_with_callers<T>(
        &self,
        mut attempt: impl FnMut(bool) -> Result<T, Halt>,
    ) -> Result<T> {
        match attempt(false) {
            Err(Halt::NeedsCallers) => attempt(true),
            outcome => outcome,
        }
        .map_err(Halt::into_error)
    }

    /// Whether every pass over this selection has whole stacks anyway.
    pub fn always_knows_callers(&self) -> bool {
        self.selection.cuts_tracks() || self.only_managed || self.recording.capture.is_sampled()
    }

    /// With `focus`, the consumer cares only about these times, and gets no more of the rest than
    /// lies between the checkpoints around them.
    pub fn try_consume<C: Consumer>(
        &self,
        consumer: &C,
        knows_callers: bool,
        focus: Option<&[RangeInclusive<u64>]>,
        after_join: AfterJoin<C::Part>,
    ) -> Result<Consumed<C::Part>, Halt> {
        let (needs, workspaces) = (consumer.needs(), Spares::default());
        let work = if needs.work { Extra::Work } else { Extra::Nothing };
        let extra = (consumer.watch().map_or(work, Extra::Steps), consumer.wants_stints());
        let pass = || {
            self.workers.scope(|scope| {
                let (queue, joiner) = (self.workers.queue(), Joiner::default());
                let mut mapper = Mapper {
                    decoder: self,
                    consumer,
                    workspaces: &workspaces,
                    queue,
                    joiner,
                    times: Joiner::default(),
                    after_join,
                };
                let deliver: Deliver = &mut |runs| mapper.map(scope, runs);
                let walked = if self.recording.capture.is_sampled() {
                    self.draw_samples(consumer.wants_time_between_samples(), deliver)?
                } else if knows_callers || needs.callers || self.always_knows_callers() {
                    self.pass_with_index(extra, focus, deliver)?
                } else {
                    self.first_pass(&self.selection, extra, deliver)?.0
                };
                Ok::<_, Halt>((walked, mapper.finish()?))
            })
        };
        let (walked, (joiner, times)) = self.stages.stitch.time(pass)?;
        self.recording.has_writes.fetch_or(walked.has_writes, Ordering::Relaxed);
        let mut stats = Stats::new(self, &walked)?;
        if !self.recording.capture.is_sampled() {
            stats.ledger.add_times(self, times.finish());
        }
        Ok(Consumed { parts: joiner.finish(), stats })
    }

    /// Goes through the whole trace, and keeps the index that this makes.
    fn first_pass(
        &self,
        selection: &Selection,
        extra: (Extra, bool),
        deliver: Deliver,
    ) -> Result<(Tally, Arc<Index>), Halt> {
        let uncut = self.selection.uncut();
        let plan = self.plan(&uncut, self.chunk_size)?;
        let (mut walked, learnt) =
            Pass::new(self, (&plan, None), selection, extra).run(Leg::default(), deliver)?;
        walked += plan.tally_heads(&self.recording.capture, selection);
        let index = Arc::new(Index {
            plan,
            hindsight: learnt.hindsight,
            times: walked.times,
            has_writes: walked.has_writes,
            checkpoints: learnt.checkpoints,
            lacks_lineage: learnt.lacks_lineage,
        });
        if let Some(entry) = CacheEntry::of(self, &uncut.needed) {
            entry.store(&*index, index.plan.chunks.len());
        }
        *lock(&self.index) = Some(index.clone());
        Ok((walked, index))
    }

    /// Reads the index from the cache, or else makes it, ahead of the passes that need it.
    pub fn prepare_index(&self) -> Result<()> {
        if self.recording.capture.is_sampled() {
            return Ok(());
        }
        self.index(true).map(drop).map_err(Halt::into_error)
    }

    fn index(&self, wants_stints: bool) -> Result<Arc<Index>, Halt> {
        let mut uncut = self.selection.uncut();
        let known = lock(&self.index).clone();
        let serves = |index: &Arc<Index>| !(wants_stints && index.lacks_lineage);
        let cached = || CacheEntry::of(self, &uncut.needed)?.load::<Index>().map(Arc::new);
        if let Some(index) = known.filter(serves).or_else(|| cached().filter(serves)) {
            return Ok(lock(&self.index).insert(index).clone());
        }
        uncut.selected.threads.fill(false);
        Ok(self.first_pass(&uncut, (Extra::Nothing, true), &mut |_| Ok(()))?.1)
    }

    fn pass_with_index(
        &self,
        extra: (Extra, bool),
        focus: Option<&[RangeInclusive<u64>]>,
        deliver: Deliver,
    ) -> Result<Tally, Halt> {
        let (index, window) = (self.index(extra.1)?, &self.selection.selected.times);
        let pass = Pass::new(self, (&index.plan, Some(&index)), &self.selection, extra);
        let mut walked = index.plan.tally_heads(&self.recording.capture, &self.selection);
        walked.has_writes = index.has_writes;
        for leg in index.checkpoints.legs(focus.unwrap_or(std::slice::from_ref(window))) {
            walked += pass.run(leg, deliver)?.0;
        }
        if self.selection.has_window() {
            // A window in which every thread was blocked has no packets, and is part of the trace.
            let clamp = |time: u64| time.clamp(*window.start(), *window.end());
            walked.times = index.times.map(|(first, last)| (clamp(first), clamp(last)));
        }
        Ok(walked)
    }
}
