//! `ptrace-rs dump`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::input::{Input, NOWHERE};
use super::outcome::{Outcome, unless_reader_left};
use super::progress::with_progress;
use super::trust;
use crate::DecodeOptions;
use crate::dump::{Field, Format, Listing};
use crate::engine::Progress;
use crate::output::Destination;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct What {
    /// Every packet; this needs no code
    #[arg(long)]
    packets: bool,
    /// Every instruction, disassembled
    #[arg(long)]
    instructions: bool,
    /// Every taken branch, and each start and stop of tracing
    #[arg(long)]
    branches: bool,
    /// Every call instruction
    #[arg(long)]
    calls: bool,
    /// Every sample, with its call chain
    #[arg(long)]
    samples: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs dump --calls --time 12.0031,12.0032
  ptrace-rs dump --instructions --fields ip,sym,symoff,disasm
  ptrace-rs dump --packets --json")]
pub struct Arguments {
    #[command(flatten)]
    what: What,
    /// The columns, in this order
    #[arg(short = 'F', long, value_delimiter = ',', value_name = "FIELD,...")]
    fields: Vec<Field>,
    /// Add the source file and line, from debug information
    #[arg(long, conflicts_with = "packets")]
    source: bool,
    /// Put inlined functions in the samples' chains
    #[arg(long, requires = "samples")]
    inlines: bool,
    /// One JSON object per line
    #[arg(long)]
    json: bool,
    /// Write to a file; .gz and .zst are compressed
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { what, mut fields, source, inlines, json, output, input } = arguments;
    let listing = match what {
        What { packets: true, .. } => Listing::Packets,
        What { instructions: true, .. } => Listing::Instructions,
        What { branches: true, .. } => Listing::Branches,
        What { samples: true, .. } => Listing::Samples,
        What { .. } => Listing::Calls,
    };
    if fields.is_empty() {
        fields = listing.default_fields().into();
    }
    if source && !fields.contains(&Field::Srcline) {
        fields.push(Field::Srcline);
    }
    let (format, options) =
        (Format::new(&fields, json), DecodeOptions { inlines, ..input.options() });
    input.check_apart_from(&output)?;
    let recording = input.open()?;
    let dump = |progress: Progress| recording.dump(&options, listing, &format, &output, progress);
    // A bar would be drawn over the lines, or over the pager that shows them.
    let is_hidden = Destination::of(&output).is_file();
    let dumped = if is_hidden { with_progress("dumping", dump) } else { dump(&|_, _| {}) };
    let stats = match unless_reader_left(dumped)? {
        Some(stats) => stats,
        None if input.needs_stats() => with_progress("checking", |progress| {
            recording.dump(&options, listing, &Format::new(&[], false), NOWHERE.as_ref(), progress)
        })?,
        None => return Ok(ExitCode::SUCCESS),
    };
    trust::conclude(&recording, &stats, &input)
}
