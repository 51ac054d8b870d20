//! Finds the stack that the trace shows for each sample.
//!
//! A sample's time is taken inside its interrupt, and the trace's clock is coarse, so the time alone
//! does not say which stack it was. The sampled function does: the stack must have it on top.

use std::collections::BTreeMap;

use super::own_chain::Chain;
use crate::calls::{Category, Consumer, FrameEvent, Name, Needs, Run, Track};
use crate::flow::Place;
use crate::recording::Sample;

/// How long before its time a sample can have been taken.
const MAX_SKID_NS: u64 = 1_000_000;

#[derive(Clone, Copy)]
struct Wanted {
    /// Its place among all the samples.
    index: usize,
    time: u64,
    /// `None` for a stub, which has no frame.
    function: Option<Name>,
}

#[derive(Clone)]
struct Candidate {
    time: u64,
    function: Name,
    was_interrupted: bool,
    chain: Chain,
}

/// Stacks from shortly before a sample, for when the one at its time does not fit.
#[derive(Clone, Default)]
struct Recent {
    /// The best that has the sampled function on top.
    candidate: Option<Candidate>,
    /// The stack when the trace last broke off, and the time of that.
    before_break: Option<(u64, Chain)>,
}

#[derive(Clone, Default)]
struct Stack(Vec<(Name, Category)>);

/// How a track stood at a sample's time.
struct Sighting {
    sample: Wanted,
    stack: Stack,
    /// As far as the sample's own run shows.
    recent: Recent,
}

/// A part of one thread's track.
#[derive(Default)]
pub struct Sightings {
    track: Option<Track>,
    /// The time of its first event.
    first_time: Option<u64>,
    /// Of the samples from then up to its last event.
    sightings: Vec<Sighting>,
    /// How it stands at its end.
    stack: Stack,
    recent: Recent,
    /// Once joined: the chains of the thread's samples so far.
    chains: Vec<Option<Chain>>,
}

pub struct ChainFinder {
    /// In time order.
    samples: BTreeMap<Track, Vec<Wanted>>,
}

impl ChainFinder {
    /// Takes the samples in time order.
    pub fn new<'a>(all: impl Iterator<Item = (&'a Sample, Place)>) -> Self {
        let mut samples = BTreeMap::<Track, Vec<Wanted>>::new();
        for (index, (sample, place)) in all.enumerate() {
            let function = (!place.role.is_plumbing()).then(|| place.function.into());
            let wanted = Wanted { index, time: sample.time, function };
            samples.entry(Track::Thread(sample.thread)).or_default().push(wanted);
        }
        Self { samples }
    }

    fn samples_of(&self, track: Option<Track>) -> &[Wanted] {
        track.and_then(|track| self.samples.get(&track)).map_or(&[], Vec::as_slice)
    }

    /// Gives the samples before `time` the stack at the end of `part`.
    fn catch_up(&self, part: &mut Sightings, time: u64) {
        let pending = self.samples_of(part.track).iter().skip(part.chains.len());
        for sample in pending.take_while(|sample| sample.time < time) {
            part.chains.push(part.stack.chain_of(sample, &part.recent));
        }
    }

    /// A chain for each sample, or `None` where the trace does not cover it.
    pub fn finish(&self, parts: BTreeMap<Track, Sightings>) -> Vec<Option<Chain>> {
        let mut chains = vec![None; self.samples.values().map(Vec::len).sum()];
        for mut part in parts.into_values() {
            self.catch_up(&mut part, u64::MAX);
            for (sample, chain) in self.samples_of(part.track).iter().zip(part.chains) {
                chains[sample.index] = chain;
            }
        }
        chains
    }
}

impl Consumer for ChainFinder {
    type Part = Sightings;

    fn needs(&self) -> Needs {
        Needs { callers: true, work: false }
    }

    fn map(&self, run: &Run) -> Sightings {
        let samples = self.samples_of(Some(run.track));
        let Some(first) = run.events.first().filter(|_| !samples.is_empty()) else {
            return Sightings::default();
        };
        let mut pending = &samples[samples.partition_point(|sample| sample.time < first.time)..];
        let mut stack = Stack(run.stack.iter().filter_map(|event| event.begins()).collect());
        let (mut sightings, mut recent) = (Vec::new(), Recent::default());
        for &event in &run.events {
            while let [sample, later @ ..] = pending
                && sample.time < event.time
            {
                sightings.push(Sighting {
                    sample: *sample,
                    stack: stack.clone(),
                    recent: recent.clone(),
                });
                pending = later;
            }
            if let Some(next) = pending.first().filter(|next| next.time - event.time <= MAX_SKID_NS)
            {
                recent.consider(&stack, event, next);
            }
            match event.begins() {
                Some(frame) => stack.0.push(frame),
                None => drop(stack.0.pop()),
            }
        }
        let (track, first_time) = (Some(run.track), Some(first.time));
        Sightings { track, first_time, sightings, stack, recent, chains: Vec::new() }
    }

    fn join(&self, earlier: &mut Sightings, later: Sightings) {
        let Some(first_time) = later.first_time else { return };
        earlier.track = later.track;
        self.catch_up(earlier, first_time);
        for Sighting { sample, stack, recent } in later.sightings {
            let recent = earlier.recent.clone().then(recent, Some(&sample));
            earlier.chains.push(stack.chain_of(&sample, &recent));
        }
        let next = self.samples_of(earlier.track).get(earlier.chains.len());
        earlier.recent = std::mem::take(&mut earlier.recent).then(later.recent, next);
        earlier.stack = later.stack;
    }
}

impl Recent {
    fn candidate_for(&self, sample: &Wanted) -> Option<&Candidate> {
        self.candidate.as_ref().filter(|candidate| {
            Some(candidate.function) == sample.function
                && sample.time.saturating_sub(candidate.time) <= MAX_SKID_NS
        })
    }

    /// A later stack is the better guess, unless only the earlier one was interrupted.
    fn yields_to(&self, time: u64, was_interrupted: bool, sample: &Wanted) -> bool {
        self.candidate_for(sample)
            .is_none_or(|held| !held.was_interrupted || (was_interrupted && held.time < time))
    }

    fn broke_before(&self, time: u64) -> bool {
        self.before_break.as_ref().is_none_or(|(then, _)| *then < time)
    }

    /// `event` is about to change `stack`, shortly before the sample `next`.
    fn consider(&mut self, stack: &Stack, event: FrameEvent, next: &Wanted) {
        let (depth, time) = (stack.0.len(), event.time);
        let was_interrupted =
            event.is_cut() || event.begins().is_some_and(|(_, category)| !category.is_code());
        let is_in_code = stack.0.last().is_some_and(|(_, category)| category.is_code());
        if was_interrupted && is_in_code && self.broke_before(time) {
            self.before_break = Some((time, stack.names(depth)));
        }
        if let Some(function) = next.function.filter(|&function| stack.runs(depth, function))
            && self.yields_to(time, was_interrupted, next)
        {
            self.candidate =
                Some(Candidate { time, function, was_interrupted, chain: stack.names(depth) });
        }
    }

    /// Adds what a later run has seen before `sample`.
    fn then(self, later: Self, sample: Option<&Wanted>) -> Self {
        let is_better = |new: &Candidate| {
            sample.is_none_or(|sample| self.yields_to(new.time, new.was_interrupted, sample))
        };
        let candidate = later.candidate.filter(is_better);
        let before_break = later.before_break.filter(|(time, _)| self.broke_before(*time));
        Self {
            candidate: candidate.or(self.candidate),
            before_break: before_break.or(self.before_break),
        }
    }
}

impl Stack {
    fn names(&self, depth: usize) -> Chain {
        self.0[..depth].iter().map(|&(name, _)| name).collect()
    }

    /// Whether the frames up to `depth` have `function` on top, inlined functions aside.
    fn runs(&self, depth: usize, function: Name) -> bool {
        self.0[..depth]
            .iter()
            .rfind(|(_, category)| *category != Category::Inline)
            .is_some_and(|&(name, _)| name == function)
    }

    fn chain_of(&self, sample: &Wanted, recent: &Recent) -> Option<Chain> {
        // The depths at which code is running, or was when something came between.
        let tops = || {
            (1..=self.0.len()).rev().filter(|&depth| {
                self.0[depth - 1].1.is_code()
                    && self.0.get(depth).is_none_or(|(_, above)| !above.is_code())
            })
        };
        let is_in_gap = self.0.iter().any(|&(_, category)| category == Category::Gap);
        let before_break = recent
            .before_break
            .as_ref()
            .filter(|(time, _)| sample.time.saturating_sub(*time) <= MAX_SKID_NS);
        if !is_in_gap
            && let Some(depth) = tops()
                .find(|&depth| sample.function.is_none_or(|function| self.runs(depth, function)))
        {
            return Some(self.names(depth));
        }
        if let Some(candidate) = recent.candidate_for(sample) {
            return Some(candidate.chain.clone());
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
