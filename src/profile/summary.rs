//! A profile as rows, one per function.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::functions::{Function, FunctionId, Kind};
use super::model::Profile;
use super::tree::{Cost, Metric};
use crate::calls::Histogram;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    Thread,
    /// The executable or library
    File,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SortKey {
    Own,
    Total,
    Calls,
    Instructions,
    P50,
    P99,
    Max,
    Name,
}

pub struct Row<'p> {
    pub id: FunctionId,
    pub function: &'p Function,
    pub own: Cost,
    /// With all that it called. A call within another of the same function counts once.
    pub total: Cost,
    pub durations: Histogram,
}

/// The rows of a thread, of a file, or of the whole profile.
#[derive(Default)]
pub struct Section<'p> {
    pub name: &'p str,
    /// A thread's process id and thread id.
    pub ids: Option<(u32, u32)>,
    /// The sum of its rows' own costs, those left out included.
    pub cost: Cost,
    pub rows: Vec<Row<'p>>,
    /// How many rows were left out.
    pub omitted: usize,
}

impl Section<'_> {
    /// Sorts, greatest first and then by name, and keeps the first `top`.
    pub fn rank(&mut self, key: SortKey, metric: Metric, top: usize) {
        self.rows.sort_by_cached_key(|row| {
            let value = match key {
                SortKey::Own => Some(row.own[metric]),
                SortKey::Total => Some(row.total[metric]),
                SortKey::Calls => Some(row.own.calls),
                SortKey::Instructions => Some(row.own.instructions),
                SortKey::P50 => row.durations.percentile(50),
                SortKey::P99 => row.durations.percentile(99),
                SortKey::Max => row.durations.percentile(100),
                SortKey::Name => None,
            };
            (Reverse(value), row.id)
        });
        self.omitted += self.rows.len().saturating_sub(top);
        self.rows.truncate(top);
    }
}

impl Profile {
    /// Every function, by name.
    pub fn summary(&self) -> Section<'_> {
        let mut whole = Section::default();
        for (_, row) in self.rows(false) {
            whole.cost += row.own;
            whole.rows.push(row);
        }
        whole
    }

    /// The costliest first. Grouping by thread needs a profile by thread.
    pub fn sections(&self, grouping: Grouping) -> Vec<Section<'_>> {
        let mut sections = BTreeMap::new();
        for (thread, row) in self.rows(grouping == Grouping::Thread) {
            let (name, ids) = match thread.map(|thread| &self.functions[thread]) {
                Some(Function { name, kind: Kind::Thread { pid, tid }, .. }) => {
                    (&**name, Some((*pid, *tid)))
                }
                _ if row.function.file.is_empty() => ("[no file]", None),
                _ => (&*row.function.file, None),
            };
            let section =
                sections.entry((name, ids)).or_insert(Section { name, ids, ..Section::default() });
            section.cost += row.own;
            section.rows.push(row);
        }
        let mut sections: Vec<Section> = sections.into_values().collect();
        sections.sort_by_key(|section| Reverse(section.cost[self.main_metric()]));
        sections
    }

    fn rows(&self, by_thread: bool) -> impl Iterator<Item = (Option<FunctionId>, Row<'_>)> {
        let mut rows = BTreeMap::new();
        for (&(thread, id), costs) in &self.costs {
            let row = rows.entry((thread.filter(|_| by_thread), id)).or_insert_with(|| Row {
                id,
                function: &self.functions[id],
                own: Cost::default(),
                total: Cost::default(),
                durations: Histogram::default(),
            });
            row.own += costs.own;
            row.total += costs.total;
        }
        for (&(thread, id), histogram) in &self.durations {
            if let Some(row) = rows.get_mut(&(thread.filter(|_| by_thread), id)) {
                row.durations.merge(histogram);
            }
        }
        rows.into_iter().map(|((thread, _), row)| (thread, row))
    }
}
