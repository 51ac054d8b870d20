//! What a line or an instruction shows in one column.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::flow_graph::FlowGraph;
use super::listing::Listing;
use super::loops::{self, Loop, Rounds};
use super::tally::{Away, Elsewhere};
use crate::flow::{TICKS_PER_NS, Target};
use crate::image::{Images, Location};

#[derive(Clone, Copy, Default, Serialize)]
pub struct Times {
    pub self_ns: u64,
    pub callee_ns: u64,
    pub kernel_ns: u64,
    pub off_cpu_ns: u64,
    pub untraced_ns: u64,
}

impl Times {
    pub fn parts(self) -> [u64; 5] {
        [self.self_ns, self.callee_ns, self.kernel_ns, self.off_cpu_ns, self.untraced_ns]
    }

    pub fn total(self) -> u64 {
        self.parts().into_iter().fold(0, u64::saturating_add)
    }
}

/// A conditional one.
#[derive(Clone, Copy, Serialize)]
pub struct Branch {
    pub count: u64,
    pub taken: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Callee {
    pub function: String,
    pub indirect: bool,
    pub tail: bool,
    pub count: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct Figures {
    pub count: u64,
    #[serde(flatten)]
    pub times: Times,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<Branch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loops: Vec<Rounds>,
    /// The commonest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Callee>,
}

/// Works out the figures for any set of a listing's instructions, which are given by index.
pub struct Meter<'a> {
    pub listing: &'a Listing,
    pub images: &'a Images,
    pub graph: FlowGraph<'a>,
    loops: Vec<Loop>,
}

impl<'a> Meter<'a> {
    pub fn new(listing: &'a Listing, images: &'a Images) -> Self {
        let graph = FlowGraph::new(listing);
        Self { listing, images, loops: loops::find(&graph), graph }
    }

    pub fn times(&self, indices: &[usize], column: usize) -> Times {
        let (mut ticks, mut away) = (0_u64, Away::default());
        for &index in indices {
            let activity = &self.listing.instructions[index].columns[column];
            ticks = ticks.saturating_add(activity.ticks);
            away += activity.away;
        }
        let spent = |place| away[place].max(0) as u64;
        let (callees, kernel) = (spent(Elsewhere::Callee), spent(Elsewhere::Kernel));
        let is_kernel = self.images.is_kernel(self.listing.function.image());
        let (callee_ns, kernel_ns) =
            if is_kernel { (callees + kernel, 0) } else { (callees, kernel) };
        Times {
            self_ns: ticks.saturating_add(TICKS_PER_NS / 2) / TICKS_PER_NS,
            callee_ns,
            kernel_ns,
            off_cpu_ns: spent(Elsewhere::OffCpu),
            untraced_ns: spent(Elsewhere::Untraced),
        }
    }

    /// That of the instruction which ran most often.
    pub fn count(&self, indices: &[usize], column: usize) -> u64 {
        indices
            .iter()
            .map(|&index| self.listing.instructions[index].columns[column].count)
            .max()
            .unwrap_or(0)
    }

    pub fn branches(&self, indices: &[usize], column: usize) -> Vec<Branch> {
        let instructions = indices.iter().map(|&index| &self.listing.instructions[index]);
        let activities =
            instructions.filter(|it| it.is_conditional()).map(|it| &it.columns[column]);
        activities.map(|activity| Branch { count: activity.count, taken: activity.taken }).collect()
    }

    /// Those whose tests are among the instructions, which must be in order.
    pub fn loops(&self, indices: &[usize], column: usize) -> Vec<Rounds> {
        let loops = self.loops.iter().filter(|found| indices.binary_search(&found.test).is_ok());
        loops.map(|found| found.columns[column]).collect()
    }

    /// The functions that an instruction called or jumped to, and how often.
    pub fn targets(&self, index: usize, column: usize) -> impl Iterator<Item = (Location, u64)> {
        let instruction = &self.listing.instructions[index];
        let leaves = |target: &Target| {
            instruction.is_call() || self.listing.index_of(target.location).is_none()
        };
        let targets =
            instruction.columns[column].targets.iter().filter(move |(target, _)| leaves(target));
        targets.map(|(target, &count)| (target.function, count))
    }

    pub fn calls(&self, indices: &[usize], column: usize) -> Vec<Callee> {
        let mut counts: BTreeMap<(String, bool, bool), u64> = BTreeMap::new();
        for &index in indices {
            let instruction = &self.listing.instructions[index];
            for (target, count) in self.targets(index, column) {
                let name = self.images.function_name(target);
                *counts
                    .entry((name, instruction.is_indirect(), !instruction.is_call()))
                    .or_default() += count;
            }
        }
        let callee =
            |((function, indirect, tail), count)| Callee { function, indirect, tail, count };
        let mut calls: Vec<Callee> = counts.into_iter().map(callee).collect();
        calls.sort_by_key(|callee| Reverse(callee.count));
        calls
    }

    /// All of them, for instructions that have no inlined code among them.
    pub fn figures(&self, indices: &[usize], column: usize) -> Figures {
        Figures {
            count: self.count(indices, column),
            times: self.times(indices, column),
            branches: self.branches(indices, column),
            loops: self.loops(indices, column),
            calls: self.calls(indices, column),
        }
    }
}
