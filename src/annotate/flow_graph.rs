//! The ways that control took between a function's instructions, which are given by index.

use std::collections::{BTreeMap, BTreeSet};

use super::listing::Listing;

pub struct FlowGraph<'a> {
    pub listing: &'a Listing,
    /// In order.
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
    /// For each instruction that a depth-first search comes back to, those that it comes from.
    pub latches: BTreeMap<usize, Vec<usize>>,
}

impl<'a> FlowGraph<'a> {
    pub fn new(listing: &'a Listing) -> Self {
        let mut predecessors = vec![Vec::new(); listing.instructions.len()];
        let successors_of = |from: usize| {
            let all = (0..listing.columns).flat_map(|column| flows(listing, from, column));
            let successors = BTreeSet::from_iter(all.map(|(to, _)| to));
            successors.iter().for_each(|&to| predecessors[to].push(from));
            Vec::from_iter(successors)
        };
        let successors = Vec::from_iter((0..listing.instructions.len()).map(successors_of));
        Self { listing, latches: latches_by_head(listing, &successors), successors, predecessors }
    }

    /// How often control went from one to the other.
    pub fn flow(&self, from: usize, to: usize, column: usize) -> u64 {
        flows(self.listing, from, column)
            .filter(|&(other, _)| other == to)
            .map(|(_, count)| count)
            .sum()
    }

    /// How often control came to any of `members`, which must be in order, for the first time in a
    /// call or in a loop's round. So copies of one line on different paths add up.
    pub fn arrivals(&self, members: &[usize], column: usize) -> u64 {
        let goes_on =
            |from, to| self.latches.get(&to).is_none_or(|latches| !latches.contains(&from));
        let mut doors = Vec::new();
        for &to in members {
            let is_door =
                |&&from: &&usize| members.binary_search(&from).is_err() && goes_on(from, to);
            doors.extend(self.predecessors[to].iter().filter(is_door).map(|&from| (from, to)));
        }
        let entry = self
            .listing
            .index_of(self.listing.function)
            .filter(|first| members.binary_search(first).is_ok());
        if doors.len() + entry.iter().len() > 1 {
            let (mut is_later, mut unvisited) =
                (vec![false; self.successors.len()], members.to_vec());
            while let Some(from) = unvisited.pop() {
                if !std::mem::replace(&mut is_later[from], true) {
                    unvisited.extend(self.successors[from].iter().filter(|&&to| goes_on(from, to)));
                }
            }
            doors.retain(|&(from, _)| !is_later[from]);
        }
        let through_doors: u64 =
            doors.into_iter().map(|(from, to)| self.flow(from, to, column)).sum();
        through_doors + entry.map_or(0, |_| self.listing.entries(column))
    }
}

/// Where control went from an instruction, and how often. A call leads on to the next one.
fn flows(listing: &Listing, from: usize, column: usize) -> impl Iterator<Item = (usize, u64)> {
    let instruction = &listing.instructions[from];
    let (activity, is_call) = (&instruction.columns[column], instruction.is_call());
    let stayed = activity.count.saturating_sub(if is_call { 0 } else { activity.taken });
    let next = (stayed > 0).then(|| listing.index_of(instruction.end())).flatten();
    let next =
        next.map(|next| (next, stayed.min(listing.instructions[next].columns[column].count)));
    let targets = activity.targets.iter().filter(move |_| !is_call);
    let jumps =
        targets.filter_map(|(target, &count)| Some((listing.index_of(target.location)?, count)));
    next.into_iter().chain(jumps).filter(|&(_, count)| count > 0)
}

fn latches_by_head(listing: &Listing, successors: &[Vec<usize>]) -> BTreeMap<usize, Vec<usize>> {
    let (mut is_seen, mut is_on_path) =
        (vec![false; successors.len()], vec![false; successors.len()]);
    let mut latches: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    // A trace can start anywhere in the function, and so can an exception's handler.
    for root in listing.index_of(listing.function).into_iter().chain(0..successors.len()) {
        if std::mem::replace(&mut is_seen[root], true) {
            continue;
        }
        let mut path = vec![(root, successors[root].iter())];
        while let Some((from, untried)) = path.last_mut() {
            is_on_path[*from] = true;
            match untried.next() {
                Some(&to) if is_on_path[to] => latches.entry(to).or_default().push(*from),
                Some(&to) if !std::mem::replace(&mut is_seen[to], true) => {
                    path.push((to, successors[to].iter()))
                }
                Some(_) => {}
                None => {
                    is_on_path[*from] = false;
                    path.pop();
                }
            }
        }
    }
    latches
}
