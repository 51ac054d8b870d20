//! Merges the chunks of several streams by time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// A sequence of items, in time order.
pub trait Timed {
    fn time_of(&self, index: usize) -> Option<u64>;
}

/// An item's place in the merged order: its time, then its stream.
pub type MergeOrder = (u64, usize);

pub const LAST_IN_ORDER: MergeOrder = (u64::MAX, usize::MAX);

pub struct Merge<T> {
    /// Each stream's chunks, with the index of the next item in the first.
    streams: Vec<(VecDeque<T>, usize)>,
    heads: BinaryHeap<Reverse<MergeOrder>>,
}

impl<T: Timed> Merge<T> {
    pub fn new(streams: usize) -> Self {
        Self {
            streams: (0..streams).map(|_| (VecDeque::new(), 0)).collect(),
            heads: BinaryHeap::new(),
        }
    }

    /// The chunks that are not used up, each with the index of its next item.
    pub fn pending(&self) -> impl Iterator<Item = (&T, usize)> {
        let first_indices = |index: usize| std::iter::once(index).chain(std::iter::repeat(0));
        self.streams
            .iter()
            .flat_map(move |(chunks, index)| chunks.iter().zip(first_indices(*index)))
    }

    /// `first` is the index of the item to start at. It is 0 unless no other chunk of the stream waits.
    pub fn push(&mut self, stream: usize, chunk: T, first: usize) {
        let Some(time) = chunk.time_of(first) else { return };
        let (chunks, index) = &mut self.streams[stream];
        if chunks.is_empty() {
            *index = first;
            self.heads.push(Reverse((time, stream)));
        }
        chunks.push_back(chunk);
    }

    /// Visits the next item, unless it comes after `limit`, the place of the first chunk that
    /// has not been pushed yet.
    pub fn next<R>(
        &mut self,
        limit: MergeOrder,
        visit: impl FnOnce(usize, &T, usize) -> R,
    ) -> Option<R> {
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
