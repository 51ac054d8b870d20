//! Where the calls that a filter lets through begin and end, which decides whose waits are drawn.

use crate::calls::Track;
use crate::recording::Schedule;

#[derive(Clone, Copy)]
pub struct Edge {
    pub time: u64,
    pub is_end: bool,
}

/// Joins calls between which the thread kept its CPU. No wait lies there, and what is left grows
/// with the context switches and not with the calls.
pub fn join_calls(edges: Vec<Edge>, track: Track, schedule: &Schedule) -> Vec<Edge> {
    let Track::Thread(thread) = track else { return Vec::new() };
    let mut kept: Vec<Edge> = Vec::new();
    for edge in edges {
        let has_stayed = |last: &mut Edge| {
            let stay = || schedule.stays_from(thread, last.time).first();
            last.is_end
                && (last.time == edge.time || stay().is_none_or(|stay| stay.times.end > edge.time))
        };
        if kept.pop_if(has_stayed).is_none() {
            kept.push(edge);
        }
    }
    kept
}
