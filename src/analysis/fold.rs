//! Folds batches of marks into one call tree per thread: each batch on any thread, joined in order.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::histogram::Histogram;
use super::profile::ProfileBuilder;
use super::stretch::{Observer, Step, Stretch};
use super::tree::ROOT;
use crate::calls::{FrameEvent, Name, Track};
use crate::recording::ThreadId;
use crate::stack::{Batch, Part};

/// Picks the functions that stay in the tree when they leave by a tail call.
pub type Watch<'a> = &'a (dyn Fn(Name) -> bool + Sync);

/// What does not depend on the order of the batches, and so stays with a worker until the end.
#[derive(Default)]
struct Tallies {
    durations: FxHashMap<Option<ThreadId>, FxHashMap<Name, Histogram>>,
    watched: FxHashMap<Name, bool>,
}

struct ThreadTallies<'a> {
    durations: &'a mut FxHashMap<Name, Histogram>,
    watched: &'a mut FxHashMap<Name, bool>,
    watch: Option<Watch<'a>>,
}

impl Observer for ThreadTallies<'_> {
    #[inline(always)]
    fn timed(&mut self, name: Name, duration: u64) {
        self.durations.entry(name).or_default().record(duration);
    }

    fn watches(&mut self, name: Name) -> bool {
        self.watch.is_some_and(|watch| *self.watched.entry(name).or_insert_with(|| watch(name)))
    }
}

/// A thread's stretches, with an unfilled hole between each and the next.
#[derive(Default)]
struct Strand {
    first: Stretch,
    /// Each with the time of the hole before it.
    rest: Vec<(u64, Stretch)>,
    /// The marks of holes that came before the strand.
    late: Vec<(u64, Vec<FrameEvent>)>,
}

impl Strand {
    fn last(&mut self) -> &mut Stretch {
        self.rest.last_mut().map_or(&mut self.first, |(_, stretch)| stretch)
    }

    fn add(&mut self, part: Part, observer: &mut impl Observer) {
        match part {
            Part::Marks { marks, work } => self.last().extend(marks, work, observer),
            Part::Work(instructions) => self.last().add_work(instructions),
            Part::Hole { time } => self.rest.push((time, Stretch::default())),
            Part::Late { hole, marks } => self.fill(hole, marks, observer),
            Part::Note { .. } | Part::Speed { .. } => {}
        }
    }

    fn fill(&mut self, hole: u64, marks: &[FrameEvent], observer: &mut impl Observer) {
        let Some(index) = self.rest.iter().rposition(|&(time, _)| time == hole) else {
            return self.late.push((hole, marks.to_vec()));
        };
        let (_, after) = self.rest.remove(index);
        let before = self.rest[..index].last_mut().map_or(&mut self.first, |(_, stretch)| stretch);
        let mut filling = Stretch::default();
        filling.extend_late(marks, observer);
        before.join(filling, observer);
        before.join(after, observer);
    }

    fn join(&mut self, next: Self, observer: &mut impl Observer) {
        self.last().join(next.first, observer);
        self.rest.extend(next.rest);
        next.late.iter().for_each(|(hole, marks)| self.fill(*hole, marks, observer));
    }
}

type Strands = BTreeMap<ThreadId, Strand>;

#[derive(Default)]
struct Joined {
    strands: Strands,
    next_batch: usize,
    /// Batches that are ready before their turn.
    early: BTreeMap<usize, Strands>,
}

pub struct Folder<'a> {
    by_thread: bool,
    watch: Option<Watch<'a>>,
    idle_tallies: Mutex<Vec<Tallies>>,
    joined: Mutex<Joined>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Folder<'a> {
    /// `by_thread` keeps each thread's durations apart.
    pub fn new(by_thread: bool, watch: Option<Watch<'a>>) -> Self {
        Self { by_thread, watch, idle_tallies: Mutex::default(), joined: Mutex::default() }
    }

    fn observer<'t>(&'t self, tallies: &'t mut Tallies, thread: ThreadId) -> ThreadTallies<'t> {
        ThreadTallies {
            durations: tallies.durations.entry(self.by_thread.then_some(thread)).or_default(),
            watched: &mut tallies.watched,
            watch: self.watch,
        }
    }

    /// Batches are numbered from 0, without holes, and may come in any order.
    pub fn add(&self, number: usize, batch: Batch) {
        let mut tallies = lock(&self.idle_tallies).pop().unwrap_or_default();
        let mut strands = Strands::new();
        batch.visit(|track, part| {
            if let Track::Thread(thread) = track {
                strands
                    .entry(thread)
                    .or_default()
                    .add(part, &mut self.observer(&mut tallies, thread));
            }
        });
        drop(batch);

        let joined = &mut *lock(&self.joined);
        joined.early.insert(number, strands);
        while let Some(strands) = joined.early.remove(&joined.next_batch) {
            joined.next_batch += 1;
            for (thread, strand) in strands {
                let observer = &mut self.observer(&mut tallies, thread);
                joined.strands.entry(thread).or_default().join(strand, observer);
            }
        }
        lock(&self.idle_tallies).push(tallies);
    }

    /// Adds the stacks as the timeline shows them.
    pub fn add_stacks_to(&self, profile: &mut ProfileBuilder) {
        self.add_trees_to(profile, false);
        for (&thread, durations) in
            lock(&self.idle_tallies).iter().flat_map(|tallies| &tallies.durations)
        {
            durations
                .iter()
                .for_each(|(&name, histogram)| profile.add_durations(thread, name, histogram));
        }
    }

    /// With `keeps_jumpers`, watched functions stay on the stack after a tail call.
    pub fn add_trees_to(&self, profile: &mut ProfileBuilder, keeps_jumpers: bool) {
        for (&thread, strand) in &mut lock(&self.joined).strands {
            debug_assert!(strand.rest.is_empty() && strand.late.is_empty(), "a hole is not filled");
            // The time between a thread's outermost slices was not traced.
            strand.first.tree.nodes[ROOT].own.time = 0;
            profile.add_tree(thread, &strand.first.tree, |step| match step {
                Step::Frame(name) => Some(name),
                Step::Jumper(name) => keeps_jumpers.then_some(name),
                Step::EarlierJumper => None,
            });
        }
    }
}
