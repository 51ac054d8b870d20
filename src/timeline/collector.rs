//! The consumer that draws runs, and holds what is drawn until it can be written.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::counts::CountedPart;
use super::drawing::{MAX_DEPTH, Nesting, draw};
use super::edges::{Edge, join_calls};
use super::piece::Piece;
use super::shape::Shape;
use super::thinning::Thinner;
use crate::calls::{CallFilter, Consumer, Needs, Run};
use crate::waits::{Extent, Sketch};

#[derive(Default)]
pub struct Held {
    pub pieces: Vec<Piece>,
    /// The times at which the core's ratio changed, and to what.
    pub frequencies: Vec<(u64, u8)>,
    pub sketches: Vec<Sketch>,
    /// With a filter: the times at which its outermost slices begin and end, in turn.
    pub edges: Vec<Edge>,
    nesting: Nesting,
    counts: CountedPart,
    /// Those that the collector's total does not have yet.
    new_slices: u64,
}

pub struct Collector<'a, 'r> {
    pub shape: &'a Shape,
    pub filter: Option<CallFilter<'a>>,
    pub thinner: Thinner<'a, 'r>,
    pub knows_callers: bool,
    /// `None` if the pass is not to find waits.
    pub sketches: Option<Extent>,
    pub held_slices: AtomicU64,
    /// Without knowing the callers, it has drawn slices that are deeper than Perfetto nests.
    pub is_too_deep: AtomicBool,
}

impl Consumer for Collector<'_, '_> {
    type Part = Held;

    fn needs(&self) -> Needs {
        Needs { callers: self.knows_callers, work: self.shape.counts }
    }

    fn wants_time_between_samples(&self) -> bool {
        true
    }

    fn map(&self, run: &Run) -> Held {
        let drawing = draw(run, self.shape, self.filter.as_ref(), self.knows_callers);
        let piece = (!drawing.events.is_empty())
            .then(|| self.thinner.hold(&drawing.events, drawing.slices));
        let schedule = &self.thinner.decoder.recording.capture.history.schedule;
        Held {
            new_slices: piece.as_ref().map_or(0, |piece| piece.slices),
            pieces: piece.into_iter().collect(),
            frequencies: drawing.frequencies,
            sketches: Vec::from_iter(self.sketches.and_then(|extent| Sketch::of(run, extent))),
            edges: join_calls(drawing.edges, run.track, schedule),
            nesting: drawing.nesting,
            counts: drawing.counts,
        }
    }

    fn join(&self, earlier: &mut Held, mut later: Held) {
        if self.shape.counts {
            earlier
                .counts
                .join(later.counts, later.pieces.iter_mut().map(|piece| &mut piece.events));
        }
        earlier.pieces.append(&mut later.pieces);
        earlier.frequencies.append(&mut later.frequencies);
        earlier.sketches.append(&mut later.sketches);
        earlier.edges.append(&mut later.edges);
        earlier.nesting = earlier.nesting.then(later.nesting);
        self.held_slices.fetch_add(later.new_slices, Ordering::Relaxed);
        if !self.knows_callers && earlier.nesting.peak > MAX_DEPTH as i64 {
            self.is_too_deep.store(true, Ordering::Relaxed);
        }
    }
}
