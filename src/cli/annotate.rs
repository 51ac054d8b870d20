//! `ptrace-rs annotate`.

use std::path::PathBuf;

use super::input::{Input, SourceSearch};
use super::outcome::{Outcome, deliver};
use super::progress::with_progress;
use super::trust;
use crate::annotate::formats::{json, text};
use crate::annotate::{Shown, Sources, annotate};
use crate::engine::{DEFAULT_CHUNK_SIZE, Decoder};
use crate::units::parse_nanoseconds;

#[derive(clap::Args)]
#[command(
    override_usage = "ptrace-rs annotate [OPTIONS] [INPUT] <FUNCTION>",
    after_help = "Examples:
  ptrace-rs annotate handle_order
  ptrace-rs annotate handle_order --slower-than 50us
  ptrace-rs annotate their.data Cart::add --asm --source-dir ~/shop"
)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The function; its namespaces and parameters may be left out
    #[arg(required_unless_present = "path")]
    function: Option<String>,
    /// Show each instruction under its line; the default without debug information
    #[arg(long)]
    asm: bool,
    /// Put the calls that took longer, such as 50us, beside the others
    #[arg(long, value_name = "TIME", value_parser = parse_nanoseconds)]
    slower_than: Option<u64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write to a file; .gz and .zst are compressed
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    #[command(flatten)]
    sources: SourceSearch,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { mut input, function, asm, slower_than, json, output, sources } = arguments;
    let function = input.or_lone_word(function);
    input.check_apart_from(&output)?;
    let (folders, recording) = (sources.folders()?, input.open()?);
    let output = recording.create_output(&output)?;
    let annotated = with_progress("decoding", |progress| {
        let decoder = Decoder::new(&recording, &input.options(), DEFAULT_CHUNK_SIZE, progress)?;
        let shown = Shown { instructions: asm, all_inlined: json };
        annotate(
            &decoder,
            &function,
            slower_than,
            shown,
            Sources::anywhere(&recording.images, folders),
        )
    })?;
    let words = if json { json::render(&annotated)? } else { text::render(&annotated, &function) };
    deliver(output, words.as_bytes())?;
    trust::conclude(&recording, &annotated.stats, &input)
}
