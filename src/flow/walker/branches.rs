//! The general walk: passing any block, and the branch that ends it.

use super::{Walk, Walker};
use crate::flow::classify::Ending;
use crate::flow::event::{BranchKind, CallStyle, Event, FlowSink, Transfer};
use crate::flow::graph::{BlockId, NEXT, TAKEN, UNLINKED};
use crate::flow::returns::Caller;
use crate::image::Role;

/// After this many direct branches in a row, the walk checks that it is not going round in circles.
const SUSPICIOUS_RUN: u32 = 256;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    pub(super) fn pass_conditional(&mut self, edge: usize) {
        self.take_stamp();
        let to = self.successor(self.block, edge);
        self.execute_block((edge == TAKEN).then_some((BranchKind::Conditional, Some(to))));
        if self.graph[self.block].block.emulates_write {
            self.emit(Event::WrittenBit(edge == TAKEN));
        }
        self.jump_to(to);
    }

    pub(super) fn pass_compressed_return(&mut self, edge: usize) -> Walk {
        let caller = self.returns.pop().filter(|_| edge == TAKEN).ok_or_else(|| self.mismatch())?;
        self.take_stamp();
        let to = if caller.view == self.view.id {
            self.successor(caller.block, NEXT)
        } else {
            self.find(self.graph[caller.block].block.end())
        };
        self.pass_return(to, true);
        Ok(())
    }

    /// Passes a branch whose target a TIP packet has named.
    pub(super) fn pass_to_target(&mut self, target: u64) {
        self.take_stamp();
        match self.graph[self.block].block.ending {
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
    }

    /// Moves on to the next block that needs a packet.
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
                if self.graph[from].block.emulates_write {
                    self.emit(Event::WriteBegins);
                }
                self.jump_to(to);
            }
            _ => self.fall_through(),
        }
    }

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

    pub(super) fn successor(&mut self, from: BlockId, edge: usize) -> BlockId {
        match self.graph[from].edges[edge] {
            UNLINKED => self.graph.link(from, edge, &self.view, self.now),
            linked => linked,
        }
    }

    fn jump_to(&mut self, to: BlockId) {
        if self.graph[to].block.start.function != self.graph[self.block].block.start.function {
            self.jump_to_function(to);
        }
        self.block = to;
    }

    fn jump_to_function(&mut self, to: BlockId) {
        let to = self.graph[to].block.start;
        if to.role == Role::SwitchesThreads && to.is_entry() && self.switch_threads(to) {
            return;
        }
        self.emit(Event::Transfer(Transfer::Jump(to)));
    }

    fn pass_indirect_jump(&mut self, to: BlockId) {
        self.execute_block(Some((BranchKind::Jump, Some(to))));
        let place = self.graph[to].block.start;
        let leaves_function = place.function != self.graph[self.block].block.start.function;
        if std::mem::take(&mut self.reports_next_jump) || leaves_function {
            self.emit(Event::Transfer(Transfer::IndirectJump { to: place, leaves_function }));
        }
        self.block = to;
    }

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

    fn pass_return(&mut self, to: BlockId, is_compressed: bool) {
        self.executed.returns += 1;
        self.execute_block(Some((BranchKind::Return { is_compressed }, Some(to))));
        self.emit(Event::Transfer(Transfer::Return(self.graph[to].block.start)));
        self.block = to;
    }
}
