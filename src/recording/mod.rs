//! perf.data in and out: trace streams, and the sideband that says whose they are.

mod attr;
mod clocks;
mod cursor;
pub mod directory;
pub mod event_names;
mod features;
pub mod file_kind;
mod fired_span;
pub mod format;
mod framing;
mod gather;
mod header;
mod history;
mod input;
mod intervals;
mod limits;
mod mapped;
pub mod memory;
mod open;
mod parameters;
mod pauses;
mod poll_hit;
mod records;
mod ring_extents;
mod ring_joiner;
#[cfg(recorder)]
mod ring_records;
mod sample;
mod schedule;
pub mod scheduling;
mod settings;
mod sideband;
pub mod snapshots;
mod spaces;
mod span;
mod stream;
mod streams;
mod symfs;
mod tasks;
mod time_scale;
mod tracing_data;
mod wakeups;
#[cfg(recorder)]
pub mod write;

use std::path::PathBuf;

pub use attr::Attr;
pub use clocks::Clocks;
pub use cursor::Cursor;
pub use fired_span::{FiredSpan, SpanKind};
pub use history::{History, KernelHistory, KernelSymbol, Patch, Resident, Trigger};
pub use input::InputFile;
pub use intervals::Intervals;
pub use limits::{GUESSED_CODE, GUESSED_THREAD};
pub use mapped::{FileVersion, map_file, map_open_file, map_with_version, stable_hash};
pub use open::RawMapping;
pub use parameters::{ClockRatios, CpuModel, Parameters};
pub use poll_hit::PollHit;
#[cfg(recorder)]
pub use ring_records::{RingParser, RingRecord};
pub use sample::{Fields, Sample};
pub use schedule::{Schedule, Stay, Switch};
pub use settings::Branches;
#[cfg(recorder)]
pub use sideband::Sideband;
pub use spaces::{FileId, MappedFile, Mapping, SpaceId, Spaces};
pub use span::{Span, SpanEnd, SpanStart};
pub use stream::{Copies, PSB, Source, Stream};
pub use symfs::under;
pub use tasks::{Tasks, ThreadId};
pub use time_scale::TimeScale;
#[cfg(any(recorder, test))]
pub use time_scale::TscConversion;
pub use wakeups::{Occupant, Origin};

const UNFINISHED: &str = "unfinished";

/// All that a recording holds, except for the code that ran.
pub struct Capture {
    pub file: memmap2::Mmap,
    pub path: PathBuf,
    /// Set for the directory form, which may also hold the code.
    pub directory: Option<PathBuf>,
    /// Bare packets: the code is wherever the user says, and nothing is known about threads.
    pub is_raw: bool,
    pub parameters: Parameters,
    /// Empty if there are only samples.
    pub streams: Vec<Stream>,
    pub copies: Copies,
    pub history: History,
    pub events: Vec<Attr>,
    pub clocks: Option<Clocks>,
    /// What is missing from the recording as a whole, and so from no one place on a track: each
    /// cause, as the ledger names it, with how often it occurred.
    pub losses: Vec<(&'static str, u64)>,
    pub warnings: Vec<String>,
    /// Covers the versions of the files that were read, and a bare trace's mappings.
    source_hash: Option<u64>,
}

impl Capture {
    /// Changes with any file that the capture was read from, and with how it was interpreted.
    /// `None` for standard input or a pipe, which cannot be recognised again.
    pub fn fingerprint(&self) -> Option<u64> {
        Some(stable_hash((self.source_hash?, self.is_raw, &self.parameters, self.clocks)))
    }

    /// Its recorder was stopped before it closed the file, or the file was cut short since.
    pub fn is_unfinished(&self) -> bool {
        self.losses.contains(&(UNFINISHED, 1))
    }

    /// Each ring has its whole trace in one piece, and no thread ran on a CPU that has no ring.
    pub fn is_continuous(&self) -> bool {
        let is_whole = |stream: &Stream| matches!(&stream.spans[..], [only] if only.start == SpanStart::FirstByte);
        let has_ring = |cpu| self.streams.iter().any(|stream| stream.cpu() == Some(cpu));
        self.history.pauses.breaks() == 0
            && self.streams.iter().all(is_whole)
            && self.history.schedule.cpus().all(has_ring)
    }

    /// It has samples, and no trace.
    pub fn is_sampled(&self) -> bool {
        self.streams.is_empty()
    }

    /// In a sampled recording, the event whose samples stand in for the trace.
    pub fn main_event(&self) -> Option<&str> {
        let mut names = self
            .history
            .samples
            .iter()
            .filter(|_| self.is_sampled())
            .map(|sample| self.event_name(sample));
        names.clone().find(|name| event_names::measures_time(name)).or_else(|| names.next())
    }

    /// It has its own copies of the code.
    pub fn is_self_contained(&self) -> bool {
        self.directory
            .as_ref()
            .is_some_and(|directory| directory.join(format::entry::SYMFS).is_dir())
    }

    pub fn fields(&self, sample: &Sample) -> Fields<'_> {
        Fields::parse(&self.events[sample.event], &self.file[sample.body.clone()])
            .unwrap_or_default()
    }

    pub fn event_name(&self, sample: &Sample) -> &str {
        &self.events[sample.event].name
    }
}
