//! `ptrace-rs record`.

mod arguments;
mod hook_command;
mod messages;
mod picker;
mod trigger_messages;

use std::process::ExitCode;

use super::decode;
use super::outcome::{Outcome, say};
use super::timeline::check_output;
use crate::record::{
    self, CodeQuery, Options, RecordError, Sampling, TargetChoice, adopt_descriptor,
};
pub use arguments::Arguments;
use messages::Reporter;

const USAGE_ERROR: u8 = 2;
/// A shell's statuses for a command that it cannot run, and for one that it cannot find.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(arguments: Arguments) -> Outcome {
    let adopt = |fd| {
        adopt_descriptor(fd).map_err(|error| {
            format!(
                "cannot use --ready-fd {fd}: {error}\nOpen it for writing, as in `{fd}>ready.fifo`."
            )
        })
    };
    let ready = arguments.ready_fd.map(adopt).transpose()?;
    let mut options = arguments.to_options();
    if !options.tasks.is_empty() && matches!(options.scope, record::PrivilegeLevels::Kernel) {
        return refuse("--task needs the program's own trace\nUse --scope both.", USAGE_ERROR);
    }
    arguments.serving.check(arguments.open)?;
    let timeline = arguments.timeline();
    timeline.iter().try_for_each(|path| check_output(path, arguments.open))?;
    if let (None, Err(reason)) = (options.sampling, record::require_intel_pt()) {
        if arguments.needs_intel_pt() {
            return Err(reason.into());
        }
        say(format!(
            "note: sampling instead of tracing, because {}\n\
             Times will be estimates, and short calls will be missed. --pt refuses this, and `ptrace-rs doctor` says more.",
            reason.to_string().lines().next().unwrap_or_default()
        ));
        options.sampling = Some(Sampling::default());
    }
    let has_target = options.cpus.is_some() || !matches!(options.subject, TargetChoice::None);
    if !picker::is_available() {
        if !has_target {
            return refuse(
                "nothing to trace\nGive `-- COMMAND`, -p PID, -t TID, --cgroup PATH, -C CPUS or -a.",
                USAGE_ERROR,
            );
        }
        if asks_for_a_function(&options) {
            return refuse("`?` needs a terminal\nName the function instead.", USAGE_ERROR);
        }
    } else if !has_target {
        options.subject = TargetChoice::Processes(vec![picker::pick_process()?]);
    }

    let mut recorded = match record::record(&options, &mut Reporter { options: &options, ready }) {
        Ok(recorded) => recorded,
        Err(error) => {
            return match &error {
                RecordError::Exec { error: cause, .. } => {
                    let is_missing = cause.kind() == std::io::ErrorKind::NotFound;
                    refuse(&error.to_string(), if is_missing { NOT_FOUND } else { NOT_EXECUTABLE })
                }
                _ => Err(error.into()),
            };
        }
    };
    messages::summarise(&recorded, &options);
    let mut outcome = match (recorded.error.take(), &timeline) {
        (Some(error), _) => refuse(&error.to_string(), 1),
        (None, Some(timeline)) => decode::decode_recording(&recorded.path, timeline),
        (None, None) => Ok(ExitCode::SUCCESS),
    };
    let has_timeline = outcome.as_ref().is_ok_and(|&code| code == ExitCode::SUCCESS);
    if let Some(mut command) = recorded.command {
        if command.is_running() {
            say(format!("Waiting for the command (pid {}) to exit.", command.pid()));
        }
        let status = command.wait()?;
        if status != 0 && outcome.as_ref().is_ok_and(|&code| code == ExitCode::SUCCESS) {
            outcome = Ok(status.into());
        }
    }
    timeline
        .iter()
        .filter(|_| arguments.open && has_timeline)
        .try_for_each(|path| arguments.serving.show(path).map(drop))?;
    outcome
}

fn asks_for_a_function(options: &Options) -> bool {
    let spans = options.span.iter().map(|(span, _)| span).chain(&options.only_between);
    let span_ends = spans.flat_map(|span| [&span.start, &span.stop]);
    options.triggers.iter().chain(span_ends).any(CodeQuery::asks_the_user)
}

/// Reports an error now, and with a status of our choice.
fn refuse(message: &str, status: u8) -> Outcome {
    say(format!("error: {message}"));
    Ok(status.into())
}
