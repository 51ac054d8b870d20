//! Finds the parts of chosen calls that lie in a run.

use rustc_hash::FxHashMap;

use super::call::Call;
use crate::calls::{Run, Track};

/// The part of a call that lies in one run.
#[derive(Clone, Copy)]
pub struct Piece {
    pub index: usize,
    /// The index of its first event in the run, and of the one after its last.
    pub from: usize,
    pub to: usize,
    pub began_earlier: bool,
    pub ends: bool,
}

pub struct Cutter<'a> {
    calls: &'a [Call],
    /// The indices of each track's calls in order, each with the latest end up to there.
    tracks: FxHashMap<Track, Vec<(usize, u64)>>,
}

impl<'a> Cutter<'a> {
    pub fn new(calls: &'a [Call]) -> Self {
        let mut order = Vec::from_iter(0..calls.len());
        order.sort_by_key(|&index| (calls[index].start, calls[index].events));
        let mut tracks = FxHashMap::<Track, Vec<(usize, u64)>>::default();
        for index in order {
            let list = tracks.entry(calls[index].track).or_default();
            list.push((index, list.last().map_or(0, |&(_, end)| end).max(calls[index].end())));
        }
        Self { calls, tracks }
    }

    pub fn pieces(&self, run: &Run) -> Vec<Piece> {
        let list = self.tracks.get(&run.track).map_or(&[][..], Vec::as_slice);
        let (until, count) = (last_time(run), run.events.len());
        let near = list[list.partition_point(|&(_, end)| end < run.since)..].iter();
        let piece = |&(index, _): &(usize, u64)| {
            let call = &self.calls[index];
            let Some([first, last]) = call.events else {
                let before = |time| run.events.partition_point(|event| event.time < time);
                let (from, to) = (before(call.start), before(call.end()));
                let (began_earlier, ends) = (call.start <= run.since, call.end() <= until);
                let overlaps = call.start <= until && run.since < call.end();
                return overlaps.then_some(Piece { index, from, to, began_earlier, ends });
            };
            let (began_earlier, ends) = (first.run < run.id, last.run == run.id);
            let from = if began_earlier { 0 } else { first.event as usize };
            let to = if ends { last.event as usize } else { count };
            let overlaps = (first.run..=last.run).contains(&run.id);
            overlaps.then_some(Piece { index, from, to, began_earlier, ends })
        };
        let near = near.take_while(|&&(index, _)| self.calls[index].start <= until);
        let mut pieces = Vec::from_iter(near.filter_map(piece));
        pieces.sort_by_key(|piece| piece.from);
        pieces
    }
}

/// The next run's `since`.
pub fn last_time(run: &Run) -> u64 {
    let remark = run.remarks.iter().rfind(|(.., remark)| remark.moves_track_on());
    let times = [run.events.last().map(|event| event.time), remark.map(|&(_, time, _)| time)];
    times.into_iter().flatten().fold(run.since.max(run.filtered_until), u64::max)
}
