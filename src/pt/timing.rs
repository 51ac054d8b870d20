//! From the trace clock's ticks to a segment's times in nanoseconds.

use super::clock::Clock;
use crate::recording::TimeScale;

/// How a segment's packets get their times.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// `None` for a trace without timestamps, in which each byte takes a nanosecond.
    pub scale: Option<TimeScale>,
    pub start: u64,
    /// The next PSB's time, which no estimate may pass.
    pub latest: u64,
}

impl Timing {
    /// The time of the packet that ends at `offset`. It can step back, so the caller keeps the
    /// maximum.
    #[inline(always)]
    pub fn estimate(&self, clock: &Clock, offset: usize) -> u64 {
        match self.scale {
            Some(scale) => scale.nanoseconds(clock.ticks()),
            None => self.start + offset as u64,
        }
        .min(self.latest)
    }
}
