//! The consumer that folds each thread's calls into a tree of stacks.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::builder::ProfileBuilder;
use super::functions::Functions;
use super::partial_tree::{NodeKey, Observer, PartialTree};
use crate::calls::{Consumer, Histogram, Name, Needs, Run, Track};
use crate::parallel::Spares;
use crate::recording::ThreadId;

/// Picks the functions that stay in the tree when they leave by a tail call.
pub type Watch<'a> = &'a (dyn Fn(Name) -> bool + Sync);

/// What does not depend on the order of the runs, and so stays with a worker until the end.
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

pub struct TreeFolder<'a> {
    by_thread: bool,
    watch: Option<Watch<'a>>,
    tallies: Spares<Tallies>,
}

/// Each tree with its thread, if threads are kept apart.
pub type Trees = BTreeMap<Track, (Option<ThreadId>, PartialTree)>;

impl<'a> TreeFolder<'a> {
    pub fn new(by_thread: bool, watch: Option<Watch<'a>>) -> Self {
        Self { by_thread, watch, tallies: Spares::default() }
    }

    fn observe<R>(
        &self,
        thread: Option<ThreadId>,
        work: impl FnOnce(&mut ThreadTallies) -> R,
    ) -> R {
        self.tallies.lend(|Tallies { durations, watched }| {
            work(&mut ThreadTallies {
                durations: durations.entry(thread).or_default(),
                watched,
                watch: self.watch,
            })
        })
    }

    pub fn add_durations_to(&self, profile: &mut ProfileBuilder, functions: &Functions) {
        for (thread, durations) in
            self.tallies.take_all().into_iter().flat_map(|tallies| tallies.durations)
        {
            for (name, histogram) in durations {
                profile.add_durations(thread, functions.id_of(name), &histogram);
            }
        }
    }
}

/// With `keeps_jumpers`, watched functions stay on the stack after a tail call.
pub fn add_trees(profile: &mut ProfileBuilder, trees: &Trees, keeps_jumpers: bool) {
    for (&track, (_, part)) in trees {
        if let Track::Thread(thread) = track {
            profile.add_tree(thread, &part.tree, |key| match key {
                NodeKey::Frame(name) => Some(name),
                NodeKey::Jumper(name) => keeps_jumpers.then_some(name),
                NodeKey::EarlierJumper => None,
            });
        }
    }
}

impl Consumer for TreeFolder<'_> {
    type Part = (Option<ThreadId>, PartialTree);

    fn needs(&self) -> Needs {
        Needs { callers: false, work: true }
    }

    fn wants_stints(&self) -> bool {
        true
    }

    fn map(&self, run: &Run) -> Self::Part {
        let Track::Thread(thread) = run.track else { return Self::Part::default() };
        let thread = self.by_thread.then_some(thread);
        let fold = |observer: &mut ThreadTallies| {
            run.parked_calls().for_each(|call| observer.timed(call.function, call.duration()));
            PartialTree::of(run, observer)
        };
        (thread, self.observe(thread, fold))
    }

    fn join(&self, (thread, earlier): &mut Self::Part, later: Self::Part) {
        *thread = thread.or(later.0);
        self.observe(*thread, |observer| earlier.join(later.1, observer));
    }
}
