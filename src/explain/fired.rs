//! The spans that fired the recorder's trigger, as calls in the trace.

use std::collections::BTreeMap;

use super::call::Call;
use crate::calls::Track;
use crate::engine::{DEFAULT_CHUNK_SIZE, DecodeOptions, Decoder, Recording};
use crate::error::Result;
use crate::recording::{FiredSpan, SpanKind};

/// Those of one function or span within the selection.
pub struct Fired {
    /// One function, or the two ends of a span.
    pub names: Vec<String>,
    /// By track and end.
    spans: BTreeMap<(Track, u64), Call>,
    /// What else fired.
    pub others: Vec<String>,
}

impl Fired {
    /// The longest span decides, if several things fired. `None` if none did.
    pub fn in_selection(recording: &Recording, options: &DecodeOptions) -> Result<Option<Self>> {
        let selected =
            Decoder::new(recording, options, DEFAULT_CHUNK_SIZE, &|_, _| {})?.selection.selected;
        let is_selected = |span: &&FiredSpan| {
            selected.threads[span.thread.0 as usize]
                && span.start <= *selected.times.end()
                && span.end >= *selected.times.start()
        };
        let all = Vec::from_iter(recording.capture.history.fired_spans().filter(is_selected));
        Ok(Self::of(&all))
    }

    fn of(all: &[&FiredSpan]) -> Option<Self> {
        let longest = all.iter().max_by_key(|span| span.duration_ns())?;
        let (alike, others): (Vec<&FiredSpan>, Vec<_>) =
            all.iter().partition(|span| span.name == longest.name);
        let mut others = Vec::from_iter(others.iter().map(|span| span.name.clone()));
        others.sort_unstable();
        others.dedup();
        let names = match longest.name.split_once(" → ") {
            Some((start, stop)) if longest.kind == SpanKind::Between => {
                vec![start.into(), stop.into()]
            }
            _ => vec![longest.name.clone()],
        };
        let calls =
            alike.iter().map(|span| Call::during(Track::Thread(span.thread), span.start, span.end));
        Some(Self {
            names,
            spans: calls.map(|call| ((call.track, call.end()), call)).collect(),
            others,
        })
    }

    /// The spans that a call stands for. The breakpoints' times are not quite the trace's, and the
    /// call may be the outermost of a recursion.
    pub fn within(&self, call: &Call) -> impl Iterator<Item = &Call> {
        let later = self.spans.range((call.track, call.start)..=(call.track, u64::MAX));
        let near = later.map(|(_, span)| span).take_while(|span| span.start <= call.end());
        near.filter(|span| {
            span.end().min(call.end()) - span.start.max(call.start) > span.duration / 2
        })
    }

    /// Adds the spans that none of `calls` stands for, by their times alone, and sorts them all.
    pub fn complete(&self, calls: &mut Vec<Call>) {
        let mut missing = self.spans.clone();
        for span in calls.iter().flat_map(|call| self.within(call)) {
            missing.remove(&(span.track, span.end()));
        }
        calls.extend(missing.into_values());
        calls.sort_by_key(Call::slowness);
    }
}
