//! Transfers that skip frames: exceptions, `longjmp`, and returns that match nothing.

use super::Thread;
use crate::flow::Place;
use crate::stack::frames::{Frame, Kind};

/// `longjmp` and the function that it calls to make the jump.
const LONGJMP_FRAMES: usize = 2;

impl Thread<'_, '_> {
    /// `setjmp` has returned to `address`.
    pub(super) fn drop_anchor(&mut self, address: u64) {
        let mut landings = self.frames().iter().rev().take_while(|frame| frame.kind.is_landing());
        if !landings.any(|frame| frame.return_to == address) {
            self.stack.frames.push_landing(Kind::Anchor, address);
        }
    }

    /// Control has gone to `to` by a return or an indirect jump that the top frame does not explain.
    pub(super) fn leap(&mut self, to: Place, is_return: bool) {
        let has_switched = self.stack.frames.running().is_some_and(|frame| frame.has_switched);
        if self.run_goroutine(to) || self.follow_v8(to) {
            return;
        }
        if self.catch(to) || self.land(to) || self.resume_fiber(to) {
            return;
        }
        if to.is_entry() && !to.is_kernel() {
            return self.start_fiber(to);
        }
        if self.unwind_to_frame(to) {
            return;
        }
        // The target may be among the frames below a gap, or below those of a resumed fiber.
        let known = self.frames().len();
        self.resolve();
        if self.frames().len() != known && (self.land(to) || self.unwind_to_frame(to)) {
            return;
        }
        if is_return || has_switched {
            self.enter_unknown_stack(to);
        } else {
            self.jump(to);
        }
    }

    pub(in crate::stack) fn unwind(&mut self, length: usize) {
        self.truncate(length);
        if let Some(frame) = self.stack.frames.running() {
            frame.has_switched = false;
        }
    }

    /// A landing pad belongs to the innermost frame that stands at one of the calls that it covers.
    /// That tells the frames of a recursive function apart.
    fn catch(&mut self, pad: Place) -> bool {
        let images = self.common.images;
        let calls = self
            .common
            .landing_pads
            .entry(pad.location)
            .or_insert_with(|| images.calls_landing_at(pad.location));
        if calls.is_empty() {
            return false;
        }
        let bias = pad.address.wrapping_sub(pad.location.offset());
        let callee = self.stack.frames.0.iter().rposition(|frame| {
            // A signal's frame holds the faulting instruction, and a call's the one after the call.
            let site = frame
                .return_to
                .wrapping_sub(bias)
                .wrapping_sub(u64::from(!frame.kind.is_context()));
            !frame.kind.is_landing() && calls.iter().any(|calls| calls.contains(&site))
        });
        match callee {
            Some(callee) => self.unwind(callee),
            None if self.stack.hole.is_some() => self.find(Frame::around(pad)),
            None => return false,
        }
        true
    }

    /// Goes to the innermost `setjmp` or OCaml handler at this address.
    fn land(&mut self, to: Place) -> bool {
        let frames = self.frames();
        let Some(index) = frames
            .iter()
            .rposition(|frame| frame.kind.is_landing() && frame.return_to == to.address)
        else {
            return false;
        };
        if frames[index].kind == Kind::Handler {
            self.unwind(index);
            return true;
        }
        // Coroutines switch with `if (!setjmp(mine)) longjmp(theirs)`, and all wait at one address.
        if frames.len() - index - 1 <= LONGJMP_FRAMES && self.is_parked_at(to) {
            return false;
        }
        self.park_above(index + 1);
        self.unwind(index + 1);
        true
    }

    /// Goes to the innermost frame that expects a return here, or else that is this function.
    pub(in crate::stack) fn unwind_to_frame(&mut self, to: Place) -> bool {
        let frames = self.frames();
        let callee = frames
            .iter()
            .rposition(|frame| frame.return_to == to.address)
            .filter(|&index| index > 0);
        let owner = || {
            let index = frames.iter().rposition(|frame| frame.name == to.function.into())?;
            Some(
                index
                    + 1
                    + frames[index + 1..]
                        .iter()
                        .take_while(|frame| frame.kind.is_landing())
                        .count(),
            )
        };
        callee.or_else(owner).map(|length| self.unwind(length)).is_some()
    }
}
