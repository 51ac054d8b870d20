//! What the user may choose about samples: their rate, and how they find the stack.

use std::str::FromStr;

use super::machine::ByteSize;
use super::procfs;
use crate::units::parse_count;

/// A record holds at most 64 KiB.
pub(crate) const MAX_SAMPLE_PAYLOAD: ByteSize = ByteSize(60 << 10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallGraph {
    FramePointers,
    /// With so many bytes of the stack.
    Dwarf(u32),
    Lbr,
}

impl Default for CallGraph {
    fn default() -> Self {
        Self::Dwarf(16 << 10)
    }
}

impl FromStr for CallGraph {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("dwarf,")) {
            ("fp", _) => Ok(Self::FramePointers),
            ("lbr", _) => Ok(Self::Lbr),
            ("dwarf", _) => Ok(Self::default()),
            (_, Some(size)) => parse_payload(size).map(Self::Dwarf),
            _ => Err("expected fp, dwarf, dwarf,SIZE or lbr".into()),
        }
    }
}

/// Parses the size of the stack or the trace that each sample carries.
pub(crate) fn parse_payload(text: &str) -> Result<u32, String> {
    let size: ByteSize = text.parse()?;
    if size > MAX_SAMPLE_PAYLOAD {
        return Err(format!("a sample holds at most {MAX_SAMPLE_PAYLOAD}"));
    }
    Ok(size.0.next_multiple_of(8) as u32)
}

/// The most samples a second that the kernel allows. It lowers that by itself if they take too long.
pub(super) fn max_frequency() -> Option<u64> {
    procfs::setting("/proc/sys/kernel/perf_event_max_sample_rate")?.parse().ok()
}

/// `997`, `5k`, `5 kHz`, or perf's `max`.
pub(crate) fn parse_frequency(text: &str) -> Result<u64, &'static str> {
    let frequency = match text.trim().to_lowercase().as_str() {
        "max" => max_frequency(),
        text => parse_count::<u32>(text.strip_suffix("hz").unwrap_or(text)).ok().map(u64::from),
    };
    frequency.filter(|&hertz| hertz > 0).ok_or("expected samples a second, such as 997, 5k or max")
}

/// Samples in place of a trace.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sampling {
    pub frequency: Option<u64>,
    pub call_graph: CallGraph,
}
