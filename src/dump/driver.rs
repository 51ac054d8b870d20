//! From chunks to a dump.

use std::ops::ControlFlow;
use std::path::Path;

use super::buffer::Buffer;
use super::early_gap::EarlyGap;
use super::flow::FlowDump;
use super::line::{Format, Lines};
use super::listing::Listing;
use super::packets::dump_packets;
use crate::engine::{self, Chunk, DecodeOptions, Decoder, Progress, Recording, Stats};
use crate::error::{Error, Result};
use crate::flow::{Graph, Tally, Trail, walk};
use crate::stack::Merge;

/// A byte of trace can turn into a thousand of text.
const DEFAULT_CHUNK_SIZE: usize = 8 << 10;

impl Recording {
    /// Writes a line per item, in time order.
    pub(crate) fn dump(
        &self,
        options: &DecodeOptions,
        listing: Listing,
        format: &Format,
        path: &Path,
        progress: Progress,
    ) -> Result<Stats> {
        if listing == Listing::Samples {
            return self.dump_samples(options, format, path, progress);
        }
        if self.capture.is_sampled() {
            return Err(Error::format(
                &self.capture.path,
                "it has samples and no trace; list them with --samples",
            ));
        }
        let (names, mut buffer) = (self.names(), Buffer::new(self.create_output(path)?));
        // A listing shows code as it is, stubs and all.
        let options = DecodeOptions { show_plumbing: true, ..options.clone() };
        let decoder = Decoder::new(self, &options, DEFAULT_CHUNK_SIZE, progress)?;
        let selected = &decoder.selection.selected;
        let list = |chunk: &Chunk, trail: &Trail, graph: &mut Graph, tally: &mut Tally| {
            let cpu = self.capture.streams[chunk.stream].cpu();
            let mut dump =
                FlowDump::new(listing, format, &self.images, &self.capture, &names, cpu, selected);
            for segment in trail.segments.within(chunk.offsets.clone()) {
                match listing {
                    Listing::Packets => dump_packets(
                        trail,
                        &segment,
                        format,
                        (&mut dump.lines, &mut dump.early_gap),
                        tally,
                    ),
                    _ => walk(trail, &segment, graph, &mut dump, tally),
                }
            }
            (dump.lines, dump.early_gap)
        };

        let mut merge = Merge::<Lines>::new(self.capture.streams.len());
        let mut early_gaps = vec![EarlyGap::default(); self.capture.streams.len()];
        let write = |chunk: &Chunk, (lines, early_gap): (Lines, EarlyGap), next| {
            early_gaps[chunk.stream].append(early_gap);
            merge.push(chunk.stream, lines, 0);
            while merge
                .next(next, |_, lines, group| buffer.text.extend_from_slice(lines.group(group)))
                .is_some()
            {}
            buffer.write_if_full().map(ControlFlow::Continue)
        };
        let mut tally =
            decoder.walk_selection(&decoder.selection, decoder.chunk_size(), list, write)?;
        for cause in early_gaps.into_iter().filter_map(EarlyGap::cause) {
            *tally.gaps.entry(cause).or_default() += 1;
        }
        let stats = Stats::new(&decoder, &tally)?;
        buffer.commit()?;
        Ok(stats)
    }

    fn dump_samples(
        &self,
        options: &DecodeOptions,
        format: &Format,
        path: &Path,
        progress: Progress,
    ) -> Result<Stats> {
        if self.capture.history.samples.is_empty() {
            return Err(Error::format(
                &self.capture.path,
                "it has no samples; record with --events or --sampling",
            ));
        }
        let (names, mut buffer) = (self.names(), Buffer::new(self.create_output(path)?));
        let decoder = Decoder::new(self, options, engine::DEFAULT_CHUNK_SIZE, progress)?;
        let (samples, symbolizer) = (Vec::from_iter(decoder.samples()), decoder.symbolizer());
        let mut dump = FlowDump::new(
            Listing::Samples,
            format,
            &self.images,
            &self.capture,
            &names,
            None,
            &decoder.selection.selected,
        );
        let stats = decoder.visit_chains(&samples, |sample, chain| {
            dump.push_sample(sample, symbolizer.place(sample), &chain);
            buffer.text.append(&mut std::mem::take(&mut dump.lines).into_text());
            buffer.write_if_full()
        })?;
        buffer.commit()?;
        Ok(stats)
    }
}
