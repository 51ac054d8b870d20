//! A thread that runs a virtual machine's CPU.

use super::Thread;
use crate::calls::Label;
use crate::flow::Place;
use crate::stack::frames::{Frame, Kind, UNKNOWN};

impl Thread<'_, '_> {
    pub fn enter_guest(&mut self) {
        // A guest that began untraced is entered again when its trace comes on.
        if self.top_kind() != Some(Kind::Guest) {
            self.push_context(Kind::Guest, Label::Guest, UNKNOWN);
        }
    }

    /// False if no guest was running.
    pub fn exit_guest(&mut self) -> bool {
        self.top_kind() == Some(Kind::Guest) && self.pop().is_some()
    }

    /// The host goes on at its exit handler, on the stack from which it entered the guest.
    pub(super) fn resume_host(&mut self, to: Place) {
        if self.frames().is_empty() {
            self.find(Frame::around(to));
        } else if !self.is_running(to) {
            self.jump(to);
        }
    }
}
