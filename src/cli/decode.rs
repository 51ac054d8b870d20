//! `ptrace-rs decode`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::input::{FrameChoice, Input, NOWHERE};
use super::outcome::{Outcome, say, unless_reader_left};
use super::progress::with_progress;
use super::serving::Serving;
use super::timeline::{DEFAULT_MAX_SLICES, announce, check_output, decode, default_shape};
use super::trust;
use crate::calls::Subjects;
use crate::timeline::Shape;
use crate::units::{grouped, parse_count, parse_nanoseconds, split_names};
use crate::{DecodeOptions, OpenOptions, Recording, Result};

const LESS: &str = "Showing less";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs decode                               perf.data to trace.fxt
  ptrace-rs decode --tid 4711 -o one.fxt.gz      one thread, compressed
  ptrace-rs decode --only handle --inlines       one function, in detail
  ptrace-rs decode their.data --symfs their-root")]
pub struct Arguments {
    /// The timeline; .gz and .zst are compressed, and - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "trace.fxt")]
    output: PathBuf,
    /// Give PLT entries, thunks and .cold parts slices of their own
    #[arg(long)]
    show_plumbing: bool,
    /// Add a track per CPU that shows which thread ran
    #[arg(long)]
    by_cpu: bool,
    /// Give inlined functions slices of their own, from debug information
    #[arg(long)]
    inlines: bool,
    #[command(flatten)]
    frames: FrameChoice,
    /// Put the source file and line on each slice
    #[arg(long)]
    source: bool,
    /// Put instructions, cycles and IPC on each slice
    #[arg(long)]
    counts: bool,
    /// Keep calls that share a timestamp at no length, which Perfetto draws as chevrons
    #[arg(long)]
    measured_times: bool,
    /// Then show it in Perfetto, as `view` does
    #[arg(long)]
    open: bool,
    /// First check every instruction against libipt's block decoder, which is slow
    #[arg(long)]
    verify: bool,
    /// Leave out slices shorter than this, such as 500ns or 2us
    #[arg(long, value_name = "TIME", value_parser = parse_nanoseconds, help_heading = LESS)]
    min_duration: Option<u64>,
    /// Leave out slices nested deeper than this many levels
    #[arg(long, value_name = "N", help_heading = LESS)]
    max_depth: Option<NonZeroUsize>,
    /// On each thread, only from a call of the function START until STOP returns
    #[arg(long, value_name = "START,STOP", value_parser = parse_pair, help_heading = LESS)]
    between: Option<(String, String)>,
    /// Only the calls of this function, with all that they call
    #[arg(long, value_name = "FUNCTION", conflicts_with = "between", help_heading = LESS)]
    only: Option<String>,
    /// Beyond this many slices, such as 500k or 1M, drop the shortest and fold loops; 0 for no limit
    #[arg(long, value_name = "N", value_parser = parse_count::<u64>, default_value_t = DEFAULT_MAX_SLICES, help_heading = LESS)]
    max_slices: u64,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    input: Input,
}

fn parse_pair(text: &str) -> std::result::Result<(String, String), &'static str> {
    match split_names(text)[..] {
        [start, stop] if !start.is_empty() && !stop.is_empty() => Ok((start.into(), stop.into())),
        _ => Err("expected two functions, such as on_request,send_reply"),
    }
}

impl Arguments {
    fn shape(&self) -> Shape {
        let between = self.between.clone().map(|(start, stop)| Subjects::Between(start, stop));
        Shape {
            min_duration: self.min_duration.unwrap_or(0),
            max_depth: self.max_depth.map(usize::from),
            subjects: self.only.clone().map(Subjects::Calls).or(between),
            max_slices: (self.max_slices > 0).then_some(self.max_slices),
            counts: self.counts,
            source: self.source,
            spreads: !self.measured_times,
            ..Shape::default()
        }
    }
}

pub fn run(arguments: Arguments) -> Outcome {
    let shape = arguments.shape();
    let Arguments {
        output,
        show_plumbing,
        by_cpu,
        inlines,
        frames,
        open,
        verify,
        serving,
        input,
        ..
    } = arguments;
    serving.check(open)?;
    check_output(&output, open)?;
    input.check_apart_from(&output)?;
    let recording = input.open()?;
    let options = frames.apply(DecodeOptions { show_plumbing, by_cpu, inlines, ..input.options() });
    let verdict = if verify { check_against_libipt(&recording, &options)? } else { Ok(()) };
    let decode_to = |output: &Path| decode(&recording, &options, &shape, output);
    let status = match unless_reader_left(decode_to(&output))? {
        Some(stats) => {
            announce(&stats, &output);
            trust::conclude(&recording, &stats, &input)?
        }
        None if input.needs_stats() => {
            trust::conclude(&recording, &decode_to(NOWHERE.as_ref())?, &input)?
        }
        None => ExitCode::SUCCESS,
    };
    if open {
        serving.show(&output)?;
    }
    Ok(verdict.map(|()| status)?)
}

/// Decodes a recording that needs no flags.
#[cfg_attr(not(recorder), expect(dead_code))]
pub fn decode_recording(input: &Path, output: &Path) -> Outcome {
    let recording = Recording::open(input, &OpenOptions::default())?;
    let written = decode(&recording, &DecodeOptions::default(), &default_shape(), output);
    if let Some(stats) = unless_reader_left(written)? {
        announce(&stats, output);
        trust::print(&stats);
    }
    Ok(ExitCode::SUCCESS)
}

/// The inner error is why `--verify` is not met, which does not keep the timeline from being written.
fn check_against_libipt(
    recording: &Recording,
    options: &DecodeOptions,
) -> Result<Result<(), &'static str>> {
    const MAX_SHOWN: usize = 10;
    if recording.capture.is_sampled() {
        return Ok(Err("--verify compared nothing: the recording has samples, and no trace"));
    }
    let verification = with_progress("verifying", |progress| recording.verify(options, progress))?;
    verification.differences.iter().take(MAX_SHOWN).for_each(say);
    say(format_args!(
        "verified against libipt: {} segments the same ({} instructions), {} not comparable, {} different",
        verification.same,
        grouped(verification.instructions),
        verification.not_comparable,
        verification.differences.len()
    ));
    Ok(if !verification.differences.is_empty() {
        Err("--verify: the walk differs from libipt's; please report this with the recording")
    } else if verification.same > 0 {
        Ok(())
    } else if verification.not_comparable > 0 {
        Err("--verify compared nothing: libipt can follow no segment to its end")
    } else {
        Err(
            "--verify compared nothing: no instruction was decoded; supply the code, or select more",
        )
    })
}
