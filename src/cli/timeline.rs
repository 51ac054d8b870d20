//! What the commands that write a timeline have in common.

use std::path::Path;

use super::outcome::say;
use super::progress::with_progress;
use crate::engine::{DEFAULT_CHUNK_SIZE, Decoder};
use crate::output::Destination;
use crate::timeline::{Shape, write_timeline};
use crate::units::{duration, grouped};
use crate::{DecodeOptions, Recording, Result, Stats};

/// What the Perfetto UI imports in about half a minute and 2 GiB.
pub const DEFAULT_MAX_SLICES: u64 = 5_000_000;

pub fn default_shape() -> Shape {
    Shape { max_slices: Some(DEFAULT_MAX_SLICES), spreads: true, ..Shape::default() }
}

/// Refuses a place where a timeline would be of no use.
pub fn check_output(output: &Path, is_viewed: bool) -> Result<(), &'static str> {
    match Destination::of(output) {
        stream if is_viewed && !stream.is_file() => {
            Err("--open needs the timeline in a file; name one")
        }
        stream if stream.is_terminal() => {
            Err("a timeline is binary, and would go to a terminal; name a file for it")
        }
        _ => Ok(()),
    }
}

/// Writes a timeline, with a progress bar.
pub fn decode(
    recording: &Recording,
    options: &DecodeOptions,
    shape: &Shape,
    output: &Path,
) -> Result<Stats> {
    with_progress("decoding", |progress| {
        write_timeline(
            &Decoder::new(recording, options, DEFAULT_CHUNK_SIZE, progress)?,
            shape,
            None,
            output,
        )
    })
}

/// Says that a timeline has been written.
pub fn announce(stats: &Stats, output: &Path) {
    let source = match stats.sampled_event {
        Some(_) => format!("{} samples", grouped(stats.main_samples)),
        None => format!("{} instructions", grouped(stats.instructions)),
    };
    say(format_args!(
        "wrote {}: {} slices from {source} in {}; open it with `ptrace-rs view` or at https://ui.perfetto.dev",
        output.display(),
        grouped(stats.slices),
        duration((stats.seconds * 1e9) as u64),
    ));
}
