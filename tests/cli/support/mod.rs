//! What the tests share: the binary, the samples, and a builder of small recordings.

mod chromium;
mod command;
mod kernel;
mod packets;
mod perf_file;
mod program;
mod records;
mod samples;
mod script;
mod setup;
mod stacks;
mod timeline;
mod viewer;

pub use chromium::{CHROMIUM, Chromium};
pub use command::{Run, ptrace_rs};
pub use program::Program;
pub use program::number;
pub use records::{AUXTRACE, Record, Records};
pub use samples::Sample;
pub use script::START_TIME;
pub use stacks::{outline, visit_stacks};
pub use timeline::{Event, State, Timeline};
pub use viewer::{Reply, Viewer};
