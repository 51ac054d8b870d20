//! Finds the spans of `--between` in whole tracks. A cut one does not show whether it starts in one.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::calls::{CallFilter, Consumer, Needs, Run, Span, Subjects, Track};
use crate::engine::Decoder;
use crate::error::Result;

/// At a time: whether the track is in a span, and the depth of that span's last call.
type Change = (u64, (bool, Option<usize>));

struct ChangeFinder<'a>(CallFilter<'a>);

impl Consumer for ChangeFinder<'_> {
    type Part = Vec<Change>;

    fn needs(&self) -> Needs {
        Needs { callers: true, work: false }
    }

    fn map(&self, run: &Run) -> Vec<Change> {
        let (mut cursor, mut changes) = (self.0.enter(run), Vec::new());
        for (index, &event) in run.events.iter().enumerate() {
            let before = (cursor.is_inside(), cursor.last_depth());
            cursor.look(index, event, |_| {});
            let after = (cursor.is_inside(), cursor.last_depth());
            changes.extend((after != before).then_some((event.time, after)));
        }
        changes
    }

    fn join(&self, earlier: &mut Vec<Change>, mut later: Vec<Change>) {
        earlier.append(&mut later);
    }
}

/// It takes a pass over the whole recording, and fails if a function never ran in that.
pub fn spans_of(between: &Subjects, decoder: &Decoder) -> Result<BTreeMap<Track, Arc<[Span]>>> {
    let names = decoder.recording.names();
    let finder = ChangeFinder(CallFilter::new(between, &names));
    let tracks = decoder.unselective()?.consume(&finder)?.parts;
    finder.0.check()?;
    let span = |changes: &[Change]| {
        let end = changes.last().filter(|(_, (is_inside, _))| !is_inside);
        Span {
            times: changes[0].0..=end.map_or(u64::MAX, |&(time, _)| time),
            last_call: changes.iter().find_map(|&(time, (_, depth))| Some((time, depth?))),
        }
    };
    let spans = |changes: Vec<Change>| {
        changes.split_inclusive(|(_, (is_inside, _))| !is_inside).map(span).collect()
    };
    Ok(tracks.into_iter().map(|(track, changes)| (track, spans(changes))).collect())
}
