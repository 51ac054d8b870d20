//! The calls of the functions that the page has asked about.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::address::call_json;
use super::http::Refusal;
use super::overview::Overview;
use super::query::Query;
use crate::engine::{DecodeOptions, Decoder, Recording};
use crate::explain::{Call, Fired, Grid, Request, Study, Subject};
use crate::parallel::lock;

const MAX_KEPT: usize = 8;
const MAX_LISTED: usize = 20;

/// A function's name or a span's two. `None` stands for whatever fired the trigger.
type Topic = Option<String>;

/// The one that was used last comes last.
#[derive(Default)]
pub struct Studies(Mutex<Vec<(Topic, Arc<Study>)>>);

impl Studies {
    pub fn topic(query: &Query) -> Result<Topic, Refusal> {
        match (query.text("function"), query.text("fired")) {
            (Some(function), None) => Ok(Some(function.into())),
            (None, Some(_)) => Ok(None),
            _ => Err(Refusal::bad_request("give either function=NAME or fired")),
        }
    }

    pub fn known(&self, topic: &Topic) -> Option<Arc<Study>> {
        let mut studies = lock(&self.0);
        let index = studies.iter().position(|(known, _)| known == topic)?;
        studies[index..].rotate_left(1);
        studies.last().map(|(_, study)| study.clone())
    }

    /// Takes a pass, unless the topic is known.
    pub fn get(
        &self,
        topic: Topic,
        (decoder, options): (&Decoder, &DecodeOptions),
        overview: &Overview,
    ) -> Result<Arc<Study>, Refusal> {
        if let Some(study) = self.known(&topic) {
            return Ok(study);
        }
        let about = |subject| Request { subject, top: MAX_LISTED, slower_than: None, fired: None };
        let request = match &topic {
            // A name may have a comma of its own.
            Some(name) if overview.has_function(name) => about(Subject::Function(name.clone())),
            Some(text) => about(Subject::parse(text).map_err(Refusal::bad_request)?),
            None => Fired::in_selection(decoder.recording, options)?
                .map(|fired| Request::of_fired(fired, MAX_LISTED, None))
                .ok_or(Refusal::not_found("no call or span fired a trigger in this recording"))?,
        };
        let study =
            Arc::new(Study::new(decoder, request, Grid::over(overview.start, overview.end))?);
        let mut studies = lock(&self.0);
        let surplus = (studies.len() + 1).saturating_sub(MAX_KEPT);
        studies.drain(..surplus);
        studies.push((topic, study.clone()));
        Ok(study)
    }
}

pub fn study_json(study: &Study, recording: &Recording) -> Value {
    let (names, durations) = (recording.names(), study.durations());
    let listed = study.slowest.iter().take(MAX_LISTED).map(|call| {
        json!({ "call": call_json(recording, call), "thread": names.of_track(call.track).to_string() })
    });
    let dots = study
        .dots
        .iter()
        .map(|dot| json!({ "call": call_json(recording, &dot.slowest), "calls": dot.calls }));
    json!({
        "subjects": Vec::from_iter(study.subjects()),
        "calls": durations.count(),
        "cut_calls": study.cut_calls(),
        "percentiles": ([50, 99, 100].map(|percent| durations.percentile(percent))),
        "slowest": Vec::from_iter(listed),
        "dots": Vec::from_iter(dots),
    })
}

/// The nearest of those that overlap, since a trigger's times are not quite the trace's.
pub fn find_call(
    study: &Study,
    recording: &Recording,
    (tid, start, end): (u64, u64, u64),
) -> Result<Call, Refusal> {
    let names = recording.names();
    let on_thread = study.calls().filter(|call| u64::from(names.ids(call.track).1) == tid);
    let overlapping = on_thread.filter(|call| call.start <= end && start <= call.end());
    let distance =
        |call: &&Call| call.start.abs_diff(start).saturating_add(call.end().abs_diff(end));
    let reason = "none of the listed or plotted calls is on that thread at that time";
    overlapping.min_by_key(distance).copied().ok_or(Refusal::not_found(reason))
}
