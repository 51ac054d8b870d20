//! Frame events in four bytes each instead of sixteen, for those that must be kept a while.

use std::ops::Range;

use super::event::FrameEvent;
use super::key_cache::KeyCache;

const KEY_BITS: u32 = 12;
const TIME_BITS: u32 = u32::BITS - KEY_BITS;

/// Events that lie within a millisecond of `time`, and take their keys from `first_key` on.
#[derive(Clone, Copy)]
struct Block {
    time: u64,
    first_word: u32,
    first_key: u32,
}

/// ```text
///        31                          12 11                           0
/// word  | nanoseconds after its block's | its key, from its block's first |
/// ```
#[derive(Default)]
pub struct PackedEvents {
    words: Vec<u32>,
    blocks: Vec<Block>,
    /// Each key that occurs, some more than once.
    pub keys: Vec<u64>,
}

impl PackedEvents {
    pub fn pack(events: &[FrameEvent]) -> Self {
        let (mut blocks, mut keys) = (Vec::new(), Vec::new());
        let (mut indices, mut first_key) = (KeyCache::<u32>::default(), 0);
        let mut words = vec![0; events.len()];
        let mut done = 0;
        while let Some(first) = events.get(done) {
            if keys.len() - first_key >= 1 << KEY_BITS {
                first_key = keys.len();
                indices.clear();
            }
            let time = first.time;
            blocks.push(Block { time, first_word: done as u32, first_key: first_key as u32 });
            for (word, event) in words[done..].iter_mut().zip(&events[done..]) {
                let index = indices.get_or(event.key, || {
                    keys.push(event.key);
                    (keys.len() - 1 - first_key) as u32
                });
                let delay = event.time.wrapping_sub(time);
                if delay >> TIME_BITS | u64::from(index >> KEY_BITS) != 0 {
                    break;
                }
                *word = (delay as u32) << KEY_BITS | index;
                done += 1;
            }
        }
        keys.shrink_to_fit();
        Self { words, blocks, keys }
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// The events in `range`, a block at a time. Each is its time and an index into [`Self::keys`].
    #[inline(always)]
    pub fn blocks(
        &self,
        range: Range<usize>,
    ) -> impl Iterator<Item = impl ExactSizeIterator<Item = (u64, usize)>> {
        let start_of = |block: &Block| block.first_word as usize;
        let first = self.blocks.partition_point(|block| start_of(block) <= range.start);
        (first.saturating_sub(1)..self.blocks.len()).map_while(move |index| {
            let block = self.blocks[index];
            let end = self.blocks.get(index + 1).map_or(self.len(), start_of).min(range.end);
            let words = self.words.get(start_of(&block).max(range.start)..end)?;
            Some(words.iter().map(move |&word| {
                let key = block.first_key + word % (1 << KEY_BITS);
                (block.time + u64::from(word >> KEY_BITS), key as usize)
            }))
        })
    }

    /// Whether [`Self::set_keys`] has room for a key that every event can refer to.
    pub fn has_spare_key(&self) -> bool {
        self.keys.len() < 1 << KEY_BITS
    }

    /// Gives the events at these places another key.
    pub fn set_keys(&mut self, places: &[usize], key: u64) {
        debug_assert!(self.has_spare_key());
        for &place in places {
            self.words[place] = self.words[place] >> KEY_BITS << KEY_BITS | self.keys.len() as u32;
        }
        self.keys.push(key);
    }

    /// Keeps each event whose mark passes. Keys that no longer occur become that of an end.
    #[inline(always)]
    pub fn retain<M: Copy>(&mut self, marks: &[M], passes: impl Fn(M) -> bool) {
        let (mut kept, mut occurs) = (0, vec![false; self.keys.len()]);
        for index in 0..self.blocks.len() {
            let Block { first_word, first_key, .. } = self.blocks[index];
            let end =
                self.blocks.get(index + 1).map_or(self.len(), |next| next.first_word as usize);
            let (start, words) = (kept, &mut self.words[..end]);
            for (from, &mark) in (first_word as usize..end).zip(&marks[first_word as usize..]) {
                words[kept] = words[from];
                kept += usize::from(passes(mark));
            }
            for word in &words[start..kept] {
                occurs[(first_key + word % (1 << KEY_BITS)) as usize] = true;
            }
            self.blocks[index].first_word = start as u32;
        }
        self.words.truncate(kept);
        let gone = self.keys.iter_mut().zip(occurs).filter(|(_, occurs)| !occurs);
        gone.for_each(|(key, _)| *key = FrameEvent::end(0).key);
    }

    /// Appends the events in `range` to `events`.
    pub fn unpack(&self, range: Range<usize>, events: &mut Vec<FrameEvent>) {
        for block in self.blocks(range) {
            events.extend(block.map(|(time, key)| FrameEvent { time, key: self.keys[key] }));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn any_range_unpacks_as_it_was_packed(
            steps in prop::collection::vec((-50..400_000_i64, 0..20_000_u64), 0..12_000),
            ends: [prop::sample::Index; 2],
        ) {
            let mut time = 1_u64 << 40;
            let events = Vec::from_iter(steps.iter().map(|&(step, key)| {
                time = time.wrapping_add_signed(step);
                FrameEvent { time, key }
            }));
            let mut ends = ends.map(|end| end.index(events.len() + 1));
            ends.sort();
            let mut unpacked = Vec::new();
            PackedEvents::pack(&events).unpack(ends[0]..ends[1], &mut unpacked);
            prop_assert_eq!(&unpacked[..], &events[ends[0]..ends[1]]);
        }
    }
}
