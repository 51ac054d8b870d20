//! Finds, among ranges of addresses that may overlap, those that hold an address.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// Ranges are numbered in the order in which they were added.
#[derive(Default)]
pub struct Intervals {
    ranges: Vec<Range<u64>>,
    /// The ranges that touch each aligned block of addresses, by the block's log2 size and number.
    /// A range uses blocks just larger than itself, so it touches two at most.
    by_block: FxHashMap<(u32, u64), Vec<usize>>,
    /// A bit for each block size in use.
    block_sizes: u64,
}

impl Intervals {
    pub fn push(&mut self, range: Range<u64>) {
        let shift =
            (u64::BITS - (range.end.saturating_sub(range.start) | 1).leading_zeros()).min(63);
        self.block_sizes |= 1 << shift;
        for block in range.start >> shift..=range.end >> shift {
            self.by_block.entry((shift, block)).or_default().push(self.ranges.len());
        }
        self.ranges.push(range);
    }

    /// For each block that holds `address`: its ranges below the number `split`, and the rest.
    fn candidates(&self, address: u64, split: usize) -> impl Iterator<Item = (&[usize], &[usize])> {
        let without_lowest = |bits: &u64| Some(bits & bits.checked_sub(1)?);
        let remaining = std::iter::successors(Some(self.block_sizes), without_lowest);
        let shifts = remaining.take_while(|&bits| bits != 0).map(u64::trailing_zeros);
        let blocks = shifts.filter_map(move |shift| self.by_block.get(&(shift, address >> shift)));
        blocks
            .map(move |numbers| numbers.split_at(numbers.partition_point(|&number| number < split)))
    }

    /// The last of the first `count` ranges that holds `address`.
    pub fn last_before(&self, address: u64, count: usize) -> Option<usize> {
        let holds = |&&number: &&usize| self.ranges[number].contains(&address);
        self.candidates(address, count)
            .filter_map(|(earlier, _)| earlier.iter().rfind(holds))
            .max()
            .copied()
    }

    /// The first of the others that does.
    pub fn first_after(&self, address: u64, count: usize) -> Option<usize> {
        let holds = |&&number: &&usize| self.ranges[number].contains(&address);
        self.candidates(address, count)
            .filter_map(|(_, later)| later.iter().find(holds))
            .min()
            .copied()
    }
}
