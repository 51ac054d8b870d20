//! What the stitch puts out, before the sequencer makes runs of it.
//!
//! A track's pieces come in their true order, with one exception. What lay below the start of a
//! trace, a gap or a resumed fiber shows only in later returns. The stitch leaves a *hole* there,
//! and gives its *filling* once no more can be learnt.

use super::queued::Placement;
use crate::calls::{FrameEvent, Remark, Steps, Stint, Track};

/// A part of a run.
pub(super) enum Piece {
    Event(FrameEvent),
    Settled(Placement),
    /// Instructions that ran in the innermost open slice.
    Work(u64),
    /// Any events among them are in the `Settled` piece that comes next.
    Steps(Steps),
    Remark(u64, Remark),
    Stint(Stint),
}

pub(super) enum Entry {
    Piece(Piece),
    /// A track's holes are told apart by `time`. No event of the filling is earlier than `since`.
    Hole {
        time: u64,
        since: u64,
    },
    Filling {
        hole: u64,
        events: Vec<FrameEvent>,
    },
    /// From `time` on, the thread is in this CPU's trace.
    Migration {
        time: u64,
        cpu: u32,
    },
}

#[derive(Default)]
pub struct Batch {
    pub(super) entries: Vec<(Track, Entry)>,
    /// The stitch has got past the selected time, and stops here.
    pub(super) ends_cut: bool,
    settled_events: usize,
    /// How many of the entries are work, steps or stints, which not every pass has.
    work_entries: usize,
}

impl Batch {
    pub fn end_of_cut() -> Self {
        Self { ends_cut: true, ..Self::default() }
    }

    /// Leaves an empty one with as much room, since batches are much alike.
    pub fn take(&mut self) -> Self {
        let entries = Vec::with_capacity(self.entries.len() + self.entries.len() / 4);
        std::mem::replace(self, Self { entries, ..Self::default() })
    }

    pub fn push(&mut self, track: Track, event: FrameEvent) {
        self.add_piece(track, Piece::Event(event));
    }

    pub(super) fn add_piece(&mut self, track: Track, piece: Piece) {
        if let Piece::Settled(placement) = &piece {
            self.settled_events += placement.len();
        }
        self.add(track, Entry::Piece(piece));
    }

    pub(super) fn add_work(&mut self, track: Track, instructions: u64) {
        self.work_entries += 1;
        self.add_piece(track, Piece::Work(instructions));
    }

    pub(super) fn add_steps(&mut self, track: Track, steps: Steps) {
        self.work_entries += 1;
        self.add_piece(track, Piece::Steps(steps));
    }

    pub(super) fn add_stint(&mut self, track: Track, stint: Stint) {
        self.work_entries += 1;
        self.add_piece(track, Piece::Stint(stint));
    }

    pub(super) fn add(&mut self, track: Track, entry: Entry) {
        self.entries.push((track, entry));
    }

    /// A chunk's size does not bound a batch: each fiber switch redraws two stacks, and a chunk
    /// of every CPU may fall due at once. Work does not count, so that every pass has the same batches.
    pub fn is_full(&self) -> bool {
        self.entries.len() - self.work_entries >= 1 << 16 || self.settled_events >= 1 << 21
    }
}
