//! All that the stitch remembers about one thread. A checkpoint of the index saves it.

use serde::{Deserialize, Serialize};

use crate::calls::Label;
use crate::recording::SpaceId;
use crate::stack::frames::{Frame, Frames};
use crate::stack::parked::Resumption;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Gap {
    pub label: Label,
    pub since: u64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub enum Presence {
    #[default]
    Unseen,
    Followed,
    /// Its trace broke off, and what its stack is now will show later.
    Lost(Gap),
}

/// Why a stack's callers are not known, and so how those slices end that turn out to be gone.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unknowing {
    /// The trace did not show them. They are cut.
    Unseen,
    /// An exception has gone past some of them, and no return has shown which yet.
    Thrown,
    /// A return has shown it, so those calls truly ended.
    Caught,
    /// Deoptimisation may have put frames for inlined functions on the old stack, which still stands.
    Deoptimised,
}

/// The frames that were open when the trace took up a stack in the middle. They are what the hole
/// at `time` will be filled with.
#[derive(Serialize, Deserialize)]
pub struct UnknownCallers {
    pub time: u64,
    pub gap: Option<Gap>,
    /// How many slices from before the gap are known to have ended in it.
    pub ended: usize,
    pub cause: Unknowing,
    /// Innermost first, as far as returns have shown them. The last is at the bottom of the stack.
    pub found: Vec<Frame>,
    /// Set if the stack is a resumed fiber's.
    pub resumption: Option<Resumption>,
}

/// A stack as it was when a gap began. Its slices are still open, since later returns may show
/// that they outlasted the gap.
#[derive(Serialize, Deserialize)]
pub struct Layer {
    pub frames: Vec<Frame>,
    pub hole: Option<UnknownCallers>,
}

/// The top of the stack when a hardware transaction began.
#[derive(Serialize, Deserialize)]
pub struct Transaction {
    /// How many frames lay below the saved ones.
    pub base: usize,
    pub saved: Vec<Frame>,
    /// How many unknown callers had been found.
    pub found: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ThreadStack {
    pub frames: Frames,
    pub now: u64,
    pub presence: Presence,
    /// Set while the frames below the outermost one are unknown.
    pub hole: Option<UnknownCallers>,
    /// The stacks before each gap that is not closed yet, oldest first.
    pub layers: Vec<Layer>,
    pub space: Option<SpaceId>,
    /// Known to be on the stack that it began on, and not on a fiber's.
    pub is_on_own_stack: bool,
    /// When it resumed the fiber that it is on, if it did, and has been followed since.
    pub resumed_at: Option<u64>,
    /// When it last left a fiber.
    pub switched_at: u64,
    /// The frames that began after this time were seen entered, and have no gap in them.
    pub seen_since: u64,
    pub transaction: Option<Transaction>,
    /// For a forked child that has not run yet: its parent's frames.
    pub inherited: Vec<Frame>,
    pub cpu: Option<u32>,
    pub core_ratio: Option<u8>,
    /// For each emulated PTWRITE that is under way: its bits so far, and how many they are.
    pub writing: Vec<(u64, u32)>,
}
