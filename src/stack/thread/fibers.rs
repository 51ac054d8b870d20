//! Stack switches. The trace shows where a fiber resumes, but not which one it is.
//!
//! So a resumed fiber starts as a hole, and its returns rule parked stacks out. Below the frames
//! that it returned to, only those are drawn that all the remaining stacks agree on.

use super::Thread;
use crate::flow::Place;
use crate::stack::frames::{Frame, Kind, UNKNOWN};
use crate::stack::mark::Category;
use crate::stack::parked::{ResumePoint, Waiting};

/// How many places in one stack are remembered as ones that it could resume at.
const MAX_RESUME_POINTS: usize = 4;

/// The stacks that a resumed fiber may have.
pub struct Resumption {
    point: ResumePoint,
    candidates: Waiting,
    /// There was only one, and it has been taken off the parked ones.
    is_taken: bool,
}

/// What is left of a parked stack after the returns that led to the outermost found frame, that
/// frame included. Empty if the stack is not known that far out, and `None` if it was another.
fn remainder<'a>(mut stack: &'a [Frame], found: &[Frame]) -> Option<&'a [Frame]> {
    let innermost = |stack: &[Frame]| stack.iter().rposition(|frame| !frame.kind.is_landing());
    for pair in found.windows(2) {
        let Some(index) = innermost(stack) else { break };
        let (expected, seen) = (stack[index].return_to, pair[0].return_to);
        stack = &stack[..index];
        if seen == UNKNOWN {
            // An exception went past any number of frames.
            stack = &stack[..=stack.iter().rposition(|frame| frame.name == pair[1].name)?];
        } else if expected != seen && expected != UNKNOWN {
            return None;
        }
    }
    Some(innermost(stack).map_or(&[], |index| &stack[..=index]))
}

impl Thread<'_, '_> {
    fn resume_point(&self, address: u64) -> ResumePoint {
        (self.stack.space, address)
    }

    pub(super) fn is_parked_at(&self, place: Place) -> bool {
        self.common.parked.at(self.resume_point(place.address)).is_some()
    }

    pub(super) fn start_fiber(&mut self, entry: Place) {
        self.park();
        self.push(Frame::entering(entry, UNKNOWN), Category::Call);
    }

    /// A fiber from before the trace began, or a place that cannot be explained at all.
    pub(super) fn enter_unknown_stack(&mut self, to: Place) {
        self.park();
        self.find(Frame::around(to));
    }

    /// Switches to a stack that waits at `to`, if there is one. It may be the current one.
    pub(super) fn resume_fiber(&mut self, to: Place) -> bool {
        let point = self.resume_point(to.address);
        let others = self.common.parked.at(point).cloned();
        let own = self
            .frames()
            .iter()
            .rposition(|frame| frame.has_switched && frame.return_to == to.address);
        if others.is_none() && own.is_none() {
            return false;
        }
        // A scheduler may pick the fiber that has just yielded, but one that switches by itself does not.
        let may_be_own = own.is_some_and(|index| index + 1 < self.frames().len());
        self.park();
        let candidates = others
            .filter(|_| !may_be_own)
            .or_else(|| self.common.parked.at(point).cloned())
            .unwrap_or_default();
        let is_taken = candidates.shapes.len() == 1 && !candidates.is_partial;
        if is_taken {
            self.common.parked.remove(point, &candidates.shapes[0]);
        }
        self.find(Frame::around(to));
        if let Some(hole) = &mut self.stack.hole {
            hole.resumption = Some(Resumption { point, candidates, is_taken });
        }
        true
    }

    /// Ends every frame, and keeps the stack for when it resumes: each stack that it may be.
    fn park(&mut self) {
        let live = self.frames().to_vec();
        let bases = self.resolve_fiber();
        if bases.len() > 1 && !live.is_empty() {
            for mut stack in bases {
                let return_to = stack.pop().map_or(UNKNOWN, |bottom| bottom.return_to);
                stack.push(Frame { return_to, ..live[0] });
                stack.extend(&live[1..]);
                self.park_stack(&stack, true);
            }
        } else {
            self.bridge_gap();
            self.park_stack(&self.frames().to_vec(), true);
        }
        self.close_all();
    }

    /// A `longjmp` is about to drop these frames. If they hold a `setjmp`, they may be a coroutine's,
    /// which was started by a plain call on another stack.
    pub(super) fn park_above(&mut self, length: usize) {
        if self.frames()[length..].iter().any(|frame| frame.kind == Kind::Anchor) {
            self.park_stack(&self.frames()[length..].to_vec(), false);
        }
    }

    /// `has_top` says that the top frame made the switch, whether or not that was recognised.
    fn park_stack(&mut self, stack: &[Frame], has_top: bool) {
        let points = stack.iter().enumerate().rev().filter_map(|(index, frame)| match frame.kind {
            Kind::Anchor => Some((frame.return_to, &stack[..=index])),
            _ if frame.return_to == UNKNOWN || !has_top => None,
            _ => (frame.has_switched || index + 1 == stack.len())
                .then(|| (frame.return_to, &stack[..index])),
        });
        for (address, frames) in points.take(MAX_RESUME_POINTS) {
            self.common.parked.add(self.resume_point(address), frames);
        }
    }

    /// Adds the frames that every remaining candidate has below a resumed fiber's found ones, and
    /// gives the candidates' remainders.
    pub(super) fn resolve_fiber(&mut self) -> Vec<Vec<Frame>> {
        let Some(hole) = &mut self.stack.hole else { return Vec::new() };
        let Some(Resumption { point, candidates, is_taken }) = hole.resumption.take() else {
            return Vec::new();
        };
        let shapes = candidates.shapes.iter();
        let survivors: Vec<_> = shapes
            .filter_map(|shape| Some((shape, remainder(&shape.frames, &hole.found)?)))
            .collect();
        match survivors[..] {
            [] if is_taken => self.common.parked.add(point, &candidates.shapes[0].frames),
            [(shape, _)] if !is_taken && !candidates.is_partial => {
                self.common.parked.remove(point, shape)
            }
            _ => {}
        }
        let mut bases: Vec<Vec<Frame>> = survivors.iter().map(|(_, base)| base.to_vec()).collect();
        if candidates.is_partial {
            bases.push(Vec::new());
        }
        if !self.frames().is_empty() {
            self.find_common_frames(&bases);
        }
        bases
    }

    fn find_common_frames(&mut self, bases: &[Vec<Frame>]) {
        let Some((first, others)) = bases.split_first() else { return };
        for (level, frame) in first.iter().rev().enumerate() {
            let peers = others.iter().map(|base| base.iter().rev().nth(level));
            if level > 0
                && !peers.clone().all(|peer| {
                    peer.is_some_and(|peer| (peer.name, peer.kind) == (frame.name, frame.kind))
                })
            {
                break;
            }
            let is_agreed = peers
                .clone()
                .all(|peer| peer.is_some_and(|peer| peer.return_to == frame.return_to));
            let return_to = if is_agreed { frame.return_to } else { UNKNOWN };
            if level == 0 {
                self.stack.frames.0[0].return_to = return_to;
                self.note_return(return_to);
            } else {
                self.find_below(Frame { return_to, ..*frame });
            }
        }
    }
}
