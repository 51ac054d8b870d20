//! Puts the buffers copied out of one ring back together, without padding or repeats.

use std::ops::Range;

use memchr::memmem;
use rustc_hash::FxHashMap;

use super::records::Buffer;
use super::span::{Span, SpanEnd, SpanStart};
use super::stream::{Copies, PSB};

/// Buffers are padded with zeros to a multiple of 8 bytes.
const MAX_PADDING: u64 = 7;

/// What the sideband says about a ring that was read whole.
pub struct FullRing {
    /// The ring offsets at which trace was lost, in order, with their times.
    pub truncations: Vec<(u64, u64)>,
    /// The ring offsets that the kernel reported as written.
    pub written: Option<Range<u64>>,
    /// False for a later file of `perf record --switch-output`.
    pub starts_in_file: bool,
}

pub struct RingJoiner<'a> {
    file: &'a [u8],
    copies: &'a mut Copies,
    done: Vec<Span>,
    open: Span,
}

fn without_trailing_zeros(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

impl<'a> RingJoiner<'a> {
    pub fn new(file: &'a [u8], copies: &'a mut Copies) -> Self {
        Self { file, copies, done: Vec::new(), open: Span::new(0) }
    }

    fn break_span(&mut self, ending: SpanEnd, next_start: SpanStart) {
        if self.open.len() > 0 {
            self.open.ending = ending;
            let next = Span::new(self.open.stream_offset + self.open.len() as u64);
            self.done.push(std::mem::replace(&mut self.open, next));
            self.open.start = next_start;
        } else if next_start == SpanStart::AfterLoss {
            self.open.start = next_start;
        }
    }

    fn finish(mut self) -> Vec<Span> {
        self.break_span(SpanEnd::Stopped, SpanStart::Anywhere);
        self.done
    }

    /// Leaves out each buffer that the file has twice.
    fn distinct<'b>(&mut self, buffers: &'b [Buffer]) -> Vec<&'b Buffer> {
        let mut by_offset = FxHashMap::default();
        let is_new = |buffer: &&Buffer| {
            let bytes = &self.file[buffer.bytes.clone()];
            let is_repeat = by_offset.insert(buffer.ring_offset, bytes) == Some(bytes);
            self.copies.copied_bytes += bytes.len() as u64;
            self.copies.repeated_bytes += if is_repeat { bytes.len() as u64 } else { 0 };
            !is_repeat
        };
        buffers.iter().filter(is_new).collect()
    }

    pub fn join_full(mut self, buffers: &[Buffer], ring: &FullRing) -> Vec<Span> {
        let buffers = self.distinct(buffers);
        let first_offset = buffers.first().map_or(0, |first| first.ring_offset);
        let first_written = ring.written.as_ref().filter(|_| !ring.starts_in_file);
        let absent = first_offset.saturating_sub(first_written.map_or(0, |written| written.start));
        self.open.start = match (first_offset, absent) {
            (0, _) => SpanStart::FirstByte,
            (_, 0) => SpanStart::Anywhere,
            _ => SpanStart::AfterLoss,
        };
        self.copies.add_absent(absent, true);

        for (index, buffer) in buffers.iter().enumerate() {
            let padded = buffer.bytes.len() as u64;
            let next = buffers.get(index + 1).map(|next| next.ring_offset);
            let to_next = next.map(|next| next.wrapping_sub(buffer.ring_offset));
            let size = to_next.filter(|&size| size <= padded && padded - size <= MAX_PADDING);
            self.copies.padding_bytes += size.map_or(0, |size| padded - size);
            self.append_truncated(buffer, size.unwrap_or(padded), &ring.truncations);

            let due = next.or(ring.written.as_ref().map(|written| written.end)).unwrap_or(0);
            let absent = due.saturating_sub(buffer.ring_offset.saturating_add(padded));
            self.copies.add_absent(absent, false);
            if absent > 0 || (next.is_some() && size.is_none()) {
                self.break_span(SpanEnd::Truncated, SpanStart::AfterLoss);
            }
        }
        if let (Some(last), Some(written), true) =
            (buffers.last(), &ring.written, ring.starts_in_file)
        {
            let end = last.ring_offset.saturating_add(last.bytes.len() as u64);
            self.copies.has_excess |= end.saturating_sub(written.end) > MAX_PADDING;
        }
        self.done.iter_mut().for_each(|span| span.may_end_blank = false);
        self.open.may_end_blank =
            buffers.last().zip(ring.written.as_ref()).is_some_and(|(last, written)| {
                // The last packet and its padding may be zeros too.
                let filled = without_trailing_zeros(&self.file[last.bytes.clone()]).len() as u64;
                last.ring_offset.saturating_add(filled + 32) >= written.end
            });
        self.finish()
    }

    /// Appends the first `size` bytes of a buffer, and breaks the span wherever the ring was full.
    fn append_truncated(&mut self, buffer: &Buffer, size: u64, truncations: &[(u64, u64)]) {
        let mut start = buffer.bytes.start;
        let later =
            &truncations[truncations.partition_point(|&(at, _)| at <= buffer.ring_offset)..];
        let inside = later.iter().map(|&(offset, time)| (offset - buffer.ring_offset, time));
        for (cut, time) in inside.take_while(|&(cut, _)| cut <= size) {
            let cut = buffer.bytes.start + cut as usize;
            self.open.append(start..cut, buffer.reference);
            self.open.lost_at = Some(time);
            self.break_span(SpanEnd::Truncated, SpanStart::Restart);
            start = cut;
        }
        self.open.append(start..buffer.bytes.start + size as usize, buffer.reference);
    }

    pub fn join_snapshots(mut self, buffers: &[Buffer]) -> Vec<Span> {
        let mut repeated = 0;
        for (index, buffer) in buffers.iter().enumerate() {
            let bytes = &self.file[buffer.bytes.clone()];
            let next = buffers.get(index + 1).map(|next| &self.file[next.bytes.clone()]);
            let unpadded = without_trailing_zeros(bytes);
            let overlap = next.and_then(|next| overlap(unpadded, next));
            // What looked like padding may have been payload. If so, the next snapshot has it too.
            let size = if overlap.is_some() { unpadded.len() } else { bytes.len() }.max(repeated);
            self.open
                .append(buffer.bytes.start + repeated..buffer.bytes.start + size, buffer.reference);
            self.open.may_end_blank = !is_wrapped_ring(bytes);
            self.copies.copied_bytes += bytes.len() as u64;
            self.copies.repeated_bytes += repeated as u64;
            self.copies.padding_bytes += (bytes.len() - size) as u64;
            if overlap.is_none() {
                self.break_span(SpanEnd::Stopped, SpanStart::Anywhere);
            }
            repeated = overlap.map_or(0, |length| length + size - unpadded.len());
            repeated = repeated.min(next.map_or(0, <[u8]>::len));
        }
        self.finish()
    }
}

/// A ring's size is a power of two, and until it wraps, its trace starts with a PSB.
fn is_wrapped_ring(bytes: &[u8]) -> bool {
    let first = bytes.iter().position(|&byte| byte != 0);
    bytes.len().is_power_of_two() && first.is_some_and(|first| !bytes[first..].starts_with(&PSB))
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
