//! What a reader needs to understand the samples of tracepoints.

use super::encoder::Encoder;
use crate::recording::tracing_data::{Format, MAGIC};

/// One tracepoint's files in tracefs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tracepoint {
    pub system: String,
    pub format: String,
    /// These two are the same for all tracepoints. perf needs them, though no sample has them.
    pub header_page: String,
    pub header_event: String,
}

impl Tracepoint {
    pub fn format(&self) -> Format<'_> {
        Format { system: &self.system, text: &self.format }
    }
}

/// perf's `TRACING_DATA`, padded to whole words. `None` if there are no tracepoints.
pub(super) fn section(tracepoints: &[&Tracepoint]) -> Option<Vec<u8>> {
    const LITTLE_ENDIAN_WITH_LONGS_OF_8: [u8; 2] = [0, 8];
    const PAGE_SIZE: u32 = 4096;
    let file = |section: Encoder, text: &str| section.u64(text.len() as u64).bytes(text.as_bytes());
    let first = tracepoints.first()?;
    let mut section = Encoder::default().bytes(MAGIC).bytes(b"0.6\0");
    section = section.bytes(&LITTLE_ENDIAN_WITH_LONGS_OF_8).u32(PAGE_SIZE);
    section = file(section.bytes(b"header_page\0"), &first.header_page);
    section = file(section.bytes(b"header_event\0"), &first.header_event);
    // None of ftrace's own formats, and a system for each tracepoint.
    section = section.u32(0).u32(tracepoints.len() as u32);
    for Tracepoint { system, format, .. } in tracepoints {
        section = file(section.bytes(system.as_bytes()).bytes(&[0]).u32(1), format);
    }
    // No kernel symbols, printk formats or command names.
    Some(section.u32(0).u32(0).u64(0).align(8).0)
}
