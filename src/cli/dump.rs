//! `ptrace-rs dump`.

use std::path::{Path, PathBuf};

use super::input::Input;
use super::progress::with_progress;
use super::{Outcome, trust};
use crate::dump::{Field, Format, Listing};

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
    let Arguments { what, fields, json, output, input } = arguments;
    let listing = match what {
        What { packets: true, .. } => Listing::Packets,
        What { instructions: true, .. } => Listing::Instructions,
        What { branches: true, .. } => Listing::Branches,
        What { .. } => Listing::Calls,
    };
    let format =
        Format::new(if fields.is_empty() { listing.default_fields() } else { &fields }, json);
    let recording = input.open()?;
    let dump = |progress: &dyn Fn(u64, u64)| {
        recording.dump(&input.options(), listing, &format, &output, progress)
    };
    // A bar would be drawn over the lines, or over the pager that shows them.
    let shows_lines = output == Path::new("-");
    let stats = if shows_lines { dump(&|_, _| {}) } else { with_progress("dumping", dump) }?;
    trust::conclude(&recording, &stats, &input)
}
