//! The functions whose slowest calls stand out most, for a user who does not know where to look.

use std::cmp::Reverse;
use std::sync::Arc;

use super::choice::unusual_above;
use crate::calls::Histogram;
use crate::engine::{DecodeOptions, Progress, Recording, Stats};
use crate::error::Result;
use crate::profile::{Function, Kind, Request, Row};
use crate::requests::{Summary, summarise};
use crate::waits::is_own_function;

/// Fewer calls do not show what is usual.
pub const LEAST_CALLS: u64 = 5;

pub struct Standout {
    pub function: Arc<str>,
    pub file: Arc<str>,
    pub durations: Histogram,
    pub slow_calls: u64,
    /// How much longer those took than as many median calls.
    pub excess: u64,
}

pub struct Standouts {
    /// The most striking first.
    pub functions: Vec<Standout>,
    pub slower_than: Option<u64>,
    pub stats: Stats,
}

pub fn standouts(
    recording: &Recording,
    options: &DecodeOptions,
    (top, slower_than): (usize, Option<u64>),
    progress: Progress,
) -> Result<Standouts> {
    let profiled = recording.profile(options, Request::default(), progress)?;
    let step = profiled.profile.resolution;
    let rows = profiled.profile.summary().rows.into_iter();
    let requests = summarise(&profiled.requests.list, &recording.names());
    let of_row = |row: Row| judge(row.function, (row.durations, row.total.time), slower_than, step);
    let of_marked = |summary: &Summary| {
        let function = Function { kind: Kind::Function, ..Function::label(&summary.first.name) };
        judge(&function, (summary.durations.clone(), summary.total), slower_than, step)
    };
    let marked = requests.iter().filter(|summary| summary.first.function.is_none());
    let mut scored = Vec::from_iter(rows.filter_map(of_row).chain(marked.filter_map(of_marked)));
    scored.sort_by_key(|&(score, _)| Reverse(score));
    let functions = scored.into_iter().take(top).map(|(_, standout)| standout).collect();
    Ok(Standouts { functions, slower_than, stats: profiled.stats })
}

/// The longest call's extra time, weighted by how many doublings of the usual time that is. So a
/// rare stall outranks a function that often waits, and a callee the callers it slows.
pub fn prominence(longest: u64, usual: u64) -> u64 {
    let doublings = (longest as f64 / usual.max(1) as f64).log2();
    (longest.saturating_sub(usual) as f64 * doublings) as u64
}

/// The user's own functions come before those of libraries and the kernel.
fn judge(
    function: &Function,
    (durations, total): (Histogram, u64),
    slower_than: Option<u64>,
    step: Option<u64>,
) -> Option<((bool, u64), Standout)> {
    let (median, longest) = (durations.percentile(50)?, durations.percentile(100)?);
    let threshold = slower_than.unwrap_or(unusual_above(median, step));
    let (mut slow_calls, mut excess, mut sum) = (0, 0_u64, 0_u64);
    for bucket in durations.buckets() {
        sum = sum.saturating_add(bucket.longest.saturating_mul(bucket.count));
        if bucket.longest > threshold {
            slow_calls += bucket.count;
            let extra = bucket.longest.saturating_sub(median).saturating_mul(bucket.count);
            excess = excess.saturating_add(extra);
        }
    }
    // The outer calls of a recursion hold the inner ones, and so only seem slow.
    let is_recursive = sum / 3 > total.saturating_add(durations.in_pieces) / 2;
    let is_function = matches!(function.kind, Kind::Function | Kind::Inline);
    let is_users = is_own_function(&function.name, &function.file);
    let has_a_norm = slower_than.is_some() || (durations.count() >= LEAST_CALLS && !is_recursive);
    let score = (is_users, prominence(longest, median.max(step.unwrap_or(0))));
    let (function, file) = (function.name.clone(), function.file.clone());
    (is_function && has_a_norm && slow_calls > 0)
        .then_some((score, Standout { function, file, durations, slow_calls, excess }))
}
