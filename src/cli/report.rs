//! `ptrace-rs report`.

use std::cmp::Reverse;
use std::error::Error;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::export::{Tool, export, page_lines};
use super::input::{FrameChoice, Input, Naming, SourceSearch};
use super::outcome::{NOT_MET, Outcome, deliver, say};
use super::progress::with_progress;
use super::trust;
use crate::calls::Names;
use crate::engine::{DEFAULT_CHUNK_SIZE, Decoder};
use crate::image::Images;
use crate::image::query::unknown_function;
use crate::output::Destination;
use crate::profile::formats::{folded, html, json, pprof, requests, table, tree, waits};
use crate::profile::{Grouping, Metric, Profile, Request, Rule, Section, SortKey, Waiting};
use crate::requests::{AllRequests, Summary, find_requests, summarise};
use crate::units::{grouped, parse_count, parse_percent};
use crate::{DecodeOptions, Recording, Stats};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One row per function
    Table,
    /// Callees, or callers with --callers
    Tree,
    /// For scripts, and for `diff`
    Json,
    /// For flame graph tools
    Folded,
    /// One offline page with a flame graph, a table, histograms and lines
    Html,
    /// For `go tool pprof`
    Pprof,
    /// Line and branch coverage, for `genhtml`
    Lcov,
    /// For `llvm-profgen --unsymbolized-profile`
    LlvmProfgen,
    /// For `perf2bolt --pa`
    Bolt,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs report --sort p99 --top 10
  ptrace-rs report --on-cpu
  ptrace-rs report --waits
  ptrace-rs report --format tree --callers
  ptrace-rs report --format html -o report.html
  ptrace-rs report --forbid hot_path:malloc")]
pub struct Arguments {
    /// The kind of report
    #[arg(long, default_value = "table")]
    format: Format,
    /// The order of the rows
    #[arg(long, value_name = "KEY", default_value = "self")]
    sort: SortKey,
    /// Only the first N functions, of each group; 0 for all [default: 30 in a table on a terminal, else 0]
    #[arg(long, value_name = "N", value_parser = parse_count::<usize>)]
    top: Option<usize>,
    /// Keep threads or files apart
    #[arg(long, value_name = "WHAT")]
    group_by: Option<Grouping>,
    /// What a tree or folded stacks count [default: time]
    #[arg(long, value_name = "WHAT", conflicts_with = "event")]
    weight: Option<Metric>,
    /// In a tree, go from each function out to its callers
    #[arg(long)]
    callers: bool,
    /// In a tree, leave out branches below this share
    #[arg(long, value_name = "PERCENT", default_value = "0.5%", value_parser = parse_percent)]
    cutoff: f64,
    /// Rank by the samples of this event, such as cache-misses
    #[arg(long, value_name = "NAME", conflicts_with = "forbid")]
    event: Option<String>,
    /// Leave out the time that threads were off the CPU
    #[arg(long, conflicts_with = "event")]
    on_cpu: bool,
    /// Rank just that time: by where threads waited, and by who ended the wait
    #[arg(long, conflicts_with_all = ["on_cpu", "event", "forbid", "weight"])]
    waits: bool,
    /// List each task and marked request, by its start or with --sort max by its duration
    #[arg(long, conflicts_with_all = ["waits", "on_cpu", "event", "forbid", "weight", "group_by"])]
    requests: bool,
    /// Exit with status 3 if INNER runs under OUTER
    #[arg(long, value_name = "OUTER:INNER")]
    forbid: Vec<Rule>,
    /// Count inlined functions apart, from debug information
    #[arg(long)]
    inlines: bool,
    #[command(flatten)]
    frames: FrameChoice,
    /// The executable or library for lcov, llvm-profgen or bolt [default: the program's own]
    #[arg(long, value_name = "NAME")]
    binary: Option<String>,
    /// Write to a file; .gz and .zst are compressed
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    sources: SourceSearch,
}

/// What only some formats show.
struct Extras<'a> {
    lines: Option<serde_json::Value>,
    requests: Vec<Summary<'a>>,
    names: &'a Names<'a>,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { input, forbid, .. } = &arguments;
    let path = arguments.destination();
    input.check_apart_from(&path)?;
    let (tool, folders) = (arguments.tool()?, arguments.sources.folders()?);
    let recording = input.open()?;
    let output = recording.create_output(&path)?;
    let options =
        arguments.frames.apply(DecodeOptions { inlines: arguments.inlines, ..input.options() });
    if let Some(tool) = tool {
        let (text, stats) =
            export(&recording, &options, tool, arguments.binary.as_deref(), folders)?;
        deliver(output, text.as_bytes())?;
        return trust::conclude(&recording, &stats, input);
    }
    let by_thread = arguments.group_by == Some(Grouping::Thread);
    let is_watched =
        |name: &str| forbid.iter().any(|rule| recording.images.may_mean(&rule.outer, name));
    let request = Request {
        by_thread,
        on_cpu: arguments.on_cpu,
        stacks: !matches!(arguments.format, Format::Table | Format::Json),
        is_watched: (!forbid.is_empty()).then_some(&is_watched),
    };
    let (mut bytes, mut stats, with_jumpers) = if arguments.waits {
        let (bytes, stats) = arguments.report_waits(&recording, &options, &path)?;
        (bytes, stats, None)
    } else if arguments.requests {
        let (bytes, stats) = arguments.list_requests(&recording, &options, &path)?;
        (bytes, stats, None)
    } else {
        let profiled = with_progress("decoding", |progress| match &arguments.event {
            Some(event) => recording.profile_event(&options, event, by_thread, progress),
            None => recording.profile(&options, request, progress),
        })?;
        let has_lines = arguments.format == Format::Html && !profiled.profile.is_sampled;
        let lines = has_lines.then(|| page_lines(&recording, &options, &profiled.profile, folders));
        let names = recording.names();
        let extras = Extras {
            lines: lines.transpose()?,
            requests: summarise(&profiled.requests.list, &names),
            names: &names,
        };
        let bytes = arguments.render(&profiled.profile, &profiled.stats, extras, &path)?;
        (bytes, profiled.stats, profiled.with_jumpers)
    };
    if arguments.format == Format::Pprof && !output.is_compressed() {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(&bytes)?;
        bytes = packed.finish()?;
    }
    deliver(output, &bytes)?;
    if arguments.output.is_none() && path != Path::new("-") {
        say(format_args!("wrote {}", path.display()));
    }
    if let Some(profile) = &with_jumpers {
        // First, so that they are among the warnings that are printed.
        let doubts = forbid.iter().filter_map(|rule| rule.doubt(profile, &recording.images));
        stats.warnings.splice(..0, doubts);
    }
    let status = trust::conclude(&recording, &stats, input)?;
    let is_kept = with_jumpers
        .map_or(Ok(true), |profile| check_rules(&profile, forbid, &recording.images))?;
    Ok(if is_kept { status } else { NOT_MET.into() })
}

impl Arguments {
    /// The tool that gets exact counts, in the place of a profile by function.
    fn tool(&self) -> Result<Option<Tool>, &'static str> {
        let tool = match self.format {
            Format::Lcov => Tool::Lcov,
            Format::LlvmProfgen => Tool::LlvmProfgen,
            Format::Bolt => Tool::Bolt,
            _ if self.binary.is_some() => {
                return Err("--binary needs --format lcov, llvm-profgen or bolt");
            }
            _ => return Ok(None),
        };
        match self.forbid.is_empty()
            && self.event.is_none()
            && self.group_by.is_none()
            && !self.waits
            && !self.requests
        {
            true => Ok(Some(tool)),
            false => Err(
                "this format counts lines or addresses; leave out --forbid, --event, --group-by, --waits and --requests",
            ),
        }
    }

    /// The flags that change what a function is charged with.
    fn method(&self) -> Vec<String> {
        let only_managed = self.frames.apply(DecodeOptions::default()).only_managed;
        let flags = [
            ("--inlines", self.inlines),
            ("--on-cpu", self.on_cpu),
            ("--frames managed", only_managed),
        ];
        flags.into_iter().filter(|&(_, is_given)| is_given).map(|(flag, _)| flag.into()).collect()
    }

    fn destination(&self) -> PathBuf {
        self.output.clone().unwrap_or_else(|| match self.format {
            Format::Html if std::io::stdout().is_terminal() => "report.html".into(),
            Format::Pprof if std::io::stdout().is_terminal() => "profile.pb.gz".into(),
            _ => "-".into(),
        })
    }

    fn top(&self, path: &Path) -> usize {
        match self.top {
            None if self.format == Format::Table && Destination::of(path).is_terminal() => 30,
            None | Some(0) => usize::MAX,
            Some(top) => top,
        }
    }

    fn report_waits(
        &self,
        recording: &Recording,
        options: &DecodeOptions,
        path: &Path,
    ) -> Result<(Vec<u8>, Stats), Box<dyn Error>> {
        if self.group_by == Some(Grouping::File) || self.sort == SortKey::Instructions {
            return Err(
                "waits have no file and no instructions; leave out --group-by or --sort".into()
            );
        }
        if !recording.capture.history.schedule.has_switch_records() {
            return Err("the recording has no context switches, so it shows no waits; \
                record again, and give perf --switch-events"
                .into());
        }
        with_progress("decoding", |progress| {
            let decoder = Decoder::new(recording, options, DEFAULT_CHUNK_SIZE, progress)?;
            let (waiting, by_thread) = (Waiting::find(&decoder)?, self.group_by.is_some());
            let summary = || waiting.summary(by_thread, self.sort);
            let bytes = match self.format {
                Format::Table => {
                    waits::render(&summary(), self.top(path), self.naming.style()).into_bytes()
                }
                Format::Json => waits::to_json(summary(), &waiting.stats, self.top(path))?,
                _ => {
                    let extras =
                        Extras { lines: None, requests: Vec::new(), names: &recording.names() };
                    self.render(&waiting.profile(by_thread), &waiting.stats, extras, path)?
                }
            };
            Ok((bytes, waiting.stats))
        })
    }

    fn list_requests(
        &self,
        recording: &Recording,
        options: &DecodeOptions,
        path: &Path,
    ) -> Result<(Vec<u8>, Stats), Box<dyn Error>> {
        if !matches!(self.format, Format::Table | Format::Json) {
            return Err(
                "--requests gives a table or JSON; choose one of those with --format".into()
            );
        }
        let (mut found, mut stats) = with_progress("decoding", |progress| {
            let decoder = Decoder::new(recording, options, DEFAULT_CHUNK_SIZE, progress)?;
            let (found, stats) = find_requests(&decoder)?;
            match decoder.selection.has_window() {
                true => AllRequests::default().selected_by(&decoder).map(|found| (found, stats)),
                false => Ok((found, stats)),
            }
        })?;
        stats.warnings.append(&mut found.warnings);
        if found.list.is_empty() {
            trust::print(&stats);
            return Err(
                "the selection has no tasks or marked requests; record a trace with --task \
                FUNCTION, or of a program with markers (stock perf needs the term ptw)"
                    .into(),
            );
        }
        if self.sort == SortKey::Max {
            found.list.sort_by_key(|request| Reverse(request.duration()));
        }
        let (names, top) = (recording.names(), self.top(path));
        let text = match self.format {
            Format::Json => requests::list_json(&found.list, &names, top, &stats),
            _ => requests::list_table(&found.list, &names, top, self.naming.style()),
        };
        Ok((text.into_bytes(), stats))
    }

    fn render(
        &self,
        profile: &Profile,
        stats: &Stats,
        Extras { lines, requests, names }: Extras,
        path: &Path,
    ) -> Result<Vec<u8>, Box<dyn Error>> {
        let weight = self.weight.unwrap_or(profile.main_metric());
        if !profile.measures(weight) {
            return Err("samples do not count calls or instructions; leave out --weight".into());
        }
        let (top, style) = (self.top(path), self.naming.style());
        let ranked = |mut sections: Vec<_>| {
            sections
                .iter_mut()
                .for_each(|section| Section::rank(section, self.sort, profile.main_metric(), top));
            sections
        };
        let whole = ranked(vec![profile.summary()]);
        let groups = self.group_by.map(|grouping| ranked(profile.sections(grouping)));
        Ok(match self.format {
            Format::Table => {
                let functions = table::render(profile, groups.as_ref().unwrap_or(&whole), style);
                (functions + &requests::summary_table(&requests, names, style)).into_bytes()
            }
            Format::Tree => {
                tree::render(profile, weight, self.callers, self.cutoff, style).into_bytes()
            }
            Format::Json => json::Report::new(profile, &whole[0], &groups.unwrap_or_default())
                .with_requests(
                    requests.iter().map(|it| requests::summary_json(it, names)).collect(),
                )
                .with_method(self.method(), self.input.reading.selects())
                .with_ledger(stats)
                .to_bytes(),
            Format::Folded => folded::render(profile, weight),
            Format::Html => {
                let title = self.input.path.display().to_string();
                html::render(profile, &whole[0], &title, (&trust::line(stats), stats), lines)
            }
            Format::Pprof => pprof::render(profile),
            Format::Lcov | Format::LlvmProfgen | Format::Bolt => {
                unreachable!("those need no profile")
            }
        })
    }
}

/// Says how each rule fared. True if all were kept.
fn check_rules(profile: &Profile, rules: &[Rule], images: &Images) -> Result<bool, String> {
    const MAX_SHOWN: usize = 5;
    let mut all_kept = true;
    for rule @ Rule { outer, inner } in rules {
        let violations = profile.violations(rule, images).ok_or_else(|| {
            let names = profile.functions.iter().map(|function| function.name.to_string());
            format!("--forbid checked nothing: {}", unknown_function(outer, names))
        })?;
        all_kept &= violations.is_empty();
        match (violations.is_empty(), profile.is_sampled) {
            (true, true) => say(format_args!(
                "--forbid: no sample has {inner} under {outer}, but samples miss most calls"
            )),
            (true, false) => say(format_args!("--forbid: {inner} never ran under {outer}")),
            (false, _) => say(format_args!("--forbid: {inner} ran under {outer}:")),
        }
        for violation in violations.iter().take(MAX_SHOWN) {
            let calls =
                (violation.calls > 0).then(|| format!(" (calls: {})", grouped(violation.calls)));
            say(format_args!("  {}{}", violation.chain.join(" > "), calls.unwrap_or_default()));
        }
        if violations.len() > MAX_SHOWN {
            say(format_args!("  and on {} more stacks", violations.len() - MAX_SHOWN));
        }
    }
    Ok(all_kept)
}
