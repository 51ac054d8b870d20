//! Writes a self-contained recording, laid out as `docs/recording-format.md` describes.

mod data_file;
mod encoder;
mod features;
mod kcore;
mod records;
mod tracing_data;
mod trigger_records;

pub(crate) use super::directory::{DirectoryError, ImageStore, RecordingDirectory};
pub(crate) use data_file::{DataFile, Preamble, TraceHeader, reserve_room};
pub(crate) use features::{EventDescription, Host, ImageIdentity};
pub(crate) use kcore::{CodeSegment, write_kcore};
pub(crate) use records::{ProcessMapping, PtDescription, SampleId, Synthetic};
pub(crate) use tracing_data::Tracepoint;
pub(crate) use trigger_records::SpanDescription;
