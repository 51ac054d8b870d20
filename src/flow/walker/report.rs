//! Passes what ran to the sink.
//!
//! Every event gets through, since stacks depend on all that came before. Counts, instructions and
//! branches get through only within the selection.

use super::state::{State, Walker, WindowPhase};
use crate::flow::event::{Branch, BranchKind, Cause, Event, Note, Place};
use crate::flow::mapped::MappedBlock;
use crate::flow::sink::FlowSink;
use crate::flow::tally::Doubt;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    #[inline(always)]
    pub(super) fn emit(&mut self, event: Event) {
        self.selected_time();
        self.report_count();
        if matches!(
            event,
            Event::WriteBegins | Event::WrittenBy(..) | Event::Note(Note::Written(_))
        ) {
            self.tally.has_writes = true;
        }
        self.sink.event(self.now, event);
    }

    #[inline(always)]
    pub(super) fn selected_time(&mut self) -> Option<u64> {
        let time = self.now;
        (matches!(self.phase, WindowPhase::Until(end) if time <= end) || self.change_phase(time))
            .then_some(time)
    }

    /// Starts or stops counting at the edges of the selected times. True if `time` is inside.
    #[cold]
    fn change_phase(&mut self, time: u64) -> bool {
        let new = WindowPhase::at(time, &self.trail.selected.times);
        if std::mem::replace(&mut self.phase, new) != new {
            self.settle_counts();
        }
        matches!(new, WindowPhase::Until(_))
    }

    #[inline(always)]
    pub(super) fn report_count(&mut self) {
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
            matches!(self.phase, WindowPhase::Until(_)) && self.trail.selected.threads[thread];
    }

    pub(super) fn report_gap(&mut self, cause: Cause) {
        self.emit(Event::Gap(cause));
        if self.is_selected && cause != Cause::NotRecorded {
            *self.tally.gaps.entry(cause).or_default() += 1;
        }
    }

    pub(super) fn doubt(&mut self, doubt: Doubt) {
        // A doubt about the thread concerns the selected ones too, whichever was picked.
        if self.selected_time().is_some() && (self.is_selected || doubt == Doubt::Thread) {
            *self.tally.doubts.entry(doubt).or_default() += 1;
        }
    }

    /// Counts the current block, with the branch that ends it and that branch's target.
    #[inline(always)]
    pub(super) fn execute_block(&mut self, branch: Option<(BranchKind, Option<MappedBlock>)>) {
        self.execute(self.current().instructions.into(), branch);
        if let Some((kind, to)) = branch.filter(|_| S::DETAILED) {
            let to = to.map(|to| self.graph.block(to).start);
            self.report_branch(kind, Some(self.current().last()), to);
        }
    }

    #[inline(always)]
    pub(super) fn execute_part(&mut self, count: usize) {
        self.execute(count, None);
    }

    #[inline(always)]
    fn execute(&mut self, count: usize, branch: Option<(BranchKind, Option<MappedBlock>)>) {
        self.selected_time();
        self.report_scope();
        self.log_step(count, branch);
        self.executed.instructions += count as u64;
        self.report_run(self.block, count);
    }

    /// Comes before time moves on, so that an inlined function begins when its block does.
    #[inline(always)]
    pub(super) fn report_scope(&mut self) {
        if S::SCOPES && self.state == State::On && !self.sink.is_in_scope(self.current().scope) {
            self.report_count();
            self.sink.enter_scope(self.now, self.current().scope);
        }
    }

    #[inline(always)]
    fn report_run(&mut self, block: MappedBlock, count: usize) {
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
