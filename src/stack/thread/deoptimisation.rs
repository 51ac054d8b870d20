//! The frames that deoptimisation makes for inlined functions, which only later returns name.
//!
//! ```text
//! main (optimised) │ slowPath ─ret─▶ handle ─ret─▶ main     the trace
//! main             │ main > handle > slowPath, and so on    the stack
//! ```
//!
//! The stack is set aside at the `│`, as before a gap, and comes back whole.

use super::Thread;
use super::state::{Layer, Unknowing, UnknownCallers};
use crate::calls::Name;
use crate::stack::frames::Frame;

fn is_deoptimisation(hole: &Option<UnknownCallers>) -> bool {
    hole.as_ref().is_some_and(|hole| hole.cause == Unknowing::Deoptimised)
}

impl Thread<'_, '_> {
    /// The top frame has just been deoptimised.
    pub(in crate::stack) fn expect_inlined_frames(&mut self) {
        self.set_stack_aside(None);
        self.stack.hole.iter_mut().for_each(|hole| hole.cause = Unknowing::Deoptimised);
    }

    /// The function whose inlined frames are below the known ones, if any may be.
    pub(in crate::stack) fn deoptimised_function(&self) -> Option<Name> {
        let layer = self.stack.layers.last().filter(|_| is_deoptimisation(&self.stack.hole))?;
        Some(layer.frames.last()?.name)
    }

    /// Ends every known frame, and goes on in one that deoptimisation had made.
    pub(in crate::stack) fn find_inlined_frame(&mut self, frame: Frame) {
        self.truncate(0);
        self.find_below(frame);
    }

    /// No more inlined frames are expected, so the known ones go back onto the stack below them.
    pub(in crate::stack) fn stop_expecting_inlined_frames(&mut self) {
        let stack = &mut *self.stack;
        let Some(mut below) = stack.layers.pop_if(|_| is_deoptimisation(&stack.hole)) else {
            return;
        };
        below.frames.append(&mut stack.frames.0);
        stack.frames.0 = below.frames;
        if let Some(hole) = std::mem::replace(&mut stack.hole, below.hole) {
            self.fill_hole(&hole);
        }
    }

    /// The same for the layers from `first` on, before any of them is ended. True if there were any.
    pub(super) fn merge_deoptimised_layers(&mut self, first: usize) -> bool {
        let count = self.stack.layers.len();
        for index in (first.max(1)..count).rev() {
            if is_deoptimisation(&self.stack.layers[index].hole) {
                let Layer { mut frames, hole } = self.stack.layers.remove(index);
                self.stack.layers[index - 1].frames.append(&mut frames);
                hole.iter().for_each(|hole| self.fill_hole(hole));
            }
        }
        self.stack.layers.len() < count
    }
}
