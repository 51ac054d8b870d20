//! Picks the user's functions that changed enough to be worth a closer look.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::profile::{Comparison, FunctionChange};

/// The least change that gets a sentence, as a share of the whole.
const NOTABLE: f64 = 0.01;
const MAX_SUSPECTS: usize = 64;

pub struct Suspects<'c> {
    pub by_name: BTreeMap<&'c str, &'c FunctionChange<'c>>,
    /// They ran both times. The greatest change comes first.
    pub callers: Vec<&'c FunctionChange<'c>>,
    least: f64,
}

impl<'c> Suspects<'c> {
    /// `chosen` tells the functions that the user has named, if any. Those then stand for the whole.
    pub fn new(comparison: &'c Comparison, chosen: Option<&dyn Fn(&str) -> bool>) -> Self {
        let all = comparison.functions.iter();
        let is_wanted =
            |change: &&FunctionChange| chosen.map_or(change.is_own, |chosen| chosen(change.name));
        let mut callers =
            Vec::from_iter(all.clone().filter(is_wanted).filter(|change| change.ran == [true; 2]));
        let wholes = chosen.map_or(vec![comparison.total], |_| {
            callers.iter().map(|change| change.total).collect()
        });
        let least = NOTABLE
            * wholes.iter().map(|whole| whole.before.max(whole.after)).max().unwrap_or(0) as f64;
        let size =
            |change: &FunctionChange| change.own.growth().abs().max(change.total.growth().abs());
        callers.retain(|change| size(change) as f64 > least);
        callers.sort_by_key(|change| Reverse(size(change)));
        callers.truncate(MAX_SUSPECTS);
        Self { by_name: all.map(|change| (change.name, change)).collect(), callers, least }
    }

    pub fn is_notable(&self, growth: f64) -> bool {
        growth.abs() > self.least
    }
}
