//! The stacks of fibers that are not running, by the address at which each would resume.

use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::frames::{Frame, UNKNOWN};
use crate::recording::{SpaceId, ThreadId};

/// Different stacks that are kept for one address. Beyond that, none is trusted.
const MAX_SHAPES: usize = 128;
/// The innermost frames that are kept of one stack.
const MAX_FRAMES: usize = 1024;
/// About 64 MB. Fibers that end leave their stacks behind, so beyond this all are forgotten.
const MAX_TOTAL_FRAMES: usize = 2_000_000;

/// A stack, outermost frame first. Fibers whose stacks are alike share one.
#[derive(Clone, Serialize, Deserialize)]
struct Shape {
    frames: Rc<[Frame]>,
    /// Set for the stack that a thread began on.
    owner: Option<ThreadId>,
    hash: u64,
    /// At most this many fibers have it.
    count: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Waiting {
    shapes: Vec<Shape>,
    /// Some were not kept.
    is_partial: bool,
}

pub type ResumePoint = (Option<SpaceId>, u64);

#[derive(Default, Serialize, Deserialize)]
pub struct Parked {
    waiting: FxHashMap<ResumePoint, Waiting>,
    total_frames: usize,
}

impl Parked {
    pub fn has(&self, point: ResumePoint) -> bool {
        self.waiting
            .get(&point)
            .is_some_and(|waiting| waiting.is_partial || !waiting.shapes.is_empty())
    }

    pub fn add(&mut self, point: ResumePoint, frames: &[Frame], owner: Option<ThreadId>) {
        if self.total_frames > MAX_TOTAL_FRAMES {
            *self = Self::default();
        }
        let innermost = frames[frames.len().saturating_sub(MAX_FRAMES)..].iter();
        let timeless = innermost.map(|frame| Frame { start: 0, ..*frame });
        let hash = timeless.clone().fold(FxBuildHasher.hash_one(owner), |hash, frame| {
            FxBuildHasher.hash_one((hash, frame))
        });
        let waiting = self.waiting.entry(point).or_default();
        if let Some(shape) = waiting.shapes.iter_mut().find(|shape| shape.hash == hash) {
            shape.count += 1;
        } else if waiting.shapes.len() < MAX_SHAPES {
            self.total_frames += timeless.len();
            waiting.shapes.push(Shape { frames: timeless.collect(), owner, hash, count: 1 });
        } else {
            waiting.is_partial = true;
        }
    }

    fn remove(&mut self, point: ResumePoint, hash: u64) {
        let Some(waiting) = self.waiting.get_mut(&point) else { return };
        let Some(index) = waiting.shapes.iter().position(|shape| shape.hash == hash) else {
            return;
        };
        waiting.shapes[index].count -= 1;
        if waiting.shapes[index].count == 0 {
            self.total_frames -= waiting.shapes.swap_remove(index).frames.len();
        }
    }

    /// `thread` has resumed one of the stacks that wait at `point`.
    pub fn resume(&mut self, point: ResumePoint, thread: ThreadId) -> Resumption {
        let waiting = self.waiting.entry(point).or_default();
        // Fibers move between threads, but each thread's scheduler stays on its own stack.
        let has_own = waiting.shapes.iter().any(|shape| shape.owner == Some(thread));
        let shapes = waiting
            .shapes
            .iter()
            .filter(|shape| !has_own || shape.owner.is_none_or(|owner| owner == thread));
        let candidates =
            shapes.map(|shape| (shape.clone(), without_landings(&shape.frames))).collect();
        let mut resumption =
            Resumption { point, candidates, is_partial: waiting.is_partial, taken: None };
        resumption.take_if_alone(self);
        resumption
    }
}

/// How many frames there are without the landings on top.
fn without_landings(stack: &[Frame]) -> usize {
    stack.iter().rposition(|frame| !frame.kind.is_landing()).map_or(0, |index| index + 1)
}

/// The stacks that a resumed fiber may have.
#[derive(Serialize, Deserialize)]
pub struct Resumption {
    point: ResumePoint,
    /// Each with the number of its frames that have not returned.
    candidates: Vec<(Shape, usize)>,
    is_partial: bool,
    /// The last candidate, which is no longer counted as parked.
    taken: Option<Shape>,
}

impl Resumption {
    fn take_if_alone(&mut self, parked: &mut Parked) {
        if let ([(shape, _)], None, false) = (&self.candidates[..], &self.taken, self.is_partial) {
            parked.remove(self.point, shape.hash);
            self.taken = Some(shape.clone());
        }
    }

    /// The fiber's outermost known frame has ended, and it goes on in `caller`.
    pub fn narrow(&mut self, returned: &Frame, caller: &Frame, parked: &mut Parked) {
        self.candidates.retain_mut(|(shape, length)| {
            // A stack that is not known this far out fits anything.
            let Some((top, below)) = shape.frames[..*length].split_last() else { return true };
            let left = if returned.return_to == UNKNOWN {
                // An exception went past any number of frames.
                below.iter().rposition(|frame| frame.name == caller.name).map(|index| index + 1)
            } else if let [below @ .., signal] = below
                && (top.return_to, signal.return_to) == (UNKNOWN, returned.return_to)
            {
                // It was a call that a signal's handler had planted, such as Go's preemption.
                Some(without_landings(below))
            } else {
                [returned.return_to, UNKNOWN]
                    .contains(&top.return_to)
                    .then(|| without_landings(below))
            };
            left.map(|left| *length = left).is_some()
        });
        if let Some(shape) = self.taken.take_if(|_| self.candidates.is_empty()) {
            parked.add(self.point, &shape.frames, shape.owner);
        }
        self.take_if_alone(parked);
    }

    /// What is left of each candidate, up to the outermost found frame. An unknown stack is empty.
    pub fn remainders(&self) -> impl Iterator<Item = &[Frame]> {
        let known = self.candidates.iter().map(|(shape, length)| &shape.frames[..*length]);
        known.chain(self.is_partial.then_some(&[][..]))
    }

    pub fn is_ambiguous(&self) -> bool {
        self.remainders().nth(1).is_some()
    }

    pub fn is_owned_by(&self, thread: ThreadId) -> bool {
        self.taken.as_ref().is_some_and(|shape| shape.owner == Some(thread))
    }
}
