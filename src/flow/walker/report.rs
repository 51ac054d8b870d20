//! Passes what ran to the sink.
//!
//! Every event gets through, since stacks depend on all that came before. Counts, instructions and
//! branches get through only within the selection.

use std::ops::RangeInclusive;

use super::{State, Walker};
use crate::flow::event::{Branch, BranchKind, Cause, Event, FlowSink, Place};
use crate::flow::graph::BlockId;

/// Where the walk is with respect to the selected times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Window {
    Before,
    Until(u64),
    After,
}

impl Window {
    /// Whether the walk stays on the same side of each edge up to `time`.
    pub fn lasts_until(self, time: u64, times: &RangeInclusive<u64>) -> bool {
        self == Self::at(time, times)
    }

    pub fn at(time: u64, times: &RangeInclusive<u64>) -> Self {
        if time < *times.start() {
            Self::Before
        } else if time <= *times.end() {
            Self::Until(*times.end())
        } else {
            Self::After
        }
    }
}

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    #[inline(always)]
    pub(super) fn emit(&mut self, event: Event) {
        self.selected_time();
        self.report_count();
        self.sink.event(self.now, event);
    }

    #[inline(always)]
    fn selected_time(&mut self) -> Option<u64> {
        let time = self.now;
        (matches!(self.window, Window::Until(end) if time <= end) || self.move_window(time))
            .then_some(time)
    }

    /// Starts or stops counting at the window's edges. True if `time` is inside.
    #[cold]
    fn move_window(&mut self, time: u64) -> bool {
        let new = Window::at(time, &self.trail.selected.times);
        if std::mem::replace(&mut self.window, new) != new {
            self.settle_counts();
        }
        matches!(new, Window::Until(_))
    }

    #[inline(always)]
    fn report_count(&mut self) {
        if S::COUNTS && self.is_selected {
            let total = self.executed.instructions;
            self.sink.count(total - std::mem::replace(&mut self.reported, total));
        }
    }

    /// Keeps or drops the counts so far, and decides about those to come.
    pub(super) fn settle_counts(&mut self) {
        self.report_count();
        self.reported = 0;
        let executed = std::mem::take(&mut self.executed);
        if self.is_selected {
            self.tally.executed += executed;
        }
        let thread = self.attribution.thread.0 as usize;
        self.is_selected =
            matches!(self.window, Window::Until(_)) && self.trail.selected.threads[thread];
    }

    pub(super) fn report_gap(&mut self, cause: Cause) {
        self.emit(Event::Gap(cause));
        if self.is_selected && cause != Cause::NotRecorded {
            *self.tally.gaps.entry(cause).or_default() += 1;
        }
    }

    /// Counts the current block, with the branch that ends it and that branch's target.
    #[inline(always)]
    pub(super) fn execute_block(&mut self, branch: Option<(BranchKind, Option<BlockId>)>) {
        self.execute_part(self.graph[self.block].block.instructions.into());
        if let Some((kind, to)) = branch.filter(|_| S::DETAILED) {
            let to = to.map(|to| self.graph[to].block.start);
            self.report_branch(kind, Some(self.graph[self.block].block.last()), to);
        }
    }

    #[inline(always)]
    pub(super) fn execute_part(&mut self, count: usize) {
        self.selected_time();
        self.report_scope();
        self.executed.instructions += count as u64;
        self.report_run(self.block, count);
    }

    /// Comes before time moves on, so that an inlined function begins when its block does.
    #[inline(always)]
    pub(super) fn report_scope(&mut self) {
        if S::SCOPES
            && self.state == State::On
            && !self.sink.is_in_scope(self.graph.scope(self.block))
        {
            self.report_count();
            self.sink.enter_scope(self.now, self.graph.scope(self.block));
        }
    }

    #[inline(always)]
    fn report_run(&mut self, block: BlockId, count: usize) {
        if S::DETAILED
            && let Some(time) = self.selected_time().filter(|_| self.is_selected)
        {
            self.sink.run(time, self.graph.run(block, count));
        }
    }

    #[inline(always)]
    pub(super) fn report_branch(
        &mut self,
        kind: BranchKind,
        from: Option<Place>,
        to: Option<Place>,
    ) {
        if S::DETAILED
            && let Some(time) = self.selected_time().filter(|_| self.is_selected)
        {
            self.sink.branch(time, Branch { kind, from, to });
        }
    }
}
