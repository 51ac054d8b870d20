//! Tells the [`Lineage`](crate::stack::lineage::Lineage) what a thread does with its fiber.

use super::Thread;
use crate::calls::Track;
use crate::stack::frames::Frame;
use crate::stack::lineage::Departure;
use crate::stack::parked::ResumePoint;

impl Thread<'_, '_> {
    /// How many of the outermost frames a resumed fiber had before this stint.
    fn resumed_frames(&self) -> &[Frame] {
        let is_old = |frame: &&Frame| Some(frame.start) == self.stack.resumed_at;
        &self.frames()[..self.frames().iter().take_while(is_old).count()]
    }

    /// Notes the end of any such frame that has gone since the last time.
    #[inline]
    pub fn note_ended_frames(&mut self) {
        if self.stack.resumed_at.is_some() {
            let open = self.resumed_frames().iter().filter(|frame| frame.kind.is_function());
            self.common.lineage.end_frames(self.id, open.count(), self.stack.now);
        }
    }

    /// The fiber may resume at `points`. Each has the number of frames that are then left.
    pub(super) fn end_stint(&mut self, points: &mut [(ResumePoint, usize)]) {
        let is_on_fiber = self.stack.resumed_at.is_some() || !points.is_empty();
        if !is_on_fiber {
            return;
        }
        self.note_ended_frames();
        let (old, frames) = (self.resumed_frames().len(), &self.stack.frames.0);
        let functions_above =
            |left: usize| frames[left..].iter().filter(|frame| frame.kind.is_function()).count();
        points.iter_mut().for_each(|(_, left)| *left = functions_above(*left));
        let stint = self.common.lineage.depart(Departure {
            thread: self.id,
            times: self.stack.resumed_at.take().unwrap_or(self.stack.switched_at)..self.stack.now,
            frames: &frames[old..],
            seen_since: self.stack.seen_since,
            points,
        });
        self.stack.switched_at = self.stack.now;
        self.common.batch.add_stint(Track::Thread(self.id), stint);
    }
}
