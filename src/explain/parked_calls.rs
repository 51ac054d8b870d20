//! A call whose fiber was parked, as one call: its stints' trees as one, and the time between them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::call::Call;
use super::call_trees::judge_trees;
use super::time_breakdown::{Breakdown, Sideband};
use crate::calls::{Consumer, FiberId, Label, Name, Needs, Run, Track};
use crate::engine::{Decoder, Halt};
use crate::error::Result;

/// The part of a call that ran in one stint.
pub struct Piece {
    pub track: Track,
    times: Range<u64>,
    /// The frames within the call in which it was then parked.
    parked_in: Vec<Name>,
}

/// A stint that ended by parking.
struct Parking {
    fiber: FiberId,
    times: Range<u64>,
    frames: Arc<[Name]>,
}

/// Keeps the stints that overlap any of these times, which are in order and apart.
struct ParkingFinder(Vec<Range<u64>>);

impl Consumer for ParkingFinder {
    type Part = Vec<Parking>;

    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn wants_stints(&self) -> bool {
        true
    }

    fn map(&self, run: &Run) -> Vec<Parking> {
        let parkings = run.stints.iter().filter_map(|stint| {
            let next = self.0.get(self.0.partition_point(|times| times.end < stint.times.end));
            let frames = stint.parked_in.clone()?;
            let parking = Parking { fiber: stint.fiber, times: stint.times.clone(), frames };
            next.filter(|times| times.start <= stint.times.end).map(|_| parking)
        });
        parkings.collect()
    }

    fn join(&self, earlier: &mut Vec<Parking>, mut later: Vec<Parking>) {
        earlier.append(&mut later);
    }
}

/// The pieces of each of `calls`, in order. One that was never parked has none. `decoder` must
/// have all threads.
pub fn pieces_of(decoder: &Decoder, calls: &[Call]) -> Result<Vec<Vec<Piece>>> {
    let parked = calls.iter().filter(|call| call.last_stint.is_some());
    let mut times = Vec::from_iter(parked.map(|call| call.start..call.end()));
    times.sort_by_key(|times| times.start);
    times.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    let mut tracks = BTreeMap::new();
    if !times.is_empty() {
        let focus = Vec::from_iter(times.iter().map(|times| times.start..=times.end));
        let found = decoder.try_consume(&ParkingFinder(times), true, Some(&focus), &mut |_| Ok(()));
        tracks = found.map_err(Halt::into_error)?.parts;
    }
    let mut fibers = FxHashMap::<FiberId, Vec<(Track, &Parking)>>::default();
    for (&track, parkings) in &tracks {
        parkings.iter().for_each(|it| fibers.entry(it.fiber).or_default().push((track, it)));
    }
    fibers.values_mut().for_each(|stints| stints.sort_by_key(|(_, it)| it.times.start));

    let pieces = |call: &Call| {
        let last = call.last_stint?;
        let own = tracks.get(&call.track)?;
        let first = own.get(own.partition_point(|it| it.times.end < call.start))?;
        let stints = fibers.get(&last.fiber).map_or(&[][..], Vec::as_slice);
        let later = &stints[stints.partition_point(|(_, it)| it.times.start < first.times.end)..];
        let between = later.iter().copied().take_while(|(_, it)| it.times.start < last.start);
        let piece = |(track, Parking { times, frames, .. }): (Track, &Parking)| {
            let inner = frames.iter().copied().skip_while(|&name| name != call.function);
            // As in the call's tree, a function that calls itself has one node.
            let mut parked_in = Vec::from_iter(inner);
            parked_in.dedup();
            parked_in.drain(..parked_in.len().min(1));
            Piece { track, times: times.start.max(call.start)..times.end, parked_in }
        };
        let end = Piece { track: last.track, times: last.start..call.end(), parked_in: Vec::new() };
        Some([(call.track, first)].into_iter().chain(between).map(piece).chain([end]).collect())
    };
    Ok(calls.iter().map(|call| pieces(call).unwrap_or_default()).collect())
}

/// Gives what `judge` makes of each call's index and breakdown, if the trace has anything of it.
pub fn judge_plain_calls<T: Send>(
    decoder: &Decoder,
    calls: &[Call],
    sideband: &Sideband,
    judge: impl Fn(usize, Breakdown) -> T + Sync,
) -> Result<Vec<Option<T>>> {
    let (parked, others): (Vec<_>, Vec<_>) =
        (0..calls.len()).partition(|&index| calls[index].last_stint.is_some());
    let pick = |indices: &[usize]| Vec::from_iter(indices.iter().map(|&index| calls[index]));
    let judge_other =
        |at: usize, traced| judge(others[at], sideband.break_down(&calls[others[at]], &traced));
    let judged = judge_trees(decoder, &pick(&others), sideband.has_fault_samples(), judge_other)?;
    let mut verdicts = Vec::from_iter(calls.iter().map(|_| None));
    others.iter().zip(judged).for_each(|(&index, verdict)| verdicts[index] = verdict);
    if !parked.is_empty() {
        for (&index, whole) in parked.iter().zip(break_down(decoder, &pick(&parked), sideband)?) {
            verdicts[index] = Some(judge(index, whole));
        }
    }
    Ok(verdicts)
}

fn break_down(decoder: &Decoder, calls: &[Call], sideband: &Sideband) -> Result<Vec<Breakdown>> {
    let widened = decoder.widened()?;
    let decoder = widened.as_ref().unwrap_or(decoder);
    let pieces = pieces_of(decoder, calls)?;
    let as_calls = calls.iter().zip(&pieces).flat_map(|(call, pieces)| {
        pieces.iter().map(|Piece { track, times, .. }| Call {
            last_stint: call.last_stint,
            ..Call::during(*track, times.start, times.end)
        })
    });
    let as_calls = Vec::from_iter(as_calls);
    let break_down = |index, traced| sideband.break_down(&as_calls[index], &traced);
    let trees = judge_trees(decoder, &as_calls, sideband.has_fault_samples(), break_down)?;
    let mut trees = trees.into_iter();
    let join = |(call, pieces): (&Call, &Vec<Piece>)| {
        let mut whole = Breakdown::new(call.function, false);
        let (mut now, mut stack) = (call.start, &[][..]);
        for (piece, tree) in pieces.iter().zip(trees.by_ref()) {
            if piece.times.start > now {
                let path = stack.iter().copied().chain([Label::Parked.into()]);
                whole.add_time(path, piece.times.start - now);
            }
            // Waits are followed from one thread.
            tree.inspect(|tree| whole.graft(tree, stack, piece.track == call.track));
            (now, stack) = (piece.times.end.max(now), &piece.parked_in);
        }
        whole.fill_up_to(call.duration);
        whole
    };
    Ok(calls.iter().zip(&pieces).map(join).collect())
}
