//! `ptrace-rs diff`.

use std::error::Error;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::input::{Opened, Reading};
use super::outcome::{NOT_MET, Outcome, deliver, say};
use super::progress::with_progress;
use super::trust;
use crate::image::query::{closeness, unknown_function};
use crate::output::Output;
use crate::profile::formats::json::Report;
use crate::profile::formats::table::aligned;
use crate::profile::{Change, Comparison, Metric, Request};
use crate::recording::file_kind::unpacked;
use crate::text::printable;
use crate::units::{duration, grouped, parse_count, parse_percent};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs diff before.data after.data
  ptrace-rs diff main.json perf.data --metric instructions --fail-above 5%")]
pub struct Arguments {
    /// A recording, or a report from `report --format json`; - is standard input
    before: PathBuf,
    /// Another of either
    after: PathBuf,
    /// What to compare [default: time]
    #[arg(long, value_name = "WHAT")]
    metric: Option<Metric>,
    /// Exit with status 3 if the whole, or any one function, grew by more than this share of the whole
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// Show only this function, and hold it with its callees to --fail-above
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Only the N greatest changes; 0 for all
    #[arg(long, value_name = "N", value_parser = parse_count::<usize>, default_value_t = 30)]
    top: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { function: queries, reading, .. } = &arguments;
    if [&arguments.before, &arguments.after].iter().all(|path| path.as_os_str() == "-") {
        return Err(
            "only one of the two can be standard input; give the other as `<(COMMAND)`".into()
        );
    }
    let (before, before_is_whole) = load(&arguments.before, reading)?;
    let (after, after_is_whole) = load(&arguments.after, reading)?;
    if (before.sampled, &before.event) != (after.sampled, &after.event) {
        return Err("the two were measured in different ways; compare traces with traces, and samples with samples of the same event".into());
    }
    let metric = arguments.metric.unwrap_or(if before.event.is_some() {
        Metric::Events
    } else {
        Metric::Time
    });
    let mut comparison = Comparison::new(&before, &after, metric)
        .ok_or("samples do not count calls or instructions; leave out --metric")?;

    let names = || comparison.functions.iter().map(|change| change.name);
    if let Some(query) =
        queries.iter().find(|query| names().all(|name| closeness(query, name).is_none()))
    {
        return Err(unknown_function(query, names().map(String::from)).into());
    }
    comparison.functions.retain(|change| match queries.is_empty() {
        true => change.own.growth() != 0 || change.total.growth() != 0,
        false => queries.iter().any(|query| closeness(query, change.name).is_some()),
    });
    let failures = arguments
        .fail_above
        .map_or(Vec::new(), |limit| failures(&comparison, limit, !queries.is_empty()));
    comparison.functions.truncate(if arguments.top == 0 { usize::MAX } else { arguments.top });

    let output = Output::create(Path::new("-"))?;
    let text = if arguments.json {
        serde_json::to_string(&comparison)? + "\n"
    } else {
        table(&comparison, metric)
    };
    deliver(output, text.as_bytes())?;
    failures.iter().for_each(|failure| say(format_args!("--fail-above: {failure}")));
    if !failures.is_empty() || (reading.strict && !(before_is_whole && after_is_whole)) {
        return Ok(NOT_MET.into());
    }
    Ok(ExitCode::SUCCESS)
}

/// Also says whether the trace was whole.
fn load(path: &Path, reading: &Reading) -> Result<(Report, bool), Box<dyn Error>> {
    let recording = match reading.open_or_json(path)? {
        Opened::Recording(recording) => recording,
        Opened::Json(file) => return Ok(read_report(&file.bytes, path)?),
    };
    let profiled = with_progress("decoding", |progress| {
        recording.profile(&reading.options(), Request::default(), progress)
    })?;
    trust::print(&profiled.stats);
    let report = Report::new(&profiled.profile, &profiled.profile.summary(), &[]);
    Ok((report, trust::is_whole(&profiled.stats)))
}

/// Repeats what the report says of its trace, and gives whether that was whole.
fn read_report(file: &[u8], path: &Path) -> crate::Result<(Report, bool)> {
    const MAX_BYTES: u64 = 1 << 30;
    let mut bytes = Vec::new();
    unpacked(file).take(MAX_BYTES).read_to_end(&mut bytes).map_err(crate::Error::reading(path))?;
    // Editors and shells on Windows add a byte order mark, or write UTF-16.
    let (json, ..) = encoding_rs::UTF_8.decode(&bytes);
    let report =
        Report::parse(json.as_bytes()).map_err(|problem| crate::Error::format(path, problem))?;
    if report.omitted > 0 {
        say(format_args!(
            "warning: {} was made with --top, so functions that it lacks look new or gone",
            path.display()
        ));
    }
    let (name, ledger) = (path.display(), report.ledger());
    report.warnings.iter().for_each(|warning| say(format_args!("warning: {name}: {warning}")));
    say(format_args!("{name}: {}", trust::verdict(&ledger)));
    let is_empty = report.functions.is_empty();
    if is_empty {
        say(format_args!("warning: {name}: no function ran in it, so it proves nothing"));
    }
    let is_whole = ledger.gaps.is_empty() && report.warnings.is_empty() && !is_empty;
    Ok((report, is_whole))
}

fn percent(change: Change, base: u64) -> String {
    match base {
        0 if change.growth() == 0 => "+0.0%".into(),
        0 => "new".into(),
        _ => format!("{:+.1}%", change.growth() as f64 * 100.0 / base as f64),
    }
}

/// A small function's own noise cannot fail the check, and a gain elsewhere cannot hide a loss.
fn failures(comparison: &Comparison, limit: f64, are_chosen: bool) -> Vec<String> {
    let whole = comparison.total;
    let functions = comparison.functions.iter().map(|change| match are_chosen {
        true => (change.name, change.total, change.total.before, ""),
        false => (change.name, change.own, whole.before, " of the whole"),
    });
    let checks = (!are_chosen)
        .then_some(("the whole", whole, whole.before, ""))
        .into_iter()
        .chain(functions);
    checks
        .filter(|&(_, change, base, _)| change.exceeds(limit, base))
        .map(|(name, change, base, of)| format!("{name}: {}{of}", percent(change, base)))
        .collect()
}

fn table(comparison: &Comparison, metric: Metric) -> String {
    let show = if metric == Metric::Time { duration } else { grouped };
    let cells =
        |change: Change| [show(change.before), show(change.after), percent(change, change.before)];
    let [before, after, change] = cells(comparison.total);
    let mut lines =
        vec![vec![format!("{}: {before} before, {after} after, {change}", metric.name())]];
    if !comparison.functions.is_empty() {
        let headings =
            ["Self before", "after", "change", "Total before", "after", "change", "Function"];
        lines.extend([vec![String::new()], headings.map(String::from).to_vec()]);
    }
    for change in &comparison.functions {
        lines.push(
            [&cells(change.own)[..], &cells(change.total), &[printable(change.name)]].concat(),
        );
    }
    aligned(&lines)
}
