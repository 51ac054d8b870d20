//! What changed between two reports.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::formats::json::{Amounts, Report};
use super::tree::Metric;
use crate::waits::is_own_function;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Change {
    pub before: u64,
    pub after: u64,
}

impl Change {
    pub fn growth(self) -> i128 {
        i128::from(self.after) - i128::from(self.before)
    }

    /// Whether it grew by more than `limit`, a share of `base`.
    pub fn exceeds(self, limit: f64, base: u64) -> bool {
        self.growth() as f64 > limit * base as f64
    }
}

#[derive(Default, Serialize)]
pub struct FunctionChange<'r> {
    pub name: &'r str,
    #[serde(rename = "self")]
    pub own: Change,
    pub total: Change,
    #[serde(skip)]
    pub calls: Change,
    /// Before, and after.
    #[serde(skip)]
    pub ran: [bool; 2],
    /// It is no label, and not the kernel's or a language's library's.
    #[serde(skip)]
    pub is_own: bool,
    #[serde(skip)]
    pub is_label: bool,
}

pub struct Comparison<'r> {
    pub total: Change,
    /// The greatest change in self cost first.
    pub functions: Vec<FunctionChange<'r>>,
}

impl<'r> Comparison<'r> {
    /// Functions are paired by name alone, since the two builds' files often differ in theirs.
    /// `None` if either report did not measure `metric`.
    pub fn new(before: &'r Report, after: &'r Report, metric: Metric) -> Option<Self> {
        let total = Change { before: before.total.get(metric)?, after: after.total.get(metric)? };
        let mut functions: BTreeMap<&str, FunctionChange> = BTreeMap::new();
        for (report, is_after) in [(before, false), (after, true)] {
            let add = |change: &mut Change, amounts: Amounts, metric| {
                let side = if is_after { &mut change.after } else { &mut change.before };
                *side = side.saturating_add(amounts.get(metric).unwrap_or(0));
            };
            for function in &report.functions {
                let change = functions.entry(&function.name).or_default();
                change.name = &function.name;
                add(&mut change.own, function.own, metric);
                add(&mut change.total, function.total, metric);
                add(&mut change.calls, function.own, Metric::Calls);
                change.ran[usize::from(is_after)] = true;
                change.is_label = function.file.is_empty();
                change.is_own |=
                    !change.is_label && is_own_function(&function.name, &function.file);
            }
        }
        let mut functions: Vec<_> = functions.into_values().collect();
        functions.sort_by_key(|change| {
            Reverse((change.own.growth().abs(), change.total.growth().abs()))
        });
        Some(Self { total, functions })
    }
}
