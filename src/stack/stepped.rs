//! A chunk's stacks together with its steps through watched functions.
//!
//! The fast loop knows nothing of steps. So this looks at what has been drawn since the last step,
//! and starts a new group if there is anything.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::chunk::{ChunkStacks, SettledChunk};
use crate::calls::{ChunkSteps, StepGroup, Steps};
use crate::flow::{Event, FastSink, FlowSink, StepLog, Transfer};
use crate::image::ScopeId;

pub struct SteppedStacks<const SCOPES: bool> {
    stacks: ChunkStacks<false, SCOPES>,
    log: StepLog,
    groups: Vec<StepGroup>,
    /// For each group, the residue that it comes before.
    residues: Vec<usize>,
    /// How many residues and events come before the group that is being logged.
    place: (usize, usize),
}

/// A chunk's steps, by the residue that they come before.
pub struct SettledSteps {
    chunk: Arc<ChunkSteps>,
    residues: Vec<usize>,
}

impl SettledSteps {
    /// `first_event` is the first of the residue's events.
    pub(super) fn before(&self, residue: usize, first_event: usize) -> Option<Steps> {
        let until = |residue| self.residues.partition_point(|&other| other < residue);
        let groups = until(residue)..until(residue + 1);
        (!groups.is_empty()).then(|| Steps { chunk: self.chunk.clone(), groups, first_event })
    }
}

impl<const SCOPES: bool> SteppedStacks<SCOPES> {
    pub fn new(expected_events: usize, selected: &RangeInclusive<u64>) -> Self {
        Self {
            stacks: ChunkStacks::new(expected_events),
            log: StepLog::new(selected),
            groups: Vec::new(),
            residues: Vec::new(),
            place: (0, 0),
        }
    }

    #[inline(always)]
    fn catch_up(&mut self) {
        let place = (self.stacks.residue.len(), self.stacks.canvas.drawn.events.len());
        if place != self.place {
            self.start_group(place);
        }
    }

    fn start_group(&mut self, place: (usize, usize)) {
        let (residue, events_before) = std::mem::replace(&mut self.place, place);
        // Which moves are drawn depends on where the chunk starts, so they must not count.
        let drawn = &self.stacks.canvas.drawn.events[events_before..];
        let mut changes = drawn.iter().filter(|event| !SCOPES || event.moves_to().is_none());
        if let Some(first) = changes.next() {
            self.log.close(first.time);
            self.log.advance(changes.next_back().map_or(0, |last| last.time));
        }
        let end = self.log.steps.len();
        if end > self.groups.last().map_or(0, |last| last.end) {
            self.groups.push(StepGroup { events_before, end });
            self.residues.push(residue);
        }
    }

    pub fn finish(mut self) -> (SettledChunk, SettledSteps) {
        self.start_group(self.place);
        let chunk = Arc::new(ChunkSteps { steps: self.log.steps, groups: self.groups });
        (self.stacks.finish(), SettledSteps { chunk, residues: self.residues })
    }
}

impl<const SCOPES: bool> FlowSink<'_> for SteppedStacks<SCOPES> {
    const STEPS: bool = true;
    const SCOPES: bool = SCOPES;

    #[inline(always)]
    fn event(&mut self, time: u64, event: Event) {
        self.catch_up();
        match event {
            Event::Transfer(
                Transfer::Call { to, .. } | Transfer::Jump(to) | Transfer::IndirectJump { to, .. },
            ) if to.role.is_plumbing() => self.log.advance(time),
            _ => self.log.close(time),
        }
        self.stacks.event(time, event);
    }

    #[inline(always)]
    fn fast_sink(&mut self, now: u64) -> Option<impl FastSink> {
        self.stacks.fast_sink(now)
    }

    #[inline(always)]
    fn is_in_scope(&self, scope: ScopeId) -> bool {
        self.stacks.is_in_scope(scope)
    }

    #[inline(always)]
    fn enter_scope(&mut self, time: u64, scope: ScopeId) {
        self.stacks.enter_scope(time, scope);
    }

    #[inline(always)]
    fn step_log(&mut self) -> Option<&mut StepLog> {
        self.catch_up();
        Some(&mut self.log)
    }
}
