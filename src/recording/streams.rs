//! Sorts a file's buffers of trace by their rings, and makes a stream of each.

use std::collections::BTreeMap;

use super::attr::{Attrs, Stamp};
use super::history::History;
use super::parameters::Parameters;
use super::records::Buffer;
use super::ring_extents::RingExtents;
use super::ring_joiner::{FullRing, RingJoiner};
use super::sample::Fields;
use super::stream::{Copies, Source, Stream};

pub(super) fn assemble(
    file: &[u8],
    (buffers, extents): (Vec<Buffer>, RingExtents),
    is_snapshot: bool,
    history: &mut History,
    copies: &mut Copies,
) -> Vec<Stream> {
    let mut written = extents.by_ring(buffers.iter().any(|buffer| buffer.cpu.is_some()));
    let mut rings: BTreeMap<u32, Vec<Buffer>> = BTreeMap::new();
    for buffer in buffers {
        rings.entry(buffer.ring).or_default().push(buffer);
    }
    let assemble_ring = |buffers: Vec<Buffer>| {
        let Buffer { cpu, tid, .. } = buffers[0];
        let source =
            cpu.map_or_else(|| Source::Thread(history.tasks.first_with_tid(tid)), Source::Cpu);
        let (joiner, written) =
            (RingJoiner::new(file, copies), written.remove(&cpu.unwrap_or(tid)));
        if is_snapshot {
            return Stream { source, spans: joiner.join_snapshots(&buffers) };
        }
        let is_ours = |stamp: &Stamp| match cpu {
            Some(_) => stamp.cpu == cpu,
            None => stamp.task.is_none_or(|task| task.tid == tid),
        };
        let ours = history.truncations.iter().filter(|(stamp, _)| is_ours(stamp));
        let mut truncations = Vec::from_iter(ours.map(|&(stamp, offset)| (offset, stamp.time)));
        truncations.sort_unstable();
        let ring = FullRing { truncations, written, starts_in_file: extents.has_start };
        Stream { source, spans: joiner.join_full(&buffers, &ring) }
    };
    let streams = rings.into_values().map(assemble_ring).collect();
    written.into_values().for_each(|ring| copies.add_absent(ring.end - ring.start, true));
    streams
}

/// Each AUX sample is a small snapshot of its ring.
pub(super) fn from_samples(
    file: &[u8],
    attrs: &Attrs,
    parameters: &Parameters,
    history: &History,
    copies: &mut Copies,
) -> Vec<Stream> {
    let mut rings: BTreeMap<Source, Vec<Buffer>> = BTreeMap::new();
    for sample in &history.samples {
        let fields = Fields::parse(&attrs.list[sample.event], &file[sample.body.clone()]);
        let Some(trace) = fields.map(|fields| fields.trace).filter(|trace| !trace.is_empty())
        else {
            continue;
        };
        let start = trace.as_ptr().addr() - file.as_ptr().addr();
        // Without switch records, all of it is taken to be the sampled thread's.
        let cpu = sample.cpu.filter(|&cpu| !history.schedule.switches(cpu).is_empty());
        rings.entry(cpu.map_or(Source::Thread(sample.thread), Source::Cpu)).or_default().push(
            Buffer {
                bytes: start..start + trace.len(),
                ring_offset: 0,
                reference: parameters.time_scale.map_or(0, |scale| scale.ticks(sample.time)),
                ring: 0,
                tid: 0,
                cpu,
            },
        );
    }
    let assemble_ring = |(source, buffers): (Source, Vec<Buffer>)| Stream {
        source,
        spans: RingJoiner::new(file, copies).join_snapshots(&buffers),
    };
    rings.into_iter().map(assemble_ring).collect()
}
