//! The first words of records.
//!
//! ```text
//!         63   48 47      32 31    24 23       20 19   16 15    4 3    0
//! event  |  name | category | thread | arguments | phase | words | type |
//! ```

use std::num::NonZeroU64;

use crate::calls::Category;

pub const MAGIC: u64 = 0x0016_5478_4604_0010;

pub const INITIALIZATION: u64 = 1;
pub const STRING: u64 = 2;
pub const THREAD: u64 = 3;
pub const EVENT: u64 = 4;
pub const KERNEL_OBJECT: u64 = 7;
pub const CONTEXT_SWITCH: u64 = 8 | 1 << 60;
pub const WAKEUP: u64 = 8 | 2 << 60;

/// Tracks are written one after another, so one slot of the thread table serves them all.
pub const THREAD_SLOT: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Instant = 0,
    Counter = 1,
    Begin = 2,
    End = 3,
    Complete = 4,
    AsyncBegin = 5,
    AsyncInstant = 6,
    AsyncEnd = 7,
    FlowBegin = 8,
    FlowEnd = 10,
}

/// What a thread leaves its CPU as.
#[derive(Clone, Copy)]
pub enum ThreadState {
    Runnable = 1,
    Blocked = 3,
    /// Zircon has no such state, so Perfetto shows none.
    Unknown = 15,
}

/// Of a record, or of an argument.
pub const fn header(kind: u64, words: u64) -> u64 {
    kind | words << 4
}

pub const fn event_header(phase: Phase, words: u64) -> u64 {
    header(EVENT, words) | (phase as u64) << 16 | THREAD_SLOT << 24
}

/// No header is zero, so an `Option` of one is a single word.
const fn non_zero(header: u64) -> NonZeroU64 {
    NonZeroU64::MIN.saturating_add(header - 1)
}

pub const END_HEADER: NonZeroU64 = non_zero(event_header(Phase::End, 2));

/// The categories are the first strings, from 1.
pub fn begin_header(category: Category, name: u16) -> NonZeroU64 {
    non_zero(event_header(Phase::Begin, 2) | (category as u64 + 1) << 32 | u64::from(name) << 48)
}
