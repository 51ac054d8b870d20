//! Checks every selected segment against libipt.

use std::ops::ControlFlow;

use super::decoder::{Decoder, Progress};
use super::plan::Chunk;
use super::{DecodeOptions, Recording};
use crate::error::Result;
use crate::flow::{END_OF_TIME, Graph, Selected, Tally, Trail, Verdict, verify};

const DEFAULT_CHUNK_SIZE: usize = 32 << 10;

#[derive(Default)]
pub struct Verification {
    /// Segments that agree. One in which no instruction was decoded does not count.
    pub same: u64,
    /// The instructions in those.
    pub instructions: u64,
    pub not_comparable: u64,
    /// A description of each segment that differs.
    pub differences: Vec<String>,
}

impl Recording {
    pub(crate) fn verify(
        &self,
        options: &DecodeOptions,
        progress: Progress,
    ) -> Result<Verification> {
        let decoder = Decoder::new(self, options, DEFAULT_CHUNK_SIZE, progress)?;
        let everything = Selected {
            times: 0..=END_OF_TIME,
            threads: vec![true; decoder.selection.needed.len()],
        };
        let check =
            |chunk: &Chunk, _: &Trail, graph: &mut Graph, _: &mut Tally| -> Vec<(u64, Verdict)> {
                let trail = chunk.trail(&self.capture, &everything);
                let segments = trail.segments.within(chunk.offsets.clone());
                let offset_of = |start: usize| trail.segments.span.stream_offset + start as u64;
                segments
                    .map(|segment| {
                        (offset_of(segment.start.offset), verify(&trail, &segment, graph))
                    })
                    .collect()
            };

        let mut verification = Verification::default();
        decoder.walk_selection(&decoder.selection, decoder.chunk_size, check, |chunk, verdicts, _| {
            let go_on = |address: Option<u64>| address.map_or("stops".into(), |address| format!("goes to {address:x}"));
            for (offset, verdict) in verdicts {
                match verdict {
                    Verdict::Same(instructions) => {
                        verification.same += u64::from(instructions > 0);
                        verification.instructions += instructions as u64;
                    }
                    Verdict::NotComparable => verification.not_comparable += 1,
                    Verdict::Different { agreed, ours, libipt } => verification.differences.push(format!(
                        "stream {}, segment at offset {offset}: after {agreed} instructions ptrace-rs {} and libipt {}",
                        chunk.stream,
                        go_on(ours),
                        go_on(libipt)
                    )),
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(verification)
    }
}
