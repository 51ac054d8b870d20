//! What a timeline keeps among its frame events, under keys that no beginning or end has.
//!
//! ```text
//!       63    60 59  56 55                  0
//! key  |    0   | kind |       payload       |
//! ```

use crate::calls::FrameEvent;

const PAYLOAD_BITS: u32 = 56;
const PAYLOAD_MASK: u64 = (1 << PAYLOAD_BITS) - 1;

#[derive(Clone, Copy)]
pub enum Extra {
    /// With `--counts`, two of these come before each end: its instructions, and then its cycles.
    Count(u64),
    /// In place of a count that depends on an earlier run. They are numbered within the run.
    AwaitedCount(u64),
    /// The upper half of the value of the [`Self::Written`] that follows.
    WrittenHigh(u32),
    /// A PTWRITE's instant, with the lower half of its value.
    Written(u32),
    Abort,
    Sleep(u8),
    /// Calls that were dropped, from this time on. A beginning of each function follows, stamped
    /// with the last call's end. There are none if the functions are too many for a loop.
    Dropped {
        calls: u64,
        functions: u8,
    },
    /// The next of its piece's loops.
    Loop,
}

impl Extra {
    pub fn at(self, time: u64) -> FrameEvent {
        let (kind, payload) = match self {
            Self::Count(count) => (1, count),
            Self::AwaitedCount(number) => (2, number),
            Self::WrittenHigh(half) => (3, half.into()),
            Self::Written(half) => (4, half.into()),
            Self::Abort => (5, 0),
            Self::Sleep(state) => (6, state.into()),
            Self::Dropped { calls, functions } => (7, calls << 8 | u64::from(functions)),
            Self::Loop => (8, 0),
        };
        FrameEvent { time, key: kind << PAYLOAD_BITS | payload.min(PAYLOAD_MASK) }
    }

    /// `None` for a beginning or an end.
    #[inline(always)]
    pub fn of(key: u64) -> Option<Self> {
        let payload = key & PAYLOAD_MASK;
        Some(match key >> PAYLOAD_BITS {
            1 => Self::Count(payload),
            2 => Self::AwaitedCount(payload),
            3 => Self::WrittenHigh(payload as u32),
            4 => Self::Written(payload as u32),
            5 => Self::Abort,
            6 => Self::Sleep(payload as u8),
            7 => Self::Dropped { calls: payload >> 8, functions: payload as u8 },
            8 => Self::Loop,
            _ => return None,
        })
    }

    /// Whether it belongs to the end or instant that follows it.
    pub fn is_prefix(key: u64) -> bool {
        matches!(key >> PAYLOAD_BITS, 1..=3)
    }

    /// A written value, an abort or a sleep. Perfetto counts instants as slices, and so does the budget.
    #[inline(always)]
    pub fn is_instant(key: u64) -> bool {
        matches!(key >> PAYLOAD_BITS, 4..=6)
    }
}
