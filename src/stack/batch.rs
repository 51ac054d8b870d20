//! What the stitch hands to exporters and analyses: marks by track.
//!
//! A track's marks come in the order in which they happened, with one exception. What lay around a
//! gap is known only later, so those marks come late, at a time that no later mark shares. A stable
//! sort by time therefore gives the true order, and that is how Perfetto reads a file.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::ChunkMarks;
use super::mark::Mark;
use crate::recording::ThreadId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Track {
    Thread(ThreadId),
    Cpu(u32),
}

/// A part of one track.
pub enum Part<'a> {
    /// Marks from a chunk. They end no slice that they do not begin, but may leave some open.
    /// If instructions are counted, `work` has those that ran just before each mark.
    Settled { marks: &'a [Mark], work: &'a [u32] },
    /// Marks from the stitch, which are few.
    Stitched(&'a [Mark]),
    /// Instructions that ran in the innermost open slice.
    Work(u64),
    /// Late marks will belong here. Holes are told apart by their times, and each is filled once.
    Hole { time: u64 },
    /// The marks of a hole, perhaps none.
    Late { hole: u64, marks: &'a [Mark] },
}

/// A chunk's marks, with what the stitch has learnt about them.
pub(super) struct Placement {
    pub chunk: Arc<ChunkMarks>,
    pub marks: Range<usize>,
    /// Earlier times are raised to this one.
    pub floor: u64,
    /// If they nest too deep to draw: how many levels do fit.
    pub room: Option<usize>,
}

enum Piece {
    Settled(Placement),
    Stitched(Range<usize>),
    Work(u64),
    Hole(u64),
    Late(u64, Range<usize>),
}

#[derive(Default)]
pub struct Batch {
    pieces: Vec<(Track, Piece)>,
    own: Vec<Mark>,
}

impl Batch {
    pub(super) fn push(&mut self, track: Track, mark: Mark) {
        self.own.push(mark);
        let end = self.own.len();
        match self.pieces.last_mut() {
            Some((last, Piece::Stitched(marks))) if *last == track => marks.end = end,
            _ => self.pieces.push((track, Piece::Stitched(end - 1..end))),
        }
    }

    pub(super) fn place(&mut self, track: Track, placement: Placement) {
        self.pieces.push((track, Piece::Settled(placement)));
    }

    pub(super) fn add_work(&mut self, track: Track, instructions: u64) {
        self.pieces.extend((instructions > 0).then_some((track, Piece::Work(instructions))));
    }

    pub(super) fn open_hole(&mut self, track: Track, time: u64) {
        self.pieces.push((track, Piece::Hole(time)));
    }

    pub(super) fn fill_hole(&mut self, track: Track, hole: u64, marks: impl Iterator<Item = Mark>) {
        let start = self.own.len();
        self.own.extend(marks);
        self.pieces.push((track, Piece::Late(hole, start..self.own.len())));
    }

    /// A chunk's size bounds its marks, but not the stitch's: each fiber switch redraws two stacks.
    pub(super) fn is_full(&self) -> bool {
        self.own.len() >= 1 << 17
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(Track) -> bool) {
        self.pieces.retain(|&(track, _)| keep(track));
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn visit(&self, mut visit: impl FnMut(Track, Part)) {
        for &(track, ref piece) in &self.pieces {
            match *piece {
                Piece::Settled(ref placement) => placement.visit(|part| visit(track, part)),
                Piece::Stitched(ref marks) => {
                    visit(track, Part::Stitched(&self.own[marks.clone()]))
                }
                Piece::Work(instructions) => visit(track, Part::Work(instructions)),
                Piece::Hole(time) => visit(track, Part::Hole { time }),
                Piece::Late(hole, ref marks) => {
                    visit(track, Part::Late { hole, marks: &self.own[marks.clone()] })
                }
            }
        }
    }

    /// For those who sort by time, and so need not know about holes.
    pub fn visit_marks(&self, mut visit: impl FnMut(Track, &[Mark])) {
        self.visit(|track, part| match part {
            Part::Settled { marks, .. } | Part::Stitched(marks) | Part::Late { marks, .. } => {
                visit(track, marks)
            }
            Part::Work(_) | Part::Hole { .. } => {}
        });
    }
}

impl Placement {
    fn visit(&self, mut visit: impl FnMut(Part)) {
        let marks = &self.chunk.marks[self.marks.clone()];
        let work = self.chunk.work.get(self.marks.clone()).unwrap_or_default();
        if self.room.is_none() && marks.first().is_none_or(|first| first.time >= self.floor) {
            return visit(Part::Settled { marks, work });
        }
        let (mut kept, mut kept_work) =
            (Vec::with_capacity(marks.len()), Vec::with_capacity(work.len()));
        let (mut depth, mut instructions) = (0, 0_u32);
        for (index, mark) in marks.iter().enumerate() {
            let level = depth + usize::from(mark.is_begin());
            depth = level - usize::from(!mark.is_begin());
            instructions = instructions.saturating_add(work.get(index).copied().unwrap_or(0));
            if self.room.is_none_or(|room| level <= room) {
                kept.push(Mark { time: mark.time.max(self.floor), ..*mark });
                kept_work.extend((!work.is_empty()).then(|| std::mem::take(&mut instructions)));
            }
        }
        visit(Part::Settled { marks: &kept, work: &kept_work });
        if instructions > 0 {
            visit(Part::Work(instructions.into()));
        }
    }
}
