//! Whether the selected time starts within a gap. The walk counts only those that begin in it.

use crate::flow::{Cause, Selected};
use crate::recording::ThreadId;

/// Of some consecutive trace of one stream.
#[derive(Clone, Copy, Default)]
pub struct EarlyGap {
    /// It has something from before the selected time.
    is_known: bool,
    cause: Option<Cause>,
}

impl EarlyGap {
    /// Takes each moment at which the trace breaks off for a `cause`, or is seen to go on.
    pub fn note(&mut self, time: u64, thread: ThreadId, cause: Option<Cause>, selected: &Selected) {
        if time < *selected.times.start() {
            let counts =
                |&cause: &Cause| cause != Cause::NotRecorded && selected.threads[thread.0 as usize];
            *self = Self { is_known: true, cause: cause.filter(counts) };
        }
    }

    pub fn append(&mut self, later: Self) {
        if later.is_known {
            *self = later;
        }
    }

    pub fn cause(self) -> Option<Cause> {
        self.cause
    }
}
