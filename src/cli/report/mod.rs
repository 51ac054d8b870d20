//! `ptrace-rs report`.

mod table;

use std::path::PathBuf;

use super::input::Input;
use super::progress::with_progress;
use super::{Outcome, trust};
use crate::analysis::{Grouping, SortKey};

#[derive(clap::Args)]
pub struct Arguments {
    /// The order of the rows
    #[arg(long, value_name = "KEY", default_value = "self")]
    sort: SortKey,
    /// Only the first N functions, of each group; 0 for all [default: 30 in a table on a terminal, else 0]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Keep threads or files apart
    #[arg(long, value_name = "WHAT")]
    group_by: Option<Grouping>,
    /// Write to a file; .gz and .zst are compressed
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { sort, top, group_by, output, input } = arguments;
    let recording = input.open()?;
    let output = recording.create_output(&output)?;
    let by_thread = group_by == Some(Grouping::Thread);
    let profiled = with_progress("decoding", |progress| {
        recording.profile(&input.options(), by_thread, None, progress)
    })?;
    let profile = &profiled.profile;
    drop(profiled.with_jumpers);
    let mut sections = group_by.map_or_else(|| vec![profile.summary()], |by| profile.sections(by));
    let top = top.filter(|&top| top > 0).unwrap_or(usize::MAX);
    sections.iter_mut().for_each(|section| section.rank(sort, profile.main_metric(), top));
    output.write(0, table::render(profile, &sections).into_bytes());
    output.commit()?;
    trust::conclude(&recording, &profiled.stats, &input)
}
