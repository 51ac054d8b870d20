//! What the stitch hands to exporters: marks by track.
//!
//! A track's marks come in the order in which they happened, with one exception. What lay around a
//! gap is known only later, so those marks come late, at a time that no later mark shares. A stable
//! sort by time therefore gives the true order, and that is how Perfetto reads a file.

use std::ops::Range;
use std::sync::Arc;

use super::mark::Mark;
use crate::recording::ThreadId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Track {
    Thread(ThreadId),
    Cpu(u32),
}

/// A chunk's marks, with what the stitch has learnt about them.
pub(super) struct Placement {
    pub chunk: Arc<Vec<Mark>>,
    /// Earlier times are raised to this one.
    pub floor: u64,
    /// If they nest too deep to draw: how many levels do fit.
    pub room: Option<usize>,
}

struct Piece {
    track: Track,
    marks: Range<usize>,
    /// `None` for the stitch's own marks.
    placement: Option<Placement>,
}

#[derive(Default)]
pub struct Batch {
    pieces: Vec<Piece>,
    own: Vec<Mark>,
}

impl Batch {
    pub(super) fn push(&mut self, track: Track, mark: Mark) {
        self.own.push(mark);
        let end = self.own.len();
        match self.pieces.last_mut() {
            Some(last) if last.track == track && last.placement.is_none() => last.marks.end = end,
            _ => self.pieces.push(Piece { track, marks: end - 1..end, placement: None }),
        }
    }

    pub(super) fn place(&mut self, track: Track, marks: Range<usize>, placement: Placement) {
        self.pieces.push(Piece { track, marks, placement: Some(placement) });
    }

    /// A chunk's size bounds its marks, but not the stitch's: each fiber switch redraws two stacks.
    pub(super) fn is_full(&self) -> bool {
        self.own.len() >= 1 << 17
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(Track) -> bool) {
        self.pieces.retain(|piece| keep(piece.track));
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Gives each run of marks with its track.
    pub fn visit(&self, mut visit: impl FnMut(Track, &[Mark])) {
        for Piece { track, marks, placement } in &self.pieces {
            let Some(Placement { chunk, floor, room }) = placement else {
                visit(*track, &self.own[marks.clone()]);
                continue;
            };
            let marks = &chunk[marks.clone()];
            let to_adjust = if room.is_some() {
                marks.len()
            } else {
                marks.partition_point(|mark| mark.time < *floor)
            };
            let (adjusted, rest) = marks.split_at(to_adjust);
            if !adjusted.is_empty() {
                visit(*track, &adjust(adjusted, *floor, room.unwrap_or(usize::MAX)));
            }
            visit(*track, rest);
        }
    }
}

fn adjust(marks: &[Mark], floor: u64, room: usize) -> Vec<Mark> {
    let mut depth = 0;
    let fits = |mark: &&Mark| {
        let level = if mark.begins().is_some() { depth + 1 } else { depth };
        depth = if mark.begins().is_some() { level } else { level - 1 };
        level <= room
    };
    marks.iter().filter(fits).map(|mark| Mark { time: mark.time.max(floor), ..*mark }).collect()
}
