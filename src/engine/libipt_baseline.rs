//! The benchmark's baseline: libipt's block decoder by itself, with no time, stacks or output.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::io::Write;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use super::decoder::{DEFAULT_CHUNK_SIZE, Decoder};
use super::plan::Chunk;
use super::{DecodeOptions, Recording};
use crate::flow::{Event, FlowSink, Graph, Instructions, Tally, Trail};
use crate::image::Location;
use crate::pt::{OracleCode, Section, Segments, decode_blocks};

/// By file and load address: where the code that ran starts and ends.
#[derive(Default)]
struct Extents(BTreeMap<(u32, u64), (Location, Location)>);

impl FlowSink<'_> for Extents {
    const DETAILED: bool = true;

    fn event(&mut self, _: u64, _: Event) {}

    fn run(&mut self, _: u64, Instructions { start, .. }: Instructions) {
        let key = (start.location.image().0, start.address.wrapping_sub(start.location.offset()));
        let (first, last) = self.0.entry(key).or_insert((start.location, start.location));
        (*first, *last) = (
            std::cmp::min_by_key(*first, start.location, |at| at.offset()),
            std::cmp::max_by_key(*last, start.location, |at| at.offset()),
        );
    }
}

impl Recording {
    /// Gives the instructions that libipt counted, and how long that took. It knows of no processes
    /// and no kernel, so it gets through only the trace of one program's files.
    pub(crate) fn time_libipt(&self) -> Result<(u64, Duration), Box<dyn std::error::Error>> {
        const LONGEST_BLOCK: u64 = 1 << 16;
        let decoder =
            Decoder::new(self, &DecodeOptions::default(), DEFAULT_CHUNK_SIZE, &|_, _| {})?;
        let measure = |chunk: &Chunk, trail: &Trail, graph: &mut Graph, tally: &mut Tally| {
            let mut extents = Extents::default();
            chunk.walk(trail, graph, &mut extents, tally);
            extents
        };
        let mut ran: BTreeMap<_, (Location, BTreeSet<u64>)> = BTreeMap::new();
        decoder.walk_selection(
            &decoder.selection,
            DEFAULT_CHUNK_SIZE,
            measure,
            |_, extents, _| {
                for (key, (first, last)) in extents.0 {
                    ran.entry(key)
                        .or_insert((first, BTreeSet::new()))
                        .1
                        .extend([first.offset(), last.offset()]);
                }
                Ok(ControlFlow::Continue(()))
            },
        )?;

        let (mut file, mut sections, mut offset) = (tempfile::NamedTempFile::new()?, Vec::new(), 0);
        // In address order, because a section replaces what it overlaps of earlier ones.
        let mut ran: Vec<_> = ran
            .into_iter()
            .filter_map(|((_, bias), (any, ends))| {
                Some((
                    bias.wrapping_add(*ends.first()?),
                    any.image(),
                    *ends.first()?,
                    *ends.last()?,
                ))
            })
            .collect();
        ran.sort_by_key(|&(address, ..)| address);
        for (address, image, first, last) in ran {
            let code = self.images.file_code(Location::new(image, first));
            let size = (code.len() as u64).min(last - first + LONGEST_BLOCK);
            file.write_all(&code[..size as usize])?;
            sections.push(Section { address, offset, size });
            offset += size;
        }
        let path = CString::new(file.path().as_os_str().as_bytes())?;

        let (started, mut instructions) = (Instant::now(), 0);
        for span in self.capture.streams.iter().flat_map(|stream| &stream.spans) {
            let segments = Segments::new(&self.capture, span);
            let Some(first) = segments.sync_point(0) else { continue };
            decode_blocks(
                &segments.bytes(first.offset..usize::MAX),
                segments.errata,
                &OracleCode::File(&path, &sections),
                |block| {
                    instructions += block.count as u64;
                    true
                },
            );
        }
        Ok((instructions, started.elapsed()))
    }
}
