//! `ptrace-rs explain`.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use super::input::{DEFAULT_INPUT, Input};
use super::outcome::{Outcome, deliver, unless_reader_left};
use super::progress::with_progress;
use super::timeline::{announce, check_output, default_shape};
use super::trust;
use crate::engine::{DEFAULT_CHUNK_SIZE, DecodeOptions, Decoder};
use crate::error::Result;
use crate::explain::{explain, render};
use crate::output::Destination;
use crate::timeline::{Shape, write_timeline};

#[derive(clap::Args)]
#[command(
    override_usage = "ptrace-rs explain [OPTIONS] [INPUT] <FUNCTION>",
    after_help = "Examples:
  ptrace-rs explain handle_order
  ptrace-rs explain their.data Cart::add --top 10 -o slow.fxt"
)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The function; its namespaces and parameters may be left out
    #[arg(required_unless_present = "path")]
    function: Option<String>,
    /// How many of the slowest calls to explain
    #[arg(short = 'n', long, value_name = "N", default_value = "3")]
    top: NonZeroU16,
    /// Count inlined functions apart, from debug information
    #[arg(long)]
    inlines: bool,
    /// Write a timeline of just those calls
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { mut input, function, top, inlines, output } = arguments;
    // A lone word is the function. clap can skip INPUT itself, but then takes no flag between the two.
    let function = function.unwrap_or_else(|| {
        std::mem::replace(&mut input.path, DEFAULT_INPUT.into()).to_string_lossy().into_owned()
    });
    if let Some(timeline) = &output {
        if Destination::of(timeline) == Destination::STANDARD_OUTPUT {
            return Err("the explanation goes to standard output; give -o a file".into());
        }
        check_output(timeline, false)?;
        input.check_apart_from(timeline)?;
    }
    let recording = input.open()?;
    let options = DecodeOptions { inlines, ..input.options() };
    let (words, stats, written) = with_progress("decoding", |progress| -> Result<_> {
        let decoder = Decoder::new(&recording, &options, DEFAULT_CHUNK_SIZE, progress)?;
        let explanation = explain(&decoder, &function, top.get().into())?;
        let (subjects, times) = explanation.subjects();
        let shape = Shape { subjects: Some(subjects), ..default_shape() };
        let written =
            output.map(|path| (write_timeline(&decoder, &shape, Some(&times), &path), path));
        Ok((render(&explanation, &recording.images), explanation.stats, written))
    })?;
    deliver(recording.create_output(Path::new("-"))?, words.as_bytes())?;
    if let Some((written, path)) = written
        && let Some(stats) = unless_reader_left(written)?
    {
        announce(&stats, &path);
    }
    trust::conclude(&recording, &stats, &input)
}
