//! Address filters: only some functions are traced, and all else is `[filtered out]`.

use super::Thread;
use crate::calls::{Category, Label};
use crate::flow::Place;
use crate::stack::frames::{Frame, Kind, UNKNOWN};

impl Thread<'_, '_> {
    /// A return or a tail call has left the range. Either way the function is over.
    pub(super) fn branch_out_of_filter(&mut self) {
        let running = self.frames().iter().rposition(|frame| !frame.kind.is_landing());
        let mut return_to = UNKNOWN;
        if let Some(index) = running.filter(|&index| !self.frames()[index].kind.is_context()) {
            return_to = self.frames()[index].return_to;
            self.truncate(index);
        }
        if self.frames().is_empty() {
            self.close_all();
        }
        if self.top_kind() != Some(Kind::Filtered) {
            self.push_context(Kind::Filtered, Label::Filtered, return_to);
        }
    }

    pub(super) fn enter_filter(&mut self, to: Place) {
        if let Some(index) = self
            .frames()
            .iter()
            .rposition(|frame| frame.kind == Kind::Filtered && frame.return_to == to.address)
        {
            return self.truncate(index);
        }
        // With no traced function waiting for it, the time outside the range has simply ended.
        if self.frames().len() == 1 {
            self.pop();
        }
        if to.is_entry() {
            self.push(Frame::entering(to, UNKNOWN), Category::Call);
        } else if self.frames().is_empty() {
            self.find(Frame::around(to));
        } else {
            self.skip_to(to);
        }
    }
}
