//! The whole of a recording at a glance. It takes one pass, and is kept beside the index.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::strip::{Bin, Strip, shift_for};
use super::survey::{Figures, Survey};
use crate::calls::{Category, Names, Track};
use crate::engine::{CacheEntry, Consumed, Decoder, Stats};
use crate::error::Result;
use crate::explain::{LEAST_CALLS, prominence};
use crate::recording::{SpanEnd, SpanStart, Trigger};
use crate::text::shortened;
use crate::units::counted;

/// The quieter threads beyond these share one strip.
const MAX_STRIPS: usize = 100;
const MAX_MARKS: usize = 2000;
const MAX_MATCHES: usize = 50;

/// Puts what a decode covered and lost into lines for the user.
pub type Describe = fn(&Stats) -> Vec<String>;

#[derive(Serialize, Deserialize)]
struct Row {
    label: String,
    tid: Option<u32>,
    bins: Vec<Bin>,
}

#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub start: u64,
    pub end: u64,
    /// The warnings, and then the trust line.
    pub trust: Vec<String>,
    pub is_whole: bool,
    shift: u32,
    rows: Vec<Row>,
    /// Each with its number of calls. Those whose longest call stands out most come first.
    functions: Vec<(Arc<str>, u64)>,
}

impl Overview {
    pub fn of(decoder: &Decoder, describe: Describe) -> Result<Self> {
        // Those of an earlier pass, such as `explain`'s, must not be kept for later commands.
        let has_warnings_already = !decoder.recording.images.warnings().is_empty();
        let entry = CacheEntry::of_result(decoder, "overview");
        if let Some(overview) = entry.as_ref().and_then(CacheEntry::load) {
            return Ok(overview);
        }
        let (survey, Consumed { parts, stats }) = decoder.retry_with_callers(|is_retry| {
            let survey = Survey::new();
            let consumed = decoder.try_consume(&survey, is_retry, None, &mut |_| Ok(()))?;
            Ok((survey, consumed))
        })?;
        let (names, (earliest, latest)) = (decoder.recording.names(), survey.times());
        let start = stats.start_ns.min(earliest);
        let hits = selected_triggers(decoder).map(|trigger| trigger.time);
        let end = hits.fold(stats.end_ns.max(latest), u64::max).max(start.saturating_add(1));
        let shift = shift_for(end - start);
        let overview = Self {
            start,
            end,
            trust: describe(&stats),
            is_whole: stats.is_whole(),
            shift,
            rows: rows(parts.into_iter().map(|(track, (strip, _))| (track, strip)), shift, &names),
            functions: functions(&survey, &names),
        };
        if let Some(entry) = entry.filter(|_| !has_warnings_already) {
            entry.store(&overview, stats.trace_bytes as usize / decoder.chunk_size());
        }
        Ok(overview)
    }

    /// Times are text, since JavaScript's numbers end at 2^53. Bins are counted from the first.
    pub fn json(&self, decoder: &Decoder) -> Value {
        let (first, width) = (self.start >> self.shift, 1_u64 << self.shift);
        let row = |Row { label, tid, bins }: &Row| {
            let bin = |bin: &Bin| {
                let (number, delay) = (bin.number.saturating_sub(first), bin.start % width);
                json!([number, bin.slices, bin.state, bin.has_gap, delay])
            };
            json!({ "label": label, "tid": tid, "bins": Vec::from_iter(bins.iter().map(bin)) })
        };
        json!({
            "start": self.start.to_string(),
            "end": self.end.to_string(),
            "first_bin": (first << self.shift).to_string(),
            "bin_ns": width,
            "threads": Vec::from_iter(self.rows.iter().map(row)),
            "triggers": triggers(decoder),
            "snapshots": self.snapshots(decoder),
            "is_sampled": decoder.recording.capture.is_sampled(),
            "trust": self.trust,
            "is_whole": self.is_whole,
        })
    }

    /// The times at which rings were copied, unless the trace is in one piece. Those of one bin count once.
    fn snapshots(&self, decoder: &Decoder) -> Vec<String> {
        let capture = &decoder.recording.capture;
        let Some(scale) = capture.parameters.time_scale else { return Vec::new() };
        let spans = capture.streams.iter().flat_map(|stream| {
            let has_snapshots = stream.breaks() > 0
                || stream.spans.iter().any(|span| span.start == SpanStart::Anywhere);
            stream.spans.iter().filter(move |span| has_snapshots && span.ending == SpanEnd::Stopped)
        });
        let times =
            spans.filter(|span| span.reference > 0).map(|span| scale.nanoseconds(span.reference));
        let selected = times.filter(|time| decoder.selection.selected.times.contains(time));
        let bins = BTreeMap::from_iter(
            selected
                .map(|time| time.clamp(self.start, self.end))
                .map(|time| (time >> self.shift, time)),
        );
        bins.values().map(u64::to_string).collect()
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.functions.iter().any(|(known, _)| **known == *name)
    }

    /// Those whose names hold each of the words, in any case. The closest come first.
    pub fn search(&self, words: &str) -> Value {
        let words = words.trim().to_lowercase();
        let closeness = |name: &str| {
            let name = name.to_lowercase();
            let has_words = words.split_whitespace().all(|word| name.contains(word));
            has_words.then(|| Reverse((name == words, name.starts_with(&words))))
        };
        let found =
            self.functions.iter().filter_map(|function| Some((closeness(&function.0)?, function)));
        let mut found = Vec::from_iter(found);
        found.sort_by_key(|&(closeness, _)| closeness);
        let shown = found
            .iter()
            .take(MAX_MATCHES)
            .map(|(_, (name, calls))| json!({ "name": name, "short_name": shortened(name), "calls": calls }));
        json!({ "count": found.len(), "functions": Vec::from_iter(shown) })
    }
}

fn rows(strips: impl Iterator<Item = (Track, Strip)>, shift: u32, names: &Names) -> Vec<Row> {
    let mut strips = Vec::from_iter(strips.filter(|(_, strip)| !strip.bins.is_empty()));
    strips.iter_mut().for_each(|(_, strip)| strip.widen(shift));
    strips.sort_by_cached_key(|(_, strip)| Reverse(strip.slices()));
    let others = strips.split_off(strips.len().min(MAX_STRIPS));
    strips.sort_by_key(|&(track, _)| (names.ids(track), track));
    let row = |(track, strip): (Track, Strip)| {
        let track = names.of_track(track);
        Row { label: track.to_string(), tid: Some(track.tid), bins: strip.bins }
    };
    let rest = (!others.is_empty()).then(|| Row {
        label: counted(others.len() as u64, "other thread"),
        tid: None,
        bins: Strip::sum(others.into_iter().map(|(_, strip)| strip), shift).bins,
    });
    strips.into_iter().map(row).chain(rest).collect()
}

fn functions(survey: &Survey, names: &Names) -> Vec<(Arc<str>, u64)> {
    let mut by_name = BTreeMap::<Arc<str>, Figures>::new();
    for (begin, figures) in survey.take_figures() {
        if let Some((name, Category::Call | Category::Tail | Category::Inline)) = begin.begins() {
            by_name.entry(names.of(name)).or_default().add(figures);
        }
    }
    // The survey keeps no histograms, so the mean stands in for the median.
    let score = |&Figures { calls, time, longest }: &Figures| {
        (calls >= LEAST_CALLS, prominence(longest, time / calls.max(1)))
    };
    let mut functions = Vec::from_iter(by_name);
    functions.sort_by_cached_key(|(_, figures)| Reverse(score(figures)));
    functions.into_iter().map(|(name, figures)| (name, figures.calls)).collect()
}

fn selected_triggers<'a>(decoder: &'a Decoder) -> impl Iterator<Item = &'a Trigger> {
    let selected = &decoder.selection.selected;
    let triggers = decoder.recording.capture.history.triggers.iter();
    triggers.filter(|trigger| {
        selected.times.contains(&trigger.time) && selected.threads[trigger.thread.0 as usize]
    })
}

/// The longest spans first, and then the latest hits.
fn triggers(decoder: &Decoder) -> Vec<Value> {
    let names = decoder.recording.names();
    let mut triggers = Vec::from_iter(selected_triggers(decoder));
    triggers.sort_by_key(|trigger| {
        Reverse((trigger.span.as_ref().map(|span| span.duration_ns()), trigger.time))
    });
    let mark = |trigger: &&Trigger| {
        let span = trigger.span.as_ref();
        json!({
            "tid": names.ids(Track::Thread(trigger.thread)).1,
            "start": span.map_or(trigger.time, |span| span.start).to_string(),
            "end": trigger.time.to_string(),
            "name": span.map(|span| &span.name),
        })
    };
    triggers.iter().take(MAX_MARKS).map(mark).collect()
}
