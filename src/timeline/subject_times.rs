//! When a filter lets each track through. A cut track does not show that, since a span may have
//! begun or ended before the cut.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::calls::{CallFilter, Consumer, Needs, Run, Subjects, Track};
use crate::engine::Decoder;
use crate::error::Result;

struct EdgeFinder<'a>(CallFilter<'a>);

impl Consumer for EdgeFinder<'_> {
    /// Starts and ends, in turn.
    type Part = Vec<u64>;

    fn needs(&self) -> Needs {
        Needs { callers: true, work: false }
    }

    fn map(&self, run: &Run) -> Vec<u64> {
        let (mut cursor, mut edges) = (self.0.enter(run), Vec::new());
        for (index, &event) in run.events.iter().enumerate() {
            let was_inside = cursor.is_inside();
            cursor.look(index, event, |_| {});
            edges.extend((cursor.is_inside() != was_inside).then_some(event.time));
        }
        edges
    }

    fn join(&self, earlier: &mut Vec<u64>, mut later: Vec<u64>) {
        earlier.append(&mut later);
    }
}

/// Those that reach into the selected time, in order and apart. It takes a pass over everything.
pub fn times_of(
    subjects: &Subjects,
    decoder: &Decoder,
) -> Result<BTreeMap<Track, Vec<RangeInclusive<u64>>>> {
    let names = decoder.recording.names();
    let finder = EdgeFinder(CallFilter::new(subjects, &names));
    let tracks = decoder.unselective()?.consume(&finder)?.parts;
    finder.0.check()?;
    let (from, to) = decoder.selection.selected.times.clone().into_inner();
    let within_window = |edges: Vec<u64>| {
        let mut joined = Vec::<RangeInclusive<u64>>::new();
        for pair in edges.chunks(2) {
            let (start, end) = (pair[0].max(from), pair.get(1).map_or(to, |&end| end.min(to)));
            let touching = joined.pop_if(|last| start <= *last.end() && start <= end);
            joined.extend((start <= end).then(|| touching.map_or(start, |it| *it.start())..=end));
        }
        joined
    };
    Ok(tracks.into_iter().map(|(track, edges)| (track, within_window(edges))).collect())
}
