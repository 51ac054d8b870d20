//! A fiber's time on a thread, and the calls from earlier ones that it completes.

use std::ops::Range;
use std::sync::Arc;

use super::name::Name;
use crate::recording::ThreadId;

/// Tells the fibers of one recording apart.
pub type FiberId = u64;

/// From a switch to a fiber until the switch away.
pub struct Stint {
    pub fiber: FiberId,
    pub times: Range<u64>,
    /// The functions that it was left in, outermost first. `None` if it ended, or the trace did.
    pub parked_in: Option<Arc<[Name]>>,
    /// Innermost first.
    pub returned: Vec<ParkedCall>,
}

/// A call that was parked at least once between its entry and its return.
#[derive(Clone, Copy)]
pub struct ParkedCall {
    pub function: Name,
    pub entered_on: ThreadId,
    pub start: u64,
    pub end: u64,
    /// Another fiber may have been the one that went on, so the start may be another call's.
    pub is_guess: bool,
    /// It lies in no other call of its function.
    pub is_outermost: bool,
}

impl ParkedCall {
    pub fn duration(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}
