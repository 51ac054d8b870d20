//! The stacks of fibers that are not running, by the address at which each would resume.

use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::frames::Frame;
use crate::recording::SpaceId;

/// Different stacks that are kept for one address. Beyond that, none is trusted.
const MAX_SHAPES: usize = 128;
/// The innermost frames that are kept of one stack.
const MAX_FRAMES: usize = 1024;
/// About 64 MB. Fibers that end leave their stacks behind, so beyond this all are forgotten.
const MAX_TOTAL_FRAMES: usize = 2_000_000;

/// A stack, outermost frame first. Fibers whose stacks are alike share one.
#[derive(Clone)]
pub struct Shape {
    pub frames: Rc<[Frame]>,
    hash: u64,
    /// At most this many fibers have it.
    count: usize,
}

#[derive(Clone, Default)]
pub struct Waiting {
    pub shapes: Vec<Shape>,
    /// Some were not kept.
    pub is_partial: bool,
}

pub type ResumePoint = (Option<SpaceId>, u64);

#[derive(Default)]
pub struct Parked {
    waiting: FxHashMap<ResumePoint, Waiting>,
    total_frames: usize,
}

impl Parked {
    pub fn at(&self, point: ResumePoint) -> Option<&Waiting> {
        self.waiting.get(&point).filter(|waiting| waiting.is_partial || !waiting.shapes.is_empty())
    }

    pub fn add(&mut self, point: ResumePoint, frames: &[Frame]) {
        if self.total_frames > MAX_TOTAL_FRAMES {
            *self = Self::default();
        }
        let innermost = frames[frames.len().saturating_sub(MAX_FRAMES)..].iter();
        let timeless = innermost.map(|frame| Frame { start: 0, is_shown: false, ..*frame });
        let hash =
            timeless.clone().fold(0, |hash: u64, frame| FxBuildHasher.hash_one((hash, frame)));
        let waiting = self.waiting.entry(point).or_default();
        if let Some(shape) = waiting.shapes.iter_mut().find(|shape| shape.hash == hash) {
            shape.count += 1;
        } else if waiting.shapes.len() < MAX_SHAPES {
            self.total_frames += timeless.len();
            waiting.shapes.push(Shape { frames: timeless.collect(), hash, count: 1 });
        } else {
            waiting.is_partial = true;
        }
    }

    /// One fiber with this stack is known to have resumed.
    pub fn remove(&mut self, point: ResumePoint, shape: &Shape) {
        let Some(waiting) = self.waiting.get_mut(&point) else { return };
        let Some(index) = waiting.shapes.iter().position(|other| other.hash == shape.hash) else {
            return;
        };
        waiting.shapes[index].count -= 1;
        if waiting.shapes[index].count == 0 {
            self.total_frames -= waiting.shapes.swap_remove(index).frames.len();
        }
    }
}
