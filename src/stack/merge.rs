//! Merges the chunks of several streams by time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// A sequence of items, in time order.
pub trait Timed {
    fn time_of(&self, index: usize) -> Option<u64>;
}

/// An item's place in the merged order: its time, then its stream.
pub type Turn = (u64, usize);

pub const LAST_TURN: Turn = (u64::MAX, usize::MAX);

pub struct Merge<T> {
    /// Each stream's chunks, with the index of the next item in the first.
    streams: Vec<(VecDeque<T>, usize)>,
    heads: BinaryHeap<Reverse<Turn>>,
}

impl<T: Timed> Merge<T> {
    pub fn new(streams: usize) -> Self {
        Self {
            streams: (0..streams).map(|_| (VecDeque::new(), 0)).collect(),
            heads: BinaryHeap::new(),
        }
    }

    pub fn push(&mut self, stream: usize, chunk: T) {
        let Some(time) = chunk.time_of(0) else { return };
        let (chunks, _) = &mut self.streams[stream];
        if chunks.is_empty() {
            self.heads.push(Reverse((time, stream)));
        }
        chunks.push_back(chunk);
    }

    /// Visits the next item, unless its turn comes after `limit`, the turn of the first chunk that
    /// has not been pushed yet.
    pub fn next<R>(&mut self, limit: Turn, visit: impl FnOnce(usize, &T, usize) -> R) -> Option<R> {
        let Reverse((_, stream)) = *self.heads.peek().filter(|head| head.0 <= limit)?;
        self.heads.pop();
        let (chunks, index) = &mut self.streams[stream];
        let result = visit(stream, &chunks[0], *index);
        *index += 1;
        if chunks[0].time_of(*index).is_none() {
            chunks.pop_front();
            *index = 0;
        }
        self.heads.extend(
            chunks.front().and_then(|chunk| Some(Reverse((chunk.time_of(*index)?, stream)))),
        );
        Some(result)
    }
}
