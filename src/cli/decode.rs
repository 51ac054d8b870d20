//! `ptrace-rs decode`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::input::Input;
use super::progress::with_progress;
use super::units::{duration, grouped};
use super::{Outcome, say, trust};
use crate::{DecodeOptions, OpenOptions, Recording, Result, Stats};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs decode                               perf.data to trace.fxt
  ptrace-rs decode --tid 4711 -o one.fxt.gz      one thread, compressed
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
    /// First check every instruction against libipt's block decoder, which is slow
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { output, show_plumbing, by_cpu, verify, input } = arguments;
    if output == Path::new("-") && std::io::stdout().is_terminal() {
        return Err("a timeline is binary, and standard output is a terminal; pass -o FILE".into());
    }
    let recording = input.open()?;
    let options = DecodeOptions { show_plumbing, by_cpu, ..input.options() };
    let agrees = !verify || check_against_libipt(&recording, &options)?;
    let stats = write_timeline(&recording, &options, &output)?;
    let status = trust::conclude(&recording, &stats, &input)?;
    if agrees {
        Ok(status)
    } else {
        Err("--verify: the walk differs from libipt's; please report this with the recording"
            .into())
    }
}

/// Decodes a recording that needs no flags.
#[cfg_attr(not(recorder), expect(dead_code))]
pub fn decode_recording(input: &Path, output: &Path) -> Outcome {
    let recording = Recording::open(input, &OpenOptions::default())?;
    trust::print(&write_timeline(&recording, &DecodeOptions::default(), output)?);
    Ok(ExitCode::SUCCESS)
}

fn write_timeline(recording: &Recording, options: &DecodeOptions, output: &Path) -> Result<Stats> {
    // What the Perfetto UI imports in about half a minute and 2 GiB.
    const MANY_SLICES: u64 = 5_000_000;
    let stats = with_progress("decoding", |progress| {
        recording.write_timeline_with_progress(options, output, progress)
    })?;
    say(format_args!(
        "wrote {}: {} slices from {} instructions in {}; open it at https://ui.perfetto.dev",
        output.display(),
        grouped(stats.slices),
        grouped(stats.instructions),
        duration((stats.seconds * 1e9) as u64),
    ));
    if stats.slices > MANY_SLICES {
        say(
            "note: Perfetto struggles with this many slices; narrow them down with --time or --tid",
        );
    }
    Ok(stats)
}

fn check_against_libipt(recording: &Recording, options: &DecodeOptions) -> Result<bool> {
    const MAX_SHOWN: usize = 10;
    let verification = with_progress("verifying", |progress| recording.verify(options, progress))?;
    verification.differences.iter().take(MAX_SHOWN).for_each(say);
    say(format_args!(
        "verified against libipt: {} segments the same, {} not comparable, {} different",
        verification.same,
        verification.not_comparable,
        verification.differences.len()
    ));
    Ok(verification.differences.is_empty())
}
