//! `ptrace-rs pack`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use nix::sys::signal::{SigSet, Signal};

use super::input::{CodeSearch, DEFAULT_INPUT, recording_directory};
use super::outcome::{NOT_MET, Outcome, say};
use crate::recording::directory::RecordingDirectory;
use crate::{Error, Recording};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs pack -o stall.data                   on the machine that recorded perf.data
  ptrace-rs pack their.data --symfs their-root -o stall.data")]
pub struct Arguments {
    /// A perf.data file or directory
    #[arg(value_name = "INPUT", default_value = DEFAULT_INPUT)]
    input: PathBuf,
    /// The self-contained recording, a directory. An earlier one is kept as DIR.old
    #[arg(short, long, value_name = "DIR", value_parser = recording_directory())]
    output: PathBuf,
    /// Exit with status 3 if any mapped file was not found
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    code: CodeSearch,
}

/// Holds back the signals that end a process, so that a half-made directory can be removed first.
fn watch_for_interrupt() -> io::Result<Arc<OnceLock<Signal>>> {
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    signals.thread_block()?;
    let received = Arc::new(OnceLock::new());
    let slot = received.clone();
    std::thread::Builder::new().spawn(move || signals.wait().map(|signal| slot.set(signal)))?;
    Ok(received)
}

pub fn run(arguments: Arguments) -> Outcome {
    const MAX_LISTED: usize = 10;
    let Arguments { input, output, strict, code } = arguments;
    if input.as_os_str() == "-"
        || input.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
    {
        return Err("pack cannot read a stream twice; save it to a file first".into());
    }
    let recording = Recording::open(&input, &code.options())?;
    let source = input.canonicalize()?;
    // The recording that is there moves to DIR.old, and what had that name is deleted.
    let replaced = [output.clone(), output.with_added_extension("old")];
    if replaced.iter().any(|path| path.canonicalize().is_ok_and(|path| source.starts_with(path))) {
        return Err(format!(
            "writing {} would replace the recording itself; choose another name",
            output.display()
        )
        .into());
    }
    let interrupt = watch_for_interrupt()?;
    let mut directory = RecordingDirectory::stage(&output)?;
    let packed = recording.pack(&directory, || {
        interrupt.get().map_or(Ok(()), |_| Err(io::ErrorKind::Interrupted.into()))
    });
    if let Some(&signal) = interrupt.get() {
        return Ok((128 + signal as u8).into());
    }
    let missing = packed.map_err(Error::writing(&output))?;
    directory.publish()?;
    directory.images().remove_discarded();
    for path in missing.iter().take(MAX_LISTED) {
        say(format_args!(
            "warning: {} was not found, is cut short, or is not the file that ran; pass --symfs DIR or --buildid-dir DIR",
            path.display()
        ));
    }
    if missing.len() > MAX_LISTED {
        say(format_args!("warning: nor were {} more", missing.len() - MAX_LISTED));
    }
    if recording.capture.is_unfinished() {
        say("warning: the recording was not finished, so the copy lacks its end too");
    }
    say(format_args!("wrote {}", output.display()));
    Ok(if strict && !missing.is_empty() { NOT_MET.into() } else { ExitCode::SUCCESS })
}
