//! Fuchsia's trace format, as Perfetto reads it.
//!
//! Perfetto sorts by time and keeps the file's order on ties, and with Intel PT ties are the norm.
//! So slices are begin and end records in their true order. Only a leaf that takes some time is
//! one complete record, which is 8 bytes less: Perfetto drops or misplaces others when times tie.

mod encoder;
mod records;
mod slices;
mod strings;

pub use encoder::{Argument, Encoder, Event};
pub use records::{END_HEADER, Phase, ThreadState, begin_header};
pub use strings::{ROOM_FOR_STRINGS, StringTable};
