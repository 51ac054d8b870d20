//! Puts the buffers copied out of each ring back together, without padding or repeats.

use std::collections::BTreeMap;

use memchr::memmem;

use super::attr::{Attrs, Stamp};
use super::history::History;
use super::parameters::Parameters;
use super::records::Buffer;
use super::sample::Fields;
use super::span::{Ending, Span};
use super::tasks::{Tasks, ThreadId};

/// The packet from which decoding can start.
pub const PSB: [u8; 16] = [2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82];

/// Buffers are padded with zeros to a multiple of 8 bytes.
const MAX_PADDING: usize = 7;

/// Whose trace a ring holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Thread(ThreadId),
    Cpu(u32),
}

/// The trace of one ring.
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

    fn open_span(&mut self) -> &mut Span {
        let last = self.spans.len() - 1;
        &mut self.spans[last]
    }

    fn break_span(&mut self, ending: Ending) {
        let span = self.open_span();
        if span.len() > 0 {
            span.ending = ending;
            let mut next = Span::new(span.stream_offset + span.len() as u64);
            next.follows_truncation = span.lost_at.is_some();
            self.spans.push(next);
        }
    }

    /// `truncations` holds the ring offsets at which trace was lost, in order, with their times.
    fn join_full(&mut self, buffers: &[Buffer], truncations: &[(u64, u64)]) {
        for (index, buffer) in buffers.iter().enumerate() {
            let padded = buffer.bytes.len() as u64;
            let to_next = buffers
                .get(index + 1)
                .map(|next| next.ring_offset.wrapping_sub(buffer.ring_offset));
            let size =
                to_next.filter(|&size| size <= padded && padded - size <= MAX_PADDING as u64);
            let end = buffer.bytes.start + size.unwrap_or(padded) as usize;

            let mut start = buffer.bytes.start;
            let later = &truncations
                [truncations.partition_point(|&(offset, _)| offset <= buffer.ring_offset)..];
            let inside = later.iter().map(|&(offset, time)| (offset - buffer.ring_offset, time));
            for (cut, time) in inside.take_while(|&(cut, _)| cut <= size.unwrap_or(padded)) {
                let cut = buffer.bytes.start + cut as usize;
                self.open_span().append(start..cut, buffer.reference);
                self.open_span().lost_at = Some(time);
                self.break_span(Ending::Truncated);
                start = cut;
            }
            self.open_span().append(start..end, buffer.reference);
            if to_next.is_some() && size.is_none() {
                self.break_span(Ending::Truncated);
            }
        }
    }

    fn join_snapshots(&mut self, file: &[u8], buffers: &[Buffer]) {
        let mut repeated = 0;
        for (index, buffer) in buffers.iter().enumerate() {
            let bytes = &file[buffer.bytes.clone()];
            let padding =
                bytes.iter().rev().take(MAX_PADDING).take_while(|&&byte| byte == 0).count();
            let unpadded = &bytes[..bytes.len() - padding];
            let overlap = buffers
                .get(index + 1)
                .and_then(|next| overlap(unpadded, &file[next.bytes.clone()]));
            // What looked like padding may have been payload. If so, the next snapshot has it too.
            let size = if overlap.is_some() { unpadded.len() } else { bytes.len() }.max(repeated);
            self.open_span()
                .append(buffer.bytes.start + repeated..buffer.bytes.start + size, buffer.reference);
            if overlap.is_none() {
                self.break_span(Ending::Stopped);
            }
            repeated = overlap.map_or(0, |length| length + size - unpadded.len());
            repeated = repeated.min(buffers.get(index + 1).map_or(0, |next| next.bytes.len()));
        }
    }
}

/// How many bytes at the start of `later` repeat the end of `earlier`.
///
/// The last PSB segment of `earlier` starts with a timestamp, so it marks one place. An overlap too
/// short to hold it ends before the first PSB of `later`, and is never decoded twice anyway.
fn overlap(earlier: &[u8], later: &[u8]) -> Option<usize> {
    // The CPU may have been writing over the oldest bytes while they were copied.
    const UNSETTLED: usize = 256;
    const MAX_TRIES: usize = 64;
    let last_segment = &earlier[memmem::rfind(earlier, &PSB)?..];
    // A forward search for a short needle is vectorised, and ten times as fast as any other.
    let opening = &last_segment[..last_segment.len().min(2 * PSB.len())];
    let starts: Vec<usize> = memmem::find_iter(later, opening).collect();
    let whole = starts.into_iter().rev().filter(|&start| later[start..].starts_with(last_segment));
    whole.take(MAX_TRIES).map(|start| start + last_segment.len()).find(|&end| {
        let settled = &later[UNSETTLED.min(end)..end];
        earlier.ends_with(settled) || settled.ends_with(earlier)
    })
}

pub(super) fn assemble(
    file: &[u8],
    buffers: Vec<Buffer>,
    truncations: &[(Stamp, u64)],
    is_snapshot: bool,
    tasks: &mut Tasks,
) -> Vec<Stream> {
    let mut rings: BTreeMap<u32, Vec<Buffer>> = BTreeMap::new();
    for buffer in buffers {
        rings.entry(buffer.ring).or_default().push(buffer);
    }
    let assemble_ring = |buffers: Vec<Buffer>| {
        let Buffer { cpu, tid, .. } = buffers[0];
        let source = cpu.map_or_else(|| Source::Thread(tasks.first_with_tid(tid)), Source::Cpu);
        let mut stream = Stream { source, spans: vec![Span::new(0)] };
        if is_snapshot {
            stream.join_snapshots(file, &buffers);
        } else {
            let is_ours = |stamp: &Stamp| match cpu {
                Some(_) => stamp.cpu == cpu,
                None => stamp.task.is_none_or(|task| task.tid == tid),
            };
            let mut offsets: Vec<(u64, u64)> = truncations
                .iter()
                .filter(|(stamp, _)| is_ours(stamp))
                .map(|&(stamp, offset)| (offset, stamp.time))
                .collect();
            offsets.sort_unstable();
            stream.join_full(&buffers, &offsets);
        }
        stream.spans.retain(|span| span.len() > 0);
        stream
    };
    rings.into_values().map(assemble_ring).collect()
}

/// Each AUX sample is a small snapshot of its ring.
pub(super) fn from_samples(
    file: &[u8],
    attrs: &Attrs,
    parameters: &Parameters,
    history: &History,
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
    let assemble_ring = |(source, buffers): (Source, Vec<Buffer>)| {
        let mut stream = Stream { source, spans: vec![Span::new(0)] };
        stream.join_snapshots(file, &buffers);
        stream.spans.retain(|span| span.len() > 0);
        stream
    };
    rings.into_iter().map(assemble_ring).collect()
}
