//! Finds the stack that the trace shows for each sample.
//!
//! A sample's time is taken inside its interrupt, and the trace's clock is coarse, so the time alone
//! does not say which stack it was. The sampled function does: the stack must have it on top.

use std::collections::{BTreeMap, VecDeque};

use super::own_chain::Chain;
use crate::calls::{Category, FrameEvent, Name, Track};
use crate::flow::Place;
use crate::recording::Sample;
use crate::stack::Part;

/// How long before its time a sample can have been taken.
const MAX_SKID_NS: u64 = 1_000_000;

struct Pending {
    index: usize,
    time: u64,
    /// `None` for a stub, which has no frame.
    function: Option<Name>,
}

struct Candidate {
    time: u64,
    function: Name,
    was_interrupted: bool,
    chain: Chain,
}

#[derive(Default)]
struct ThreadState {
    stack: Vec<(Name, Category)>,
    pending: VecDeque<Pending>,
    /// The best of the recent stacks for the next sample.
    recent: Option<Candidate>,
    /// The stack when the trace last broke off, and the time of that.
    before_break: Option<(u64, Chain)>,
}

pub struct ChainFinder {
    threads: BTreeMap<Track, ThreadState>,
    chains: Vec<Option<Chain>>,
}

impl ChainFinder {
    /// Takes the samples in time order.
    pub fn new<'a>(samples: impl Iterator<Item = (&'a Sample, Place)>) -> Self {
        let mut finder = Self { threads: BTreeMap::new(), chains: Vec::new() };
        for (index, (sample, place)) in samples.enumerate() {
            let function = (!place.role.is_plumbing()).then(|| place.function.into());
            let thread = finder.threads.entry(Track::Thread(sample.thread)).or_default();
            thread.pending.push_back(Pending { index, time: sample.time, function });
            finder.chains.push(None);
        }
        finder
    }

    /// Takes the parts in their true order.
    pub fn add(&mut self, track: Track, part: Part) {
        let (Some(thread), Part::Marks { marks, .. }) = (self.threads.get_mut(&track), part) else {
            return;
        };
        for &mark in marks {
            while let Some(sample) = thread.pending.pop_front_if(|sample| sample.time < mark.time) {
                self.chains[sample.index] = thread.chain_of(&sample);
            }
            thread.follow(mark);
        }
    }

    /// A chain for each sample, or `None` where the trace does not cover it.
    pub fn finish(mut self) -> Vec<Option<Chain>> {
        for thread in self.threads.values() {
            thread
                .pending
                .iter()
                .for_each(|sample| self.chains[sample.index] = thread.chain_of(sample));
        }
        self.chains
    }
}

impl ThreadState {
    fn names(&self, depth: usize) -> Chain {
        self.stack[..depth].iter().map(|&(name, _)| name).collect()
    }

    /// Whether the frames up to `depth` have `function` on top, inlined functions aside.
    fn runs(&self, depth: usize, function: Name) -> bool {
        self.stack[..depth]
            .iter()
            .rfind(|(_, category)| *category != Category::Inline)
            .is_some_and(|&(name, _)| name == function)
    }

    fn follow(&mut self, mark: FrameEvent) {
        let depth = self.stack.len();
        if let Some(next) = self.pending.front().filter(|next| next.time - mark.time <= MAX_SKID_NS)
        {
            let was_interrupted =
                mark.is_cut() || mark.begins().is_some_and(|(_, category)| !category.is_code());
            let is_in_code = self.stack.last().is_some_and(|(_, category)| category.is_code());
            if was_interrupted
                && is_in_code
                && self.before_break.as_ref().is_none_or(|(time, _)| *time < mark.time)
            {
                self.before_break = Some((mark.time, self.names(depth)));
            }
            if let Some(function) = next.function.filter(|&function| self.runs(depth, function)) {
                let is_better = self.recent_for(next).is_none_or(|recent| {
                    !recent.was_interrupted || (was_interrupted && recent.time < mark.time)
                });
                if is_better {
                    self.recent = Some(Candidate {
                        time: mark.time,
                        function,
                        was_interrupted,
                        chain: self.names(depth),
                    });
                }
            }
        }
        match mark.begins() {
            Some(frame) => self.stack.push(frame),
            None => drop(self.stack.pop()),
        }
    }

    fn recent_for(&self, sample: &Pending) -> Option<&Candidate> {
        self.recent.as_ref().filter(|recent| {
            Some(recent.function) == sample.function
                && sample.time.saturating_sub(recent.time) <= MAX_SKID_NS
        })
    }

    fn chain_of(&self, sample: &Pending) -> Option<Chain> {
        // The depths at which code is running, or was when something came between.
        let tops = || {
            (1..=self.stack.len()).rev().filter(|&depth| {
                self.stack[depth - 1].1.is_code()
                    && self.stack.get(depth).is_none_or(|(_, above)| !above.is_code())
            })
        };
        let is_in_gap = self.stack.iter().any(|&(_, category)| category == Category::Gap);
        let before_break = self
            .before_break
            .as_ref()
            .filter(|(time, _)| sample.time.saturating_sub(*time) <= MAX_SKID_NS);
        if !is_in_gap
            && let Some(depth) = tops()
                .find(|&depth| sample.function.is_none_or(|function| self.runs(depth, function)))
        {
            return Some(self.names(depth));
        }
        if let Some(recent) = self.recent_for(sample) {
            return Some(recent.chain.clone());
        }
        // The function has no frame yet: it was stopped at its first instruction, or is not traced.
        let mut chain = match tops().next().filter(|_| !is_in_gap) {
            Some(depth) => self.names(depth),
            None => before_break?.1.clone(),
        };
        chain.extend(sample.function);
        Some(chain)
    }
}
