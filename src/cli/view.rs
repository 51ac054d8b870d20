//! `ptrace-rs view`.

use std::path::{Path, PathBuf};

use super::input::{DEFAULT_INPUT, Reading};
use super::outcome::Outcome;
use super::serving::{Gaps, Serving};
use super::timeline::{DEFAULT_MAX_SLICES, default_shape};
use crate::DecodeOptions;
use crate::recording::file_kind::FileKind;
use crate::recording::map_file;
use crate::timeline::Shape;
use crate::units::parse_count;
use crate::view::Exploring;

const WINDOWS: &str = "Windows of a recording";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs view                                 the newer of trace.fxt and perf.data
  ptrace-rs view perf.data --inlines             all of it at a glance, and any part in full
  ptrace-rs view slow.fxt --ui-dir perfetto-ui   with no internet")]
pub struct Arguments {
    /// A recording to explore, or a timeline
    #[arg(value_name = "TIMELINE|INPUT")]
    path: Option<PathBuf>,
    /// Give inlined functions slices of their own, from debug information
    #[arg(long, help_heading = WINDOWS)]
    inlines: bool,
    /// Put the source file and line on each slice
    #[arg(long, help_heading = WINDOWS)]
    source: bool,
    /// Put instructions, cycles and IPC on each slice
    #[arg(long, help_heading = WINDOWS)]
    counts: bool,
    /// The most slices in a window, such as 500k or 1M; 0 for no limit
    #[arg(long, value_name = "N", value_parser = parse_count::<u64>, default_value_t = DEFAULT_MAX_SLICES, help_heading = WINDOWS)]
    max_slices: u64,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { path, inlines, source, counts, max_slices, serving, reading } = arguments;
    let changed = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    let newest = ["trace.fxt", DEFAULT_INPUT].map(PathBuf::from).into_iter().max_by_key(changed);
    let shapes_windows = inlines || source || counts || max_slices != DEFAULT_MAX_SLICES;
    let path = path.or(newest.filter(|_| !shapes_windows)).unwrap_or(DEFAULT_INPUT.into());
    serving.check(true)?;
    if is_timeline(&path) {
        if shapes_windows {
            let path = path.display();
            return Err(format!("{path} is a timeline, and is drawn already; --inlines, --source, --counts and --max-slices need its recording").into());
        }
        return serving.show(&path);
    }
    let max_slices = (max_slices > 0).then_some(max_slices);
    let exploring = Exploring {
        options: DecodeOptions { inlines, ..reading.options() },
        shape: Shape { max_slices, source, counts, ..default_shape() },
        opening: None,
    };
    let gaps = if reading.strict { Gaps::Refuse } else { Gaps::Tell };
    serving.explore(reading.open(&path)?, exploring, gaps)
}

fn is_timeline(path: &Path) -> bool {
    map_file(path).is_ok_and(|file| FileKind::inside(&file) == FileKind::Timeline)
}
