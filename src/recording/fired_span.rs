//! A span or a call that was slow enough to fire a trigger, as the raw data of the hit's sample.
//!
//! ```text
//! | kind: u32 | start | address | arg0 | arg1 | breakpoint_ns | name, NUL, padding |
//! ```

use super::cursor::Cursor;
use super::tasks::ThreadId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    /// From one place to another.
    Between = 1,
    /// From a function's entry to its return.
    Call = 2,
    /// From a function's entry to a tail call that no breakpoint was left to follow.
    CallUntilTail = 3,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FiredSpan {
    pub thread: ThreadId,
    pub start: u64,
    pub end: u64,
    /// The function, or `START → STOP`.
    pub name: String,
    /// Of the entry or the start, in the process.
    pub address: u64,
    pub kind: SpanKind,
    /// The first two integer arguments at the start.
    pub arguments: [u64; 2],
    /// How much of it the breakpoints themselves took, by the recorder's estimate.
    pub breakpoint_ns: u64,
}

impl FiredSpan {
    /// Without the breakpoints' own time.
    pub fn duration_ns(&self) -> u64 {
        (self.end - self.start).saturating_sub(self.breakpoint_ns)
    }

    /// `None` for a hit that ends no span.
    pub(super) fn parse(raw: &[u8], thread: ThreadId, end: u64) -> Option<Self> {
        use SpanKind::{Between, Call, CallUntilTail};
        let mut fields = Cursor(raw);
        let kind = fields.u32()?;
        Some(Self {
            kind: [Between, Call, CallUntilTail].into_iter().find(|&known| known as u32 == kind)?,
            thread,
            start: fields.u64().filter(|&start| start <= end)?,
            end,
            address: fields.u64()?,
            arguments: [fields.u64()?, fields.u64()?],
            breakpoint_ns: fields.u64()?,
            name: String::from_utf8_lossy(fields.until_nul()).into_owned(),
        })
    }
}
