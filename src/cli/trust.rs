//! The lines that end every decode, and say how far it can be trusted.

use std::path::Path;
use std::process::ExitCode;

use super::input::Input;
use super::outcome::{NOT_MET, Outcome, deliver, say};
use crate::engine::{ABSENT, GUEST, Ledger};
use crate::units::{counted, duration, grouped, seconds};
use crate::{Recording, Stats};

const MAX_WARNINGS: usize = 12;

pub fn print(stats: &Stats) {
    lines(stats).into_iter().for_each(say);
}

/// The warnings and notes, and then the trust line.
pub fn lines(stats: &Stats) -> Vec<String> {
    let warnings = stats.warnings.iter().take(MAX_WARNINGS);
    let mut lines = Vec::from_iter(warnings.map(|warning| format!("warning: {warning}")));
    if stats.warnings.len() > MAX_WARNINGS {
        lines.push(format!(
            "warning: {} more; --stats FILE lists them all",
            stats.warnings.len() - MAX_WARNINGS
        ));
    }
    if stats.waits_left_out > 0 {
        lines.push(format!(
            "note: to fit --max-slices, the {} shortest waits have no arrows, and their threads show as running",
            grouped(stats.waits_left_out)
        ));
    }
    if stats.requests_left_out > 0 {
        lines.push(format!(
            "note: to fit --max-slices, {} of the shortest tasks and requests, or of their instants, are not drawn",
            grouped(stats.requests_left_out)
        ));
    }
    lines.push(line(stats) + &stats.thinning.map_or(String::new(), |thinning| {
        format!(
            "; to fit --max-slices, left out {} slices shorter than {} and folded {} loops (`report` still counts everything)",
            grouped(thinning.dropped_slices),
            duration(thinning.min_duration_ns),
            grouped(thinning.folded_loops),
        )
    }));
    lines
}

/// Prints the trust line, writes `--stats`, and gives the exit status.
pub fn conclude(recording: &Recording, stats: &Stats, input: &Input) -> Outcome {
    print(stats);
    if let Some(path) = &input.stats {
        write_stats(recording, stats, path)?;
    }
    if input.reading.strict && !stats.is_whole() {
        say(if stats.gaps() > 0 {
            "--strict: the trace is not whole"
        } else {
            "--strict: there are warnings"
        });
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

/// What a cause in the ledger is called, and what to try against it.
fn describe(cause: &str) -> (&str, &str) {
    match cause {
        "missing_code" => ("missing code", "supply the code (--symfs, --buildid-dir)"),
        "decode_error" => ("decode error", "check that the code is what ran"),
        "damage" => ("damaged trace", "copy the recording again"),
        "overflow" => ("overflow", "record with --timer-resolution low, or with --filter"),
        "lost_data" => ("lost data", "record with a larger ring, or see the warnings"),
        "unplaced" => ("unexplained", "report this, with the recording"),
        other => (other, "see the warnings"),
    }
}

/// What the ledger says is missing.
pub fn verdict(ledger: &Ledger) -> String {
    let not_recorded = match (ledger.not_recorded_ns(), ledger.breaks) {
        (0, 0) => None,
        (0, breaks) => Some(format!(
            "not recorded: the time in {} between snapshots{}",
            counted(breaks, "break"),
            if ledger.has_pauses { " or in pauses" } else { "" }
        )),
        (time, _) if ledger.is_continuous => Some(format!(
            "not recorded: up to {} of a thread's time, while the CPUs started or stopped tracing",
            duration(time)
        )),
        (time, _) => Some(format!(
            "not recorded: up to {} of a thread's time (between snapshots, paused, or on another CPU)",
            duration(time)
        )),
    };
    let gaps = ledger.gaps.iter().max_by_key(|(_, count)| **count).map(|(commonest, _)| {
        let count = |(cause, &count): (&String, &u64)| {
            format!("{} {}", grouped(count), describe(cause).0.replace('_', " "))
        };
        let counts = Vec::from_iter(ledger.gaps.iter().map(count));
        // A wrong guess makes errors, which no other code would cure.
        let guess = ledger.gaps.keys().find(|cause| cause.starts_with("guessed_"));
        format!("gaps: {}; to try: {}", counts.join(", "), describe(guess.unwrap_or(commonest)).1)
    });
    match (gaps, not_recorded) {
        (None, None) => "no gaps".into(),
        (None, Some(edge)) if ledger.is_continuous => format!("no gaps; {edge}"),
        (None, Some(not_recorded)) => format!("nothing lost; {not_recorded}"),
        (Some(gaps), None) => gaps,
        (Some(gaps), Some(not_recorded)) => format!("{not_recorded}; {gaps}"),
    }
}

pub fn line(stats: &Stats) -> String {
    let verdict = verdict(&stats.ledger);
    let covering = format!(
        "covering {} ({} to {} s)",
        duration(stats.end_ns.saturating_sub(stats.start_ns)),
        seconds(stats.start_ns),
        seconds(stats.end_ns.saturating_add(999))
    );
    if let Some(event) = &stats.sampled_event {
        let gaps = if stats.gaps() > 0 { format!("; {verdict}") } else { String::new() };
        return format!(
            "sampled, not traced: {} samples of {event}, {covering}; times are estimates, and calls are not counted{gaps}",
            grouped(stats.main_samples)
        );
    }
    let bytes = stats.trace_bytes + stats.ledger.bytes.get(ABSENT).unwrap_or(&0);
    // Rounded down, so that 100% means all of it.
    let Some(permille) = (stats.decoded_bytes * 1000).checked_div(bytes) else {
        return format!("no traced code ran, {covering}; {verdict}");
    };
    let guests = stats.ledger.bytes.get(GUEST).map_or(String::new(), |&bytes| {
        format!(" ({} are of guests, shown as [guest])", indicatif::BinaryBytes(bytes))
    });
    format!(
        "decoded {}.{}% of {} of trace{guests}, {covering}; {verdict}",
        permille / 10,
        permille % 10,
        indicatif::BinaryBytes(bytes)
    )
}
