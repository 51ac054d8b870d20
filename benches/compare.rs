//! Times ptrace-rs, libipt and perf on the same recordings, taking turns so that noise hits all alike.
//!
//! Each argument is a folder with a `perf.data`, and perhaps `symfs` and `buildid`. `ROUNDS` sets
//! the number of turns. Files are written to `TMPDIR`.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PTRACE_RS: &str = env!("CARGO_BIN_EXE_ptrace-rs");
const YARDSTICK: &str = "perf script --itrace=e";
const LIBIPT: &str = "libipt's block loop";
const STAGES: [&str; 5] = ["start_up", "walk", "stitch", "encode", "write"];

struct Contender {
    name: String,
    command: Vec<String>,
    seconds: Vec<f64>,
    peak_kib: u64,
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

fn contenders(folder: &Path, scratch: &Path) -> Vec<Contender> {
    let text = |path: PathBuf| path.display().to_string();
    let data = folder.join("perf.data");
    let beside =
        |name: &str| [folder.join(name), data.join(name)].into_iter().find(|path| path.is_dir());
    let flag = |flag: &str, name: &str| {
        Vec::from_iter(beside(name).map(|path| [flag.to_owned(), text(path)])).concat()
    };
    let (symfs, cache) = (flag("--symfs", "symfs"), flag("--buildid-dir", "buildid"));
    let words = |words: &str| Vec::from_iter(words.split(' ').map(String::from));
    let ours = |arguments: &str| {
        [
            vec![PTRACE_RS.into()],
            words(arguments),
            vec![text(data.clone())],
            symfs.clone(),
            cache.clone(),
        ]
        .concat()
    };
    let writing = |arguments: String| {
        [
            ours(&arguments),
            vec![
                "-o".into(),
                text(scratch.join("out")),
                "--stats".into(),
                text(scratch.join("stats")),
            ],
        ]
        .concat()
    };
    // perf takes a directory for a recording only if it has kcore.
    let file = if data.is_dir() && !data.join("kcore_dir").exists() {
        data.join("data")
    } else {
        data.clone()
    };
    let perf = |itrace: &str| {
        [
            words("perf"),
            cache.clone(),
            words(&format!("script -f --itrace={itrace} -i")),
            vec![text(file.clone())],
            symfs.clone(),
        ]
        .concat()
    };

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let counts = (0..).map(|power| 1 << power).take_while(|&count| count < cores).chain([cores]);
    let mut all: Vec<_> = counts
        .chain((cores < 16).then_some(16))
        .map(|count| {
            (
                format!("decode --threads {count}"),
                writing(format!("decode --max-slices 0 --threads {count}")),
            )
        })
        .collect();
    all.extend([1, cores].map(|count| {
        (format!("report --threads {count}"), writing(format!("report --threads {count}")))
    }));
    all.push((LIBIPT.into(), ours("internal time-libipt")));
    all.extend(["e", "cre"].map(|itrace| (format!("perf script --itrace={itrace}"), perf(itrace))));
    all.into_iter()
        .map(|(name, command)| Contender { name, command, seconds: Vec::new(), peak_kib: 0 })
        .collect()
}

/// From start to exit. Gives the seconds and the peak memory in KiB, or `None` if it failed.
fn time(command: &[String], output: Stdio) -> Option<(f64, u64)> {
    let started = Instant::now();
    let pid = Command::new(&command[0])
        .args(&command[1..])
        .stdout(output)
        .stderr(Stdio::null())
        .spawn()
        .ok()?
        .id();
    let mut status = 0;
    // SAFETY: `rusage` is made of integers, and `wait4` writes only through the two pointers.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(pid as libc::pid_t, &mut status, 0, &mut usage);
        usage
    };
    (status == 0).then(|| (started.elapsed().as_secs_f64(), usage.ru_maxrss as u64))
}

fn compare(folder: &Path, rounds: usize) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let (printed, mut contenders) =
        (scratch.path().join("printed"), contenders(folder, scratch.path()));
    let mut one_thread: Vec<serde_json::Value> = Vec::new();
    for round in 0..rounds {
        for (index, contender) in contenders.iter_mut().enumerate() {
            // It takes many times as long as all the others together.
            if round > 0 && contender.name.ends_with("=cre") {
                continue;
            }
            drop(fs::remove_file(scratch.path().join("out")));
            let output = if contender.name == LIBIPT {
                fs::File::create(&printed)?.into()
            } else {
                Stdio::null()
            };
            let Some((mut seconds, peak_kib)) = time(&contender.command, output) else {
                if contender.command[0] == PTRACE_RS {
                    return Err(format!("this failed: {}", contender.command.join(" ")).into());
                }
                continue;
            };
            if index == 0 {
                one_thread.push(serde_json::from_slice(&fs::read(scratch.path().join("stats"))?)?);
            } else if contender.name == LIBIPT {
                let figures: Vec<f64> =
                    fs::read_to_string(&printed)?.split_whitespace().flat_map(str::parse).collect();
                if figures[0] < 0.99 * one_thread[0]["instructions"].as_f64().unwrap_or(0.0) {
                    continue;
                }
                seconds = figures[1];
            }
            contender.seconds.push(seconds);
            contender.peak_kib = contender.peak_kib.max(peak_kib);
        }
    }
    Ok(table(folder, &contenders, &one_thread))
}

fn table(folder: &Path, contenders: &[Contender], one_thread: &[serde_json::Value]) -> String {
    let [megabytes, instructions, calls] = ["trace_bytes", "instructions", "calls"]
        .map(|field| one_thread[0][field].as_f64().unwrap_or(0.0) / 1e6);
    let yardstick = contenders
        .iter()
        .find(|contender| contender.name == YARDSTICK)
        .and_then(|perf| median(perf.seconds.clone()));
    let name = folder.file_name().unwrap_or_default().display();
    let mut table = format!(
        "\n{name}: {megabytes:.1} MB of trace, {instructions:.1} M instructions, {calls:.2} M calls\n\n"
    );
    table += "| Command | Seconds | MB/s | M instr/s | M calls/s | Peak MiB | Times perf |\n|---|--:|--:|--:|--:|--:|--:|\n";
    for Contender { name, seconds, peak_kib, .. } in contenders {
        table += &match median(seconds.clone()) {
            None => format!("| {name} | not installed, or cannot decode this |\n"),
            Some(seconds) => {
                let ratio = yardstick.map_or("-".into(), |perf| format!("{:.1}", perf / seconds));
                let peak = if name == LIBIPT { "-".into() } else { (peak_kib >> 10).to_string() };
                format!(
                    "| {name} | {seconds:.3} | {:.0} | {:.0} | {:.1} | {peak} | {ratio} |\n",
                    megabytes / seconds,
                    instructions / seconds,
                    calls / seconds
                )
            }
        };
    }
    let of_stage = |stage| {
        median(
            one_thread
                .iter()
                .filter_map(|stats| stats["unstable_stage_seconds"][stage].as_f64())
                .collect(),
        )
    };
    let stages = STAGES.map(|stage| of_stage(stage).unwrap_or(0.0));
    let listed: Vec<_> = STAGES
        .iter()
        .zip(stages)
        .map(|(stage, seconds)| format!("{stage} {:.1} ms", seconds * 1e3))
        .collect();
    let share =
        |seconds: f64| 100.0 * seconds / median(contenders[0].seconds.clone()).unwrap_or(f64::NAN);
    let [start_up, _, stitch, _, write] = stages;
    table
        + &format!(
            "\nOn one thread: {}. Serial: {:.1}%, or {:.1}% if the file system takes one writer at a time.\n",
            listed.join(", "),
            share(start_up + stitch),
            share(start_up + stitch + write)
        )
}

fn main() -> Result<()> {
    let rounds = std::env::var("ROUNDS").map_or(Ok(5), |rounds| rounds.parse::<usize>())?.max(1);
    for folder in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        print!("{}", compare(Path::new(&folder), rounds)?);
    }
    Ok(())
}
