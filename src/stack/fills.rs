//! Puts late marks in their place, for consumers that need each track in its true order.
//!
//! A hole may be filled as late as the end of the trace. Rather than hold everything until then, a
//! first decode collects the fillings, and later ones use them.

use rustc_hash::FxHashMap;

use super::batch::{Batch, Part};
use crate::calls::FrameEvent;
use crate::calls::Track;

#[derive(Default)]
pub struct Fills(FxHashMap<(Track, u64), Vec<FrameEvent>>);

impl Fills {
    pub fn collect(&mut self, batch: &Batch) {
        batch.visit(|track, part| {
            if let Part::Late { hole, marks } = part {
                self.0.insert((track, hole), marks.to_vec());
            }
        });
    }

    /// As [`Batch::visit`], without holes or late marks.
    pub fn replay(&self, batch: &Batch, mut visit: impl FnMut(Track, Part)) {
        batch.visit(|track, part| match part {
            Part::Hole { time } => {
                let marks = self.0.get(&(track, time)).map_or(&[][..], Vec::as_slice);
                visit(track, Part::Marks { marks, work: &[] });
            }
            Part::Late { .. } => {}
            _ => visit(track, part),
        });
    }
}
