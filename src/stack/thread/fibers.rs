//! Stack switches. The trace shows where a fiber resumes, but not which one it is.
//!
//! So a resumed fiber starts as a hole, and its returns rule parked stacks out. Below the frames
//! that it returned to, only those are drawn that all the remaining stacks agree on.

use super::Thread;
use crate::calls::{Category, FrameEvent};
use crate::flow::Place;
use crate::stack::frames::{Frame, Kind, UNKNOWN};
use crate::stack::parked::{ResumePoint, Resumption};

/// How many places in one stack are remembered as ones that it could resume at.
const MAX_RESUME_POINTS: usize = 4;

/// Each with the number of frames that are left there. The top frame made the switch, whether or
/// not that was recognised.
fn resume_points(stack: &[Frame]) -> impl Iterator<Item = (u64, usize)> {
    let points = stack.iter().enumerate().rev().filter_map(|(index, frame)| match frame.kind {
        Kind::Anchor => Some((frame.return_to, index + 1)),
        _ if frame.return_to == UNKNOWN => None,
        _ => (frame.has_switched || index + 1 == stack.len()).then_some((frame.return_to, index)),
    });
    points.take(MAX_RESUME_POINTS)
}

impl Thread<'_, '_> {
    fn resume_point(&self, address: u64) -> ResumePoint {
        (self.stack.space, address)
    }

    pub(super) fn is_parked_at(&self, place: Place) -> bool {
        self.common.parked.has(self.resume_point(place.address))
    }

    pub(in crate::stack) fn start_fiber(&mut self, entry: Place) {
        self.park();
        self.push(Frame::entering(entry, UNKNOWN), Category::Call);
    }

    /// A fiber from before the trace began, or a place that cannot be explained at all.
    pub(in crate::stack) fn enter_unknown_stack(&mut self, to: Place) {
        self.park();
        self.find(Frame::around(to));
    }

    /// Switches to a stack that waits at `to`, if there is one. It may be the current one.
    pub(in crate::stack) fn resume_fiber(&mut self, to: Place) -> bool {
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
        if self.common.wants_stints {
            self.stack.resumed_at = Some(self.now());
            self.common.lineage.resume(self.id, point, self.now());
        }
        self.find(Frame::around(to));
        if let Some(hole) = &mut self.stack.hole {
            hole.resumption = Some(resumption);
        }
        true
    }

    /// Ends every frame, and keeps the stack for when it resumes: each stack that it may be.
    pub(in crate::stack) fn park(&mut self) {
        let live = self.frames().len();
        let resumption = self.resolve_fiber();
        let ambiguous = resumption.filter(|resumption| resumption.is_ambiguous() && live > 0);
        if ambiguous.is_none() {
            self.bridge_gap();
        }
        let frames = std::mem::take(&mut self.stack.frames.0);
        if let Some(resumption) = ambiguous {
            let (live, mut stack) = (&frames[frames.len() - live..], Vec::new());
            for base in resumption.remainders() {
                let (return_to, below) = base
                    .split_last()
                    .map_or((UNKNOWN, base), |(bottom, below)| (bottom.return_to, below));
                stack.clear();
                stack.extend(
                    below.iter().chain([&Frame { return_to, ..live[0] }]).chain(&live[1..]),
                );
                self.park_stack(&stack);
            }
        } else {
            self.park_stack(&frames);
        }
        let mut points = Vec::new();
        if self.common.wants_stints {
            points.extend(resume_points(&frames).map(|(at, left)| (self.resume_point(at), left)));
        }
        self.common.lacks_lineage = !self.common.wants_stints;
        self.stack.frames.0 = frames;
        self.end_stint(&mut points);
        self.leave_stack(FrameEvent::park(self.now()));
    }

    /// Ends every frame of a stack that will never be resumed.
    pub(in crate::stack) fn abandon_stack(&mut self) {
        self.resolve();
        self.truncate(0);
        self.end_stint(&mut []);
        self.leave_stack(FrameEvent::end(self.now()));
    }

    fn leave_stack(&mut self, end: FrameEvent) {
        self.end_all(end);
        (self.stack.is_on_own_stack, self.stack.switched_at) = (false, self.now());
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

    fn park_stack(&mut self, stack: &[Frame]) {
        let owner = self.stack.is_on_own_stack.then_some(self.id);
        for (address, left) in resume_points(stack) {
            self.common.parked.add(self.resume_point(address), &stack[..left], owner);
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
