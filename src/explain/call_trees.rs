//! The consumer that makes the tree of each chosen call, and hands it over as soon as it is whole.
//! So any number of calls can be looked at, with only the trees of those under way in memory.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::call::Call;
use super::call_tree::{Traced, TreeBuilder};
use super::pieces::{Cutter, Piece, last_time};
use crate::calls::{Consumer, FrameEvent, Needs, Remark, Run};
use crate::engine::{Decoder, Halt};
use crate::error::Result;
use crate::parallel::lock;

/// Gives, for each of `calls`, what `judge` makes of its index and its tree. That is `None` if the
/// trace has nothing of the call.
pub fn judge_trees<T: Send>(
    decoder: &Decoder,
    calls: &[Call],
    has_fault_samples: bool,
    judge: impl Fn(usize, Traced) -> T + Sync,
) -> Result<Vec<Option<T>>> {
    let mut verdicts = Vec::from_iter(calls.iter().map(|_| None));
    if calls.is_empty() {
        return Ok(verdicts);
    }
    let (cutter, floors) = (Cutter::new(calls), Mutex::default());
    let consumer = CallTrees { calls, cutter, floors, has_fault_samples, judge: &judge };
    let times = Vec::from_iter(calls.iter().map(Call::times));
    let consumed = decoder.try_consume(&consumer, true, Some(&times), &mut |_| Ok(()));
    for Trees { judged, unfinished, .. } in consumed.map_err(Halt::into_error)?.parts.into_values()
    {
        let rest = unfinished.into_iter().map(|(index, tree)| (index, judge(index, tree)));
        judged.into_iter().chain(rest).for_each(|(index, verdict)| verdicts[index] = Some(verdict));
    }
    Ok(verdicts)
}

struct CallTrees<'a, T> {
    calls: &'a [Call],
    cutter: Cutter<'a>,
    /// For each call that goes on in the next run: how many of the open slices lie around it.
    floors: Mutex<FxHashMap<usize, usize>>,
    has_fault_samples: bool,
    judge: &'a (dyn Fn(usize, Traced) -> T + Sync),
}

/// Everything is by the index of its call.
struct Trees<T> {
    judged: Vec<(usize, T)>,
    unfinished: BTreeMap<usize, Traced>,
    /// The last pieces of calls that began before the run.
    endings: Vec<(usize, Traced)>,
}

impl<T> Default for Trees<T> {
    fn default() -> Self {
        Self { judged: Vec::new(), unfinished: BTreeMap::new(), endings: Vec::new() }
    }
}

impl<T> CallTrees<'_, T> {
    /// Takes the floors of the calls that began earlier, and leaves those of the ones that go on.
    fn hand_on_floors(&self, run: &Run, pieces: &[Piece]) -> FxHashMap<usize, usize> {
        let is_shared = |piece: &&Piece| {
            self.calls[piece.index].events.is_some() && (piece.began_earlier || !piece.ends)
        };
        let lowest = |piece: &Piece| {
            let (before, within) = run.events.split_at(piece.from);
            let begins = before.iter().filter(|event| event.is_begin()).count();
            let depth = (run.stack.len() + 2 * begins).saturating_sub(before.len());
            (!piece.ends).then(|| lowest_depth(depth, within))
        };
        let shared =
            Vec::from_iter(pieces.iter().filter(is_shared).map(|at| (at.index, lowest(at))));
        let mut taken = FxHashMap::default();
        run.turn.take(|| {
            let mut floors = lock(&self.floors);
            for (index, lowest) in shared {
                let floor = floors.remove(&index);
                taken.extend(floor.map(|floor| (index, floor)));
                floors.extend(lowest.map(|lowest| (index, lowest.min(floor.unwrap_or(lowest)))));
            }
        });
        taken
    }

    /// `open` are the slices within the call at the piece's start.
    fn build(&self, run: &Run, piece: Piece, open: &[FrameEvent]) -> TreeBuilder {
        let call = &self.calls[piece.index];
        let now = if piece.began_earlier { run.since } else { call.start };
        let mut builder = TreeBuilder::new(call.function, now, open, self.has_fault_samples);
        let (earlier, remarks) =
            run.remarks.split_at(run.remarks.partition_point(|remark| remark.0 < piece.from));
        let latest_ratio = earlier.iter().rev().find_map(|&(.., remark)| ratio_in(remark));
        let mut ratio = latest_ratio.or(run.core_ratio).unwrap_or(0);
        // Instructions are counted between events, so times alone cannot bound them. A marker is a call.
        let work = run.work.as_deref().filter(|_| call.is_traced());
        let work_before = |index: usize| match work {
            Some(work) if piece.began_earlier || index > piece.from => {
                work.get(index).map_or(run.trailing_work, |&work| work.into())
            }
            _ => 0,
        };
        let mut next = piece.from;
        let remarks = remarks.iter().take_while(|remark| remark.0 <= piece.to);
        for remark in remarks.map(Some).chain([None]) {
            let end = remark.map_or(piece.to, |remark| remark.0);
            for (index, &event) in (next..).zip(&run.events[next..end]) {
                builder.spend(event.time, work_before(index), ratio);
                builder.follow(event);
            }
            next = end;
            if let Some(&(_, time, remark)) = remark {
                if remark.moves_track_on() {
                    builder.spend(time.min(call.end()), 0, ratio);
                }
                ratio = ratio_in(remark).unwrap_or(ratio);
            }
        }
        let end = if piece.ends { call.end() } else { last_time(run) };
        builder.spend(end, work_before(piece.to), ratio);
        builder
    }
}

impl<T: Send> Consumer for CallTrees<'_, T> {
    type Part = Trees<T>;

    fn needs(&self) -> Needs {
        Needs { callers: true, work: self.calls.iter().any(Call::is_traced) }
    }

    fn map(&self, run: &Run) -> Trees<T> {
        let (pieces, mut trees) = (self.cutter.pieces(run), Trees::default());
        if pieces.is_empty() {
            return trees;
        }
        let floors = self.hand_on_floors(run, &pieces);
        let (mut stack, mut followed) = (run.stack.clone(), 0);
        for piece in pieces {
            let call = &self.calls[piece.index];
            // A function's call needs no callers, and finding them would double the work.
            let needs_callers = !call.is_of_function();
            if needs_callers {
                for &event in &run.events[std::mem::replace(&mut followed, piece.from)..piece.from]
                {
                    if event.is_begin() { stack.push(event) } else { _ = stack.pop() }
                }
            }
            let floor = call.events.map_or(0, |_| {
                floors.get(&piece.index).map_or(stack.len(), |&floor| floor.min(stack.len()))
            });
            let around = (needs_callers && floor > 0).then(|| {
                let lowest = lowest_depth(stack.len(), &run.events[piece.from..piece.to]);
                Some(stack[..floor.min(lowest)].last()?.begins()?.0)
            });
            let traced = self.build(run, piece, &stack[floor..]).finish(around.flatten());
            match (piece.began_earlier, piece.ends) {
                (false, true) => {
                    trees.judged.push((piece.index, (self.judge)(piece.index, traced.bounded())));
                }
                (true, true) => trees.endings.push((piece.index, traced)),
                (_, false) => drop(trees.unfinished.insert(piece.index, traced)),
            }
        }
        trees
    }

    fn join(&self, earlier: &mut Trees<T>, mut later: Trees<T>) {
        let extend = |unfinished: &mut BTreeMap<usize, Traced>, index, piece: Traced| {
            let Some(mut tree) = unfinished.remove(&index) else { return piece.bounded() };
            tree.append(&piece);
            tree
        };
        for (index, piece) in later.endings {
            let tree = extend(&mut earlier.unfinished, index, piece);
            earlier.judged.push((index, (self.judge)(index, tree)));
        }
        for (index, piece) in later.unfinished {
            let tree = extend(&mut earlier.unfinished, index, piece);
            earlier.unfinished.insert(index, tree);
        }
        earlier.judged.append(&mut later.judged);
    }
}

fn lowest_depth(mut depth: usize, events: &[FrameEvent]) -> usize {
    events.iter().fold(depth, |lowest, event| {
        depth = (depth + 2 * usize::from(event.is_begin())).saturating_sub(1);
        lowest.min(depth)
    })
}

fn ratio_in(remark: Remark) -> Option<u8> {
    if let Remark::CoreRatio(ratio) = remark { Some(ratio) } else { None }
}
