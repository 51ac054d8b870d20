//! What goes to disk in one piece: a snapshot, or what a full recording has drained.

use crate::recording::write::TraceHeader;

/// A thread that ran at some time, so that a decoder needs its name and its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Sighting {
    pub tid: u32,
    pub time: u64,
}

#[derive(Default)]
pub(super) struct Batch {
    pub records: Vec<u8>,
    pub traces: Vec<(TraceHeader, Vec<u8>)>,
    /// How many of the records are samples.
    pub samples: u64,
    pub sightings: Vec<Sighting>,
    /// No trace or sample is older than this.
    pub since: u64,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.traces.is_empty()
    }

    pub fn trace_bytes(&self) -> u64 {
        self.traces.iter().map(|(_, trace)| trace.len() as u64).sum()
    }

    /// At least what it takes in a file.
    pub fn size(&self) -> u64 {
        /// A trace's header, its padding and its entry in the index.
        const PER_TRACE: u64 = 72;
        self.records.len() as u64 + self.trace_bytes() + PER_TRACE * self.traces.len() as u64
    }
}
