//! `ptrace-rs explain`.

mod text;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use super::decode::{default_shape, write_timeline};
use super::input::{DEFAULT_INPUT, Input};
use super::progress::with_progress;
use super::{Outcome, trust};
use crate::DecodeOptions;
use crate::decode::{Shape, Subjects};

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
    let standard_output = Path::new("-");
    if output.as_deref() == Some(standard_output) {
        return Err("the explanation goes to standard output; give -o a file".into());
    }
    let recording = input.open()?;
    let options = DecodeOptions { inlines, ..input.options() };
    let explanation = with_progress("decoding", |progress| {
        recording.explain(&options, &function, top.get().into(), progress)
    })?;
    let text = recording.create_output(standard_output)?;
    text.write(0, text::render(&explanation, &recording).into_bytes());
    if let Some(output) = output {
        let calls = explanation.slowest.iter().map(|slow| (slow.call.track, slow.call.number));
        let subjects = Some(Subjects::Chosen(function, calls.collect()));
        write_timeline(&recording, &options, &Shape { subjects, ..default_shape() }, &output)?;
    }
    text.commit()?;
    trust::conclude(&recording, &explanation.stats, &input)
}
