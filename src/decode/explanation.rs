//! The decodes that compare a function's slowest calls with its median one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::focus::{CallId, NamedFocus, Subjects};
use super::pipeline::{Pipeline, Progress};
use super::plan::Chunk;
use super::stitching::{DEFAULT_CHUNK_SIZE, Replay};
use super::{DecodeOptions, Recording, Stats, timeline};
use crate::analysis::Histogram;
use crate::analysis::anatomy::{Anatomy, Dissector, Excess, name_faults};
use crate::analysis::calls::{Call, Ranking, Timer, Windows};
use crate::analysis::parting::{BranchLog, Parting, Path};
use crate::calls::Names;
use crate::calls::{FrameEvent, Track};
use crate::error::{Error, Result};
use crate::flow::{Graph, Place, Tally, Trail};
use crate::recording::event_names::is_page_fault;
use crate::stack::Seen;

pub struct SlowCall {
    pub call: Call,
    pub anatomy: Anatomy,
    pub excesses: Vec<Excess>,
    pub parting: Parting,
}

pub struct Explanation<'r> {
    pub names: Names<'r>,
    /// More than one if the name that was asked for fits several.
    pub functions: BTreeSet<Arc<str>>,
    pub durations: Histogram,
    pub cut_calls: u64,
    pub median: (Call, Anatomy),
    pub slowest: Vec<SlowCall>,
    /// The timer's step in nanoseconds.
    pub resolution: Option<u64>,
    pub stats: Stats,
}

impl Recording {
    pub(crate) fn explain(
        &self,
        options: &DecodeOptions,
        function: &str,
        count: usize,
        progress: Progress,
    ) -> Result<Explanation<'_>> {
        if self.capture.is_sampled() {
            return Err(Error::format(
                &self.capture.path,
                "it is sampled, and samples do not show single calls; use `report`, or record on a CPU with Intel PT",
            ));
        }
        let (names, pipeline) = (self.names(), Pipeline::new(self, options, DEFAULT_CHUNK_SIZE)?);
        let replay = Replay::survey(&pipeline, timeline::wanted(options), progress)?;
        let (mut ranking, functions, stats) = rank(&replay, function, count, &names)?;
        let median = ranking.median().ok_or_else(|| {
            Error::Selection(format!("no call of {function} was seen from its entry to its return; record with a larger ring, or name a function that it calls"))
        })?;

        let id = |call: &Call| (call.track, call.number);
        let chosen = Subjects::Chosen(
            function.into(),
            ranking.slowest.iter().chain([&median]).map(id).collect(),
        );
        let mut marks = extract(&replay, &chosen, &names)?;
        let resolution = pipeline.timer_resolution();
        marks.iter_mut().for_each(|(&(track, _), marks)| {
            self.name_faults(track, marks, resolution.unwrap_or(0))
        });
        let mut dissector = Dissector::default();
        let anatomies: BTreeMap<CallId, Anatomy> =
            marks.iter().map(|(&id, marks)| (id, dissector.dissect(marks))).collect();
        let anatomy = |call: &Call| anatomies.get(&id(call)).cloned().unwrap_or_default();

        let (typical, typical_path) = (anatomy(&median), self.path_of(&median, options, &names)?);
        let mut slowest = Vec::new();
        for call in ranking.slowest {
            let (anatomy, path) = (anatomy(&call), self.path_of(&call, options, &names)?);
            let excesses = dissector.excesses(
                &anatomy,
                &typical,
                call.duration.saturating_sub(median.duration) / 10,
            );
            let parting = path
                .zip(typical_path.as_ref())
                .map_or(Parting::Unknown, |(slow, typical)| slow.parting(typical));
            slowest.push(SlowCall { call, anatomy, excesses, parting });
        }
        Ok(Explanation {
            names,
            functions,
            durations: ranking.durations,
            cut_calls: ranking.cut,
            median: (median, typical),
            slowest,
            resolution,
            stats,
        })
    }

    /// The function and the source line, or else the offset.
    pub(crate) fn describe(&self, place: Place) -> String {
        let function = self.images.function_name(place.function);
        match self.images.line(place.location) {
            Some(line) => format!("{function}, {line}"),
            None => format!(
                "{function}+{:#x}",
                place.location.offset().wrapping_sub(place.function.offset())
            ),
        }
    }

    fn name_faults(&self, track: Track, marks: &mut [FrameEvent], slack: u64) {
        let samples = self.capture.history.samples.iter();
        let faults = samples.filter(|sample| {
            Track::Thread(sample.thread) == track && is_page_fault(self.capture.event_name(sample))
        });
        let times: BTreeSet<u64> = faults.map(|sample| sample.time).collect();
        name_faults(marks, |during| {
            times
                .range(*during.start()..)
                .next()
                .is_some_and(|&time| time <= during.end().saturating_add(slack))
        });
    }

    fn path_of(&self, call: &Call, options: &DecodeOptions, names: &Names) -> Result<Option<Path>> {
        const CHUNK_SIZE: usize = 8 << 10;
        const MAX_BRANCHES: usize = 1 << 20;
        let times = Some(call.start..=call.start + call.duration);
        let options = DecodeOptions {
            tids: vec![names.ids(call.track).1],
            times,
            chunk_size: None,
            ..options.clone()
        };
        // Tracks such as an idle CPU's have no thread id to select.
        let Ok(pipeline) = Pipeline::new(self, &options, CHUNK_SIZE) else { return Ok(None) };
        let list = |chunk: &Chunk, trail: &Trail, graph: &mut Graph, tally: &mut Tally| {
            let mut log = BranchLog::default();
            chunk.walk(trail, graph, &mut log, tally);
            log
        };
        let mut log = BranchLog::default();
        pipeline.run(&|_, _| {}, &list, |_, part, _, _| {
            log.0.extend(part.0);
            if log.0.len() > MAX_BRANCHES {
                pipeline.stop();
            }
            Ok(())
        })?;
        log.0.sort_by_key(|&(time, _)| time);
        Ok(log.path_of(call))
    }
}

fn rank(
    replay: &Replay,
    function: &str,
    count: usize,
    names: &Names,
) -> Result<(Ranking, BTreeSet<Arc<str>>, Stats)> {
    let subjects = Subjects::Calls(function.into());
    let mut windows = Windows::new(NamedFocus::new(&subjects, names));
    let (mut ranking, mut timers) = (Ranking::new(count), BTreeMap::<Track, Timer>::new());
    let (stats, _) = replay.run(|track, part| {
        let timer = timers.entry(track).or_default();
        windows.add(track, part, |seen| {
            timer.see(track, seen).into_iter().for_each(|call| ranking.add(call))
        });
    })?;
    timers.into_values().filter_map(Timer::finish).for_each(|call| ranking.add(call));
    windows.focus.check()?;
    Ok((ranking, windows.focus.matched().collect(), stats))
}

fn extract(
    replay: &Replay,
    chosen: &Subjects,
    names: &Names,
) -> Result<BTreeMap<CallId, Vec<FrameEvent>>> {
    let mut windows = Windows::new(NamedFocus::new(chosen, names));
    let (mut calls, mut current) = (BTreeMap::<CallId, Vec<FrameEvent>>::new(), BTreeMap::new());
    replay.run(|track, part| {
        let number = current.entry(track).or_insert(0);
        windows.add(track, part, |seen| match seen {
            Seen::Opening(opened) => *number = opened,
            Seen::FrameEvent(mark) => calls.entry((track, *number)).or_default().push(mark),
        });
    })?;
    Ok(calls)
}
