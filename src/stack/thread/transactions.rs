//! Hardware transactions. An abort undoes every call and return since the transaction began.

use super::Thread;
use super::state::Transaction;
use crate::flow::Place;

/// A transaction that returns from more frames than this is not followed back.
const MAX_SAVED: usize = 64;

impl Thread<'_, '_> {
    fn count_found(&self) -> usize {
        self.stack.hole.as_ref().map_or(0, |hole| hole.found.len())
    }

    pub fn begin_transaction(&mut self) {
        let base = self.frames().len().saturating_sub(MAX_SAVED);
        self.stack.transaction = Some(Transaction {
            base,
            saved: self.frames()[base..].to_vec(),
            found: self.count_found(),
        });
    }

    pub fn abort_transaction(&mut self, to: Place) {
        let transaction = self
            .stack
            .transaction
            .take()
            .filter(|transaction| transaction.base <= self.frames().len());
        let Some(Transaction { base, saved, found }) = transaction else {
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
