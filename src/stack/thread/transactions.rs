//! Hardware transactions. An abort undoes every call and return since the transaction began.

use super::Thread;
use crate::flow::Place;
use crate::stack::frames::Frame;

/// A transaction that returns from more frames than this is not followed back.
const MAX_SAVED: usize = 64;

pub struct Checkpoint {
    /// How many frames lay below the saved ones.
    base: usize,
    saved: Vec<Frame>,
    /// How many frames the hole had found.
    found: usize,
}

impl Thread<'_, '_> {
    fn count_found(&self) -> usize {
        self.stack.hole.as_ref().map_or(0, |hole| hole.found.len())
    }

    pub fn begin_transaction(&mut self) {
        let base = self.frames().len().saturating_sub(MAX_SAVED);
        self.stack.checkpoint = Some(Checkpoint {
            base,
            saved: self.frames()[base..].to_vec(),
            found: self.count_found(),
        });
    }

    pub fn abort_transaction(&mut self, to: Place) {
        let checkpoint = self
            .stack
            .checkpoint
            .take()
            .filter(|checkpoint| checkpoint.base <= self.frames().len());
        let Some(Checkpoint { base, saved, found }) = checkpoint else {
            if !self.is_running(to) {
                self.skip_to(to);
            }
            return;
        };
        let untouched =
            self.frames()[base..].iter().zip(&saved).take_while(|(now, then)| now == then).count();
        // If the transaction returned below the outermost known frame, that caller is real.
        let has_found_caller = self.count_found() > found;
        self.truncate(if has_found_caller { 1 } else { base + untouched });
        for &frame in &saved[untouched..] {
            self.reopen(frame);
        }
        if !self.is_running(to) {
            self.jump(to);
        }
    }
}
