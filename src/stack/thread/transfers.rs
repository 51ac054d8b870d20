//! Calls, returns and jumps that a chunk could not settle by itself.

use super::Thread;
use crate::calls::Category;
use crate::flow::{Place, Transfer};
use crate::stack::frames::{Frame, Kind, UNKNOWN};

impl Thread<'_, '_> {
    pub fn transfer(&mut self, transfer: Transfer) {
        let (frames, mut canvas) = self.draw();
        match frames.apply(transfer, &mut canvas) {
            Some(Transfer::Return(to)) => self.return_to(to),
            Some(Transfer::Call { to, return_to, .. }) => self.give_up_goroutine(to, return_to),
            Some(Transfer::Jump(to)) => self.jump(to),
            Some(Transfer::IndirectJump { to, leaves_function }) => {
                let running = self.stack.frames.running().map(|frame| frame.has_switched);
                let changes_tier = self.top_kind() == Some(Kind::ChangesTier);
                if running == Some(true) || (leaves_function && (!to.is_entry() || changes_tier)) {
                    self.leap(to, false);
                } else if leaves_function {
                    self.jump(to);
                }
            }
            _ => {}
        }
    }

    pub(in crate::stack) fn jump(&mut self, to: Place) {
        let (frames, mut canvas) = self.draw();
        if !frames.jump(to, &mut canvas) {
            self.push(Frame::entering(to, UNKNOWN), Category::Tail);
        }
    }

    /// A return that the top of the stack does not simply match.
    fn return_to(&mut self, to: Place) {
        let Some(top) = self.stack.frames.running().copied() else { return self.find_caller(to) };
        let index = self.frames().iter().rposition(|frame| !frame.kind.is_landing()).unwrap_or(0);
        if top.has_switched || top.kind.is_context() {
            self.leap(to, true);
        } else if top.return_to == to.address {
            self.truncate(index);
            if top.kind == Kind::Setjmp {
                self.drop_anchor(to.address);
            }
        } else if to.is_kernel() && to.is_entry() {
            // A new thread's first return, or one that a tracer has hooked.
            self.jump(to);
        } else if top.return_to != UNKNOWN
            || (index == 0 && to.is_entry() && top.kind != Kind::Preempts)
        {
            self.leap(to, true);
        } else if index == 0 {
            self.find_caller(to);
        } else {
            self.truncate(index);
            self.after_handler(to);
        }
    }
}
