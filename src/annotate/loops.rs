//! Finds a function's loops among the edges that ran, and counts their rounds.
//!
//! A loop is headed by an instruction that a depth-first search comes back to. One that tests at
//! its top runs that head once more than its body, and such a run is no round.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::flow_graph::FlowGraph;

#[derive(Clone, Copy, Serialize)]
pub struct Rounds {
    pub entries: u64,
    pub rounds: u64,
}

pub struct Loop {
    /// The index of the branch that decides whether it goes on.
    pub test: usize,
    pub columns: Vec<Rounds>,
}

pub fn find(graph: &FlowGraph) -> Vec<Loop> {
    graph.latches.iter().map(|(&head, latches)| count(graph, head, latches.clone())).collect()
}

fn count(graph: &FlowGraph, head: usize, mut latches: Vec<usize>) -> Loop {
    let FlowGraph { listing, successors, predecessors, .. } = graph;
    latches.sort_by_key(|&latch| Reverse(graph.flow(latch, head, 0)));
    let body = &body(head, &latches, predecessors);
    let exits = |from: usize| successors[from].iter().filter(|to| !body.contains(to));
    let is_conditional = |index: usize| listing.instructions[index].is_conditional();
    let leaves = |&index: &usize| is_conditional(index) && exits(index).next().is_some();
    let at_bottom = latches.iter().copied().find(leaves);
    // Unoptimised code jumps to a test after the body, which a `break` may keep from ever failing.
    let (first, last) = (body.iter().min(), body.iter().max().copied());
    let after_body = last.filter(|&last| is_conditional(last) && successors[last].first() == first);
    let nearest_exit =
        || body.iter().copied().filter(leaves).min_by_key(|index| index.wrapping_sub(head));
    let at_top = at_bottom.is_none().then(|| after_body.or_else(nearest_exit)).flatten();
    let rounds = |column: usize| {
        let heads = listing.instructions[head].columns[column].count;
        let repeats = latches.iter().map(|&latch| graph.flow(latch, head, column)).sum();
        let failures =
            at_top.map_or(0, |test| exits(test).map(|&to| graph.flow(test, to, column)).sum());
        Rounds { entries: heads.saturating_sub(repeats), rounds: heads.saturating_sub(failures) }
    };
    let test = at_bottom.or(at_top).unwrap_or(latches[0]);
    Loop { test, columns: (0..listing.columns).map(rounds).collect() }
}

fn body(head: usize, latches: &[usize], predecessors: &[Vec<usize>]) -> FxHashSet<usize> {
    let (mut body, mut unvisited) = (FxHashSet::from_iter([head]), latches.to_vec());
    while let Some(index) = unvisited.pop() {
        if body.insert(index) {
            unvisited.extend(&predecessors[index]);
        }
    }
    body
}
