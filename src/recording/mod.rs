//! perf.data in and out: trace streams, and the sideband that says whose they are.

mod attr;
mod cursor;
mod features;
pub mod format;
mod header;
mod history;
mod mapped;
mod open;
mod parameters;
mod records;
mod schedule;
mod sideband;
mod spaces;
mod span;
mod streams;
mod tasks;
#[cfg(recorder)]
pub mod write;

use std::path::PathBuf;

pub use history::{History, KernelHistory, KernelSymbol, Patch, Trigger};
pub use mapped::map_file;
pub use open::RawMapping;
pub use parameters::{ClockRatios, CpuModel, Parameters, TimeScale};
pub use schedule::{Schedule, Switch};
pub use spaces::{FileId, MappedFile, SpaceId};
pub use span::{Ending, Span};
pub use streams::{PSB, Source, Stream};
pub use tasks::{Fork, Tasks, ThreadId};

/// All that a recording holds, except for the code that ran.
pub struct Capture {
    pub file: memmap2::Mmap,
    pub path: PathBuf,
    /// Set for the directory form, which may also hold the code.
    pub directory: Option<PathBuf>,
    /// Bare packets: the code is wherever the user says, and nothing is known about threads.
    pub is_raw: bool,
    pub parameters: Parameters,
    pub streams: Vec<Stream>,
    pub history: History,
    pub warnings: Vec<String>,
}
