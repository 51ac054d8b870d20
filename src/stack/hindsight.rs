//! What one pass learns too late to use, kept for the passes after it.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::calls::{FrameEvent, Track};

/// Something that the stitch put out after a checkpoint, although it had happened before. Time off
/// the CPU, for one, is drawn only when the thread comes back.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Straggler {
    Event(FrameEvent),
    Hole(u64),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Hindsight {
    /// Of the holes that were not filled within their own batch.
    pub(super) fillings: FxHashMap<(Track, u64), Vec<FrameEvent>>,
    /// Each with its batch, in order.
    pub(super) stragglers: Vec<(u32, Track, Straggler)>,
}

impl Hindsight {
    pub(super) fn filling(&self, track: Track, hole: u64) -> &[FrameEvent] {
        self.fillings.get(&(track, hole)).map_or(&[], Vec::as_slice)
    }
}
