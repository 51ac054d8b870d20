//! The fast loop: takes shortcuts from one call, return or jump between functions to the next.
//!
//! It must report exactly what the general walk would, since which of the two passes a block
//! depends on what this worker has seen. Where in doubt it stops, and leaves the block to the other.

use super::state::Walker;
use crate::flow::event::{CallStyle, Transfer};
use crate::flow::graph::{Graph, RecentTarget};
use crate::flow::mapped::{MappedBlock, UNLINKED};
use crate::flow::planner::Planner;
use crate::flow::returns::ReturnStack;
use crate::flow::shortcut::{Action, BlockLinks, Shortcuts};
use crate::flow::sink::{FastSink, FlowSink};
use crate::flow::terminator::{NEXT, TAKEN};
use crate::pt::{BranchQueue, QueuePosition};

/// Why the fast loop has stopped.
enum Stop {
    Unplanned,
    NeedsGeneralWalk,
}

/// The parts of the walker that the loop needs. All its methods are inlined, so that it can stay in
/// registers.
struct FastLoop<'a, 'code, F> {
    graph: &'a Graph<'code>,
    links: &'a [BlockLinks],
    queue: &'a BranchQueue,
    sink: F,
    returns: ReturnStack<'a>,
    view: u32,
    compresses_returns: bool,

    block: MappedBlock,
    at: QueuePosition,
    /// The queue's [`BranchQueue::outcome_limit`] at the position.
    limit: isize,
    /// The time of the last target, or whatever is later.
    earliest: u64,
    instructions: u64,
    /// All ones if they are within the selection.
    counted: u64,
    calls: u64,
    has_deferred_tips: &'a mut bool,
    reports_next_jump: &'a mut bool,
}

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Follows the queue from `at` as far as shortcuts go, and says how far that is.
    pub(super) fn follow_shortcuts(
        &mut self,
        queue: &BranchQueue,
        mut at: QueuePosition,
    ) -> QueuePosition {
        while let Stop::Unplanned = self.run_fast_loop(queue, &mut at) {
            let known = queue.outcome_limit(at) as usize - at.outcomes;
            let mut planner = Planner { graph: self.graph, view: &self.view, time: self.now };
            if !planner.plan(self.block, queue.window(at), known) {
                break;
            }
        }
        at
    }

    #[inline(never)]
    fn run_fast_loop(&mut self, queue: &BranchQueue, at: &mut QueuePosition) -> Stop {
        self.report_count();
        let Some(sink) = self.sink.fast_sink() else { return Stop::NeedsGeneralWalk };
        let first_top = self.returns.top;
        let mut fast = FastLoop {
            graph: self.graph,
            links: &self.graph.links,
            queue,
            earliest: sink.earliest().max(self.now).max(queue.target_time(*at)),
            sink,
            returns: self.returns.reborrow(),
            view: self.view.id,
            compresses_returns: self.trail.capture.parameters.compresses_returns,
            block: self.block,
            at: *at,
            limit: queue.outcome_limit(*at),
            instructions: 0,
            counted: if S::COUNTS && self.is_selected { u64::MAX } else { 0 },
            calls: 0,
            has_deferred_tips: &mut self.has_deferred_tips,
            reports_next_jump: &mut self.reports_next_jump,
        };
        let stop = fast.run(&self.graph.shortcuts, S::COUNTS, S::SCOPES);

        let FastLoop { sink, returns: ReturnStack { top, .. }, instructions, calls, .. } = fast;
        sink.finish();
        (self.block, *at, self.returns.top) = (fast.block, fast.at, top);
        self.now = self.now.max(queue.time(*at));
        self.executed.instructions += instructions;
        self.reported = self.executed.instructions;
        self.executed.calls += calls;
        // Each call has pushed and each return has popped, which saves counting both.
        self.executed.returns += (first_top.wrapping_add(calls as usize).wrapping_sub(top)) as u64;
        stop
    }
}

impl<'a, F: FastSink> FastLoop<'a, '_, F> {
    #[inline(always)]
    fn run(&mut self, shortcuts: &[Shortcuts], counts: bool, scopes: bool) -> Stop {
        loop {
            // SAFETY: see `links`.
            let shortcuts = unsafe { shortcuts.get_unchecked(self.block.id as usize) };
            let shortcut = &shortcuts.0[self.queue.window(self.at)];
            let outcomes = self.at.outcomes + usize::from(shortcut.outcomes);
            // A shortcut runs ahead through direct branches, so a further outcome or target must
            // prove that no interrupt came.
            if outcomes as isize > self.limit {
                return Stop::NeedsGeneralWalk;
            }
            if scopes {
                let time = self.now();
                self.sink.see_scope(|| time, self.graph.block(self.block).scope);
            }
            (self.at.outcomes, self.block.id) = (outcomes, shortcut.to);
            let mut instructions = u64::from(shortcut.instructions);
            self.instructions += instructions;
            if counts {
                self.sink.count(instructions & self.counted);
            }
            // The commonest first: a chain of tests is predicted better than a jump table.
            let action = shortcut.action;
            let is_passed = if action == Action::Continue {
                continue;
            } else if action == Action::Return {
                self.pass_return()
            } else if action == Action::Call {
                let (callee, return_to) = self.pass_direct_call();
                self.sink.call(self.now(), callee.callee, return_to);
                continue;
            } else {
                match action {
                    Action::Unplanned => return Stop::Unplanned,
                    Action::Stop => return Stop::NeedsGeneralWalk,
                    Action::IndirectJump => self.pass_indirect_jump(),
                    Action::IndirectCall => self.pass_indirect_call(),
                    _ => {
                        self.pass_other(action);
                        continue;
                    }
                }
            };
            if is_passed.is_none() {
                // The way to the branch holds, but the general walk must find its target.
                instructions = self.graph.block(self.block).instructions.into();
                self.instructions -= instructions;
                if counts {
                    self.sink.count((instructions & self.counted).wrapping_neg());
                }
                return Stop::NeedsGeneralWalk;
            }
        }
    }

    #[inline(always)]
    fn links(&self, block: MappedBlock) -> &'a BlockLinks {
        // SAFETY: every id in the walker and in the graph is that of one of the graph's blocks,
        // except `UNLINKED` in an edge, and blocks are dropped only between walks.
        unsafe { self.links.get_unchecked(block.id as usize) }
    }

    /// A direct branch has no packet, and takes the time of the one before.
    #[inline(always)]
    fn now(&self) -> u64 {
        self.queue.outcome_time(self.at).max(self.earliest)
    }

    /// Takes the next target if it is this branch's and has been seen before, and goes there.
    #[inline(always)]
    fn go_to_target(&mut self) -> Option<&'a RecentTarget> {
        let is_deferred = self.at.outcomes as isize != self.limit;
        if self.at.targets == self.queue.end().targets
            || is_deferred && !self.queue.is_in_last_tnt(self.at)
        {
            return None;
        }
        let target = self.graph.find_recent(self.queue.target(self.at), self.view)?;
        if is_deferred {
            *self.has_deferred_tips = true;
        }
        self.at.targets += 1;
        self.limit = self.queue.outcome_limit(self.at);
        self.earliest = self.earliest.max(self.queue.target_time(self.at));
        self.block = target.block();
        Some(target)
    }

    #[inline(always)]
    fn push_caller(&mut self, caller: MappedBlock) -> u64 {
        self.returns.push(caller, self.view);
        self.calls += 1;
        self.links(caller).end(caller.bias)
    }

    /// Gives the caller and the return address. The planner has linked the edge.
    #[inline(always)]
    fn pass_direct_call(&mut self) -> (&'a BlockLinks, u64) {
        let (caller, return_to) = (self.links(self.block), self.push_caller(self.block));
        self.block.id = caller.edges[TAKEN];
        (caller, return_to)
    }

    #[inline(always)]
    fn pass_return(&mut self) -> Option<()> {
        let is_at_target =
            self.at.outcomes as isize == self.limit && self.at.targets < self.queue.end().targets;
        let address = if is_at_target || !self.compresses_returns {
            self.go_to_target()?.address
        } else {
            let caller = self.returns.peek_in(self.view)?;
            let links = self.links(caller);
            if links.edges[NEXT] == UNLINKED || !self.queue.is_taken(self.at) {
                return None;
            }
            self.at.outcomes += 1;
            self.block = caller.sibling(links.edges[NEXT]);
            links.end(caller.bias)
        };
        self.returns.pop();
        if !self.sink.return_to(self.now(), address) {
            self.sink.transfer(self.now(), Transfer::Return(self.graph.block(self.block).start));
        }
        Some(())
    }

    #[inline(always)]
    fn pass_indirect_call(&mut self) -> Option<()> {
        let caller = self.block;
        let target = self.go_to_target()?;
        let return_to = self.push_caller(caller);
        if target.is_plain {
            self.sink.call(self.earliest, self.links(self.block).function, return_to);
        } else {
            let (to, style) = (self.graph.block(self.block).start, CallStyle::Normal);
            self.sink.transfer(self.earliest, Transfer::Call { to, return_to, style });
        }
        Some(())
    }

    #[inline(always)]
    fn pass_indirect_jump(&mut self) -> Option<()> {
        let from = self.links(self.block).function;
        let target = self.go_to_target()?;
        let function = self.links(self.block).function;
        let leaves_function = function != from;
        let is_news = std::mem::take(self.reports_next_jump) || leaves_function;
        if is_news
            && !(leaves_function
                && target.is_plain_entry
                && self.sink.tail_call(self.earliest, function))
        {
            let to = self.graph.block(self.block).start;
            self.sink.transfer(self.earliest, Transfer::IndirectJump { to, leaves_function });
        }
        Some(())
    }

    /// Direct jumps between functions, and direct calls that are not plain.
    #[inline(always)]
    fn pass_other(&mut self, action: Action) {
        let (time, from) = (self.now(), self.block);
        let transfer = match action {
            Action::CallStub => {
                let (caller, return_to) = self.pass_direct_call();
                return self.sink.call_stub(time, caller.callee, return_to);
            }
            Action::OtherCall => {
                let (_, return_to) = self.pass_direct_call();
                let callee = self.graph.block(self.block);
                let style = self.graph.block(from).call_style(&callee);
                Transfer::Call { to: callee.start, return_to, style }
            }
            Action::TailCall if self.sink.tail_call(time, self.links(from).function) => return,
            Action::JumpToStub if self.sink.jump_to_stub(time) => return,
            _ => Transfer::Jump(self.graph.block(from).start),
        };
        self.sink.transfer(time, transfer);
    }
}
