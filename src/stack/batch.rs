//! What the stitch hands to exporters and analyses: marks by track.
//!
//! A track's marks come in the order in which they happened, with one exception. What lay around a
//! gap is known only later, so those marks come late, at a time that no later mark shares. A stable
//! sort by time therefore gives the true order, and that is how Perfetto reads a file.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::SettledEvents;
use crate::calls::FrameEvent;
use crate::calls::Track;
use crate::flow::Note;

/// A part of one track.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// `work` has the instructions that ran just before each mark. It may be shorter, or empty.
    Marks {
        marks: &'a [FrameEvent],
        work: &'a [u32],
    },
    /// Instructions that ran in the innermost open slice.
    Work(u64),
    /// Late marks will belong here. Holes are told apart by their times, and each is filled once.
    Hole {
        time: u64,
    },
    /// The marks of a hole, perhaps none.
    Late {
        hole: u64,
        marks: &'a [FrameEvent],
    },
    Note {
        time: u64,
        note: Note,
    },
    /// The thread's core runs at this ratio from here on.
    Speed {
        time: u64,
        ratio: u8,
    },
}

/// A chunk's marks, with what the stitch has learnt about them.
pub(super) struct Placement {
    pub chunk: Arc<SettledEvents>,
    pub marks: Range<usize>,
    /// Earlier times are raised to this one.
    pub floor: u64,
}

pub(super) struct QueuedChunk {
    pub events: Arc<SettledEvents>,
    pub open: Vec<super::frames::Frame>,
    pub residue: Vec<super::chunk::Residue>,
}

enum Piece {
    Settled(Placement),
    Stitched(Range<usize>),
    Late(u64, Range<usize>),
    Unmarked(Part<'static>),
}

#[derive(Default)]
pub struct Batch {
    pieces: Vec<(Track, Piece)>,
    own: Vec<FrameEvent>,
    own_work: Vec<u32>,
}

impl Batch {
    pub fn push(&mut self, track: Track, mark: FrameEvent) {
        self.own.push(mark);
        let end = self.own.len();
        match self.pieces.last_mut() {
            Some((last, Piece::Stitched(marks))) if *last == track => marks.end = end,
            _ => self.pieces.push((track, Piece::Stitched(end - 1..end))),
        }
    }

    pub(super) fn push_counted(&mut self, track: Track, mark: FrameEvent, work: u32) {
        if work > 0 {
            self.own_work.resize(self.own.len(), 0);
            self.own_work.push(work);
        }
        self.push(track, mark);
    }

    /// Copies a part of another batch.
    pub(super) fn add(&mut self, track: Track, part: Part) {
        let unmarked = match part {
            Part::Marks { marks, work } => {
                return with_work(marks, work)
                    .for_each(|(mark, work)| self.push_counted(track, mark, work));
            }
            Part::Late { hole, marks } => {
                return self.fill_hole(track, hole, marks.iter().copied());
            }
            Part::Work(0) => return,
            Part::Work(instructions) => Part::Work(instructions),
            Part::Hole { time } => Part::Hole { time },
            Part::Note { time, note } => Part::Note { time, note },
            Part::Speed { time, ratio } => Part::Speed { time, ratio },
        };
        self.pieces.push((track, Piece::Unmarked(unmarked)));
    }

    pub(super) fn place(&mut self, track: Track, placement: Placement) {
        self.pieces.push((track, Piece::Settled(placement)));
    }

    pub(super) fn fill_hole(
        &mut self,
        track: Track,
        hole: u64,
        marks: impl Iterator<Item = FrameEvent>,
    ) {
        let start = self.own.len();
        self.own.extend(marks);
        self.pieces.push((track, Piece::Late(hole, start..self.own.len())));
    }

    /// A chunk's size bounds its marks, but not the stitch's: each fiber switch redraws two stacks.
    pub fn is_full(&self) -> bool {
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
                    let work = self.own_work.get(marks.start..).unwrap_or_default();
                    visit(
                        track,
                        Part::Marks {
                            marks: &self.own[marks.clone()],
                            work: &work[..work.len().min(marks.len())],
                        },
                    )
                }
                Piece::Unmarked(part) => visit(track, part),
                Piece::Late(hole, ref marks) => {
                    visit(track, Part::Late { hole, marks: &self.own[marks.clone()] })
                }
            }
        }
    }

    pub fn slices(&self) -> u64 {
        let mut slices = 0;
        self.visit_marks(|_, marks| {
            slices += marks.iter().filter(|mark| mark.is_begin()).count() as u64
        });
        slices
    }

    /// For those who sort by time, and so need not know about holes.
    pub fn visit_marks(&self, mut visit: impl FnMut(Track, &[FrameEvent])) {
        self.visit(|track, part| match part {
            Part::Marks { marks, .. } | Part::Late { marks, .. } => visit(track, marks),
            _ => {}
        });
    }
}

/// The marks of a [`Part::Marks`], each with the instructions before it.
#[inline(always)]
pub fn with_work<'a>(
    marks: &'a [FrameEvent],
    work: &'a [u32],
) -> impl Iterator<Item = (FrameEvent, u32)> + 'a {
    marks.iter().enumerate().map(|(index, &mark)| (mark, work.get(index).copied().unwrap_or(0)))
}

impl Placement {
    fn visit(&self, mut visit: impl FnMut(Part)) {
        let marks = &self.chunk.events[self.marks.clone()];
        let work = self.chunk.work.get(self.marks.clone()).unwrap_or_default();
        if marks.first().is_none_or(|first| first.time >= self.floor) {
            return visit(Part::Marks { marks, work });
        }
        let raised =
            marks.iter().map(|&mark| FrameEvent { time: mark.time.max(self.floor), ..mark });
        visit(Part::Marks { marks: &Vec::from_iter(raised), work });
    }
}
