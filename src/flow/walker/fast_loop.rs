//! The fast loop: takes shortcuts from one call, return or jump between functions to the next.
//!
//! It must report exactly what the general walk would, since which of the two passes a block
//! depends on what this worker has seen. It makes no calls, so that its state can stay in registers:
//! for anything rare it stops.

use crate::flow::graph::Graph;
use crate::flow::mapped::{MappedBlock, UNLINKED};
use crate::flow::recent_targets::{RecentTarget, RecentTargets};
use crate::flow::returns::ReturnStack;
use crate::flow::shortcut::{Action, BlockLinks, Shortcuts};
use crate::flow::sink::FastSink;
use crate::flow::terminator::{NEXT, TAKEN};
use crate::image::Location;
use crate::pt::{BranchQueue, QueuePosition};

/// Why the fast loop has stopped.
pub enum Stop {
    Unplanned,
    NeedsGeneralWalk,
    /// The same, but the block's instructions have been counted already.
    UnknownTarget,
    // With the rest, it has passed such a branch, which the sink is yet to be told of.
    Call {
        is_direct: bool,
    },
    Return,
    Jump,
    IndirectJump,
}

/// `Ok` to go on.
type Passed<T = ()> = Result<T, Stop>;

#[inline(always)]
fn stop_unless(goes_on: bool, stop: Stop) -> Passed {
    if goes_on {
        return Ok(());
    }
    rarely();
    Err(stop)
}

/// Marks a path as rare, so that the compiler gives its registers to the others.
#[cold]
#[inline(always)]
fn rarely() {}

/// The parts of the walker that the loop needs.
pub struct FastLoop<'a, 'code, F> {
    pub graph: &'a Graph<'code>,
    pub shortcuts: &'a [Shortcuts],
    pub links: &'a [BlockLinks],
    pub recent: &'a RecentTargets,
    pub queue: &'a BranchQueue,
    pub sink: F,
    pub returns: ReturnStack<'a>,
    pub view: u32,
    pub compresses_returns: bool,
    pub reports_next_jump: bool,
    /// All ones if instructions are within the selection.
    pub counted: u64,

    pub block: MappedBlock,
    pub at: QueuePosition,
    /// The queue's [`BranchQueue::outcome_limit`] at that position.
    pub limit: isize,
    /// The time of the last target, or whatever is later.
    pub earliest: u64,
    pub instructions: u64,
    pub calls: u64,
    pub has_deferred_tips: bool,
}

impl<'a, F: FastSink> FastLoop<'a, '_, F> {
    #[inline(always)]
    pub fn run(&mut self, counts: bool, scopes: bool) -> Stop {
        loop {
            if let Err(stop) = self.take_shortcut(counts, scopes) {
                return stop;
            }
        }
    }

    #[inline(always)]
    fn take_shortcut(&mut self, counts: bool, scopes: bool) -> Passed {
        // SAFETY: see `links`.
        let shortcuts = unsafe { self.shortcuts.get_unchecked(self.block.id as usize) };
        let shortcut = &shortcuts.0[self.queue.window(self.at)];
        let outcomes = self.at.outcomes + usize::from(shortcut.outcomes);
        // A shortcut runs ahead through direct branches, so a further outcome or target must prove
        // that no interrupt came.
        stop_unless(outcomes as isize <= self.limit, Stop::NeedsGeneralWalk)?;
        if scopes {
            let is_seen = self.sink.see_scope(self.now(), self.graph.block(self.block).scope);
            stop_unless(is_seen, Stop::NeedsGeneralWalk)?;
        }
        (self.at.outcomes, self.block.id) = (outcomes, shortcut.to);
        self.instructions += u64::from(shortcut.instructions);
        if counts {
            self.sink.count(u64::from(shortcut.instructions) & self.counted);
        }
        match shortcut.action {
            action if action.is(Action::Continue) => Ok(()),
            action if action.is(Action::Return) => self.pass_return(),
            action if action.is(Action::Call) => self.pass_direct_call(F::call),
            action if action.is(Action::IndirectJump) => self.pass_indirect_jump(),
            action => self.take_rare_action(action),
        }
    }

    #[inline(always)]
    fn take_rare_action(&mut self, action: Action) -> Passed {
        rarely();
        match action {
            Action::Unplanned => Err(Stop::Unplanned),
            Action::TailCall => {
                let function = self.links(self.block).function;
                stop_unless(self.sink.tail_call(self.now(), function), Stop::Jump)
            }
            Action::JumpToStub => stop_unless(self.sink.jump_to_stub(self.now()), Stop::Jump),
            Action::OtherJump => Err(Stop::Jump),
            Action::CallStub => self.pass_direct_call(F::call_stub),
            Action::CallRedirect => self.pass_direct_call(F::call_redirect),
            Action::OtherCall => self.pass_direct_call(|_, _, _, _| false),
            Action::IndirectCall => self.pass_indirect_call(),
            _ => Err(Stop::NeedsGeneralWalk),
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
    fn go_to_target(&mut self) -> Passed<&'a RecentTarget> {
        let target = self.recent.find(self.queue.target(self.at), self.view);
        let Some(target) = target else { return Err(Stop::UnknownTarget) };
        if self.at.outcomes as isize != self.limit {
            rarely();
            stop_unless(self.queue.is_in_last_tnt(self.at), Stop::UnknownTarget)?;
            self.has_deferred_tips = true;
        }
        self.at.targets += 1;
        self.limit = self.queue.outcome_limit(self.at);
        self.earliest = self.earliest.max(self.queue.target_time(self.at));
        self.block = target.block();
        Ok(target)
    }

    /// Gives the return address.
    #[inline(always)]
    fn push_caller(&mut self, caller: MappedBlock) -> u64 {
        self.returns.push(caller, self.view);
        self.calls += 1;
        self.links(caller).end(caller.bias)
    }

    /// The planner has linked the edge.
    #[inline(always)]
    fn pass_direct_call(
        &mut self,
        tell: impl FnOnce(&mut F, u64, Location, u64) -> bool,
    ) -> Passed {
        let (caller, return_to) = (self.links(self.block), self.push_caller(self.block));
        self.block.id = caller.edges[TAKEN];
        let time = self.now();
        let is_told = tell(&mut self.sink, time, caller.callee, return_to);
        stop_unless(is_told, Stop::Call { is_direct: true })
    }

    #[inline(always)]
    fn pass_return(&mut self) -> Passed {
        if self.at.outcomes as isize == self.limit || !self.compresses_returns {
            rarely();
            let target = self.go_to_target()?;
            self.returns.pop();
            let is_told = self.sink.return_to(self.earliest, target.address)
                || target.is_plain_entry
                    && self.sink.return_into(self.earliest, self.links(self.block).function);
            return stop_unless(is_told, Stop::Return);
        }
        let Some(caller) = self.returns.peek_in(self.view) else { return Err(Stop::UnknownTarget) };
        let links = self.links(caller);
        let is_known = links.edges[NEXT] != UNLINKED && self.queue.is_taken(self.at);
        stop_unless(is_known, Stop::UnknownTarget)?;
        self.at.outcomes += 1;
        self.block = caller.sibling(links.edges[NEXT]);
        self.returns.pop();
        stop_unless(self.sink.return_to(self.now(), links.end(caller.bias)), Stop::Return)
    }

    #[inline(always)]
    fn pass_indirect_call(&mut self) -> Passed {
        let caller = self.block;
        let target = self.go_to_target()?;
        let return_to = self.push_caller(caller);
        let is_told = target.is_plain
            && self.sink.call(self.earliest, self.links(self.block).function, return_to);
        stop_unless(is_told, Stop::Call { is_direct: false })
    }

    #[inline(always)]
    fn pass_indirect_jump(&mut self) -> Passed {
        stop_unless(!self.reports_next_jump, Stop::UnknownTarget)?;
        let from = self.links(self.block).function;
        let target = self.go_to_target()?;
        let function = self.links(self.block).function;
        let is_told = function == from
            || target.is_plain_entry && self.sink.tail_call(self.earliest, function);
        stop_unless(is_told, Stop::IndirectJump)
    }
}
