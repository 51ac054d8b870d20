//! The lines that end every decode, and say how far it can be trusted.

use std::path::Path;
use std::process::ExitCode;

use super::input::Input;
use super::outcome::{NOT_MET, Outcome, deliver, say};
use crate::units::{duration, grouped, seconds};
use crate::{Recording, Stats};

const MAX_WARNINGS: usize = 12;

pub fn print(stats: &Stats) {
    for warning in stats.warnings.iter().take(MAX_WARNINGS) {
        say(format_args!("warning: {warning}"));
    }
    if stats.warnings.len() > MAX_WARNINGS {
        say(format_args!(
            "warning: {} more; --stats FILE lists them all",
            stats.warnings.len() - MAX_WARNINGS
        ));
    }
    say(line(stats) + &stats.thinning.map_or(String::new(), |thinning| {
        format!(
            "; to fit --max-slices, left out {} slices shorter than {} and folded {} loops (`report` still counts everything)",
            grouped(thinning.dropped_slices),
            duration(thinning.min_duration_ns),
            grouped(thinning.folded_loops),
        )
    }));
}

pub fn is_whole(stats: &Stats) -> bool {
    stats.gaps() == 0 && stats.warnings.is_empty()
}

/// Prints the trust line, writes `--stats`, and gives the exit status.
pub fn conclude(recording: &Recording, stats: &Stats, input: &Input) -> Outcome {
    print(stats);
    if let Some(path) = &input.stats {
        write_stats(recording, stats, path)?;
    }
    if input.reading.strict && !is_whole(stats) {
        say("--strict: the trace is not whole");
        return Ok(NOT_MET.into());
    }
    Ok(ExitCode::SUCCESS)
}

fn write_stats(
    recording: &Recording,
    stats: &Stats,
    path: &Path,
) -> Result<(), Box<dyn std::error::Error>> {
    let output = recording.create_output(path)?;
    Ok(deliver(output, (serde_json::to_string_pretty(stats)? + "\n").as_bytes())?)
}

fn line(stats: &Stats) -> String {
    let causes = [
        (stats.missing_code, "missing code", "supply the code (--symfs, --buildid-dir)"),
        (stats.errors - stats.missing_code, "decode error", "check that the code is what ran"),
        (stats.overflows, "overflow", "record with --timer-resolution low"),
        (stats.lost_data, "lost data", "record with a larger ring"),
    ];
    let gaps = match causes.iter().max_by_key(|(count, ..)| *count) {
        Some((1.., _, fix)) => {
            let counts = causes
                .iter()
                .filter(|(count, ..)| *count > 0)
                .map(|(count, cause, _)| format!("{} {cause}", grouped(*count)));
            format!("gaps: {}; to try: {fix}", counts.collect::<Vec<_>>().join(", "))
        }
        _ => "no gaps".into(),
    };
    // Rounded down, so that 100% means all of it.
    let permille = (stats.decoded_bytes * 1000).checked_div(stats.trace_bytes);
    let covering = format!(
        "covering {} ({} to {} s)",
        duration(stats.end_ns.saturating_sub(stats.start_ns)),
        seconds(stats.start_ns),
        seconds(stats.end_ns.saturating_add(999))
    );
    if let Some(event) = &stats.sampled_event {
        return format!(
            "sampled, not traced: {} samples of {event}, {covering}; times are estimates, and calls are not counted",
            grouped(stats.samples)
        );
    }
    let Some(permille) = permille else {
        return format!("no traced code ran, {covering}; {gaps}");
    };
    format!(
        "decoded {}.{}% of {} of trace, {covering}; {gaps}",
        permille / 10,
        permille % 10,
        indicatif::BinaryBytes(stats.trace_bytes)
    )
}
