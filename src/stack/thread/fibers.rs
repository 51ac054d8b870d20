//! Stack switches. The trace shows where a fiber resumes, but not which one it is.
//!
//! So a resumed fiber starts as a hole, and its returns rule parked stacks out. Below the frames
//! that it returned to, only those are drawn that all the remaining stacks agree on.

use super::Thread;
use crate::calls::Category;
use crate::flow::Place;
use crate::stack::frames::{Frame, Kind, UNKNOWN};
use crate::stack::parked::{ResumePoint, Resumption};

/// How many places in one stack are remembered as ones that it could resume at.
const MAX_RESUME_POINTS: usize = 4;

impl Thread<'_, '_> {
    fn resume_point(&self, address: u64) -> ResumePoint {
        (self.stack.space, address)
    }

    pub(super) fn is_parked_at(&self, place: Place) -> bool {
        self.common.parked.has(self.resume_point(place.address))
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
        let own = self
            .frames()
            .iter()
            .rposition(|frame| frame.has_switched && frame.return_to == to.address);
        let has_others = self.is_parked_at(to);
        if !has_others && own.is_none() {
            return false;
        }
        // A scheduler may pick the fiber that has just yielded, but one that switches by itself does not.
        let is_other = has_others && own.is_none_or(|index| index + 1 == self.frames().len());
        let other = is_other.then(|| self.common.parked.resume(point, self.id));
        self.park();
        let resumption = other.unwrap_or_else(|| self.common.parked.resume(point, self.id));
        self.find(Frame::around(to));
        if let Some(hole) = &mut self.stack.hole {
            hole.resumption = Some(resumption);
        }
        true
    }

    /// Ends every frame, and keeps the stack for when it resumes: each stack that it may be.
    fn park(&mut self) {
        let live = self.frames().to_vec();
        let resumption = self.resolve_fiber();
        match resumption.filter(|resumption| resumption.is_ambiguous() && !live.is_empty()) {
            Some(resumption) => {
                for base in resumption.remainders() {
                    let (return_to, below) = base
                        .split_last()
                        .map_or((UNKNOWN, base), |(bottom, below)| (bottom.return_to, below));
                    self.park_stack(
                        &[below, &[Frame { return_to, ..live[0] }], &live[1..]].concat(),
                    );
                }
            }
            None => {
                self.bridge_gap();
                let stack = self.frames().to_vec();
                self.park_stack(&stack);
            }
        }
        self.close_all();
        self.stack.is_on_own_stack = false;
    }

    /// A `longjmp` is about to drop these frames. If they hold a `setjmp`, they may be a coroutine's,
    /// which was started by a plain call on another stack.
    pub(super) fn park_above(&mut self, length: usize) {
        let dropped = &self.stack.frames.0[length..];
        if let Some(index) = dropped.iter().rposition(|frame| frame.kind == Kind::Anchor) {
            self.common.parked.add(
                self.resume_point(dropped[index].return_to),
                &dropped[..=index],
                None,
            );
        }
    }

    /// The top frame made the switch, whether or not that was recognised.
    fn park_stack(&mut self, stack: &[Frame]) {
        let points = stack.iter().enumerate().rev().filter_map(|(index, frame)| match frame.kind {
            Kind::Anchor => Some((frame.return_to, &stack[..=index])),
            _ if frame.return_to == UNKNOWN => None,
            _ => (frame.has_switched || index + 1 == stack.len())
                .then(|| (frame.return_to, &stack[..index])),
        });
        let owner = self.stack.is_on_own_stack.then_some(self.id);
        for (address, frames) in points.take(MAX_RESUME_POINTS) {
            self.common.parked.add(self.resume_point(address), frames, owner);
        }
    }

    /// Rules out the stacks that the newest found frame does not fit.
    pub(super) fn narrow_fiber(&mut self) {
        if let Some(hole) = &mut self.stack.hole
            && let (Some(resumption), [.., returned, caller]) =
                (&mut hole.resumption, &hole.found[..])
        {
            resumption.narrow(returned, caller, &mut self.common.parked);
        }
    }

    /// Adds the frames that every remaining candidate has below a resumed fiber's found ones.
    pub(super) fn resolve_fiber(&mut self) -> Option<Resumption> {
        let resumption = self.stack.hole.as_mut()?.resumption.take()?;
        self.stack.is_on_own_stack = resumption.is_owned_by(self.id);
        let bases: Vec<&[Frame]> = resumption.remainders().collect();
        let first = bases.first().filter(|_| !self.frames().is_empty());
        for (level, frame) in first.into_iter().flat_map(|first| first.iter().rev()).enumerate() {
            let all = |agrees: fn(&Frame, &Frame) -> bool| {
                bases.iter().all(|base| {
                    base.iter().rev().nth(level).is_some_and(|peer| agrees(peer, frame))
                })
            };
            let return_to =
                if all(|a, b| a.return_to == b.return_to) { frame.return_to } else { UNKNOWN };
            if level == 0 {
                self.stack.frames.0[0].return_to = return_to;
                self.note_return(return_to);
            } else if all(|a, b| (a.name, a.kind) == (b.name, b.kind)) {
                self.find_below(Frame { return_to, ..*frame });
            } else {
                break;
            }
        }
        Some(resumption)
    }
}
