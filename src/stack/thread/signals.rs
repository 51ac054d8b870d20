//! Coming back from the kernel: to where the thread left off, or into a signal's handler.

use super::Thread;
use crate::calls::{Category, Label};
use crate::flow::{Place, TrapKind};
use crate::image::Role;
use crate::stack::frames::{Frame, Kind, UNKNOWN};

/// The kernel restarts an interrupted system call by stepping back over its instruction.
const SYSTEM_CALL_SIZE: u64 = 2;

impl Frame {
    /// Whether a trap goes on where it was, or starts its system call again.
    pub(super) fn resumes_at(&self, to: Place) -> bool {
        [0, SYSTEM_CALL_SIZE].contains(&self.return_to.wrapping_sub(to.address))
    }
}

impl Thread<'_, '_> {
    /// The kernel's frames have ended, and `trap` is the one that they stood on.
    pub(super) fn resume_user(&mut self, trap: Frame, to: Place) {
        let is_signal_return = matches!(trap.kind, Kind::Trap { kind: TrapKind::SignalReturn, .. });
        let mut interrupted = trap;
        if is_signal_return {
            let Some(index) =
                self.frames().iter().rposition(|frame| matches!(frame.kind, Kind::Signal { .. }))
            else {
                return self.find_caller(to);
            };
            interrupted = self.frames()[index];
            self.truncate(index);
        }
        let at_entry = matches!(
            interrupted.kind,
            Kind::Trap { at_entry: true, .. } | Kind::Signal { at_entry: true }
        );

        if interrupted.resumes_at(to) {
            // It goes on where it was.
        } else if to.is_entry() && is_signal_return && at_entry && to.role != Role::Preempts {
            // The handler has sent a call that could not start to another function.
            self.jump(to);
        } else if to.is_entry() {
            self.push_context(Kind::Signal { at_entry }, Label::Signal, interrupted.return_to);
            self.push(Frame::entering(to, UNKNOWN), Category::Call);
        } else if is_signal_return && !self.is_running(to) {
            self.leap(to, false);
        } else if !self.is_running(to) {
            self.skip_to(to);
        }
    }

    /// Tracing was off for a while without a word, as it is while a snapshot is taken.
    pub(super) fn skip_to(&mut self, to: Place) {
        self.lose(Label::Untraced);
        self.ensure_followed();
        self.find(Frame::around(to));
    }

    /// A frame that was entered without a call has returned to `to`.
    pub(super) fn after_handler(&mut self, to: Place) {
        match self.frames().last().map(|top| (top.kind, top.return_to)) {
            // It was a call that a handler had planted, such as Go's preemption.
            Some((Kind::Signal { .. } | Kind::Filtered, address)) if address == to.address => {
                self.pop();
            }
            Some((Kind::Trap { .. } | Kind::Filtered, _)) => self.reopen(Frame::around(to)),
            _ => {}
        }
    }
}
