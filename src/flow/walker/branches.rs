//! The general walk: passing any block, and the branch that ends it.

use super::state::{Walk, Walker};
use crate::flow::event::{BranchKind, CallStyle, Event, Transfer};
use crate::flow::mapped::MappedBlock;
use crate::flow::sink::FlowSink;
use crate::flow::terminator::{NEXT, TAKEN, Terminator};
use crate::image::Role;

/// After this many direct branches in a row, the walk checks that it is not going round in circles.
const SUSPICIOUS_RUN: u32 = 256;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    pub(super) fn pass_conditional(&mut self, edge: usize) {
        self.take_stamp();
        let to = self.successor(self.block, edge);
        self.execute_block((edge == TAKEN).then_some((BranchKind::Conditional, Some(to))));
        if self.current().emulates_write {
            self.emit(Event::WrittenBit(edge == TAKEN));
        }
        self.jump_to(to);
    }

    pub(super) fn pass_compressed_return(&mut self, edge: usize) -> Walk {
        if edge != TAKEN {
            return Err(self.mismatch());
        }
        let unseen_call = self.aftermath.map(|aftermath| aftermath.cause);
        let caller = self.returns.pop().ok_or_else(|| unseen_call.unwrap_or(self.mismatch()))?;
        self.take_stamp();
        let to = if caller.view == self.view.id {
            self.successor(caller.block(), NEXT)
        } else {
            self.find(self.graph.block(caller.block()).end())
        };
        self.pass_return(to, true);
        Ok(())
    }

    /// Passes a branch whose target a TIP packet has named.
    pub(super) fn pass_to_target(&mut self, target: u64) {
        self.take_stamp();
        match self.current().terminator {
            Terminator::Return => {
                // Every return pops the CPU's stack, whether or not it was compressed.
                self.returns.pop();
                let to = self.find(target);
                self.pass_return(to, false);
            }
            Terminator::IndirectCall => {
                self.returns.push(self.block, self.view.id);
                let to = self.find(target);
                self.pass_call(to, CallStyle::Normal);
            }
            Terminator::IndirectJump | Terminator::VmEntry => {
                let to = self.find(target);
                self.pass_indirect_jump(to);
            }
            _ => self.pass_far_branch(target),
        }
    }

    /// Moves on to the next block that needs a packet.
    pub(super) fn pass_direct_blocks(&mut self) -> Walk {
        let mut passed = 0;
        while self.current().terminator.needs_no_packet() {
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
        match self.graph.block(from).terminator {
            Terminator::Call => {
                let to = self.successor(from, TAKEN);
                let block = self.current();
                // The CPU leaves a call to the next instruction off its stack.
                if block.target != block.end() {
                    self.returns.push(from, self.view.id);
                }
                self.pass_call(to, block.call_style(&self.graph.block(to)));
            }
            Terminator::Jump => {
                let to = self.successor(from, TAKEN);
                self.execute_block(Some((BranchKind::Jump, Some(to))));
                if self.graph.block(from).emulates_write {
                    self.emit(Event::WriteBegins);
                }
                self.jump_to(to);
            }
            _ => self.fall_through(),
        }
    }

    fn fall_through(&mut self) {
        let block = self.current();
        self.execute_block(None);
        match block.terminator {
            Terminator::LoadStack => {
                self.reports_next_jump = true;
                self.emit(Event::Transfer(Transfer::LoadStack));
            }
            Terminator::PushHandler => {
                self.emit(Event::Transfer(Transfer::PushHandler(block.target)))
            }
            Terminator::PopHandler => self.emit(Event::Transfer(Transfer::PopHandler)),
            _ => {}
        }
        let to = self.successor(self.block, NEXT);
        self.jump_to(to);
    }

    pub(super) fn successor(&mut self, from: MappedBlock, edge: usize) -> MappedBlock {
        self.graph.successor(from, edge, &self.view, self.now)
    }

    fn jump_to(&mut self, to: MappedBlock) {
        if self.graph.block(to).start.function != self.current().start.function {
            self.jump_to_function(to);
        }
        self.block = to;
    }

    fn jump_to_function(&mut self, to: MappedBlock) {
        let to = self.graph.block(to).start;
        if to.role == Role::SwitchesThreads && to.is_entry() && self.switch_threads(to) {
            return;
        }
        self.emit(Event::Transfer(Transfer::Jump(to)));
    }

    fn pass_indirect_jump(&mut self, to: MappedBlock) {
        self.execute_block(Some((BranchKind::Jump, Some(to))));
        let place = self.graph.block(to).start;
        let leaves_function = place.function != self.current().start.function;
        if std::mem::take(&mut self.reports_next_jump) || leaves_function {
            self.emit(Event::Transfer(Transfer::IndirectJump { to: place, leaves_function }));
        }
        self.block = to;
    }

    fn pass_call(&mut self, to: MappedBlock, style: CallStyle) {
        self.executed.calls += 1;
        self.execute_block(Some((BranchKind::Call, Some(to))));
        let return_to = self.current().end();
        self.emit(Event::Transfer(Transfer::Call {
            to: self.graph.block(to).start,
            return_to,
            style,
        }));
        self.block = to;
    }

    fn pass_return(&mut self, to: MappedBlock, is_compressed: bool) {
        self.executed.returns += 1;
        self.execute_block(Some((BranchKind::Return { is_compressed }, Some(to))));
        self.emit(Event::Transfer(Transfer::Return(self.graph.block(to).start)));
        self.block = to;
    }
}
