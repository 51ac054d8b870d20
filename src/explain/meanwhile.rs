//! What the threads in a chain ran while they were waited for.

use std::cmp::Reverse;

use super::call::Call;
use super::call_tree::{Traced, is_code};
use super::call_trees::judge_trees;
use super::chain::Holder;
use super::comparison::Comparison;
use super::outline::{Branch, outline};
use super::time_breakdown::{Breakdown, Sideband};
use crate::calls::{Name, Track};
use crate::engine::Decoder;
use crate::error::Result;
use crate::profile::ROOT;
use crate::waits::Party;

/// Of more waits for one thread within one call, the longest stand for all.
const MAX_WINDOWS: usize = 1000;

/// Both are empty for a thread that was not traced then.
#[derive(Default)]
pub struct Meanwhile {
    /// Where it spent most of the time, outermost first, down to the user's innermost frame.
    pub stack: Vec<Name>,
    pub branches: Vec<Branch>,
}

/// Gives one for each of `holders`. `decoder` must select all threads.
pub fn meanwhile(
    decoder: &Decoder,
    holders: &[&Holder],
    sideband: &Sideband,
    is_own: &dyn Fn(Name) -> bool,
) -> Result<Vec<Meanwhile>> {
    let windows = Vec::from_iter(holders.iter().map(|holder| windows(holder)));
    let all = windows.concat();
    let mut trees =
        judge_trees(decoder, &all, sideband.has_fault_samples(), |_, tree| tree)?.into_iter();
    let describe = |windows: &Vec<Call>| {
        let append = |mut whole: Traced, later: Traced| {
            whole.append(&later);
            whole
        };
        let traced = trees.by_ref().take(windows.len()).flatten().reduce(append)?;
        let breakdown = sideband.break_down(&windows[0], &traced);
        let comparison = Comparison::new(&breakdown, None, None);
        let mut branches = outline(&comparison, is_own);
        if branches.is_empty() {
            // A runtime's or a library's own thread runs none of the user's code.
            branches = outline(&comparison, &|_| true);
        }
        Some(Meanwhile { stack: main_stack(&breakdown, is_own), branches })
    };
    Ok(windows.iter().map(describe).map(Option::unwrap_or_default).collect())
}

/// In time order.
fn windows(holder: &Holder) -> Vec<Call> {
    let Party::Thread(thread) = holder.party else { return Vec::new() };
    let window =
        |times: &std::ops::Range<u64>| Call::during(Track::Thread(thread), times.start, times.end);
    let mut windows = Vec::from_iter(holder.times.iter().map(window));
    windows.sort_by_key(|window| Reverse(window.duration));
    windows.truncate(MAX_WINDOWS);
    windows.sort_by_key(|window| window.start);
    windows
}

fn main_stack(breakdown: &Breakdown, is_own: &dyn Fn(Name) -> bool) -> Vec<Name> {
    let costs = breakdown.tree.totals();
    let heaviest = breakdown.heaviest_children(|node| costs[node].time);
    let traced = costs[ROOT].time - breakdown.tree.nodes[ROOT].own.time;
    let next = |&parent: &usize| heaviest[parent].filter(|&child| costs[child].time > traced / 2);
    let mut stack = breakdown.path(std::iter::successors(Some(ROOT), next).last().unwrap_or(ROOT));
    let own = stack.iter().rposition(|&name| is_own(name));
    let last = own.or(stack.iter().rposition(|&name| is_code(name)));
    stack.truncate(last.map_or(0, |last| last + 1));
    stack
}
