//! How far a decode can be trusted, and what it took.

use serde::Serialize;

use super::advice;
use super::decoder::Decoder;
use super::ledger::Ledger;
use super::recording::Recording;
use crate::error::{Error, Result};
use crate::flow::{Cause, Tally};
use crate::recording::Sample;

/// What a decode covered. `--stats` writes these fields as JSON.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Bytes of selected trace. What one snapshot repeats of another counts once.
    pub trace_bytes: u64,
    /// Those that were followed through the code.
    pub decoded_bytes: u64,
    /// Instructions executed.
    pub instructions: u64,
    /// Near CALL instructions executed, those to stubs and thunks included.
    pub calls: u64,
    /// Near RET instructions executed.
    pub returns: u64,
    /// Slices on the timeline, instants included.
    pub slices: u64,
    /// Set if the timeline would have been over its budget of slices.
    pub(crate) thinning: Option<Thinning>,
    /// The shortest waits, which have no thread states and arrows, to fit that budget.
    pub(crate) waits_left_out: u64,
    /// The same for the shortest tasks and marked requests, and for markers' instants.
    pub(crate) requests_left_out: u64,
    /// Samples of any event.
    pub samples: u64,
    /// Those of the next field's event.
    #[serde(skip)]
    pub(crate) main_samples: u64,
    /// Set if the recording has no trace: the event whose samples the stacks come from.
    pub sampled_event: Option<String>,
    /// Gaps from missing code, code that does not match the trace, unknown instructions or damaged trace.
    pub errors: u64,
    /// Those of the errors that come from missing code.
    pub missing_code: u64,
    /// Gaps where the CPU made packets faster than it could write them.
    pub overflows: u64,
    /// Gaps where the ring was full, or the file lacks trace.
    pub lost_data: u64,
    /// When the decoded trace starts, in nanoseconds on perf's clock.
    pub start_ns: u64,
    /// When it ends.
    pub end_ns: u64,
    /// How long the decode took.
    pub seconds: f64,
    /// What is wrong with the recording or caused its gaps, each with the fix to try.
    pub warnings: Vec<String>,
    /// Where each byte and each thread's time went.
    pub(crate) ledger: Ledger,
    /// For benchmarks. The stages may change, so they are no part of the interface.
    #[serde(rename = "unstable_stage_seconds")]
    pub(crate) stage_seconds: StageSeconds,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Thinning {
    pub dropped_slices: u64,
    /// Every slice that is at least this long was kept.
    pub min_duration_ns: u64,
    pub folded_loops: u64,
}

/// CPU time, summed over all threads. Start-up, the stitch and joining are serial.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct StageSeconds {
    pub start_up: f64,
    pub walk: f64,
    pub stitch: f64,
    pub map: f64,
    pub join: f64,
    pub write: f64,
}

impl Stats {
    pub(crate) fn new(decoder: &Decoder, tally: &Tally) -> Result<Self> {
        let is_outside =
            tally.times.is_none_or(|(start, end)| start == end) && tally.executed.instructions == 0;
        if is_outside && decoder.selection.has_window() {
            return Err(Error::Selection(
                "the recording has no trace in the selected time; --time takes seconds on perf's clock, \
                 as a decode without it prints them"
                    .into(),
            ));
        }
        let count = |is_wanted: fn(&Cause) -> bool| {
            tally.gaps.iter().filter(|(cause, _)| is_wanted(cause)).map(|(_, count)| count).sum()
        };
        let recording = decoder.recording;
        let (start_ns, end_ns) = tally.times.unwrap_or_default();
        let is_main = |sample: &&Sample| {
            Some(recording.capture.event_name(sample)) == recording.capture.main_event()
        };
        let ledger = Ledger::new(decoder, tally);
        let stats = Self {
            trace_bytes: tally.trace_bytes,
            decoded_bytes: tally.decoded_bytes,
            instructions: tally.executed.instructions,
            calls: tally.executed.calls,
            returns: tally.executed.returns,
            slices: 0,
            thinning: None,
            samples: decoder.samples().count() as u64,
            main_samples: decoder.samples().filter(is_main).count() as u64,
            sampled_event: recording.capture.main_event().map(String::from),
            errors: count(|cause| cause.is_error()),
            missing_code: count(|cause| matches!(cause, Cause::MissingCode(_))),
            overflows: ledger.gaps_of(Cause::Overflow),
            lost_data: ledger.gaps_of(Cause::LostData),
            start_ns,
            end_ns,
            warnings: advice::warnings(recording, tally),
            ledger,
            ..Self::default()
        };
        Ok(stats.updated(decoder))
    }

    /// Brings the times and the warnings up to date, after work that followed the pass.
    pub(crate) fn updated(mut self, decoder: &Decoder) -> Self {
        let Recording { capture, images, .. } = decoder.recording;
        let of_samples = decoder.sample_warnings.get().cloned().unwrap_or_default();
        let general = [capture.warnings.clone(), images.warnings(), of_samples].concat();
        self.warnings.retain(|warning| !general.contains(warning));
        self.warnings.splice(..0, general);
        let stages = &decoder.stages;
        let stage_seconds = StageSeconds {
            start_up: decoder.recording.opening_seconds,
            walk: stages.walk.seconds(),
            stitch: stages.stitch.seconds(),
            map: stages.map.seconds(),
            join: stages.join.seconds(),
            write: stages.write.seconds(),
        };
        Self { seconds: decoder.seconds(), stage_seconds, ..self }
    }

    /// How many gaps the trace has, of any cause.
    pub fn gaps(&self) -> u64 {
        self.ledger.gaps.values().sum()
    }

    /// What `--strict` asks for.
    #[cfg(feature = "cli")]
    pub(crate) fn is_whole(&self) -> bool {
        self.gaps() == 0 && self.warnings.is_empty()
    }
}
