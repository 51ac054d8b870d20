//! Passing blocks and the branches that end them.

use super::{Walk, Walker};
use crate::flow::classify::Ending;
use crate::flow::event::{BranchKind, CallStyle, Event, FlowSink, Transfer};
use crate::flow::graph::{BlockId, NEXT, TAKEN, UNLINKED};
use crate::flow::returns::Caller;
use crate::image::Role;
use crate::pt::NO_OUTCOMES;

/// After this many direct branches in a row, the walk checks that it is not going round in circles.
const SUSPICIOUS_RUN: u32 = 256;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Follows the outcomes of one TNT packet, of which there is at least one.
    #[inline(always)]
    pub(super) fn follow_outcomes(&mut self, all: u64) -> Walk {
        let mut outcomes = all;
        loop {
            let (mut block, mut instructions) = (self.block, 0);
            while outcomes != NO_OUTCOMES {
                let step = &self.graph.steps[block as usize];
                let edge = (outcomes >> 63) as usize;
                let next = step.next[edge];
                if next == UNLINKED {
                    break;
                }
                instructions += u64::from(step.instructions);
                if S::DETAILED {
                    self.take_stamp();
                    self.report_conditional(block, edge, next);
                }
                block = next;
                outcomes <<= 1;
            }
            self.block = block;
            self.executed.instructions += instructions;
            // Whatever ran before the packet's first branch has the time of the packet before.
            if outcomes != all {
                self.take_stamp();
            }
            if outcomes == NO_OUTCOMES {
                return Ok(());
            }
            outcomes = self.pass_with_outcomes(outcomes)?;
        }
    }

    /// Passes a block that the hot loop could not, and gives the outcomes that are left.
    #[inline(always)]
    fn pass_with_outcomes(&mut self, outcomes: u64) -> Walk<u64> {
        let edge = (outcomes >> 63) as usize;
        match self.graph[self.block].block.ending {
            Ending::Return if self.trail.capture.parameters.compresses_returns => {
                let caller =
                    self.returns.pop().filter(|_| edge == TAKEN).ok_or_else(|| self.mismatch())?;
                self.take_stamp();
                let to = if caller.view == self.view.id {
                    self.successor(caller.block, NEXT)
                } else {
                    self.find(self.graph[caller.block].block.end())
                };
                self.pass_return(to, true);
                Ok(outcomes << 1)
            }
            Ending::Conditional => {
                self.take_stamp();
                let to = self.successor(self.block, edge);
                self.executed.instructions += u64::from(self.graph[self.block].block.instructions);
                self.report_conditional(self.block, edge, to);
                self.jump_to(to);
                Ok(outcomes << 1)
            }
            ending if ending.needs_no_packet() => self.pass_direct_blocks().map(|()| outcomes),
            _ => self.pass_deferred().map(|()| outcomes),
        }
    }

    #[cold]
    fn pass_deferred(&mut self) -> Walk {
        if !self.graph[self.block].block.has_code() {
            return Err(self.mismatch());
        }
        let target = self.read_deferred_target()?;
        self.follow_target(target)
    }

    /// Follows a TIP packet.
    #[inline(always)]
    pub(super) fn follow_target(&mut self, target: u64) -> Walk {
        self.pass_direct_blocks()?;
        let ending = self.graph[self.block].block.ending;
        if matches!(ending, Ending::Conditional | Ending::Missing | Ending::Invalid) {
            self.lose(self.mismatch());
            self.recover_at_target(target);
            return Ok(());
        }
        self.take_stamp();
        match ending {
            Ending::Return => {
                // Every return pops the CPU's stack, whether or not it was compressed.
                self.returns.pop();
                let to = self.find(target);
                self.pass_return(to, false);
            }
            Ending::IndirectCall => {
                self.returns.push(Caller { block: self.block, view: self.view.id });
                let to = self.find(target);
                self.pass_call(to, CallStyle::Normal);
            }
            Ending::IndirectJump | Ending::VmEntry => {
                let to = self.find(target);
                self.pass_indirect_jump(to);
            }
            _ => self.pass_far_branch(target),
        }
        Ok(())
    }

    /// Moves on to the next block that needs a packet.
    #[inline(always)]
    pub(super) fn pass_direct_blocks(&mut self) -> Walk {
        let mut passed = 0;
        while self.graph[self.block].block.ending.needs_no_packet() {
            self.pass_direct_block();
            passed += 1;
            if passed == SUSPICIOUS_RUN && self.search_path(|_, _| false).is_none() {
                return Err(self.mismatch());
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn pass_direct_block(&mut self) {
        let from = self.block;
        match self.graph[from].block.ending {
            Ending::Call => {
                let to = self.successor(from, TAKEN);
                let node = &self.graph[from];
                // The CPU leaves a call to the next instruction off its stack.
                if node.block.target != node.block.end() {
                    self.returns.push(Caller { block: from, view: self.view.id });
                }
                self.pass_call(to, node.call_style);
            }
            Ending::Jump => {
                let to = self.successor(from, TAKEN);
                self.execute_block(Some((BranchKind::Jump, Some(to))));
                self.jump_to(to);
            }
            _ => self.fall_through(),
        }
    }

    #[inline(never)]
    fn fall_through(&mut self) {
        let block = self.graph[self.block].block;
        self.execute_block(None);
        match block.ending {
            Ending::LoadStack => {
                self.reports_next_jump = true;
                self.emit(Event::Transfer(Transfer::LoadStack));
            }
            Ending::PushHandler => self.emit(Event::Transfer(Transfer::PushHandler(block.target))),
            Ending::PopHandler => self.emit(Event::Transfer(Transfer::PopHandler)),
            _ => {}
        }
        let to = self.successor(self.block, NEXT);
        self.jump_to(to);
    }

    #[inline(always)]
    pub(super) fn successor(&mut self, from: BlockId, edge: usize) -> BlockId {
        match self.graph[from].edges[edge] {
            UNLINKED => {
                let time = self.time();
                self.graph.link(from, edge, &self.view, time)
            }
            linked => linked,
        }
    }

    #[inline(always)]
    fn jump_to(&mut self, to: BlockId) {
        if self.graph[to].block.start.function != self.graph[self.block].block.start.function {
            self.jump_to_function(to);
        }
        self.block = to;
    }

    #[inline(never)]
    fn jump_to_function(&mut self, to: BlockId) {
        let to = self.graph[to].block.start;
        if to.role == Role::SwitchesThreads && to.is_entry() && self.switch_threads(to) {
            return;
        }
        self.emit(Event::Transfer(Transfer::Jump(to)));
    }

    #[inline(always)]
    fn pass_indirect_jump(&mut self, to: BlockId) {
        self.execute_block(Some((BranchKind::Jump, Some(to))));
        let place = self.graph[to].block.start;
        let leaves_function = place.function != self.graph[self.block].block.start.function;
        if std::mem::take(&mut self.reports_next_jump) || leaves_function {
            self.emit(Event::Transfer(Transfer::IndirectJump { to: place, leaves_function }));
        }
        self.block = to;
    }

    #[inline(always)]
    fn pass_call(&mut self, to: BlockId, style: CallStyle) {
        self.executed.calls += 1;
        self.execute_block(Some((BranchKind::Call, Some(to))));
        let return_to = self.graph[self.block].block.end();
        self.emit(Event::Transfer(Transfer::Call {
            to: self.graph[to].block.start,
            return_to,
            style,
        }));
        self.block = to;
    }

    #[inline(always)]
    fn pass_return(&mut self, to: BlockId, is_compressed: bool) {
        self.executed.returns += 1;
        self.execute_block(Some((BranchKind::Return { is_compressed }, Some(to))));
        self.emit(Event::Transfer(Transfer::Return(self.graph[to].block.start)));
        self.block = to;
    }
}
