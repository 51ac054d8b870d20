//! V8. A JavaScript function has one name in all its tiers, so these rules compare names.
//!
//! - A throw jumps to a handler, which for bytecode is the same for every function. Only the next
//!   return shows whose it was, so the thrown-through frames are ended in hindsight.
//! - Tier-up, on-stack replacement and deoptimisation leave a function through a builtin, and come
//!   back into other code of the same call. After deoptimisation, the functions that were inlined
//!   come back first, innermost first.

use crate::calls::{Category, Name};
use crate::flow::Place;
use crate::image::Role;
use crate::stack::frames::{Frame, Kind, UNKNOWN};
use crate::stack::thread::Thread;

/// A function, its bytecode's handler, and a builtin that changes its tier.
const FRAMES_OF_ONE_CALL: usize = 3;

impl Thread<'_, '_> {
    /// False unless the way to `to` is one of V8's.
    pub(in crate::stack) fn follow_v8(&mut self, to: Place) -> bool {
        let Some((top, below)) = self.frames().split_last() else { return false };
        if top.kind == Kind::LeavesScript && top.has_switched {
            self.throw(to);
            return true;
        }
        if to.role == Role::EndsDeoptimisation
            && below.last().is_some_and(|function| function.kind == Kind::Script)
        {
            let stale_return = top.return_to;
            self.pop();
            self.expect_inlined_frames();
            self.push(Frame::entering(to, stale_return), Category::Call);
            return true;
        }
        let deoptimised = self.deoptimised_function().filter(|_| below.len() < FRAMES_OF_ONE_CALL);
        let is_v8s = top.kind == Kind::ChangesTier
            || (deoptimised.is_some() && below.is_empty())
            || matches!(to.role, Role::Script | Role::ChangesTier)
            || below.last().is_some_and(|caller| caller.kind == Kind::Script);
        if !is_v8s || top.has_switched || top.kind.is_context() {
            return false;
        }
        let nearby = || below.iter().enumerate().rev().take(FRAMES_OF_ONE_CALL - 1);
        let caller = nearby().find(|(_, frame)| frame.return_to == to.address);
        let function = nearby().find(|(_, frame)| frame.kind == Kind::Script);
        let own = function.filter(|(_, frame)| frame.name == to.function.into());
        let has_unknown_caller = below.len() < FRAMES_OF_ONE_CALL && self.stack.hole.is_some();
        let length = caller.map(|(index, _)| index).or(own.map(|(index, _)| index + 1));
        if let (None, Some(deoptimised)) = (length, deoptimised)
            && (to.role == Role::Script || (below.is_empty() && top.kind != Kind::ChangesTier))
        {
            return self.go_on_after_deoptimisation(deoptimised, to);
        }
        match length {
            Some(length) => self.unwind(length),
            None if to.role == Role::Script && function.is_none() && has_unknown_caller => {
                self.find_caller(to)
            }
            None if to.role == Role::Script => self.revive(to),
            None => self.jump(to),
        }
        true
    }

    fn throw(&mut self, handler: Place) {
        self.unwind_in_hindsight();
        if handler.role == Role::ChangesTier {
            self.push(Frame::entering(handler, UNKNOWN), Category::Call);
        } else {
            self.find(Frame::around(handler));
        }
    }

    /// The bytecode that went on after `function` was deoptimised has returned to `to`.
    fn go_on_after_deoptimisation(&mut self, function: Name, to: Place) -> bool {
        let return_to = self.frames().first().map_or(UNKNOWN, |bottom| bottom.return_to);
        match to.role {
            Role::Script if function == to.function.into() => {
                self.unwind(0);
                self.stop_expecting_inlined_frames();
            }
            Role::Script => self.find_inlined_frame(Frame { return_to, ..Frame::around(to) }),
            // It takes up the next frame out.
            Role::ChangesTier => {
                self.unwind(0);
                self.push(Frame::entering(to, return_to), Category::Call);
            }
            _ => {
                self.stop_expecting_inlined_frames();
                return self.follow_v8(to);
            }
        }
        true
    }

    /// A function has a frame that was not expected.
    fn revive(&mut self, to: Place) {
        let return_to = self.pop().map_or(UNKNOWN, |top| top.return_to);
        self.reopen(Frame { return_to, ..Frame::around(to) });
    }
}
