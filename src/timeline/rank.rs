//! The order in which slices are dropped when a timeline is over its budget.
//!
//! ```text
//!        31              19 18                  0
//! rank  | duration's bucket | hash of the start |
//! ```
//!
//! The hash spreads the survivors evenly where durations are equal, as they are under a coarse
//! timer. A slice ranks at least as high as any within it, so what is kept has all its callers.

use std::ops::Range;

use crate::calls::{bucket_of, shortest_in};
use crate::parallel::{Stopwatch, Workers};

pub type Rank = u32;

/// That of gaps and instants, and so of the slices around them. They are never dropped.
pub const ESSENTIAL: Rank = Rank::MAX;

/// That of slices that are shorter than the user asked for.
pub const NEVER_DRAWN: Rank = 0;

const HASH_BITS: u32 = 19;

/// `inner` is the highest rank within the slice.
#[inline(always)]
pub fn rank_of(times: Range<u64>, inner: Rank, min_duration: u64) -> Rank {
    let duration = times.end.saturating_sub(times.start);
    let hash = times.start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HASH_BITS);
    let own = Rank::from(bucket_of(duration)) << HASH_BITS | hash as Rank | 1;
    inner.max(if duration < min_duration { NEVER_DRAWN } else { own })
}

/// A rank in 16 bits, without the low ones of its hash. [`NEVER_DRAWN`] and [`ESSENTIAL`] have a
/// level each, and slices of about 256 ns or more share one.
pub type Level = u16;

const BITS_BELOW_LEVEL: u32 = 11;
const TOP_LEVEL: Rank = Level::MAX as Rank - 1;

#[inline(always)]
pub fn level_of(rank: Rank) -> Level {
    rank.div_ceil(1 << BITS_BELOW_LEVEL).min(TOP_LEVEL) as Level + Level::from(rank == ESSENTIAL)
}

/// Whether levels alone tell which slices rank below this one.
pub fn parts_levels(rank: Rank) -> bool {
    rank.is_multiple_of(1 << BITS_BELOW_LEVEL) && rank >> BITS_BELOW_LEVEL < TOP_LEVEL
}

/// How many ranks are below `min_rank` and would else be drawn, and the highest of those.
pub fn count_below(ranks: &[Rank], min_rank: Rank) -> (u64, Rank) {
    let below = ranks.iter().map(|&rank| if rank < min_rank { rank } else { NEVER_DRAWN });
    (
        below.clone().filter(|&rank| rank != NEVER_DRAWN).count() as u64,
        below.fold(NEVER_DRAWN, Rank::max),
    )
}

/// Every slice that is at least this long ranks higher.
pub fn duration_above(rank: Rank) -> u64 {
    shortest_in((rank >> HASH_BITS) as u16 + 1)
}

/// The ranks that a given place in the order lies among.
pub struct Band {
    pub lowest: Rank,
    pub highest: Rank,
    /// How many slices rank above it, and how many within it.
    pub above: u64,
    pub inside: u64,
}

/// The band of the best slice that does not fit in `room`. It is first a bucket of durations, and
/// is narrowed until `is_enough` or it is one rank. There must be more ranks than `room`.
pub fn find_band(
    lists: &[&[Rank]],
    room: u64,
    is_enough: impl Fn(&Band) -> bool,
    (workers, stage): (&Workers, &Stopwatch),
) -> Band {
    const TASKS: usize = 16;
    let mut band = Band { lowest: 0, highest: Rank::MAX, above: 0, inside: 0 };
    for shift in [HASH_BITS, BITS_BELOW_LEVEL, 0] {
        let (lowest, width) = (band.lowest, band.highest - band.lowest);
        let count = |lists: &[&[Rank]]| {
            // Neighbours often have the same digit, and would wait for each other on one counter.
            // One more digit takes the ranks outside the band, which saves a branch.
            let outside = (width >> shift) as usize + 1;
            let mut counts = vec![[0_u32; 4]; outside + 1];
            for list in lists {
                for (index, &rank) in list.iter().enumerate() {
                    let digit = (rank.wrapping_sub(lowest) >> shift) as usize;
                    counts[digit.min(outside)][index % 4] += 1;
                }
            }
            counts
        };
        let counts = workers.map(stage, lists.chunks(lists.len().div_ceil(TASKS)).collect(), count);
        for digit in (0..=width >> shift).rev() {
            band.inside =
                counts.iter().flat_map(|counts| counts[digit as usize]).map(u64::from).sum();
            band.lowest = lowest + (digit << shift);
            if band.above + band.inside > room {
                break;
            }
            band.above += band.inside;
        }
        band.highest = band.lowest + ((1 << shift) - 1);
        if is_enough(&band) {
            break;
        }
    }
    band
}
