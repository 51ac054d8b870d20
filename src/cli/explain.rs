//! `ptrace-rs explain`.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::input::{DEFAULT_INPUT, FrameChoice, Input, Naming};
use super::outcome::{Outcome, deliver, unless_reader_left};
use super::progress::with_progress;
use super::serving::{Gaps, Serving};
use super::timeline::{announce, check_output, default_shape};
use super::trust;
use crate::engine::{DEFAULT_CHUNK_SIZE, DecodeOptions, Decoder, Recording};
use crate::error::Result;
use crate::explain::{
    Fired, Request, Subject, explain, explanation_json, explanation_text, refuse_samples,
    standouts, standouts_json, standouts_text, write_excerpts,
};
use crate::output::Destination;
use crate::recording::file_kind::{FileKind, TELLING_BYTES};
use crate::units::parse_nanoseconds;
use crate::view::{Address, Exploring};

const DEFAULT_CALLS: usize = 3;
const DEFAULT_FUNCTIONS: usize = 15;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs explain
  ptrace-rs explain handle_order --open
  ptrace-rs explain read_order,send_reply --slower-than 50us --json
  ptrace-rs explain their.data Cart::add --top 10 -o slow.fxt")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The function, whose namespaces and parameters may be left out, a marked request's name, or a
    /// span START,STOP [default: the spans that fired the trigger, or else a list of functions that stand out]
    function: Option<String>,
    /// How many of the slowest calls to explain one by one [default: 3, or 15 functions]
    #[arg(short = 'n', long, value_name = "N")]
    top: Option<NonZeroU16>,
    /// The slow calls are those that took longer than this [default: twice the median]
    #[arg(long, value_name = "TIME", value_parser = parse_nanoseconds)]
    slower_than: Option<u64>,
    /// Count inlined functions apart, from debug information
    #[arg(long)]
    inlines: bool,
    #[command(flatten)]
    frames: FrameChoice,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write a timeline of just those calls, and of the threads that they waited for
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Then show the slowest call in the browser, as `view` does
    #[arg(long)]
    open: bool,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    naming: Naming,
}

pub fn run(mut arguments: Arguments) -> Outcome {
    arguments.serving.check(arguments.open)?;
    let Arguments { input, function, output, .. } = &mut arguments;
    // clap could skip INPUT itself, but would then take no flag between the two.
    if function.is_none() && !names_a_recording(&input.path, input.reading.raw) {
        let word = std::mem::replace(&mut input.path, DEFAULT_INPUT.into());
        *function = Some(word.to_string_lossy().into_owned());
    }
    if let Some(timeline) = output {
        if Destination::of(timeline) == Destination::STANDARD_OUTPUT {
            return Err("the explanation goes to standard output; give -o a file".into());
        }
        check_output(timeline, false)?;
        input.check_apart_from(timeline)?;
    }
    let subject = function.as_deref().map(Subject::parse).transpose()?;
    let recording = input.open()?;
    refuse_samples(&recording)?;
    let (top, slower_than) = (arguments.top_or(DEFAULT_CALLS), arguments.slower_than);
    let request = match subject {
        Some(subject) => Some(Request { subject, top, slower_than, fired: None }),
        None => Fired::in_selection(&recording, &arguments.options())?
            .map(|fired| Request::of_fired(fired, top, slower_than)),
    };
    let (status, opening) = match request {
        Some(request) => explain_calls(&recording, &request, &arguments)?,
        None => (list_functions(&recording, &arguments)?, None),
    };
    if !arguments.open || status != ExitCode::SUCCESS {
        return Ok(status);
    }
    let exploring = Exploring { options: arguments.options(), shape: default_shape(), opening };
    arguments.serving.is_stdout_taken = arguments.json;
    arguments.serving.explore(recording, exploring, Gaps::AlreadyTold)
}

/// Whether a lone word is INPUT, and not the function. A program often has its function's name.
fn names_a_recording(word: &Path, is_raw: bool) -> bool {
    let text = word.to_string_lossy();
    let is_plain = !text.contains(['.', '/']);
    if text == "-" || (is_plain && Path::new(DEFAULT_INPUT).exists()) {
        return text == "-";
    }
    let mut start = Vec::new();
    match word.metadata() {
        // A mistyped path should be reported as one. Go's names have dots and slashes within.
        Err(_) => text.ends_with(".data") || text.starts_with(['/', '.']),
        Ok(file) if !file.is_file() || is_raw => true,
        Ok(_) => {
            drop(
                File::open(word).and_then(|file| file.take(TELLING_BYTES).read_to_end(&mut start)),
            );
            !is_plain || FileKind::of(&start) != FileKind::Elf
        }
    }
}

impl Arguments {
    fn options(&self) -> DecodeOptions {
        self.frames.apply(DecodeOptions { inlines: self.inlines, ..self.input.options() })
    }

    fn top_or(&self, default: usize) -> usize {
        self.top.map_or(default, |top| top.get().into())
    }
}

fn print(recording: &Recording, words: &str) -> Result<()> {
    deliver(recording.create_output(Path::new("-"))?, words.as_bytes())
}

/// Also gives the page's address for the slowest call.
fn explain_calls(
    recording: &Recording,
    request: &Request,
    arguments: &Arguments,
) -> Result<(ExitCode, Option<Address>), Box<dyn Error>> {
    let (words, stats, written, opening) = with_progress("decoding", |progress| -> Result<_> {
        let decoder = Decoder::new(recording, &arguments.options(), DEFAULT_CHUNK_SIZE, progress)?;
        let explanation = explain(&decoder, request)?;
        let write = |path| (write_excerpts(&decoder, &explanation, default_shape(), path), path);
        let written = arguments.output.as_deref().map(write);
        let words = match arguments.json {
            true => format!("{:#}\n", explanation_json(&explanation)),
            false => explanation_text(&explanation, arguments.naming.style()),
        };
        let address = |call| Address::of_call(recording, arguments.function.clone(), call);
        let opening = explanation.slowest.first().map(|slow| address(&slow.call));
        Ok((words, explanation.stats, written, opening))
    })?;
    print(recording, &words)?;
    if let Some((written, path)) = written
        && let Some(stats) = unless_reader_left(written)?
    {
        announce(&stats, path);
    }
    Ok((trust::conclude(recording, &stats, &arguments.input)?, opening))
}

fn list_functions(recording: &Recording, arguments: &Arguments) -> Outcome {
    if arguments.output.is_some() {
        return Err("-o needs calls to draw, and no span fired a trigger; name a function".into());
    }
    let limits = (arguments.top_or(DEFAULT_FUNCTIONS), arguments.slower_than);
    let found = with_progress("decoding", |progress| {
        standouts(recording, &arguments.options(), limits, progress)
    })?;
    let words = match arguments.json {
        true => format!("{:#}\n", standouts_json(&found)),
        false => standouts_text(&found, arguments.naming.style()),
    };
    print(recording, &words)?;
    trust::conclude(recording, &found.stats, &arguments.input)
}
