//! An unbroken run of trace bytes, which may lie in the file in several pieces.

use std::borrow::Cow;
use std::ops::Range;

/// What comes before a span's first byte.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpanStart {
    /// Nothing: tracing was turned on here.
    FirstByte,
    /// Trace that was not kept, as in a wrapped ring.
    Anywhere,
    /// A full ring. Tracing was turned on again here, so this is a packet's first byte.
    Restart,
    /// Trace that the file should have, and has not.
    AfterLoss,
}

/// Why a span's trace does not go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpanEnd {
    /// The recording or the snapshot ended here.
    Stopped,
    /// Trace was lost: the ring was full, or the file lacks it.
    Truncated,
}

struct Piece {
    /// The offset of its first byte in the span.
    start: usize,
    in_file: Range<usize>,
}

pub struct Span {
    pieces: Vec<Piece>,
    /// How many bytes of its stream come before it.
    pub stream_offset: u64,
    /// The TSC soon after its last byte was written, or 0 if unknown.
    pub reference: u64,
    pub start: SpanStart,
    /// Zeros at its end may be a part of the ring that was never written.
    pub may_end_blank: bool,
    pub ending: SpanEnd,
    /// When the kernel reported the truncation, if it did.
    pub lost_at: Option<u64>,
}

impl Span {
    pub(super) fn new(stream_offset: u64) -> Self {
        Self {
            pieces: Vec::new(),
            stream_offset,
            reference: 0,
            start: SpanStart::Anywhere,
            may_end_blank: true,
            ending: SpanEnd::Stopped,
            lost_at: None,
        }
    }

    pub(super) fn append(&mut self, in_file: Range<usize>, reference: u64) {
        self.reference = reference;
        if !in_file.is_empty() {
            self.pieces.push(Piece { start: self.len(), in_file });
        }
    }

    pub fn len(&self) -> usize {
        self.pieces.last().map_or(0, |piece| piece.start + piece.in_file.len())
    }

    /// The bytes from `offset` to the end of its piece.
    pub fn piece_from<'a>(&self, file: &'a [u8], offset: usize) -> &'a [u8] {
        let later = self.pieces.partition_point(|piece| piece.start <= offset);
        let piece = later.checked_sub(1).map(|index| &self.pieces[index]);
        piece
            .and_then(|piece| file[piece.in_file.clone()].get(offset - piece.start..))
            .unwrap_or_default()
    }

    /// As much of `range` as the span has. It is copied only when it crosses into another piece.
    pub fn bytes<'a>(&self, file: &'a [u8], range: Range<usize>) -> Cow<'a, [u8]> {
        let size = range.end.min(self.len()).saturating_sub(range.start);
        if let Some(whole) = self.piece_from(file, range.start).get(..size) {
            return Cow::Borrowed(whole);
        }
        let mut joined = Vec::with_capacity(size);
        while joined.len() < size {
            let piece = self.piece_from(file, range.start + joined.len());
            joined.extend_from_slice(&piece[..piece.len().min(size - joined.len())]);
        }
        Cow::Owned(joined)
    }
}
