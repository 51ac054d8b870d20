//! Follows each fiber from one stint to the next, so that a parked call gets its entry back.
//!
//! A stint's returns show which frames it found on its stack. It continues a fiber that was parked
//! with those frames. If several were, it takes the one that has waited longest, which is a guess.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::frames::{Frame, UNKNOWN};
use super::parked::ResumePoint;
use crate::calls::{FiberId, Name, ParkedCall, Stint};
use crate::recording::{SpaceId, ThreadId};

/// The innermost frames that are kept of one fiber.
const MAX_FRAMES: usize = 1024;
/// About 16 MB. Fibers that end may look parked, so beyond this all are forgotten.
const MAX_TOTAL_FRAMES: usize = 500_000;
/// Different stacks that are compared for one resumption. Each further one evicts the oldest.
const MAX_QUEUES: usize = 256;

/// A function on a parked stack.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Held {
    name: Name,
    return_to: u64,
    start: u64,
    thread: ThreadId,
    /// Its entry was seen, and no gap has come since.
    is_whole: bool,
    is_guess: bool,
}

#[derive(Serialize, Deserialize)]
struct Fiber {
    id: FiberId,
    parked_at: u64,
    /// Outermost first.
    frames: Vec<Held>,
}

/// The fibers that are parked with the same stack, oldest first.
#[derive(Serialize, Deserialize)]
struct Queue {
    fibers: VecDeque<Fiber>,
    names: Arc<[Name]>,
    /// Where they may resume, each with the number of frames that are then left.
    points: Vec<(ResumePoint, usize)>,
    /// Those parked before this time were passed over by a guess, and so may be gone.
    doubted_until: u64,
}

/// A frame that a resumed fiber has turned out to have.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Found {
    name: Name,
    return_to: u64,
    end: Option<u64>,
}

/// A stint that began by resuming a fiber.
#[derive(Serialize, Deserialize)]
struct Resumed {
    point: ResumePoint,
    time: u64,
    /// Innermost first.
    found: Vec<Found>,
}

/// A queue whose oldest fiber may be the resumed one.
#[derive(Clone, Copy)]
struct Offer {
    key: u64,
    /// The number of its frames that the resumption left.
    depth: usize,
    /// Another fiber may be the one.
    has_rivals: bool,
    /// No other queue has such a fiber.
    is_only_queue: bool,
}

/// How a thread leaves a fiber.
pub struct Departure<'a> {
    pub thread: ThreadId,
    pub times: std::ops::Range<u64>,
    /// The frames that began in the stint.
    pub frames: &'a [Frame],
    /// Those that began by this time were not seen whole.
    pub seen_since: u64,
    /// Where the fiber may resume, each with the number of functions that this takes off its stack.
    /// Empty if it cannot.
    pub points: &'a [(ResumePoint, usize)],
}

#[derive(Default, Serialize, Deserialize)]
pub struct Lineage {
    queues: FxHashMap<u64, Queue>,
    /// The keys of the queues that may resume at each point, oldest first.
    by_point: FxHashMap<ResumePoint, Vec<u64>>,
    resumed: BTreeMap<ThreadId, Resumed>,
    /// The programs that were traced from their start, and so have no fibers from before.
    whole_spaces: FxHashSet<SpaceId>,
    /// Fibers may have been parked or resumed unseen.
    has_lost_track: bool,
    total_frames: usize,
    fibers: FiberId,
}

/// Goes down `held` beside the `found` frames, and tells `pair` their indices. False at the first
/// that does not fit. A stack that is not known that far out fits anything.
fn fit(held: &[Held], found: &[Found], mut pair: impl FnMut(usize, usize)) -> bool {
    let (mut left, mut was_return) = (held.len(), true);
    for (index, frame) in found.iter().enumerate() {
        if left == 0 {
            return true;
        }
        // An exception goes past any number of frames.
        let reach = if was_return { left - 1 } else { 0 };
        let Some(at) = (reach..left).rfind(|&at| held[at].name == frame.name) else { return false };
        pair(index, at);
        let addresses = [held[at].return_to, frame.return_to];
        if addresses[0] != addresses[1] && !addresses.contains(&UNKNOWN) {
            return false;
        }
        (left, was_return) = (at, frame.return_to != UNKNOWN);
    }
    true
}

impl Queue {
    /// The number of frames that the oldest fiber is left with, if it may be the resumed one.
    fn offer(&self, resumed: &Resumed) -> Option<usize> {
        let (frames, depth) = self.oldest(resumed)?;
        fit(&frames[..depth], &resumed.found, |_, _| {}).then_some(depth)
    }

    /// The oldest fiber's frames, and how many of them are left where `resumed` began.
    fn oldest(&self, resumed: &Resumed) -> Option<(&[Held], usize)> {
        let oldest = self.fibers.front().filter(|fiber| fiber.parked_at <= resumed.time)?;
        let &(_, depth) = self.points.iter().find(|(point, _)| *point == resumed.point)?;
        Some((&oldest.frames, depth))
    }
}

impl Lineage {
    pub fn note_program_start(&mut self, space: SpaceId) {
        self.whole_spaces.insert(space);
    }

    pub fn note_gap(&mut self) {
        self.has_lost_track = true;
    }

    pub fn resume(&mut self, thread: ThreadId, point: ResumePoint, time: u64) {
        self.resumed.insert(thread, Resumed { point, time, found: Vec::with_capacity(8) });
    }

    /// The thread's fiber has turned out to have this function below those found so far.
    pub fn find(&mut self, thread: ThreadId, Frame { name, return_to, .. }: Frame) {
        let resumed = self.resumed.get_mut(&thread);
        if let Some(Resumed { found, .. }) = resumed.filter(|it| it.found.len() < MAX_FRAMES) {
            found.push(Found { name, return_to, end: None });
        }
    }

    /// The outermost frame that has been found returns to `address`.
    pub fn note_return(&mut self, thread: ThreadId, address: u64) {
        let outermost = self.resumed.get_mut(&thread).and_then(|it| it.found.last_mut());
        outermost.into_iter().for_each(|frame| frame.return_to = address);
    }

    /// Only so many of the found frames are still open, and the others have ended by `now`.
    pub fn end_frames(&mut self, thread: ThreadId, open: usize, now: u64) {
        let Some(Resumed { found, .. }) = self.resumed.get_mut(&thread) else { return };
        let ended = found.len().saturating_sub(open);
        for frame in found[..ended].iter_mut().rev().take_while(|frame| frame.end.is_none()) {
            frame.end = Some(now);
        }
    }

    /// Ends the thread's stint, and keeps its fiber if that may resume.
    pub fn depart(&mut self, departure: Departure) -> Stint {
        let Departure { thread, times, frames, seen_since, points } = departure;
        let mut returned = Vec::new();
        let resumed = self.resumed.remove(&thread);
        let mut fiber = resumed.map_or(Fiber::UNKNOWN, |it| self.carry_on(it, &mut returned));
        if fiber.id == Fiber::UNKNOWN.id {
            self.fibers += 1;
            fiber.id = self.fibers;
        }
        let functions = frames.iter().filter(|frame| frame.kind.is_function());
        fiber.frames.extend(functions.map(|&Frame { name, return_to, start, .. }| Held {
            name,
            return_to,
            start,
            thread,
            is_whole: start > seen_since,
            is_guess: false,
        }));
        fiber.frames.drain(..fiber.frames.len().saturating_sub(MAX_FRAMES));
        fiber.parked_at = times.end;
        let id = fiber.id;
        let depth = fiber.frames.len();
        let points = points.iter().map(|&(point, above)| (point, depth.saturating_sub(above)));
        let parked_in = (points.len() > 0).then(|| self.add(fiber, points));
        Stint { fiber: id, times, parked_in, returned }
    }

    fn add(
        &mut self,
        fiber: Fiber,
        points: impl Iterator<Item = (ResumePoint, usize)> + Clone,
    ) -> Arc<[Name]> {
        if self.total_frames > MAX_TOTAL_FRAMES {
            (self.queues, self.by_point, self.total_frames) = Default::default();
            self.has_lost_track = true;
        }
        let seed = points.clone().fold(0, |hash, point| FxBuildHasher.hash_one((hash, point)));
        let key = (fiber.frames.iter())
            .fold(seed, |hash, frame| FxBuildHasher.hash_one((hash, frame.name, frame.return_to)));
        if !self.queues.contains_key(&key) {
            self.open_queue(key, &fiber, points.collect());
        }
        self.total_frames += fiber.frames.len() + 1;
        let Some(queue) = self.queues.get_mut(&key) else { return Arc::default() };
        queue.fibers.push_back(fiber);
        queue.names.clone()
    }

    fn open_queue(&mut self, key: u64, first: &Fiber, points: Vec<(ResumePoint, usize)>) {
        for (point, _) in &points {
            let keys = self.by_point.get(point).filter(|keys| keys.len() >= MAX_QUEUES);
            let is_empty = |key: &&u64| self.queues[*key].fibers.is_empty();
            if let Some(&old) = keys.and_then(|keys| keys.iter().find(is_empty).or(keys.first())) {
                self.close_queue(old);
            }
            self.by_point.entry(*point).or_default().push(key);
        }
        let names = first.frames.iter().map(|frame| frame.name).collect();
        self.queues.insert(key, Queue { fibers: VecDeque::new(), names, points, doubted_until: 0 });
        self.total_frames += first.frames.len();
    }

    fn close_queue(&mut self, key: u64) {
        let Some(queue) = self.queues.remove(&key) else { return };
        for (point, _) in queue.points {
            self.by_point.entry(point).or_default().retain(|&other| other != key);
        }
        self.has_lost_track |= !queue.fibers.is_empty();
        self.total_frames -= queue.names.len() + queue.fibers.len() * (queue.names.len() + 1);
    }

    /// Gives the resumed fiber with the frames that it still has, and adds the calls that returned.
    fn carry_on(&mut self, resumed: Resumed, returned: &mut Vec<ParkedCall>) -> Fiber {
        let (mut fiber, depth) = self.claim(&resumed).unwrap_or((Fiber::UNKNOWN, 0));
        let (frames, mut left, mut paired) = (&fiber.frames, fiber.frames.len(), 0);
        let mut end_down_to = |length: usize, end: u64| {
            for index in (length..std::mem::replace(&mut left, length)).rev() {
                let Held { name, start, thread, is_whole, is_guess, .. } = frames[index];
                returned.extend(is_whole.then(|| ParkedCall {
                    function: name,
                    entered_on: thread,
                    start,
                    end,
                    is_guess,
                    is_outermost: frames[..index].iter().all(|outer| outer.name != name),
                }));
            }
        };
        let (mut now, mut is_open) = (resumed.time, false);
        end_down_to(depth, now);
        let fits = fit(&frames[..depth], &resumed.found, |index, at| {
            paired = index + 1;
            if !is_open {
                end_down_to(at + 1, now);
            }
            is_open |= resumed.found[index].end.is_none();
            if let Some(end) = resumed.found[index].end.filter(|_| !is_open) {
                now = end;
                end_down_to(at, end);
            }
        });
        fiber.frames.truncate(if fits { left } else { 0 });
        let unpaired = resumed.found[if fits { paired } else { 0 }..].iter().rev();
        let unseen = unpaired.filter(|frame| frame.end.is_none()).map(|frame| Held {
            name: frame.name,
            return_to: frame.return_to,
            start: 0,
            thread: ThreadId(0),
            is_whole: false,
            is_guess: false,
        });
        fiber.frames.splice(..0, unseen);
        fiber
    }

    /// The queues whose oldest fiber may be the resumed one, each with the frames that are left.
    fn offers<'a>(&'a self, resumed: &'a Resumed) -> impl Iterator<Item = (u64, usize)> + 'a {
        let keys = self.by_point.get(&resumed.point).into_iter().flatten();
        keys.filter_map(|&key| Some((key, self.queues[&key].offer(resumed)?)))
    }

    /// Of those whose fiber `rival` may have too, the one that has waited longest.
    fn best_offer(&self, resumed: &Resumed, rival: Option<&Resumed>) -> Option<Offer> {
        let is_shared = |key: &u64| rival.is_none_or(|it| self.queues[key].offer(it).is_some());
        let mut queues = 0;
        let offers =
            self.offers(resumed).inspect(|_| queues += 1).filter(|(key, _)| is_shared(key));
        let (key, depth) = offers.min_by_key(|(key, _)| self.queues[key].fibers[0].parked_at)?;
        let has_rivals = queues > 1
            || self.queues[&key].fibers.get(1).is_some_and(|next| next.parked_at <= resumed.time);
        Some(Offer { key, depth, has_rivals, is_only_queue: queues == 1 })
    }

    /// Fibers are claimed when their stints end, but were resumed in the order in which those began.
    /// So this takes out a fiber for each earlier stint that is still going on. It is only lent,
    /// because that stint's returns may yet show that it has another.
    fn reserve_for_earlier_stints(&mut self, later: &Resumed) -> Vec<(Offer, Fiber)> {
        let rivals = self.resumed.iter().filter(|(_, it)| it.time < later.time);
        let mut rivals = Vec::from_iter(rivals.map(|(&thread, it)| (it.time, thread)));
        rivals.sort_unstable();
        let reserve = |(_, thread)| {
            let offer = self.best_offer(&self.resumed[&thread], Some(later))?;
            Some((offer, self.queues.get_mut(&offer.key)?.fibers.pop_front()?))
        };
        rivals.into_iter().filter_map(reserve).collect()
    }

    fn give_back(&mut self, reserved: Vec<(Offer, Fiber)>) {
        for (offer, fiber) in reserved.into_iter().rev() {
            self.queues.entry(offer.key).and_modify(|queue| queue.fibers.push_front(fiber));
        }
    }

    /// Gives the resumed fiber, with the number of its frames that the resumption left.
    fn claim(&mut self, resumed: &Resumed) -> Option<(Fiber, usize)> {
        let mut reserved = Vec::new();
        if !self.resumed.is_empty() {
            reserved = self.reserve_for_earlier_stints(resumed);
        }
        let mut offer = self.best_offer(resumed, None);
        if offer.is_none() {
            self.give_back(std::mem::take(&mut reserved));
            offer = self.best_offer(resumed, None).or_else(|| {
                self.swap_callers(resumed)?;
                self.best_offer(resumed, None)
            });
        }
        let Offer { key, depth, has_rivals, is_only_queue } = offer?;
        if has_rivals || reserved.iter().any(|(offer, _)| offer.has_rivals) {
            let mut others = Vec::from_iter(reserved.iter().map(|(offer, _)| offer.key));
            if !is_only_queue {
                others.extend(self.offers(resumed).map(|(key, _)| key));
            }
            for key in others.into_iter().chain([key]) {
                self.queues.entry(key).and_modify(|queue| {
                    queue.doubted_until = queue.doubted_until.max(resumed.time + 1)
                });
            }
        }
        let fiber = self.take_oldest(key);
        self.give_back(reserved);
        let mut fiber = fiber?;
        let has_strangers = self.has_lost_track
            || resumed.point.0.is_none_or(|space| !self.whole_spaces.contains(&space));
        if has_strangers || fiber.parked_at < self.queues[&key].doubted_until {
            fiber.frames.iter_mut().for_each(|frame| frame.is_guess = true);
        }
        Some((fiber, depth))
    }

    fn take_oldest(&mut self, key: u64) -> Option<Fiber> {
        let fiber = self.queues.get_mut(&key)?.fibers.pop_front()?;
        self.total_frames -= fiber.frames.len() + 1;
        Some(fiber)
    }

    /// An earlier guess may have mixed up two fibers that differ only further out. So if one fits
    /// the resumed fiber up to some function, and another from there on, they change callers.
    fn swap_callers(&mut self, resumed: &Resumed) -> Option<()> {
        let partial_fit = |&key: &u64| {
            let (frames, depth) = self.queues[&key].oldest(resumed)?;
            let mut last = None;
            fit(&frames[..depth], &resumed.found, |index, at| last = Some((index, at)));
            last.filter(|&(_, at)| frames[at].is_guess).map(|(index, at)| (index, key, at))
        };
        let keys = self.by_point.get(&resumed.point)?;
        let (index, inner, at) = keys.iter().filter_map(partial_fit).max()?;
        let rest = &resumed.found[index..];
        let (outer, other_at) = keys.iter().filter(|&&key| key != inner).find_map(|&key| {
            let frames = &self.queues[&key].fibers.front()?.frames;
            let fits = |&at: &usize| fit(&frames[..=at], rest, |_, _| {});
            Some((key, (0..frames.len()).rfind(fits)?))
        })?;
        let (mut first, mut second) = (self.take_oldest(inner)?, self.take_oldest(outer)?);
        let depths = [first.frames.len(), second.frames.len()];
        let callers = Vec::from_iter(first.frames.splice(..=at, second.frames.drain(..=other_at)));
        second.frames.splice(..0, callers);
        for ((mut fiber, key), was) in [(first, inner), (second, outer)].into_iter().zip(depths) {
            fiber.frames.iter_mut().for_each(|frame| frame.is_guess = true);
            let depth = fiber.frames.len();
            let points = self.queues.get(&key)?.points.clone().into_iter();
            self.add(
                fiber,
                points.map(|(point, left)| (point, (left + depth).saturating_sub(was))),
            );
        }
        Some(())
    }
}

impl Fiber {
    const UNKNOWN: Self = Self { id: 0, parked_at: 0, frames: Vec::new() };
}
