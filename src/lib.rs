//! Intel Processor Trace to a timeline of every call.
//!
//! Open a [`Recording`], and then write its timeline to a file that opens in Perfetto, or take its
//! [`Slice`]s, all at once or [one by one](Recording::for_each_slice). Each way gives [`Stats`],
//! which say how far the result can be trusted.
//!
//! ```no_run
//! use ptrace_rs::{Category, DecodeOptions, OpenOptions, Recording};
//!
//! let recording = Recording::open("perf.data", &OpenOptions::default())?;
//! let (slices, stats) = recording.slices(&DecodeOptions::default())?;
//! let calls = slices.iter().filter(|slice| slice.category == Category::Call);
//! if let Some(slowest) = calls.max_by_key(|slice| slice.end - slice.start) {
//!     println!("{} took {} ns; the trace has {} gaps", slowest.name, slowest.end - slowest.start, stats.gaps());
//! }
//! # Ok::<(), ptrace_rs::Error>(())
//! ```

// Without the command line, what only its commands use is left over.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod annotate;
mod calls;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod diff;
#[cfg(feature = "cli")]
mod dump;
mod engine;
mod error;
#[cfg(feature = "cli")]
mod explain;
mod flow;
#[cfg(fuzzing)]
pub mod fuzzing;
mod image;
mod output;
mod parallel;
#[cfg(feature = "cli")]
mod profile;
mod pt;
#[cfg(recorder)]
mod record;
mod recording;
mod requests;
mod samples;
mod stack;
#[cfg(test)]
mod test_samples;
mod text;
mod timeline;
mod units;
#[cfg(feature = "cli")]
mod view;
mod waits;

pub use calls::Category;
pub use engine::{DecodeOptions, OpenOptions, Recording, Stats};
pub use error::{Error, Result};
pub use timeline::Slice;
