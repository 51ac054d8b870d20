//! What the user may choose about samples: their rate, and how they find the stack.

use std::str::FromStr;

use super::machine::ByteSize;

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

/// Samples in place of a trace.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sampling {
    pub frequency: Option<u64>,
    pub call_graph: CallGraph,
}
