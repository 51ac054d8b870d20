//! The consumer that times each span from one function's entry to another's, on one thread.
//!
//! It pairs them as the recorder does: a start that meets no stop is replaced by the next.

use super::call::Call;
use super::ranking::{Keeper, Quota, Ranking};
use crate::calls::{Category, Consumer, Matcher, Needs, Position, Run, Track};

/// The entry of one of the two functions, which may be the same.
#[derive(Clone, Copy)]
struct Mark {
    position: Position,
    time: u64,
    stops: bool,
}

/// The spans in some consecutive runs.
#[derive(Default)]
pub struct FoundSpans {
    /// It may end a span from before the runs.
    first: Option<Mark>,
    has_gap_before_first: bool,
    spans: Ranking,
    open: Option<Call>,
}

impl FoundSpans {
    pub fn into_ranking(self) -> Ranking {
        self.spans
    }

    fn note_gap(&mut self) {
        self.has_gap_before_first |= self.first.is_none();
        // The gap may hide this span's stop and the next one's start.
        self.open.iter_mut().for_each(|span| span.is_cut = true);
    }

    fn pass(&mut self, mark: Mark, quota: Quota) {
        self.first.get_or_insert(mark);
        if let Some(span) = self.open.take().filter(|_| mark.stops) {
            self.spans.add(span.ended(mark.position, mark.time), quota);
        }
    }
}

pub struct SpanFinder<'a> {
    pub start: Matcher<'a>,
    pub stop: Matcher<'a>,
    pub keeper: &'a Keeper<'a>,
}

impl Consumer for SpanFinder<'_> {
    type Part = FoundSpans;

    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn map(&self, run: &Run) -> FoundSpans {
        let (mut found, quota) = (FoundSpans::default(), self.keeper.quota(0));
        if matches!(run.track, Track::Cpu(_)) {
            return found;
        }
        let [mut starts, mut stops] =
            [&self.start, &self.stop].map(|side| side.find(&run.events).into_iter().peekable());
        for (index, event) in run.events.iter().enumerate() {
            let (starts, stops) =
                (starts.next_if_eq(&index).is_some(), stops.next_if_eq(&index).is_some());
            if event.is_begin_of(Category::Gap) {
                found.note_gap();
            } else if (starts || stops) && !event.is_begin_of(Category::Inferred) {
                let (position, time) = (run.position(index), event.time);
                found.pass(Mark { position, time, stops }, quota);
                found.open = starts.then(|| Call::begun(run.track, position, time));
            }
        }
        found
    }

    fn join(&self, earlier: &mut FoundSpans, later: FoundSpans) {
        let quota = self.keeper.quota(later.spans.whole);
        if later.has_gap_before_first {
            earlier.note_gap();
        }
        if let Some(mark) = later.first {
            earlier.pass(mark, quota);
            earlier.spans.append(later.spans, quota);
            earlier.open = later.open;
        }
    }
}
