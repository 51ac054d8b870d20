//! Runs the pass that counts edges, and holds its result by function.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::by_call::{CallSorter, Group, Level, SortedCalls};
use super::counter::Counter;
use super::tally::{EdgeCost, Tally};
use crate::calls::Matcher;
use crate::engine::{Consumed, Decoder, Stats};
use crate::error::{Error, Result};
use crate::flow::{Edge, TICKS_PER_NS, Watch, Watched};
use crate::image::Location;

/// An edge, with its cost in each column.
pub struct CountedEdge {
    pub edge: Edge,
    pub costs: Vec<EdgeCost>,
}

pub struct Counts {
    /// The edges that ran, in the order of their code, by the bits of their function's start.
    by_function: BTreeMap<u64, Vec<CountedEdge>>,
    pub columns: usize,
    /// The functions that the walk met and did not watch.
    pub passed_over: Vec<Location>,
}

impl Counts {
    pub fn of(decoder: &Decoder, watched: Watched) -> Result<(Self, Stats)> {
        let counter = counter(decoder, watched)?;
        let Consumed { parts, stats } = decoder.consume(&counter)?;
        let mut whole = Tally::default();
        parts.values().for_each(|part| whole += &part.tally);
        Ok((Self::new(&counter.watch, &whole, &[]), stats))
    }

    /// With columns for the calls that took longer than `limit`, and for the other whole ones.
    pub fn by_call(
        decoder: &Decoder,
        query: &str,
        limit: u64,
    ) -> Result<(Self, [Group; 2], Stats)> {
        let (names, counter) =
            (decoder.recording.names(), counter(decoder, Watched::matching(query))?);
        let sorter = CallSorter { counter, function: Matcher::new(query, &names), limit };
        let Consumed { parts, stats } = decoder.consume(&sorter)?;
        let mut all = Level::default();
        for level in parts.into_values().flat_map(SortedCalls::into_levels) {
            all.whole.tally += &level.whole.tally;
            all.add_groups(&level);
        }
        let counts = Self::new(
            &sorter.counter.watch,
            &all.whole.tally,
            &all.groups.each_ref().map(|group| &group.tally),
        );
        Ok((counts, all.groups, stats))
    }

    /// The first column is `whole`'s, and the others follow.
    pub fn new(watch: &Watch, whole: &Tally, others: &[&Tally]) -> Self {
        let mut by_function: BTreeMap<u64, Vec<CountedEdge>> = BTreeMap::new();
        watch.with_edges(|edges| {
            let tallies = || [whole].into_iter().chain(others.iter().copied());
            for id in FxHashSet::from_iter(tallies().flat_map(|tally| tally.0.keys())) {
                let edge = edges[*id as usize].clone();
                let costs =
                    tallies().map(|tally| tally.0.get(id).copied().unwrap_or_default()).collect();
                by_function
                    .entry(edge.function.to_bits())
                    .or_default()
                    .push(CountedEdge { edge, costs });
            }
        });
        // Edges are numbered as workers meet them.
        let order = |CountedEdge { edge, .. }: &CountedEdge| {
            (edge.start.to_bits(), edge.address, edge.code.clone())
        };
        by_function.values_mut().for_each(|edges| edges.sort_by_cached_key(order));
        Self { by_function, columns: 1 + others.len(), passed_over: watch.passed_over() }
    }

    /// The watched functions that ran.
    pub fn functions(&self) -> impl Iterator<Item = Location> {
        self.by_function.keys().map(|&bits| Location::from_bits(bits))
    }

    pub fn edges(&self, function: Location) -> &[CountedEdge] {
        self.by_function.get(&function.to_bits()).map_or(&[], Vec::as_slice)
    }

    /// The nanoseconds that a function took, with all that it called.
    pub fn time(&self, function: Location) -> u64 {
        let costs = self.edges(function).iter().map(|counted| &counted.costs[0]);
        let time = |cost: &EdgeCost| {
            (cost.ticks / TICKS_PER_NS)
                .saturating_add_signed(cost.away.total().wrapping_add(cost.away_before.total()))
        };
        costs.map(time).fold(0, u64::saturating_add)
    }

    /// How many instructions ran in a function.
    pub fn instructions(&self, function: Location) -> u64 {
        let edges = self.edges(function).iter();
        edges.map(|CountedEdge { edge, costs }| u64::from(edge.instructions) * costs[0].count).sum()
    }
}

fn counter<'r>(decoder: &Decoder<'r>, watched: Watched) -> Result<Counter<'r>> {
    let recording = decoder.recording;
    if recording.capture.is_sampled() {
        return Err(Error::format(
            &recording.capture.path,
            "it is sampled, and samples do not count lines; use `report`, or record on a CPU with Intel PT",
        ));
    }
    Ok(Counter::new(watched, &recording.images))
}
