//! The trace of one ring.

use super::span::{Span, SpanEnd};
use super::tasks::ThreadId;

/// The packet from which decoding can start.
pub const PSB: [u8; 16] = [2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82];

/// Whose trace a ring holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Thread(ThreadId),
    Cpu(u32),
}

pub struct Stream {
    pub source: Source,
    pub spans: Vec<Span>,
}

impl Stream {
    pub fn cpu(&self) -> Option<u32> {
        match self.source {
            Source::Cpu(cpu) => Some(cpu),
            Source::Thread(_) => None,
        }
    }

    /// How often it stops with nothing lost, and later goes on.
    pub fn breaks(&self) -> u64 {
        self.spans.iter().rev().skip(1).filter(|span| span.ending == SpanEnd::Stopped).count()
            as u64
    }
}

/// How the bytes that were copied out of the rings differ from those in the streams.
#[derive(Clone, Copy, Default)]
pub struct Copies {
    pub copied_bytes: u64,
    pub repeated_bytes: u64,
    pub padding_bytes: u64,
    /// The kernel wrote them, and the file does not have them.
    pub absent_bytes: u64,
    /// The rings whose start is among those, so that no thread's track can show the gap.
    pub absent_starts: u64,
    /// The file has more of a ring than the kernel wrote.
    pub has_excess: bool,
}

impl Copies {
    pub(super) fn add_absent(&mut self, bytes: u64, is_start: bool) {
        // Offsets may be damaged, and the ledger must still add up.
        const MAX_BYTES: u64 = 1 << 60;
        self.absent_bytes = self.absent_bytes.saturating_add(bytes).min(MAX_BYTES);
        self.absent_starts += u64::from(is_start && bytes > 0);
    }
}
