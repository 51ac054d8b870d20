//! From chunks to a dump.

use std::path::Path;

use super::pipeline::{Pipeline, Progress};
use super::plan::Chunk;
use super::{DecodeOptions, Recording, Stats, stitching};
use crate::dump::{FlowDump, Format, Lines, Listing, dump_packets};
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
        let (names, output) = (self.names(), self.create_output(path)?);
        // A listing shows code as it is, stubs and all.
        let pipeline = Pipeline::new(
            self,
            &DecodeOptions { show_plumbing: true, ..options.clone() },
            DEFAULT_CHUNK_SIZE,
        )?;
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

        let mut merge = Merge::new(self.capture.streams.len());
        let mut parts = 0..;
        let tally = pipeline.run(progress, &list, |chunk, lines, next, _| {
            let mut text = output.buffer();
            merge.push(chunk.stream, lines);
            while merge
                .next(next, |_, lines, group| text.extend_from_slice(lines.group(group)))
                .is_some()
            {}
            output.write(parts.next().unwrap_or_default(), text);
            output.check()
        })?;
        let stats = Stats::new(&pipeline, &tally)?;
        output.commit()?;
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
        let (names, output) = (self.names(), self.create_output(path)?);
        let pipeline = Pipeline::new(self, options, stitching::DEFAULT_CHUNK_SIZE)?;
        let (samples, symbolizer) = (Vec::from_iter(pipeline.samples()), pipeline.symbolizer());
        let mut dump =
            FlowDump::new(Listing::Samples, format, &self.images, &self.capture, &names, None);
        let mut parts = 0..;
        let stats = pipeline.visit_chains(&samples, progress, |sample, chain| {
            dump.push_sample(sample, symbolizer.place(sample), &chain);
            output.write(
                parts.next().unwrap_or_default(),
                std::mem::take(&mut dump.lines).into_text(),
            );
            output.check()
        })?;
        output.commit()?;
        Ok(stats)
    }
}
