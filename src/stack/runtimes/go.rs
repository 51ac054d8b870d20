//! Go. Its runtime often borrows the thread's system stack, and a goroutine's call goes on meanwhile.
//!
//! ```text
//! f ─▶ systemstack ─▶ … ─▶ returns                          part of f
//! f ─▶ morestack ─▶ newstack ─▶ gogo ─▶ f                   part of f
//! f ─▶ mcall ─▶ recovery ─▶ gogo ─▶ a caller of f           unwinds
//! f ─▶ mcall │ park_m ─▶ schedule ─▶ gogo │ any goroutine   parks f
//! ```

use crate::calls::Category;
use crate::flow::Place;
use crate::image::Role;
use crate::stack::frames::{Frame, Kind};
use crate::stack::thread::Thread;

impl Thread<'_, '_> {
    /// A call to the scheduler. From here on another thread may take the goroutine up, so it is
    /// parked now, and the time that this thread then idles is not its own.
    pub(in crate::stack) fn give_up_goroutine(&mut self, to: Place, return_to: u64) {
        if self.frames().iter().any(|frame| frame.has_switched) {
            if to.role == Role::EndsGoroutine { self.abandon_stack() } else { self.park() }
        }
        self.push(Frame::entering(to, return_to), Category::Call);
    }

    /// `gogo` jumps to where a goroutine goes on.
    pub(in crate::stack) fn run_goroutine(&mut self, to: Place) -> bool {
        let frames = self.frames();
        if frames.last().is_none_or(|top| top.kind != Kind::RunsGoroutine) {
            return false;
        }
        let below = &frames[..frames.len() - 1];
        if let Some(index) = below.iter().rposition(|frame| frame.has_switched) {
            if below[index].return_to == to.address {
                self.unwind(index);
            } else if !self.unwind_to_frame(to) {
                // The frame that recovered a panic is from before the goroutine was resumed.
                self.find(Frame::around(to));
            }
            return true;
        }
        self.abandon_stack();
        if to.is_entry() {
            self.start_fiber(to);
        } else if !self.resume_fiber(to) {
            self.enter_unknown_stack(to);
        }
        true
    }
}
