//! What the tests share: the binary, the samples, and a builder of small recordings.

mod command;
mod samples;

pub use command::{Run, ptrace_rs};
pub use samples::Sample;
