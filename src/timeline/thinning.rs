//! Fits a timeline to its budget in one pass.
//!
//! Slices are held until the end. Whenever they are too many, the lowest rank that could still be
//! kept rises, and new slices below it go at once. The last step picks the true threshold among what is left.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::duration_filter::{Filtered, Threshold, filter};
use super::piece::{Piece, in_groups, take_groups, unpack};
use super::rank::{Band, ESSENTIAL, NEVER_DRAWN, Rank, duration_above, find_band, rank_of};
use super::ranking::Ranking;
use super::shape::Shape;
use crate::calls::FrameEvent;
use crate::engine::{Decoder, Thinning};

pub struct Thinner<'a, 'r> {
    pub decoder: &'a Decoder<'r>,
    min_duration: u64,
    budget: Option<u64>,
    min_rank: AtomicU32,
    dropped: AtomicU64,
    highest_dropped: AtomicU32,
}

/// A tenth of the budget is left for loops.
fn room_for_calls(budget: u64) -> u64 {
    budget - budget / 10
}

impl<'a, 'r> Thinner<'a, 'r> {
    pub fn new(decoder: &'a Decoder<'r>, shape: &Shape) -> Self {
        let (min_rank, dropped, highest_dropped) = Default::default();
        let (min_duration, budget) = (shape.min_duration, shape.max_slices);
        Self { decoder, min_duration, budget, min_rank, dropped, highest_dropped }
    }

    /// `None` while nothing is to be dropped. A worker may see an older threshold than the
    /// latest, which only leaves more for later.
    pub fn threshold(&self) -> Option<Threshold> {
        Some(self.threshold_at(self.min_rank.load(Ordering::Relaxed)))
            .filter(|threshold| threshold.min_duration > 0 || threshold.min_rank > 0)
    }

    /// Sets part of the budget aside, before the final threshold is chosen.
    pub fn reserve(&mut self, slices: u64) {
        self.budget = self.budget.map(|budget| budget.saturating_sub(slices));
    }

    pub fn has_dropped(&self) -> bool {
        self.min_rank.load(Ordering::Relaxed) > 0
    }

    fn threshold_at(&self, min_rank: Rank) -> Threshold {
        let (min_duration, folds_loops) = (self.min_duration, self.budget.is_some());
        Threshold { min_duration, min_rank, ties_to_drop: 0, folds_loops }
    }

    /// Filters events, and counts what that drops.
    pub fn apply<'e>(&self, events: &'e [FrameEvent], threshold: Threshold) -> Filtered<'e> {
        let filtered = filter(events, threshold);
        self.count_dropped((filtered.dropped, filtered.highest_dropped));
        filtered
    }

    pub fn count_dropped(&self, (count, highest): (u64, Rank)) {
        self.dropped.fetch_add(count, Ordering::Relaxed);
        self.highest_dropped.fetch_max(highest, Ordering::Relaxed);
    }

    /// `slices` is how many begin among the events.
    pub fn hold(&self, events: &[FrameEvent], slices: u64) -> Piece {
        match self.threshold() {
            Some(threshold) => Piece::ranked(self.apply(events, threshold), self.keeps_levels()),
            None => Piece::new(events, slices),
        }
    }

    fn rank_all(&self, lists: &mut [&mut Vec<Piece>]) {
        let pieces = lists.iter_mut().flat_map(|list| list.iter_mut());
        let unranked = pieces.filter(|piece| piece.ranking.is_none()).collect();
        self.decoder.workers.map(&self.decoder.stages.map, unranked, |piece: &mut Piece| {
            piece.rank(self.keeps_levels())
        });
    }

    /// `None` if the ranks are within the budget, and none has been dropped.
    fn band(&self, ranks: &[&[Rank]], is_enough: impl Fn(&Band) -> bool) -> Option<Band> {
        let (budget, count) =
            (self.budget?, ranks.iter().map(|list| list.len() as u64).sum::<u64>());
        let is_thinning = self.min_rank.load(Ordering::Relaxed) > 0;
        let stage = (&self.decoder.workers, &self.decoder.stages.map);
        (count > if is_thinning { room_for_calls(budget) } else { budget })
            .then(|| find_band(ranks, room_for_calls(budget), is_enough, stage))
    }

    /// Raises the threshold past what can no longer be kept, whatever comes later.
    pub fn raise_threshold(&self, lists: &mut [&mut Vec<Piece>]) {
        self.rank_all(lists);
        let pieces = lists.iter().flat_map(|list| list.iter());
        let ranks =
            Vec::from_iter(pieces.filter_map(|piece| Some(&piece.ranking.as_ref()?.ranks[..])));
        let most = self.budget.map_or(0, |budget| budget - budget / 20);
        if let Some(band) = self.band(&ranks, |band| band.above + band.inside <= most) {
            let min_rank = self.min_rank.fetch_max(band.lowest, Ordering::Relaxed).max(band.lowest);
            let pieces = lists.iter_mut().flat_map(|list| list.iter_mut());
            let rankings = pieces.filter_map(|piece| piece.ranking.as_mut()).collect();
            let groups = in_groups(rankings, |ranking: &&mut Ranking| ranking.ranks.len());
            self.decoder.workers.map(&self.decoder.stages.map, groups, |group| {
                for ranking in group {
                    ranking.forget_below(min_rank);
                    ranking.ranks = ranking.ranks.to_vec();
                }
            });
        }
    }

    fn keeps_levels(&self) -> bool {
        self.budget.is_some() && !self.decoder.has_many_streams()
    }

    /// How many slices may be held. Pruning costs as much as all of them, so it waits for as long
    /// as memory allows. Many streams and inlined functions leave less of that.
    pub fn prunes_at(&self, budget: u64) -> u64 {
        let percent = match (self.decoder.has_many_streams(), self.decoder.detail.inlines) {
            (true, _) => 125,
            (false, true) => 140,
            (false, false) => 200,
        };
        (budget / 100).saturating_mul(percent)
    }

    /// Drops the held slices that the threshold has risen past. Each list is consecutive pieces.
    pub fn prune(&self, mut lists: Vec<&mut Vec<Piece>>) {
        let threshold = self.threshold().unwrap_or_default();
        let groups = take_groups(&mut lists);
        let filter = |(index, group): (usize, Vec<Piece>)| {
            (index, Piece::ranked(self.apply(&unpack(&group), threshold), self.keeps_levels()))
        };
        for (index, piece) in self.decoder.workers.map(&self.decoder.stages.map, groups, filter) {
            lists[index].push(piece);
        }
    }

    /// The threshold for whole tracks. `None` if they are to be written as they are.
    pub fn final_threshold(&self, mut tracks: Vec<&mut Vec<Piece>>) -> Option<Threshold> {
        let held: u64 =
            tracks.iter().flat_map(|track| track.iter()).map(|piece| piece.slices).sum();
        let Some(budget) = self.budget.filter(|&budget| held > room_for_calls(budget)) else {
            return self.threshold();
        };
        if held <= budget && self.min_rank.load(Ordering::Relaxed) == 0 {
            return self.threshold();
        }
        self.rank_all(&mut tracks);
        let rankings = |track| {
            Vec::from_iter(<[Piece]>::iter(track).filter_map(|piece| piece.ranking.as_ref()))
        };
        let rankings = Vec::from_iter(tracks.iter().map(|track| rankings(track)));
        let spanning = Vec::from_iter(rankings.iter().flat_map(|track| self.spanning_ranks(track)));
        let whole = rankings.iter().flatten().map(|ranking| &ranking.ranks[..]);
        // Whole buckets of durations are kept or dropped, unless that leaves the budget too empty.
        let is_full_enough = |band: &Band| band.above * 100 >= budget.saturating_mul(81);
        let Some(band) = self.band(&Vec::from_iter(whole.chain([&spanning[..]])), is_full_enough)
        else {
            return self.threshold();
        };
        Some(if band.highest == ESSENTIAL {
            self.threshold_at(ESSENTIAL)
        } else if is_full_enough(&band) {
            self.threshold_at(band.highest + 1)
        } else {
            let ties_to_drop = band.above + band.inside - room_for_calls(budget);
            Threshold { ties_to_drop, ..self.threshold_at(band.lowest) }
        })
    }

    /// The ranks of the slices that begin in one piece of a track and end in another.
    fn spanning_ranks(&self, track: &[&Ranking]) -> Vec<Rank> {
        let (mut open, mut ranks) = (Vec::<(FrameEvent, Rank)>::new(), Vec::new());
        for Ranking { edges, .. } in track {
            let mut within = 0;
            for &(end, inner) in &edges.ends {
                let Some((begin, earlier)) = open.pop() else { break };
                within =
                    rank_of(begin.time..end, earlier.max(inner).max(within), self.min_duration);
                ranks.extend((within != NEVER_DRAWN).then_some(within));
            }
            if let Some((_, inner)) = open.last_mut() {
                *inner = within.max(edges.between).max(*inner);
            }
            open.extend(&edges.begins);
        }
        ranks
    }

    /// What was dropped from these settled pieces, and how long a loop must be to be drawn.
    pub fn conclude<'p>(
        &self,
        pieces: impl Iterator<Item = &'p Piece> + Clone,
    ) -> Option<(Thinning, u64)> {
        let dropped_slices =
            Some(self.dropped.load(Ordering::Relaxed)).filter(|&count| count > 0)?;
        let min_duration_ns = duration_above(self.highest_dropped.load(Ordering::Relaxed));
        let room =
            self.budget?.saturating_sub(pieces.clone().map(|piece| piece.slices).sum()) as usize;
        let loops = pieces
            .flat_map(|piece| &piece.loops)
            .map(|calls| calls.end.saturating_sub(calls.start));
        let mut loops = Vec::from_iter(loops.filter(|&duration| duration >= min_duration_ns));
        let min_loop = match loops.len().checked_sub(room + 1) {
            Some(longest_left_out) => *loops.select_nth_unstable(longest_left_out).1 + 1,
            None => min_duration_ns,
        };
        let folded_loops = loops.iter().filter(|&&duration| duration >= min_loop).count() as u64;
        Some((Thinning { dropped_slices, min_duration_ns, folded_loops }, min_loop))
    }
}
