//! Records workloads whose calls are known, in each mode, and compares.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::return_probe;
use super::trial::{Checked, Trial};
use super::workload::{
    LAPS, LEAVES_PER_ROUND, MARKER_ARGUMENTS, ROUNDS_BY_THREAD, STEPS_PER_LAP, Workload,
};
use crate::record::{Abilities, ByteSize, Options, PrivilegeLevels, TargetChoice, TraceMode};
use crate::units::{duration, grouped};

pub struct SelfTest<'a> {
    /// Where the recordings go.
    pub folder: &'a Path,
    pub abilities: Abilities,
}

/// Says what was proved. `None` if this machine or user cannot do it.
type Check = fn(&SelfTest) -> Checked<Option<String>>;

pub const CHECKS: [(&str, Check); 8] = [
    ("snapshot", snapshot),
    ("wrapped", wrapped),
    ("full", full),
    ("filter", filter),
    ("trigger", trigger),
    ("kernel scope", kernel),
    ("overhead", overhead),
    ("returns", returns),
];

const MARKER: &str = "self_test_marker";
const SMALL_RING: ByteSize = ByteSize(64 << 10);

impl SelfTest<'_> {
    fn options(&self, name: &str, workload: Workload) -> Checked<Options> {
        Ok(Options {
            output: self.folder.join(format!("{name}.data")),
            subject: TargetChoice::Command(workload.command(None)?),
            keep_running: true,
            ..Options::default()
        })
    }
}

fn record_rounds(options: &Options) -> Checked<Option<String>> {
    let trial = Trial::record(options)?;
    trial.confirmed(&trial.expect_rounds()?).map(Some)
}

fn snapshot(test: &SelfTest) -> Checked<Option<String>> {
    record_rounds(&test.options("snapshot", Workload::Calls)?)
}

fn full(test: &SelfTest) -> Checked<Option<String>> {
    record_rounds(&Options { mode: TraceMode::Full, ..test.options("full", Workload::Calls)? })
}

fn wrapped(test: &SelfTest) -> Checked<Option<String>> {
    let options = test.options("wrapped", Workload::Laps)?;
    let trial = Trial::record(&Options { ring_size: Some(SMALL_RING), ..options })?;
    let steps = trial.calls_of("::self_test_step") as u64;
    if !(1..LAPS * STEPS_PER_LAP).contains(&steps) {
        return Err(format!(
            "a ring of {SMALL_RING} should hold a part of the calls, but shows {steps}"
        )
        .into());
    }
    if trial.calls_of(MARKER) != 1 && trial.stats.overflows == 0 {
        return Err("the ring lacks the workload's last call".into());
    }
    trial
        .confirmed(&format!("a ring of {SMALL_RING} held the last {} calls", grouped(steps)))
        .map(Some)
}

fn filter(test: &SelfTest) -> Checked<Option<String>> {
    if !test.abilities.filters {
        return Ok(None);
    }
    let filters = vec!["self_test_leaf".parse()?];
    let trial = Trial::record(&Options { filters, ..test.options("filter", Workload::Calls)? })?;
    if trial.calls_of("::self_test_round") > 0 {
        return Err("code outside the filter was traced".into());
    }
    let made = ROUNDS_BY_THREAD.iter().sum::<usize>() * LEAVES_PER_ROUND;
    trial.confirmed(&trial.expect_calls(trial.calls_of("::self_test_leaf"), made)?).map(Some)
}

fn trigger(test: &SelfTest) -> Checked<Option<String>> {
    if !test.abilities.triggers {
        return Ok(None);
    }
    let triggers = vec![MARKER.parse()?];
    let trial = Trial::record(&Options { triggers, ..test.options("trigger", Workload::Calls)? })?;
    if trial.hits != [MARKER_ARGUMENTS] {
        return Err(
            format!("the trigger reported {:x?}, not {MARKER_ARGUMENTS:x?}", trial.hits).into()
        );
    }
    trial
        .confirmed(&format!("it fired with its arguments, and {}", trial.expect_rounds()?))
        .map(Some)
}

fn kernel(test: &SelfTest) -> Checked<Option<String>> {
    if !test.abilities.kernel {
        return Ok(None);
    }
    let options = test.options("kernel", Workload::Calls)?;
    let trial = Trial::record(&Options { scope: PrivilegeLevels::Both, ..options })?;
    if trial.calls_of("do_syscall_64") == 0 {
        return Err("the trace shows no system call in the kernel".into());
    }
    trial.confirmed(&trial.expect_rounds()?).map(Some)
}

fn overhead(test: &SelfTest) -> Checked<Option<String>> {
    let file = tempfile::NamedTempFile::new()?;
    let command = Workload::Laps.command(Some(file.path()))?;
    let lap = || Checked::<u64>::Ok(fs::read_to_string(file.path())?.parse()?);
    if !Command::new(&command[0]).args(&command[1..]).status()?.success() {
        return Err("the workload failed".into());
    }
    let plain = lap()?;
    let options = test.options("overhead", Workload::Laps)?;
    let subject = TargetChoice::Command(command);
    let trial =
        Trial::record(&Options { subject, ring_size: Some(ByteSize(256 << 10)), ..options })?;
    let (traced, steps) = (lap()?, trial.calls_of("::self_test_step").max(1));
    let bytes_per_lap = trial.stats.decoded_bytes as f64 / steps as f64 * STEPS_PER_LAP as f64;
    Ok(Some(format!(
        "a loop of short calls took {} traced and {} not, {:+.1}%; it made {:.0} MB of trace a second",
        duration(traced),
        duration(plain),
        (traced as f64 / plain as f64 - 1.0) * 100.0,
        bytes_per_lap / traced as f64 * 1e3,
    )))
}

fn returns(test: &SelfTest) -> Checked<Option<String>> {
    let trial = Trial::record(&test.options("returns", Workload::Returns)?)?;
    trial.expect_calls(trial.calls_of("self_test_returns"), return_probe::ROUNDS)?;
    let (seen, compressed) = return_probe::count(&trial.recording.capture);
    // A PSB or an interrupt empties the stack, so a few may differ from the rest.
    let verdict = match compressed * 10 / seen.max(1) {
        _ if seen < return_probe::ROUNDS / 10 => {
            return Err(format!("only {seen} probes are in the trace").into());
        }
        9.. => "pops the compression stack, as ptrace-rs assumes",
        0 => {
            "does not pop the compression stack, or empties it; that decodes, but please report it"
        }
        _ => {
            return Err(format!(
                "{compressed} of {seen} returns were compressed, which fits neither kind of CPU"
            )
            .into());
        }
    };
    Ok(Some(format!("an uncompressed return {verdict} ({compressed} of {seen})")))
}
