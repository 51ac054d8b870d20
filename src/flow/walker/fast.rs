//! The fast loop: plain branches, calls and returns along edges that have been taken before.
//!
//! It must report exactly what the general walk would, since which of the two passes a block
//! depends on what this worker has seen. Where in doubt it stops, before changing anything.

use super::Walker;
use crate::flow::event::FlowSink;
use crate::flow::graph::{NEXT, TAKEN, UNLINKED};
use crate::flow::queue::Queue;
use crate::flow::returns::Caller;
use crate::flow::steps::Action;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Follows the items from `index` up to `end` at most, and gives the index of the next one.
    ///
    /// It runs ahead through direct jumps, so a further item must prove that no interrupt came.
    #[inline(never)]
    pub(super) fn follow_plain_items(&mut self, queue: &Queue, index: usize, end: usize) -> usize {
        let (graph, sink, returns) = (&*self.graph, &mut *self.sink, &mut self.returns);
        let ((forks, steps), items) = (graph.short_cuts(), queue.items(end));
        let (mut index, mut block, view) = (index, self.block, self.view.id);
        let (mut instructions, mut reported) = (self.executed.instructions, self.reported);
        let compresses_returns = self.trail.capture.parameters.compresses_returns;
        let is_selected = self.is_selected;
        let mut count = |sink: &mut S, instructions: u64| {
            if S::COUNTS && is_selected {
                sink.count(instructions - std::mem::replace(&mut reported, instructions));
            }
        };

        while let Some(&item) = items.get(index) {
            if S::SCOPES && !sink.is_in_scope(graph.scope(block)) {
                count(sink, instructions);
                sink.enter_scope(queue.time(queue.item(index - 1)), graph.scope(block));
            }
            if let Some((next, passed)) = forks[block as usize].follow(item) {
                (block, instructions) = (next, instructions + passed);
                index += 1;
                continue;
            }
            let step = &steps[block as usize];
            let executed = instructions + u64::from(step.instructions);
            if step.action == Action::Call {
                let Some(callee) = steps.get(step.next[TAKEN] as usize) else { break };
                count(sink, executed);
                // A direct call has no packet, and takes the time of the one before.
                sink.plain_call(queue.time(queue.item(index - 1)), callee.function, step.end);
                returns.push(Caller { block, view });
                self.executed.calls += 1;
                (block, instructions) =
                    (step.next[TAKEN], executed + u64::from(step.skipped[TAKEN]));
            } else if step.action == Action::Return {
                let (address, next, skipped) = if item.is_target() {
                    (queue.target(item), graph.find_recent(queue.target(item), view), 0)
                } else {
                    let is_ours = |caller: &Caller| {
                        caller.view == view && item.edge() == TAKEN && compresses_returns
                    };
                    let Some(caller) = returns.peek().filter(is_ours) else { break };
                    let caller = &steps[caller.block as usize];
                    (caller.end, caller.next[NEXT], caller.skipped[NEXT])
                };
                if next == UNLINKED || !sink.expects_return_to(address) {
                    break;
                }
                count(sink, executed);
                sink.plain_return(queue.time(item));
                returns.pop();
                self.executed.returns += 1;
                (block, instructions) = (next, executed + u64::from(skipped));
                index += 1;
            } else if step.action == Action::Jump && step.next[TAKEN] != UNLINKED {
                (block, instructions) =
                    (step.next[TAKEN], executed + u64::from(step.skipped[TAKEN]));
            } else {
                let next = if item.is_target() {
                    graph.find_recent(queue.target(item), view)
                } else {
                    UNLINKED
                };
                let Some(target) = steps.get(next as usize) else { break };
                match step.action {
                    Action::IndirectJump
                        if target.function == step.function && !self.reports_next_jump => {}
                    Action::IndirectCall if target.is_plain => {
                        count(sink, executed);
                        sink.plain_call(queue.time(item), target.function, step.end);
                        returns.push(Caller { block, view });
                        self.executed.calls += 1;
                    }
                    _ => break,
                }
                (block, instructions) = (next, executed);
                index += 1;
            }
        }
        (self.block, self.executed.instructions, self.reported) = (block, instructions, reported);
        self.now = queue.time(queue.item(index - 1));
        index
    }
}
