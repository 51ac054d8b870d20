//! The consumer behind the overview: a strip for each thread, and a few figures for each function.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;

use super::strip::{Strip, shift_for};
use crate::calls::{Consumer, FrameEvent, KeyCache, Needs, Run};
use crate::parallel::{Spares, lock};

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub calls: u64,
    pub time: u64,
    pub longest: u64,
}

impl Figures {
    #[inline(always)]
    fn add_call(&mut self, start: u64, end: FrameEvent) {
        let duration = if end.is_cut() { 0 } else { end.time.saturating_sub(start) };
        self.add(Self { calls: 1, time: duration, longest: duration });
    }

    #[inline(always)]
    pub fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.time = self.time.wrapping_add(other.time);
        self.longest = self.longest.max(other.longest);
    }
}

/// Figures by the key of a beginning.
#[derive(Default)]
struct Table {
    cache: KeyCache<u32>,
    row_of: FxHashMap<u64, u32>,
    rows: Vec<(u64, Figures)>,
}

impl Table {
    #[inline(always)]
    fn figures(&mut self, key: u64) -> &mut Figures {
        let Self { cache, row_of, rows } = self;
        let row = cache.get_or(key, || {
            *row_of.entry(key).or_insert_with(|| {
                rows.push((key, Figures::default()));
                rows.len() as u32 - 1
            })
        });
        &mut rows[row as usize].1
    }

    /// Counts the calls that these events complete, and leaves the rest in `edges`.
    #[inline(never)]
    fn count(&mut self, events: &[FrameEvent], edges: &mut Edges) {
        let mut open = std::mem::take(&mut edges.open);
        for &event in events {
            if event.is_begin() {
                open.push(event);
            } else if let Some(begin) = open.pop() {
                self.figures(begin.key).add_call(begin.time, event);
            } else {
                edges.ends.push(event);
            }
        }
        edges.open = open;
    }
}

/// The ends of slices from before some runs, and then the slices that the runs leave open.
#[derive(Default)]
pub struct Edges {
    ends: Vec<FrameEvent>,
    open: Vec<FrameEvent>,
}

pub struct Survey {
    earliest: AtomicU64,
    latest: AtomicU64,
    tables: Spares<Table>,
    /// Of the calls that reach from one run into another.
    joined: Mutex<Table>,
}

impl Survey {
    pub fn new() -> Self {
        Self {
            earliest: u64::MAX.into(),
            latest: 0.into(),
            tables: Spares::default(),
            joined: Mutex::default(),
        }
    }

    /// The times of the first event so far, and of the last.
    pub fn times(&self) -> (u64, u64) {
        (self.earliest.load(Ordering::Relaxed), self.latest.load(Ordering::Relaxed))
    }

    /// Each with a beginning of its slices. One function can come several times.
    pub fn take_figures(&self) -> impl Iterator<Item = (FrameEvent, Figures)> {
        let tables =
            self.tables.take_all().into_iter().chain([std::mem::take(&mut *lock(&self.joined))]);
        tables
            .flat_map(|table| table.rows)
            .map(|(key, figures)| (FrameEvent { time: 0, key }, figures))
    }
}

impl Consumer for Survey {
    type Part = (Strip, Edges);

    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn wants_time_between_samples(&self) -> bool {
        true
    }

    fn map(&self, run: &Run) -> Self::Part {
        let Some((first, last)) = run.events.first().zip(run.events.last()) else {
            return Self::Part::default();
        };
        self.earliest.fetch_min(first.time, Ordering::Relaxed);
        self.latest.fetch_max(last.time, Ordering::Relaxed);
        let ((earliest, latest), mut edges) = (self.times(), Edges::default());
        self.tables.lend(|table| table.count(&run.events, &mut edges));
        (Strip::of(&run.events, shift_for(latest.saturating_sub(earliest))), edges)
    }

    fn join(&self, (strip, edges): &mut Self::Part, (later_strip, later): Self::Part) {
        strip.append(later_strip);
        lock(&self.joined).count(&later.ends, edges);
        edges.open.extend(later.open);
    }
}
