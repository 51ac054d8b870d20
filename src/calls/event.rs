//! The beginnings and ends of slices, packed into two words because there are so many.

use serde::{Deserialize, Serialize};

use super::category::Category;
use super::name::Name;
use crate::image::ScopeId;

/// The beginning of a slice, or the end of the innermost open one.
///
/// ```text
/// key     63   61 60             33  32  31            0
/// begin  | 1 - 6 |                 name                 |  the category, counted from 1
/// begin  |   7   |                 name                 |  a context that was not seen entered
/// end    |   0   |        0        | 0 |       0        |
/// cut    |   0   |        0        | 0 |       1        |
/// park   |   0   |        0        | 0 |       2        |
/// move   |   0   |        0        | 1 |     scope      |
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C)]
pub struct FrameEvent {
    /// Nanoseconds on perf's clock.
    pub time: u64,
    /// All but the time, so that a cache can look an event up by one word.
    pub key: u64,
}

const UNSEEN_CONTEXT: u64 = 7;
const CUT: u64 = 1;
const PARK: u64 = 2;
const MOVE: u64 = 1 << 32;

impl FrameEvent {
    #[inline(always)]
    pub fn begin(time: u64, name: Name, category: Category) -> Self {
        Self { time, key: (category as u64 + 1) << Name::BITS | name.0 }
    }

    /// Begins a slice that was entered earlier, out of sight. Its duration is not known.
    pub fn begin_unseen(time: u64, name: Name, category: Category) -> Self {
        match category {
            Category::Call | Category::Tail => Self::begin(time, name, Category::Inferred),
            Category::Context => Self { time, key: UNSEEN_CONTEXT << Name::BITS | name.0 },
            _ => Self::begin(time, name, category),
        }
    }

    #[inline(always)]
    pub fn end(time: u64) -> Self {
        Self { time, key: 0 }
    }

    /// An end that is not the call's: the trace broke off.
    pub fn cut(time: u64) -> Self {
        Self { time, key: CUT }
    }

    /// A cut at which the thread went to another stack, and left this one to be resumed.
    pub fn park(time: u64) -> Self {
        Self { time, key: PARK }
    }

    /// The innermost frame has moved into this inlined function. Moves become slices before any
    /// consumer sees them.
    pub fn move_to(time: u64, scope: ScopeId) -> Self {
        Self { time, key: MOVE | u64::from(scope.0) }
    }

    #[inline(always)]
    pub fn moves_to(self) -> Option<ScopeId> {
        (self.key >> 32 == 1).then_some(ScopeId(self.key as u32))
    }

    /// An end or a cut.
    #[inline(always)]
    pub fn is_end(self) -> bool {
        self.key <= PARK
    }

    #[inline(always)]
    pub fn is_cut(self) -> bool {
        matches!(self.key, CUT | PARK)
    }

    /// An end that is no cut.
    #[inline(always)]
    pub fn is_return(self) -> bool {
        self.key == 0
    }

    pub fn is_park(self) -> bool {
        self.key == PARK
    }

    #[inline(always)]
    pub fn is_begin(self) -> bool {
        self.key >> Name::BITS != 0
    }

    #[inline(always)]
    pub fn is_begin_of(self, category: Category) -> bool {
        let code = self.key >> Name::BITS;
        code == category as u64 + 1 || (category == Category::Context && code == UNSEEN_CONTEXT)
    }

    /// Whether it begins a slice at the moment when that was really entered.
    #[inline(always)]
    pub fn is_seen_entry(self) -> bool {
        const SEEN: u8 =
            2 << Category::Call as u8 | 2 << Category::Tail as u8 | 2 << Category::Context as u8;
        SEEN >> (self.key >> Name::BITS) & 1 != 0
    }

    /// `None` unless it is a beginning.
    #[inline(always)]
    pub fn begins(self) -> Option<(Name, Category)> {
        let code = (self.key >> Name::BITS).checked_sub(1)?;
        let category = Category::ALL.get(code as usize).copied().unwrap_or(Category::Context);
        Some((Name(self.key & ((1 << Name::BITS) - 1)), category))
    }
}
