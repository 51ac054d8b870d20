//! Cuts a span at its PSBs into segments, each of which decodes on its own.
//!
//! A PSB within a guest has the guest's TSC, and only the packets before it give the host's time.
//! So it starts no segment, unless it is the span's first.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem::Finder;

use super::clock::Clock;
use super::cycle_rate::cycles_between_psbs;
use super::errata::Errata;
use super::guest_time::in_host_time;
use super::psb::Psb;
use super::zeros::{MAX_DRIVER_FILL, find_zeroed};
use crate::recording::{Branches, Capture, PSB, Span, SpanStart};

/// Room for a PSB+, its padding, and the look beyond it that BDM70 needs.
const PSB_WINDOW: usize = 1024;

/// A PSB+ and its offset in the span.
#[derive(Clone)]
pub struct SyncPoint {
    pub offset: usize,
    pub psb: Psb,
}

/// The bytes from one PSB up to the next, or to the end of the span.
pub struct Segment<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub start: SyncPoint,
    pub next: Option<SyncPoint>,
    pub zeros: Option<Zeros>,
}

/// A run of zeros that no CPU wrote.
#[derive(Clone, Copy)]
pub enum Zeros {
    /// From this offset in the segment.
    Overwritten(usize),
    /// They end a ring that may never have been filled, or a region that the driver left early.
    MaybeUnwritten,
}

impl Segment<'_> {
    pub fn intact_bytes(&self) -> &[u8] {
        match self.zeros {
            Some(Zeros::Overwritten(from)) => &self.bytes[..from.max(self.start.psb.size)],
            _ => &self.bytes,
        }
    }
}

pub struct Segments<'a> {
    file: &'a [u8],
    pub span: &'a Span,
    pub errata: Errata,
    has_flow: bool,
    has_only_cycles: bool,
    /// How many zeros the driver may have put before a PSB.
    max_fill: usize,
    clock: Clock,
    finder: Finder<'static>,
}

impl<'a> Segments<'a> {
    pub fn new(capture: &'a Capture, span: &'a Span) -> Self {
        let errata = Errata::of(capture.parameters.cpu);
        let clock = Clock::new(capture.parameters.ratios, span.reference);
        let settings = capture.parameters.settings;
        let (has_flow, has_only_cycles) =
            (settings.branches == Branches::All, settings.has_cyc && !settings.has_mtc);
        // The CPUs that have one ToPA entry have neither kind of timing packet.
        let max_fill = if settings.has_mtc || settings.has_cyc { 0 } else { MAX_DRIVER_FILL };
        Self {
            file: &capture.file,
            span,
            errata,
            has_flow,
            has_only_cycles,
            max_fill,
            clock,
            finder: Finder::new(&PSB),
        }
    }

    /// A clock that has seen no packet yet.
    pub fn clock(&self) -> Clock {
        self.clock.clone()
    }

    pub fn bytes(&self, range: Range<usize>) -> Cow<'a, [u8]> {
        self.span.bytes(self.file, range)
    }

    /// The start of the first segment at or after `offset`.
    pub fn sync_point(&self, offset: usize) -> Option<SyncPoint> {
        let found = self.any_psb(offset)?;
        if !found.psb.is_in_guest() {
            return Some(found);
        }
        let end = found.offset + found.psb.size;
        let mut later = std::iter::successors(self.any_psb(end), |last| {
            self.any_psb(last.offset + last.psb.size)
        });
        let next = later.find(|point| !point.psb.is_in_guest());
        if self.any_psb(0).is_some_and(|first| first.offset != found.offset) {
            return next;
        }
        let following = self.bytes(end..next.as_ref().map_or(usize::MAX, |next| next.offset));
        let copied = Some(self.span.reference).filter(|&copied| copied != 0);
        let host_tsc = next.map_or(copied, |next| next.psb.tsc);
        Some(SyncPoint { psb: in_host_time(found.psb, &following, self.errata, host_tsc), ..found })
    }

    /// The first valid PSB+ at or after `offset`, or the restart that the span begins with.
    fn any_psb(&self, mut offset: usize) -> Option<SyncPoint> {
        if offset == 0
            && self.span.start == SpanStart::Restart
            && let Some(psb) =
                Psb::parse_restart(self.span.piece_from(self.file, 0), self.errata, self.clock())
        {
            return Some(SyncPoint { offset, psb });
        }
        loop {
            // A payload before a PSB can end in the same bytes. Only the last 16 of such a run are
            // followed by packets that parse.
            offset = self.find_pattern(offset)?;
            if let Some(psb) =
                Psb::parse(&self.bytes(offset..offset + PSB_WINDOW), self.errata, self.clock())
            {
                let ip = psb.ip.filter(|_| self.has_flow && !psb.is_in_guest());
                return Some(SyncPoint { offset, psb: Psb { ip, ..psb } });
            }
            offset += 2;
        }
    }

    fn find_pattern(&self, mut offset: usize) -> Option<usize> {
        while offset < self.span.len() {
            let piece = self.span.piece_from(self.file, offset);
            if let Some(found) = self.finder.find(piece) {
                return Some(offset + found);
            }
            let end = offset + piece.len();
            let seam = offset.max(end.saturating_sub(PSB.len() - 1));
            if let Some(found) = self.finder.find(&self.bytes(seam..end + PSB.len() - 1)) {
                return Some(seam + found);
            }
            offset = end;
        }
        None
    }

    fn measure_cycles(&self, start: &mut SyncPoint, next: &SyncPoint) {
        let bytes = self.bytes(start.offset..next.offset + next.psb.size);
        if let (Some(from), Some(to), Some(ratio)) =
            (start.psb.tsc, next.psb.tsc, start.psb.core_ratio)
            && let Some(cycles) = cycles_between_psbs(&bytes, self.errata, ratio)
        {
            start.psb.clock.measure_bus(to.saturating_sub(from), cycles, ratio);
        }
    }

    /// The segments that start within `offsets`.
    pub fn within(&self, offsets: Range<usize>) -> impl Iterator<Item = Segment<'a>> {
        let mut upcoming = self.sync_point(offsets.start);
        std::iter::from_fn(move || {
            let mut start = upcoming.take().filter(|start| start.offset < offsets.end)?;
            upcoming = self.sync_point(start.offset + start.psb.size);
            let end = upcoming.as_ref().map_or(self.span.len(), |next| next.offset);
            if let Some(next) = upcoming.as_ref().filter(|_| self.has_only_cycles) {
                self.measure_cycles(&mut start, next);
            }
            let bytes = self.bytes(start.offset..end);
            let may_end_blank = upcoming.is_none() && self.span.may_end_blank;
            let zeros = find_zeroed(&bytes).map(|run| {
                match run.end == bytes.len() && (may_end_blank || run.len() <= self.max_fill) {
                    true => Zeros::MaybeUnwritten,
                    false => Zeros::Overwritten(run.start),
                }
            });
            Some(Segment { bytes, start, next: upcoming.clone(), zeros })
        })
    }
}
