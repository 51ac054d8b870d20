//! Durations in buckets that are under 1% wide, so that any number of them merge in any order.

use rustc_hash::FxHashMap;

/// Each power of two is split into 2^7 buckets.
const PRECISION: u32 = 7;

/// The number of a duration's bucket, in 13 bits. Longer durations never have lower ones.
#[inline(always)]
pub fn bucket_of(duration: u64) -> u16 {
    let shift = (duration | 1 << PRECISION).ilog2() - PRECISION;
    ((u64::from(shift) << PRECISION) + (duration >> shift)) as u16
}

/// The least duration in a bucket.
pub fn shortest_in(bucket: u16) -> u64 {
    let shift = u32::from(bucket >> PRECISION).saturating_sub(1);
    let shortest = u128::from(u32::from(bucket) - (shift << PRECISION)) << shift;
    shortest.try_into().unwrap_or(u64::MAX)
}

#[derive(Clone, Copy, Default)]
pub struct Bucket {
    pub count: u64,
    /// It stands for the bucket, so every figure given is a duration that really occurred.
    pub longest: u64,
}

#[derive(Clone, Default)]
pub struct Histogram {
    /// Counts by duration. Most calls are this short, and an index is faster than a hash.
    short: Vec<u64>,
    long: FxHashMap<u16, Bucket>,
    /// The sum of those of calls that ran in pieces, and so lasted longer than they ran.
    pub in_pieces: u64,
}

impl Histogram {
    #[inline(always)]
    pub fn record(&mut self, duration: u64) {
        match self.short.get_mut(duration as usize) {
            Some(count) => *count += 1,
            None => self.add(Bucket { count: 1, longest: duration }),
        }
    }

    pub fn record_in_pieces(&mut self, duration: u64) {
        self.in_pieces = self.in_pieces.saturating_add(duration);
        self.record(duration);
    }

    fn add(&mut self, added: Bucket) {
        if added.longest < 2 << PRECISION {
            self.short.resize(self.short.len().max(added.longest as usize + 1), 0);
            self.short[added.longest as usize] += added.count;
            return;
        }
        let bucket = self.long.entry(bucket_of(added.longest)).or_default();
        bucket.count += added.count;
        bucket.longest = bucket.longest.max(added.longest);
    }

    pub fn merge(&mut self, other: &Self) {
        self.in_pieces = self.in_pieces.saturating_add(other.in_pieces);
        other.unsorted().for_each(|bucket| self.add(bucket));
    }

    fn unsorted(&self) -> impl Iterator<Item = Bucket> {
        let short = (0..).zip(&self.short).map(|(longest, &count)| Bucket { count, longest });
        short.filter(|bucket| bucket.count > 0).chain(self.long.values().copied())
    }

    pub fn count(&self) -> u64 {
        self.unsorted().map(|bucket| bucket.count).sum()
    }

    /// Shortest first.
    pub fn buckets(&self) -> Vec<Bucket> {
        let mut buckets: Vec<Bucket> = self.unsorted().collect();
        buckets.sort_unstable_by_key(|bucket| bucket.longest);
        buckets
    }

    /// By nearest rank: the least duration that this share of all do not exceed.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let (rank, mut seen) = ((self.count() * percent).div_ceil(100), 0);
        self.buckets().into_iter().find_map(|bucket| {
            seen += bucket.count;
            (seen >= rank).then_some(bucket.longest)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_bucket_starts_at_its_shortest(bits: u64, shift in 0..64) {
            let bucket = bucket_of(bits >> shift);
            let shortest = shortest_in(bucket);
            prop_assert_eq!(bucket_of(shortest), bucket);
            prop_assert!(shortest == 0 || bucket_of(shortest - 1) < bucket);
        }

        #[test]
        fn percentiles_are_real_durations_within_one_percent(
            mut durations in prop::collection::vec((any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift), 1..300),
            percent in 1..=100_u64,
        ) {
            let mut halves = [Histogram::default(), Histogram::default()];
            durations.iter().enumerate().for_each(|(index, &duration)| halves[index % 2].record(duration));
            let [mut whole, other] = halves;
            whole.merge(&other);

            durations.sort_unstable();
            let exact = durations[(durations.len() * percent as usize).div_ceil(100) - 1];
            let given = whole.percentile(percent).unwrap();
            prop_assert!(durations.contains(&given) && given >= exact && given - exact <= exact / 128);
            prop_assert_eq!(whole.percentile(100), durations.last().copied());
        }
    }
}
