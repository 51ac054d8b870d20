//! The arguments that every reading command takes.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::outcome::say;
use crate::engine::RawImage;
use crate::output::Destination;
use crate::recording::file_kind::FileKind;
use crate::recording::{Capture, ClockRatios, CpuModel, InputFile};
use crate::text::NameStyle;
use crate::units::{IdList, parse_ids, parse_size, parse_time_range};
use crate::{DecodeOptions, OpenOptions, Recording, Result};

pub const DEFAULT_INPUT: &str = "perf.data";
/// Where a command's output goes when only its [`Stats`](crate::Stats) are still wanted.
pub const NOWHERE: &str = "/dev/null";

const CODE: &str = "Finding the code";
const SELECTION: &str = "Selection";
const RAW: &str = "Bare packets";

#[derive(clap::Args)]
pub struct Input {
    /// A perf.data file or directory, or - for standard input
    #[arg(value_name = "INPUT", default_value = DEFAULT_INPUT)]
    pub path: PathBuf,
    /// Write the counts and the gaps as JSON
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
}

/// How to read any recording.
#[derive(clap::Args)]
pub struct Reading {
    /// Use at most this many worker threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Trace per piece of work, rounded up to a PSB; it does not change the result
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    chunk_size: Option<u64>,
    /// Exit with status 3 if the trace has any gap or warning
    #[arg(long)]
    pub strict: bool,

    #[command(flatten)]
    code: CodeSearch,

    /// Only these processes
    #[arg(long, value_name = "PIDS", value_parser = parse_ids, help_heading = SELECTION)]
    pid: Vec<IdList>,
    /// Only these threads
    #[arg(long, value_name = "TIDS", value_parser = parse_ids, help_heading = SELECTION)]
    tid: Vec<IdList>,
    /// Only these CPUs, such as 8,9-11
    #[arg(long, value_name = "CPUS", value_parser = parse_ids, help_heading = SELECTION)]
    cpu: Vec<IdList>,
    /// Only this time, on perf's clock, in seconds or with a unit; either end may be left out
    #[arg(long, value_name = "FROM,TO", value_parser = parse_time_range, help_heading = SELECTION)]
    time: Option<RangeInclusive<u64>>,

    /// INPUT holds nothing but Intel PT packets
    #[arg(long, help_heading = RAW)]
    pub raw: bool,
    /// Code: an ELF file with its load bias, or plain bytes with their address, in hexadecimal
    #[arg(long, value_name = "FILE@ADDRESS", value_parser = parse_image, requires = "raw", help_heading = RAW)]
    image: Vec<RawImage>,
    /// The CPU's family, model and stepping, for its errata
    #[arg(long, value_name = "F/M/S", requires = "raw", help_heading = RAW)]
    cpu_model: Option<CpuModel>,
    /// The trace's mtc_period
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..16), requires = "raw", help_heading = RAW)]
    mtc_period: Option<u8>,
    /// The PMU's tsc_art_ratio, without which MTC packets are ignored
    #[arg(long, value_name = "N:D", value_parser = parse_ratio, requires = "raw", help_heading = RAW)]
    tsc_art_ratio: Option<(u32, u32)>,
    /// The PMU's max_nonturbo_ratio, which gives CYC packets their length
    #[arg(long, value_name = "N", requires = "raw", help_heading = RAW)]
    max_nonturbo_ratio: Option<u8>,
}

#[derive(clap::Args)]
pub struct CodeSearch {
    /// A directory that stands for the recording machine's /
    #[arg(long, value_name = "DIR", help_heading = CODE)]
    symfs: Vec<PathBuf>,
    /// A build-id cache, such as a copy of the recording machine's ~/.debug
    #[arg(long, value_name = "DIR", help_heading = CODE)]
    buildid_dir: Vec<PathBuf>,
    /// A directory with kcore and kallsyms
    #[arg(long, value_name = "DIR", help_heading = CODE)]
    kcore_dir: Option<PathBuf>,
    /// The kernel's ELF file, for want of a kcore; expect decode errors
    #[arg(long, value_name = "FILE", help_heading = CODE, conflicts_with = "kcore_dir")]
    vmlinux: Option<PathBuf>,
}

impl CodeSearch {
    pub fn options(&self) -> OpenOptions {
        OpenOptions {
            symfs: self.symfs.clone(),
            build_id_dirs: self.buildid_dir.clone(),
            kcore_dir: self.kcore_dir.clone(),
            vmlinux: self.vmlinux.clone(),
        }
    }
}

#[derive(clap::Args)]
pub struct Naming {
    /// Do not shorten long C++ and Rust names; JSON never does
    #[arg(long)]
    full_names: bool,
}

impl Naming {
    pub fn style(&self) -> NameStyle {
        if self.full_names { NameStyle::Full } else { NameStyle::Short }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Frames {
    All,
    /// Only functions that a JIT has named, as JavaScript's and Python's
    Managed,
}

#[derive(clap::Args)]
pub struct FrameChoice {
    /// Which functions get frames
    #[arg(long, value_enum, default_value = "all", value_name = "WHICH")]
    frames: Frames,
}

impl FrameChoice {
    /// Managed code has no debug information, and so no inlined functions to show.
    pub fn apply(&self, options: DecodeOptions) -> DecodeOptions {
        let only_managed = self.frames == Frames::Managed;
        DecodeOptions { only_managed, inlines: options.inlines && !only_managed, ..options }
    }
}

#[derive(clap::Args)]
pub struct SourceSearch {
    /// A directory with source files, which are found by the ends of their paths
    #[arg(long, value_name = "DIR", help_heading = CODE)]
    source_dir: Vec<PathBuf>,
}

impl SourceSearch {
    /// Fails if one cannot be read.
    pub fn folders(&self) -> Result<&[PathBuf]> {
        for folder in &self.source_dir {
            folder.read_dir().map_err(crate::Error::reading(folder))?;
        }
        Ok(&self.source_dir)
    }
}

/// For the `-o` of a command that writes a recording.
pub fn recording_directory() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match Destination::of(&path) {
        Destination::Descriptor(_) => {
            Err("a recording is a directory, and cannot be written to a stream; \
             name one, and send that on with `tar cf - DIR`")
        }
        _ => Ok(path),
    })
}

fn parse_image(text: &str) -> std::result::Result<RawImage, String> {
    let (path, address) = text.rsplit_once('@').unwrap_or((text, "0"));
    let address =
        u64::from_str_radix(address.trim_start_matches("0x").trim_start_matches("0X"), 16);
    address
        .map(|address| RawImage { path: path.into(), address })
        .or(Err("expected FILE@ADDRESS, such as code.bin@0x400000".into()))
}

fn parse_ratio(text: &str) -> std::result::Result<(u32, u32), String> {
    let ratio = text
        .split_once([':', '/'])
        .and_then(|(above, below)| Some((above.parse().ok()?, below.parse().ok()?)));
    ratio.ok_or_else(|| "expected N:D, such as 250:2".into())
}

pub enum Opened {
    Recording(Box<Recording>),
    Json(InputFile),
}

impl Input {
    pub fn open(&self) -> Result<Recording> {
        self.reading.open(&self.path)
    }

    pub fn options(&self) -> DecodeOptions {
        self.reading.options()
    }

    /// For a command that takes `[INPUT] FUNCTION`: a lone word is the function. clap can skip
    /// INPUT itself, but then takes no flag between the two.
    pub fn or_lone_word(&mut self, function: Option<String>) -> String {
        let lone_word = || std::mem::replace(&mut self.path, DEFAULT_INPUT.into());
        function.map(PathBuf::from).unwrap_or_else(lone_word).to_string_lossy().into_owned()
    }

    /// Whether the whole trace must be decoded, even if nobody reads the output to its end.
    pub fn needs_stats(&self) -> bool {
        self.reading.strict || self.stats.is_some()
    }

    /// Refuses a `--stats` file that would replace the command's output.
    pub fn check_apart_from(&self, output: &Path) -> Result<(), String> {
        let destination = Destination::of(output);
        if destination.is_file() && self.stats.as_deref().map(Destination::of) == Some(destination)
        {
            return Err(format!("--stats would replace {}; choose another name", output.display()));
        }
        Ok(())
    }
}

impl Reading {
    pub fn selects(&self) -> bool {
        self.time.is_some() || [&self.pid, &self.tid, &self.cpu].iter().any(|ids| !ids.is_empty())
    }

    pub fn open(&self, path: &Path) -> Result<Recording> {
        if self.raw {
            let ratios = ClockRatios {
                mtc_period: self.mtc_period.unwrap_or(0),
                tsc_per_crystal: self.tsc_art_ratio.unwrap_or_default(),
                nominal_ratio: self.max_nonturbo_ratio.unwrap_or(0),
            };
            let recording = Recording::open_raw(path, &self.image, self.cpu_model, ratios)?;
            let unit = recording.capture.parameters.time_scale.map_or("byte", |_| "TSC tick");
            say(format_args!(
                "note: bare packets have no clock rate, so each {unit} counts as 1 ns"
            ));
            return Ok(recording);
        }
        Recording::open(path, &self.code.options())
    }

    /// As [`Self::open`], for a command that takes JSON too. A stream is read only once.
    pub fn open_or_json(&self, path: &Path) -> Result<Opened> {
        let started = Instant::now();
        if self.raw && !path.is_file() {
            return Ok(Opened::Recording(self.open(path)?.into()));
        }
        let input = InputFile::open(path)?;
        let recording = match FileKind::inside(&input.bytes) {
            FileKind::Json => return Ok(Opened::Json(input)),
            _ if self.raw => self.open(path)?,
            _ => Recording::with_code(Capture::open_perf(input)?, &self.code.options(), started)?,
        };
        Ok(Opened::Recording(recording.into()))
    }

    pub fn options(&self) -> DecodeOptions {
        let joined = |lists: &[IdList]| lists.iter().flat_map(|list| list.0.clone()).collect();
        DecodeOptions {
            threads: self.threads.map(NonZeroUsize::get),
            chunk_size: self.chunk_size.map(|size| size as usize),
            pids: joined(&self.pid),
            tids: joined(&self.tid),
            cpus: joined(&self.cpu),
            times: self.time.clone(),
            ..DecodeOptions::default()
        }
    }
}
