//! A run whose events still lie in their chunks, so that a worker does the copying.

use super::batch::Piece;
use super::joiner::{Order, Slot};
use crate::calls::{FrameEvent, Run};

/// A consumer takes about as long for this many steps as for one event.
const STEPS_PER_EVENT: usize = 4;

pub struct PendingRun {
    /// All but what the pieces hold.
    run: Run,
    pieces: Vec<Piece>,
    order: Order,
    events: usize,
}

impl PendingRun {
    pub(super) fn new(run: Run, order: Order) -> Self {
        Self { run, pieces: Vec::new(), order, events: 0 }
    }

    pub(super) fn push(&mut self, piece: Piece) {
        self.events += match &piece {
            Piece::Settled(placement) => placement.len(),
            Piece::Steps(steps) => steps.count() / STEPS_PER_EVENT,
            _ => 1,
        };
        self.pieces.push(piece);
    }

    /// About how many events it has.
    pub fn size(&self) -> usize {
        self.events
    }

    /// Its events, less the whole calls that lie within one chunk's share of it.
    pub fn outline(&self) -> impl Iterator<Item = FrameEvent> {
        self.pieces.iter().flat_map(|piece| {
            let (event, placement) = match piece {
                Piece::Event(event) => (Some(*event), None),
                Piece::Settled(placement) => (None, Some(placement)),
                _ => (None, None),
            };
            event.into_iter().chain(placement.into_iter().flat_map(|placement| placement.outline()))
        })
    }

    pub fn slot(&self) -> Slot {
        Slot { track: self.run.track, order: self.order }
    }

    /// It takes over the buffers of `spent`, whose pages are already mapped.
    pub fn build(self, has_work: bool, spent: Option<Run>) -> Run {
        let (mut events, work) = spent.map(|run| (run.events, run.work)).unwrap_or_default();
        let mut work = has_work.then(|| work.unwrap_or_default());
        events.clear();
        events.reserve(self.events);
        work.iter_mut().for_each(Vec::clear);
        let mut run = Run { events, work, ..self.run };
        for piece in self.pieces {
            match piece {
                Piece::Event(event) => run.push(event),
                Piece::Settled(placement) => placement.append_to(&mut run),
                Piece::Work(instructions) => run.trailing_work += instructions,
                Piece::Steps(steps) => run.push_steps(steps),
                Piece::Remark(time, remark) => run.push_remark(time, remark),
                Piece::Stint(stint) => run.stints.push(stint),
            }
        }
        run
    }
}
