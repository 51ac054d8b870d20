//! The walk through watched functions, which logs a step for every block.
//!
//! Shortcuts stop at a watched block. Within its function the walk then takes hops, and the general
//! walk passes whatever they cannot. Both log the same steps with the same times.

use super::state::{State, Walker};
use crate::flow::event::BranchKind;
use crate::flow::hops::EdgeKey;
use crate::flow::mapped::{MappedBlock, UNLINKED};
use crate::flow::planner::Planner;
use crate::flow::sink::FlowSink;
use crate::flow::trail::END_OF_TIME;
use crate::pt::{BranchQueue, QueuePosition};

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Follows the queue from `at` as far as hops and shortcuts go, and says how far that is.
    pub(super) fn follow_hops(
        &mut self,
        queue: &BranchQueue,
        mut at: QueuePosition,
    ) -> QueuePosition {
        if !self.graph.is_watched(self.block) {
            at = self.follow_shortcuts(queue, at);
        }
        while self.is_selected
            && at.outcomes as isize <= queue.outcome_limit(at)
            && self.graph.is_watched(self.block)
        {
            self.report_scope();
            let Some(is_taken) = self.take_hops(queue, &mut at) else { break };
            let mut planner = Planner { graph: self.graph, view: &self.view, time: self.now };
            if !planner.plan_hop(self.block, is_taken) {
                break;
            }
        }
        at
    }

    /// Gives the next outcome if it has stopped for want of a hop.
    #[inline(never)]
    fn take_hops(&mut self, queue: &BranchQueue, at: &mut QueuePosition) -> Option<bool> {
        let (hops, log) = (&self.graph.hops.as_ref()?.by_outcome[..], self.sink.step_log()?);
        let (mut position, mut block, mut instructions) = (*at, self.block.id, 0);
        let limit = queue.outcome_limit(position);
        let earliest = self.now.max(queue.time(position));
        log.advance(earliest);
        let wanted = loop {
            let is_taken = queue.is_taken(position);
            let hop = &hops[block as usize][usize::from(is_taken)];
            // As after a shortcut, a further outcome or target must prove that no interrupt came.
            if (position.outcomes + usize::from(hop.outcomes)) as isize > limit {
                break None;
            } else if hop.to == UNLINKED {
                break Some(is_taken);
            }
            position.outcomes += usize::from(hop.outcomes);
            instructions += u64::from(hop.instructions);
            block = hop.to;
            log.push(hop.edge, hop.weight);
            log.advance(queue.outcome_time(position));
        };
        (*at, self.block.id) = (position, block);
        self.now = earliest.max(queue.time(position));
        self.executed.instructions += instructions;
        wanted.filter(|_| (position.outcomes as isize) < limit)
    }

    /// Logs the current block's first `count` instructions, and the branch that ends them.
    #[inline(always)]
    pub(super) fn log_step(
        &mut self,
        count: usize,
        branch: Option<(BranchKind, Option<MappedBlock>)>,
    ) {
        if S::STEPS && count > 0 {
            let branch = branch.map(|(kind, to)| (kind, to.map(|to| to.id)));
            self.log((self.block.id, count as u16, branch), self.now);
        }
    }

    /// Marks the instruction that an interrupt came before, which is the one to blame for a fault.
    #[inline(always)]
    pub(super) fn log_interruption(&mut self) {
        if S::STEPS {
            self.log((self.block.id, 0, None), self.now);
        }
    }

    /// Gives the last steps of a segment the time up to the next, so that no step waits across a PSB.
    pub(super) fn close_steps(&mut self) {
        let runs_on = self.state == State::On && self.timing.latest < END_OF_TIME;
        let end = if runs_on { self.timing.latest } else { self.now };
        let end = end.min(*self.trail.selected.times.end());
        if runs_on {
            self.log((self.block.id, 0, None), end);
        }
        self.sink.step_log().into_iter().for_each(|log| log.close(end));
    }

    fn log(&mut self, key @ (_, count, _): EdgeKey, time: u64) {
        if !self.graph.is_watched(self.block) || self.selected_time().is_none() || !self.is_selected
        {
            return;
        }
        let (edge, is_stub) = self.graph.edge_id(self.block, key);
        let Some(log) = self.sink.step_log() else { return };
        // A stub has no frame, so its time is that of the blocks which called it.
        log.push(edge, if is_stub { 0.0 } else { count.max(1).into() });
        if !is_stub {
            log.advance(time);
        }
    }
}
