//! `ptrace-rs diff`.

use std::error::Error;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::input::{Naming, Opened, Reading};
use super::outcome::{NOT_MET, Outcome, deliver, say};
use super::progress::with_progress;
use super::trust;
use crate::diff::{CallSites, Finding, Summary, Suspects, findings, percent};
use crate::engine::{DEFAULT_CHUNK_SIZE, Decoder, Ledger, Recording};
use crate::image::query::{closeness, owner_of_closure, unknown_function};
use crate::output::Output;
use crate::profile::formats::json::Report;
use crate::profile::{Change, Comparison, FunctionChange, Metric, Request};
use crate::recording::file_kind::unpacked;
use crate::units::{parse_count, parse_percent};

/// How many failures of --fail-above the Markdown repeats.
const MAX_ALERTS: usize = 5;
const UNLIKE_SELECTIONS: &str = "not both are of a selection; --pid, --tid, --cpu and --time cannot cut \
    a report, so give them to `report` when it is made, and to `diff` for a recording";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs diff before.data after.data
  ptrace-rs diff main.json perf.data --metric instructions --fail-above 5%
  ptrace-rs diff main.json perf.data --markdown")]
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
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    reading: Reading,
}

/// One of the two.
struct Run {
    report: Report,
    /// `None` for a JSON report.
    recording: Option<Box<Recording>>,
    /// What is wrong with its trace, unless that is whole.
    flaw: Option<String>,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { function: queries, reading, .. } = &arguments;
    if [&arguments.before, &arguments.after].iter().all(|path| path.as_os_str() == "-") {
        return Err(
            "only one of the two can be standard input; give the other as `<(COMMAND)`".into()
        );
    }
    let runs = [load(&arguments.before, reading)?, load(&arguments.after, reading)?];
    let [before, after] = runs.each_ref().map(|run| &run.report);
    if (before.sampled, &before.event) != (after.sampled, &after.event) {
        return Err("the two were measured in different ways; compare traces with traces, and samples with samples of the same event".into());
    }
    if before.flags != after.flags {
        let spell = |report: &Report| match report.flags.join(" ") {
            flags if flags.is_empty() => "none".into(),
            flags => flags,
        };
        let [before, after] = [before, after].map(spell);
        return Err(format!("the two were measured with different flags ({before}, against {after}); make both with `report --format json` and the same ones").into());
    }
    let is_uncut = |report: &Report| !report.selected;
    let unlike = (reading.selects() || before.selected || after.selected)
        && (is_uncut(before) || is_uncut(after));
    let unlike = unlike.then(|| UNLIKE_SELECTIONS.to_owned());
    unlike.iter().for_each(|flaw| say(format_args!("warning: {flaw}")));
    let metric = arguments.metric.unwrap_or(if before.event.is_some() {
        Metric::Events
    } else {
        Metric::Time
    });
    let comparison = Comparison::new(before, after, metric)
        .ok_or("samples do not count calls or instructions; leave out --metric")?;

    let names = || comparison.functions.iter().map(|change| change.name);
    let means = |query: &str, name: &str| {
        // A report has no symbols to tell an async function's body from any other closure.
        let is_body = |owner| closeness(query, owner).is_some() && !names().any(|it| it == owner);
        let mut recordings = runs.iter().flat_map(|run| &run.recording);
        closeness(query, name).is_some()
            || owner_of_closure(name).is_some_and(is_body)
            || recordings.any(|recording| recording.images.may_mean(query, name))
    };
    if let Some(query) = queries.iter().find(|query| !names().any(|name| means(query, name))) {
        return Err(unknown_function(query, names().map(String::from)).into());
    }
    let is_chosen = |name: &str| queries.iter().any(|query| means(query, name));
    let suspects = Suspects::new(&comparison, (!queries.is_empty()).then_some(&is_chosen));
    let sites = [
        runs[0].call_sites(&suspects, metric, reading)?,
        runs[1].call_sites(&suspects, metric, reading)?,
    ];
    let findings = findings(&suspects, sites.each_ref().map(Option::as_ref));

    let is_listed = |change: &&FunctionChange| match queries.is_empty() {
        true => change.own.growth() != 0 || change.total.growth() != 0,
        false => is_chosen(change.name),
    };
    let mut rows = Vec::from_iter(comparison.functions.iter().filter(is_listed));
    let failures = arguments
        .fail_above
        .map_or(Vec::new(), |limit| failures(comparison.total, &rows, limit, !queries.is_empty()));
    let listed = rows.len();
    if !arguments.json
        && arguments.top > 0
        && queries.is_empty()
        && findings.iter().any(|finding| finding.callee.is_some())
    {
        rows.retain(|row| is_telling(row, &findings, &sites));
    }
    let left_out = listed - rows.len();
    rows.truncate(if arguments.top == 0 { usize::MAX } else { arguments.top });

    let summary = Summary {
        metric,
        total: comparison.total,
        findings: &findings,
        rows: &rows,
        left_out,
        style: arguments.naming.style(),
    };
    let flaws = runs.iter().filter_map(|run| run.flaw.clone()).chain(unlike);
    let text = match (arguments.json, arguments.markdown) {
        (true, _) => format!(
            "{}\n",
            json!({
                "format": "ptrace-rs-diff",
                "version": 1,
                "total": comparison.total,
                "changes": findings,
                "functions": rows,
                "flaws": Vec::from_iter(flaws.clone()),
            })
        ),
        (_, true) => summary.markdown(&Vec::from_iter(
            flaws.clone().chain(failures.iter().take(MAX_ALERTS).cloned()),
        )),
        _ => summary.text(),
    };
    deliver(Output::create(Path::new("-"))?, text.as_bytes())?;
    failures.iter().for_each(say);
    if !failures.is_empty() || (reading.strict && flaws.count() > 0) {
        return Ok(NOT_MET.into());
    }
    Ok(ExitCode::SUCCESS)
}

/// Once a call explains the change, what goes on within libraries only hides it.
fn is_telling(row: &FunctionChange, findings: &[Finding], sites: &[Option<CallSites>]) -> bool {
    let is_own =
        row.is_own && !sites.iter().flatten().any(|sites| sites.foreign.contains(row.name));
    is_own
        || row.is_label
        || findings.iter().any(|finding| finding.runs_as.as_deref() == Some(row.name))
}

impl Run {
    fn call_sites(
        &self,
        suspects: &Suspects,
        metric: Metric,
        reading: &Reading,
    ) -> crate::Result<Option<CallSites>> {
        let recording = self
            .recording
            .as_ref()
            .filter(|_| !self.report.sampled && !suspects.callers.is_empty());
        let Some(recording) = recording else { return Ok(None) };
        with_progress("counting", |progress| {
            let decoder =
                Decoder::new(recording, &reading.options(), DEFAULT_CHUNK_SIZE, progress)?;
            CallSites::of(&decoder, suspects, metric).map(Some)
        })
    }
}

fn load(path: &Path, reading: &Reading) -> Result<Run, Box<dyn Error>> {
    let flaw = |is_whole: bool, ledger: &Ledger| {
        (!is_whole)
            .then(|| format!("{} has gaps or warnings: {}", path.display(), trust::verdict(ledger)))
    };
    let recording = match reading.open_or_json(path)? {
        Opened::Recording(recording) => recording,
        Opened::Json(file) => {
            let (report, is_whole) = read_report(&file.bytes, path)?;
            return Ok(Run { flaw: flaw(is_whole, &report.ledger()), report, recording: None });
        }
    };
    let profiled = with_progress("decoding", |progress| {
        recording.profile(&reading.options(), Request::default(), progress)
    })?;
    trust::print(&profiled.stats);
    let report = Report::new(&profiled.profile, &profiled.profile.summary(), &[]);
    let report = report.with_method(Vec::new(), reading.selects());
    let flaw = flaw(profiled.stats.is_whole(), &profiled.stats.ledger);
    Ok(Run { report, recording: Some(recording), flaw })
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

/// A small function's own noise cannot fail the check, and a gain elsewhere cannot hide a loss.
fn failures(whole: Change, rows: &[&FunctionChange], limit: f64, are_chosen: bool) -> Vec<String> {
    let functions = rows.iter().map(|change| match are_chosen {
        true => (change.name, change.total, change.total.before, ""),
        false => (change.name, change.own, whole.before, " of the whole"),
    });
    let checks = (!are_chosen)
        .then_some(("the whole", whole, whole.before, ""))
        .into_iter()
        .chain(functions);
    checks
        .filter(|&(_, change, base, _)| change.exceeds(limit, base))
        .map(|(name, change, base, of)| {
            format!("--fail-above: {name}: {}{of}", percent(change, base))
        })
        .collect()
}
