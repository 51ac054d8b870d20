//! The log of the watched blocks that ran, each with its share of the time.
//!
//! The time between two timestamps is shared among the blocks between them, by their instructions:
//!
//! ```text
//! timestamps    100                     160
//! blocks         |  A: 2  |    B: 4      |
//! shares            20 ns      40 ns
//! ```
//!
//! A call, a return or a trap also ends such an interval, at the time that its frame event has.
//! So a function's blocks add up to the self time that a report gives it.

use std::ops::RangeInclusive;

use super::watch::EdgeId;

/// Shares of time are counted in this fraction of a nanosecond, since most are less than one.
pub const TICKS_PER_NS: u64 = 1 << 10;

/// One execution of a watched block.
#[derive(Clone, Copy)]
pub struct Step {
    pub edge: EdgeId,
    /// Its share of time in ticks, negated if a timestamp follows. Until it has that, its weight.
    share: f32,
}

impl Step {
    #[inline(always)]
    pub fn ticks(self) -> u64 {
        (self.share.abs() + 0.5) as i64 as u64
    }

    #[inline(always)]
    pub fn precedes_timestamp(self) -> bool {
        self.share.is_sign_negative()
    }
}

#[derive(Default)]
pub struct StepLog {
    pub steps: Vec<Step>,
    /// The steps from this one on wait for the next timestamp.
    first_waiting: usize,
    /// The last timestamp.
    since: u64,
    until: u64,
}

impl StepLog {
    /// Other times go to no step.
    pub fn new(times: &RangeInclusive<u64>) -> Self {
        Self { since: *times.start(), until: *times.end(), ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, edge: EdgeId, weight: f32) {
        self.steps.push(Step { edge, share: weight });
    }

    /// Shares the time up to `time` among the waiting steps.
    #[inline(always)]
    pub fn advance(&mut self, time: u64) {
        let time = time.min(self.until);
        if time <= self.since {
            return;
        }
        // Times are below 2^63, and a signed number converts in one instruction.
        let ticks = (time - self.since) as i64 as f32 * TICKS_PER_NS as f32;
        let waiting = &mut self.steps[self.first_waiting..];
        let rate = ticks / waiting.iter().map(|step| step.share).sum::<f32>().max(1.0);
        waiting.iter_mut().for_each(|step| step.share *= rate);
        waiting.last_mut().into_iter().for_each(|last| last.share = -last.share);
        (self.first_waiting, self.since) = (self.steps.len(), time);
    }

    /// The same, but steps that get no time now never will, because control leaves their frame.
    #[inline]
    pub fn close(&mut self, time: u64) {
        self.advance(time);
        self.steps[self.first_waiting..].iter_mut().for_each(|step| step.share = 0.0);
        self.first_waiting = self.steps.len();
    }
}
