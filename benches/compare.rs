//! Times ptrace-rs, libipt and perf on the same recordings, taking turns so that noise hits all alike.
//!
//! Our commands run as users type them: with default flags, and each time with an empty cache.
//! Each argument is a folder with a `perf.data`, and perhaps `symfs` and `buildid`. `ROUNDS` sets
//! the number of turns. Files are written to `TMPDIR`.

use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PTRACE_RS: &str = env!("CARGO_BIN_EXE_ptrace-rs");
const STAGES: [&str; 6] = ["start_up", "walk", "stitch", "map", "join", "write"];
const SERIAL_STAGES: [&str; 3] = ["start_up", "stitch", "join"];
/// What a run leaves in its own folder.
const STATS_FILE: &str = "stats.json";
const PRINTED_FILE: &str = "printed";
const ERRORS_FILE: &str = "errors";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Ours {
        threads: usize,
    },
    /// It times its own loop, and prints the instructions that it walked and the seconds.
    Libipt,
    /// perf walking the trace and writing nothing, which every ratio is against.
    Baseline,
    /// perf printing each call. It runs once, since it takes longer than all the others together.
    PerfWithCalls,
}

struct Contender {
    name: String,
    kind: Kind,
    command: Vec<String>,
    /// One for each run.
    seconds: Vec<f64>,
    stats: Vec<Value>,
    peak_kib: Option<u64>,
}

fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

/// The arguments that name a recording and its code.
struct Input {
    data: PathBuf,
    symfs: Vec<String>,
    build_ids: Vec<String>,
}

impl Input {
    fn new(folder: &Path) -> Result<Self> {
        let missing = |error| format!("cannot find {}/perf.data: {error}", folder.display());
        let data = folder.join("perf.data").canonicalize().map_err(missing)?;
        let flag = |flag: &str, folder: Option<PathBuf>| {
            folder.map_or_else(Vec::new, |folder| vec![flag.into(), folder.display().to_string()])
        };
        let find = |name| [folder, &data].iter().find_map(|at| at.join(name).canonicalize().ok());
        let (symfs, build_ids) =
            (flag("--symfs", find("symfs")), flag("--buildid-dir", find("buildid")));
        Ok(Self { data, symfs, build_ids })
    }

    fn for_ptrace_rs(&self) -> Vec<String> {
        [vec![self.data.display().to_string()], self.symfs.clone(), self.build_ids.clone()].concat()
    }

    fn perf_script(&self, itrace: &str) -> Vec<String> {
        // perf takes a directory for a recording only if it has kcore.
        let is_plain = self.data.is_dir() && !self.data.join("kcore_dir").exists();
        let file = if is_plain { self.data.join("data") } else { self.data.clone() };
        let script = words(&format!("script -f --itrace={itrace} -i"));
        [
            words("perf"),
            self.build_ids.clone(),
            script,
            vec![file.display().to_string()],
            self.symfs.clone(),
        ]
        .concat()
    }

    fn busiest_function(&self) -> Result<String> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/busiest-function");
        let output = Command::new(script).arg(PTRACE_RS).args(self.for_ptrace_rs()).output()?;
        if !output.status.success() {
            let reason = String::from_utf8_lossy(&output.stderr);
            return Err(format!(
                "found no function to explain in {}: {reason}",
                self.data.display()
            )
            .into());
        }
        Ok(String::from_utf8(output.stdout)?.trim_end().into())
    }
}

/// The first is `decode` on one thread.
fn contenders(input: &Input, function: &str) -> Vec<Contender> {
    let contender = |name: String, kind, command| Contender {
        name,
        kind,
        command,
        seconds: Vec::new(),
        stats: Vec::new(),
        peak_kib: None,
    };
    let ours = |command| [vec![PTRACE_RS.into()], words(command), input.for_ptrace_rs()].concat();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut all = Vec::new();
    for name in ["decode", "report", "explain", "annotate"] {
        for threads in [1, 2].into_iter().chain((cores > 2).then_some(cores)) {
            let mut command = ours(name);
            command.extend(matches!(name, "explain" | "annotate").then(|| function.into()));
            command.extend(words(&format!("--threads {threads} --stats {STATS_FILE}")));
            all.push(contender(
                format!("{name} --threads {threads}"),
                Kind::Ours { threads },
                command,
            ));
        }
    }
    all.push(contender("libipt's block loop".into(), Kind::Libipt, ours("internal time-libipt")));
    for (itrace, kind) in [("e", Kind::Baseline), ("cre", Kind::PerfWithCalls)] {
        all.push(contender(
            format!("perf script --itrace={itrace}"),
            kind,
            input.perf_script(itrace),
        ));
    }
    all
}

impl Contender {
    /// The command, set to work and keep its cache in the empty `folder`.
    fn prepare(&self, folder: &Path) -> Result<Command> {
        let printed = match self.kind {
            Kind::Libipt => File::create(folder.join(PRINTED_FILE))?.into(),
            _ => Stdio::null(),
        };
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).current_dir(folder);
        command.env("XDG_CACHE_HOME", folder.join("cache")).env_remove("DEBUGINFOD_URLS");
        command.stdout(printed).stderr(File::create(folder.join(ERRORS_FILE))?);
        Ok(command)
    }

    /// Times one run from start to exit. A rival that fails, or that walks fewer than the trace's
    /// `instructions`, gets no time.
    fn time(&mut self, instructions: f64) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let read = |name| fs::read_to_string(folder.path().join(name));
        let mut command = self.prepare(folder.path())?;
        let started = Instant::now();
        let has_succeeded = command.status().is_ok_and(|status| status.success());
        let seconds = started.elapsed().as_secs_f64();
        match self.kind {
            Kind::Ours { .. } | Kind::Libipt if !has_succeeded => {
                return Err(
                    format!("{} failed: {}", self.command.join(" "), read(ERRORS_FILE)?).into()
                );
            }
            Kind::Ours { .. } => {
                self.stats.push(serde_json::from_str(&read(STATS_FILE)?)?);
                self.seconds.push(seconds);
            }
            Kind::Libipt => {
                let figures: Vec<f64> =
                    read(PRINTED_FILE)?.split_whitespace().flat_map(str::parse).collect();
                if let [walked, seconds] = figures[..]
                    && walked >= 0.99 * instructions
                {
                    self.seconds.push(seconds);
                }
            }
            Kind::Baseline | Kind::PerfWithCalls => {
                self.seconds.extend(has_succeeded.then_some(seconds))
            }
        }
        Ok(())
    }

    /// The kernel's own peak counts the mapped recording, so anonymous memory has to be polled.
    /// That would disturb the timing, and gets a run of its own.
    fn measure_memory(&mut self) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let mut child = self.prepare(folder.path())?.spawn()?;
        while child.try_wait()?.is_none() {
            let status =
                fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
            let kib = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
            self.peak_kib = self.peak_kib.max(kib);
            std::thread::sleep(Duration::from_micros(500));
        }
        Ok(())
    }

    fn median_seconds(&self) -> Option<f64> {
        median(self.seconds.iter().copied())
    }

    /// A field of `--stats`.
    fn count(&self, field: &str) -> f64 {
        self.stats.first().and_then(|stats| stats[field].as_f64()).unwrap_or(0.0)
    }

    fn stage_seconds(&self, stage: &str) -> f64 {
        let runs =
            self.stats.iter().filter_map(|stats| stats["unstable_stage_seconds"][stage].as_f64());
        median(runs).unwrap_or(0.0)
    }
}

fn compare(folder: &Path, rounds: usize) -> Result<String> {
    let input = Input::new(folder)?;
    let function = input.busiest_function()?;
    let mut contenders = contenders(&input, &function);
    for round in 0..rounds {
        for index in 0..contenders.len() {
            let instructions = contenders[0].count("instructions");
            if round == 0 || contenders[index].kind != Kind::PerfWithCalls {
                contenders[index].time(instructions)?;
            }
        }
    }
    for contender in &mut contenders {
        if contender.kind != Kind::Libipt
            && contender.kind != Kind::PerfWithCalls
            && !contender.seconds.is_empty()
        {
            contender.measure_memory()?;
        }
    }
    let [megabytes, instructions, calls] = millions(&contenders);
    Ok(format!(
        "\n{}: {megabytes:.1} MB of trace, {instructions:.1} M instructions, {calls:.2} M calls; explaining and annotating `{function}`\n\n{}\n{}",
        folder.file_name().unwrap_or_default().display(),
        speed_table(&contenders),
        stage_table(&contenders)
    ))
}

/// The recording's bytes, instructions and calls.
fn millions(contenders: &[Contender]) -> [f64; 3] {
    ["trace_bytes", "instructions", "calls"].map(|field| contenders[0].count(field) / 1e6)
}

fn speed_table(contenders: &[Contender]) -> String {
    let baseline = contenders.iter().find(|contender| contender.kind == Kind::Baseline);
    let baseline = baseline.and_then(Contender::median_seconds);
    let row = |contender: &Contender| {
        let name = &contender.name;
        let Some(seconds) = contender.median_seconds() else {
            return format!("| {name} | not installed, or cannot decode this |\n");
        };
        let [megabytes, instructions, calls] = millions(contenders).map(|count| count / seconds);
        let peak = contender.peak_kib.map_or("-".into(), |kib| kib.div_ceil(1024).to_string());
        let ratio = baseline.map_or("-".into(), |perf| format!("{:.1}", perf / seconds));
        format!(
            "| {name} | {seconds:.3} | {megabytes:.0} | {instructions:.0} | {calls:.1} | {peak} | {ratio} |\n"
        )
    };
    let head = "| Command | Seconds | MB/s | M instr/s | M calls/s | Peak anonymous MiB | Times perf |\n|---|--:|--:|--:|--:|--:|--:|\n";
    head.to_owned() + &String::from_iter(contenders.iter().map(row))
}

/// Writes count as serial on a file system that takes one writer at a time.
fn stage_table(contenders: &[Contender]) -> String {
    let row = |contender: &Contender| {
        let milliseconds =
            STAGES.map(|stage| format!("{:.1}", contender.stage_seconds(stage) * 1e3));
        let serial: f64 = SERIAL_STAGES.iter().map(|stage| contender.stage_seconds(stage)).sum();
        let [serial, with_writes] = [serial, serial + contender.stage_seconds("write")]
            .map(|seconds| 100.0 * seconds / contender.median_seconds().unwrap_or(f64::NAN));
        format!(
            "| {} | {} | {serial:.1}% | {with_writes:.1}% |\n",
            contender.name,
            milliseconds.join(" | ")
        )
    };
    let on_one_thread =
        contenders.iter().filter(|contender| contender.kind == Kind::Ours { threads: 1 });
    format!(
        "| Milliseconds | {} | Serial | Counting writes |\n|---|{}\n{}",
        STAGES.join(" | "),
        "--:|".repeat(STAGES.len() + 2),
        String::from_iter(on_one_thread.map(row))
    )
}

fn main() -> Result<()> {
    let rounds = std::env::var("ROUNDS").map_or(Ok(5), |rounds| rounds.parse::<usize>())?.max(1);
    for folder in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        print!("{}", compare(Path::new(&folder), rounds)?);
    }
    Ok(())
}
