//! From chunks to a dump.

use std::ops::ControlFlow;
use std::path::Path;

use super::buffer::Buffer;
use super::flow::FlowDump;
use super::line::{Format, Lines};
use super::listing::Listing;
use super::packets::dump_packets;
use crate::calls::{Consumer, Needs, Run};
use crate::engine::{self, Chunk, DecodeOptions, Decoder, Progress, Recording, Stats};
use crate::error::{Error, Result};
use crate::flow::{Cause, Graph, Tally, Trail, walk};
use crate::stack::Merge;

/// A byte of trace can turn into a thousand of text.
const DEFAULT_CHUNK_SIZE: usize = 8 << 10;

/// For a pass that is made just for its ledger.
struct Nothing;

impl Consumer for Nothing {
    type Part = ();

    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn map(&self, _: &Run) {}

    fn join(&self, (): &mut (), (): ()) {}
}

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
        let with_plumbing = DecodeOptions { show_plumbing: true, ..options.clone() };
        let decoder = Decoder::new(self, &with_plumbing, DEFAULT_CHUNK_SIZE, progress)?;
        let list = |chunk: &Chunk, trail: &Trail, graph: &mut Graph, tally: &mut Tally| -> Lines {
            let cpu = self.capture.streams[chunk.stream].cpu();
            let mut dump = FlowDump::new(listing, format, &self.images, &self.capture, &names, cpu);
            for segment in trail.segments.within(chunk.offsets.clone()) {
                match listing {
                    Listing::Packets => {
                        dump_packets(trail, &segment, format, &mut dump.lines, tally)
                    }
                    _ => walk(trail, &segment, graph, &mut dump, tally),
                }
            }
            dump.lines
        };

        let mut merge = Merge::<Lines>::new(self.capture.streams.len());
        let write = |chunk: &Chunk, lines: Lines, next| {
            merge.push(chunk.stream, lines, 0);
            while merge
                .next(next, |_, lines, group| buffer.text.extend_from_slice(lines.group(group)))
                .is_some()
            {}
            buffer.write_if_full().map(ControlFlow::Continue)
        };
        let tally =
            decoder.walk_selection(&decoder.selection, decoder.chunk_size(), list, write)?;
        let stats = match listing {
            _ if decoder.selection.is_everything() => Stats::new(&decoder, &tally)?,
            Listing::Packets => self.stats_of_selected_packets(&decoder, tally, options)?,
            _ => self.stats_of_selection(options)?,
        };
        buffer.commit()?;
        Ok(stats)
    }

    /// Only the stitch knows which threads a gap concerns, and for how long.
    fn stats_of_selection(&self, options: &DecodeOptions) -> Result<Stats> {
        let decoder = Decoder::new(self, options, engine::DEFAULT_CHUNK_SIZE, &|_, _| {})?;
        Ok(decoder.consume(&Nothing)?.stats)
    }

    /// The same without what is wrong with the code, which packets do not need.
    fn stats_of_selected_packets(
        &self,
        decoder: &Decoder,
        mut tally: Tally,
        options: &DecodeOptions,
    ) -> Result<Stats> {
        let Stats { ledger, start_ns, end_ns, .. } = self.stats_of_selection(options)?;
        let gaps =
            [Cause::Damage, Cause::Overflow, Cause::LostData].map(|it| (it, ledger.gaps_of(it)));
        tally.gaps = gaps.into_iter().filter(|&(_, count)| count > 0).collect();
        tally.times = Some((start_ns, end_ns));
        let (mut stats, of_code) = (Stats::new(decoder, &tally)?, self.images.warnings());
        stats.warnings.retain(|warning| !of_code.contains(warning));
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
        let mut dump =
            FlowDump::new(Listing::Samples, format, &self.images, &self.capture, &names, None);
        let stats = decoder.visit_chains(&samples, |sample, chain| {
            dump.push_sample(sample, symbolizer.place(sample), &chain);
            buffer.text.append(&mut std::mem::take(&mut dump.lines).into_text());
            buffer.write_if_full()
        })?;
        buffer.commit()?;
        Ok(stats)
    }
}
