//! Runs the fast loop for the walker, and does what the loop stops for.

use super::fast_loop::{FastLoop, Stop};
use super::state::Walker;
use crate::flow::event::{CallStyle, Event, Transfer};
use crate::flow::planner::Planner;
use crate::flow::sink::FlowSink;
use crate::pt::{BranchQueue, QueuePosition};

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Follows the queue from `at` as far as shortcuts go, and says how far that is.
    pub(super) fn follow_shortcuts(
        &mut self,
        queue: &BranchQueue,
        mut at: QueuePosition,
    ) -> QueuePosition {
        loop {
            let stop = self.run_fast_loop(queue, &mut at);
            let to = self.current();
            let transfer = match stop {
                Stop::NeedsGeneralWalk => return at,
                Stop::UnknownTarget => {
                    self.executed.instructions -= u64::from(to.instructions);
                    self.reported = self.executed.instructions;
                    if S::COUNTS && self.is_selected {
                        self.sink.count(u64::from(to.instructions).wrapping_neg());
                    }
                    return at;
                }
                Stop::Unplanned => {
                    let known = queue.outcome_limit(at) as usize - at.outcomes;
                    let mut planner =
                        Planner { graph: self.graph, view: &self.view, time: self.now };
                    if planner.plan(self.block, queue.window(at), known) {
                        continue;
                    }
                    return at;
                }
                Stop::Call { is_direct } => {
                    let Some(caller) = self.returns.peek() else { return at };
                    let caller = self.graph.block(caller.block());
                    let style = if is_direct { caller.call_style(&to) } else { CallStyle::Normal };
                    Transfer::Call { to: to.start, return_to: caller.end(), style }
                }
                Stop::Return => Transfer::Return(to.start),
                Stop::Jump => Transfer::Jump(to.start),
                Stop::IndirectJump => {
                    Transfer::IndirectJump { to: to.start, leaves_function: true }
                }
            };
            self.emit(Event::Transfer(transfer));
        }
    }

    #[inline(never)]
    fn run_fast_loop(&mut self, queue: &BranchQueue, at: &mut QueuePosition) -> Stop {
        self.report_count();
        let now = self.now.max(queue.time(*at));
        let Some(sink) = self.sink.fast_sink(now) else { return Stop::NeedsGeneralWalk };
        let first_top = self.returns.top;
        let mut fast = FastLoop {
            graph: self.graph,
            shortcuts: &self.graph.shortcuts,
            links: &self.graph.links,
            recent: &self.graph.recent,
            queue,
            sink,
            returns: self.returns.reborrow(),
            view: self.view.id,
            compresses_returns: self.trail.capture.parameters.compresses_returns,
            reports_next_jump: self.reports_next_jump,
            counted: if self.is_selected { u64::MAX } else { 0 },
            block: self.block,
            at: *at,
            limit: queue.outcome_limit(*at),
            earliest: now,
            instructions: 0,
            calls: 0,
            has_deferred_tips: self.has_deferred_tips,
        };
        let stop = fast.run(S::COUNTS, S::SCOPES);

        let (top, instructions, calls) = (fast.returns.top, fast.instructions, fast.calls);
        (self.block, *at, self.has_deferred_tips) = (fast.block, fast.at, fast.has_deferred_tips);
        drop(fast);
        self.returns.top = top;
        self.now = self.now.max(queue.time(*at));
        self.executed.instructions += instructions;
        self.reported = self.executed.instructions;
        self.executed.calls += calls;
        // Each call has pushed and each return has popped, which saves counting both.
        self.executed.returns += (first_top.wrapping_add(calls as usize).wrapping_sub(top)) as u64;
        stop
    }
}
