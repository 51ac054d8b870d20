//! The entry of a function of `record --task`, as a breakpoint saw it.

use super::tasks::ThreadId;

pub struct PollHit {
    pub time: u64,
    pub thread: ThreadId,
    /// The function's, in the process.
    pub address: u64,
    /// One of them points at the task's frame.
    pub arguments: [u64; 2],
}

impl PollHit {
    /// The raw data of its sample, which tells it from a trigger's hit.
    pub const KIND: u32 = 4;
}
