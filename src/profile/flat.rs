//! The consumer that adds up each function's costs. It keeps no stacks, so its memory goes by the
//! number of functions, however many ways they call each other.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::builder::ProfileBuilder;
use super::functions::{FunctionId, Functions};
use super::model::Costs;
use super::partial_flat::{Level, OpenFrame, PartialFlat, Spent};
use crate::calls::{Category, Consumer, FrameEvent, Histogram, KeyCache, Needs, Run, Track};
use crate::parallel::{Spares, lock};
use crate::recording::ThreadId;

/// Of whole calls: by thread, if threads are kept apart, and function.
type Durations = FxHashMap<(Option<ThreadId>, FunctionId), Histogram>;

#[derive(Default)]
struct Row {
    /// In the current level.
    costs: Costs,
    times_open: u32,
    is_in_level: bool,
    durations: Histogram,
}

/// What the hot loop needs to know of a beginning's key.
#[derive(Clone, Copy, Default)]
struct Beginning {
    row: u32,
    is_call: bool,
    is_timed: bool,
    is_gap: bool,
}

/// The row for the frame around a level. A function's row is one above its id.
const AROUND: usize = 0;

#[derive(Default)]
struct Workspace {
    beginnings: KeyCache<Beginning>,
    rows: Vec<Row>,
    /// The rows that the current level has used.
    in_level: Vec<usize>,
    by_thread: Durations,
}

pub struct FlatFolder<'a> {
    functions: &'a Functions<'a>,
    by_thread: bool,
    workspaces: Spares<Workspace>,
    /// Of the calls that reach from one run into another.
    joined: Mutex<Durations>,
}

impl<'a> FlatFolder<'a> {
    pub fn new(functions: &'a Functions, by_thread: bool) -> Self {
        Self { functions, by_thread, workspaces: Spares::default(), joined: Mutex::default() }
    }

    fn fold(&self, run: &Run, thread: Option<ThreadId>, workspace: &mut Workspace) -> PartialFlat {
        let times =
            run.events.first().zip(run.events.last()).map(|(first, last)| (first.time, last.time));
        let mut part = PartialFlat { times, ..PartialFlat::default() };
        let (mut now, mut spent) = (times.map_or(0, |(first, _)| first), Spent::default());
        // Each frame, with its caller's row and whether its duration counts.
        let (mut open, mut top) = (Vec::<(OpenFrame, u32, bool)>::new(), AROUND);
        let (mut gapped, mut has_gap) = (0, false);
        workspace.rows.resize_with(workspace.rows.len().max(1), Row::default);

        for (&event, &work) in run.events.iter().zip(run.work.as_deref().unwrap_or_default()) {
            let row = &mut workspace.rows[top];
            row.costs.own.time = row.costs.own.time.wrapping_add(event.time.saturating_sub(now));
            row.costs.own.instructions += u64::from(work);
            spent.instructions += u64::from(work);
            now = event.time;
            if event.is_begin() {
                let Workspace { beginnings, rows, in_level, .. } = workspace;
                let beginning = beginnings.get_or(event.key, || self.look_up(event, rows));
                let caller = std::mem::replace(&mut top, beginning.row as usize);
                let frame = OpenFrame { function: top - 1, begin: event, spent_before: spent };
                open.push((frame, caller as u32, beginning.is_timed));
                let row = &mut rows[top];
                row.times_open += 1;
                row.costs.own.calls += u64::from(beginning.is_call);
                spent.calls += u64::from(beginning.is_call);
                if !row.is_in_level {
                    row.is_in_level = true;
                    in_level.push(top);
                }
                if beginning.is_gap {
                    (gapped, has_gap) = (open.len(), true);
                }
            } else if let Some((frame, caller, is_timed)) = open.pop() {
                let total = frame.total(now, spent);
                row.times_open -= 1;
                if row.times_open == 0 {
                    row.costs.total += total;
                }
                if open.len() < gapped {
                    gapped = open.len();
                } else if is_timed & !event.is_cut() {
                    row.durations.record(total.time);
                }
                top = caller as usize;
            } else {
                part.closed.push((
                    workspace.end_level(std::mem::take(&mut has_gap), thread),
                    event,
                    spent,
                ));
            }
        }
        workspace.rows[top].costs.own.instructions += run.trailing_work;
        spent.instructions += run.trailing_work;
        let open = open.into_iter().map(|(frame, ..)| frame).collect();
        PartialFlat { last: workspace.end_level(has_gap, thread), open, gapped, spent, ..part }
    }

    fn look_up(&self, event: FrameEvent, rows: &mut Vec<Row>) -> Beginning {
        let Some((name, category)) = event.begins() else { return Beginning::default() };
        let row = self.functions.id_of(name) + 1;
        rows.resize_with(rows.len().max(row + 1), Row::default);
        Beginning {
            row: row as u32,
            is_call: matches!(category, Category::Call | Category::Tail),
            is_timed: event.is_seen_entry(),
            is_gap: category == Category::Gap,
        }
    }

    pub fn add_to(
        &self,
        profile: &mut ProfileBuilder,
        parts: BTreeMap<Track, <Self as Consumer>::Part>,
    ) {
        for (track, (_, PartialFlat { last, .. })) in parts {
            if let Track::Thread(thread) = track {
                // The time between a thread's outermost slices was not traced.
                profile.add_flat(thread, last.functions, last.around.instructions);
            }
        }
        let mut add =
            |((thread, function), histogram)| profile.add_durations(thread, function, &histogram);
        std::mem::take(&mut *lock(&self.joined)).into_iter().for_each(&mut add);
        for Workspace { rows, by_thread, .. } in self.workspaces.take_all() {
            let of_all_threads =
                (0..).zip(rows.into_iter().skip(1)).map(|(id, row)| ((None, id), row.durations));
            of_all_threads.chain(by_thread).for_each(&mut add);
        }
    }
}

impl Workspace {
    /// With a `thread`, the level's durations are kept as that thread's.
    #[inline(never)]
    fn end_level(&mut self, has_gap: bool, thread: Option<ThreadId>) -> Level {
        let around = std::mem::take(&mut self.rows[AROUND].costs).own;
        let take = |index: usize| {
            let row = &mut self.rows[index];
            (row.times_open, row.is_in_level) = (0, false);
            if thread.is_some() {
                self.by_thread
                    .entry((thread, index - 1))
                    .or_default()
                    .merge(&std::mem::take(&mut row.durations));
            }
            (index - 1, std::mem::take(&mut row.costs))
        };
        Level { functions: self.in_level.drain(..).map(take).collect(), around, has_gap }
    }
}

impl Consumer for FlatFolder<'_> {
    /// With the thread, if threads are kept apart.
    type Part = (Option<ThreadId>, PartialFlat);

    fn needs(&self) -> Needs {
        Needs { callers: false, work: true }
    }

    fn map(&self, run: &Run) -> Self::Part {
        let Track::Thread(thread) = run.track else { return Self::Part::default() };
        let thread = self.by_thread.then_some(thread);
        (thread, self.workspaces.lend(|workspace| self.fold(run, thread, workspace)))
    }

    fn join(&self, (thread, earlier): &mut Self::Part, later: Self::Part) {
        *thread = thread.or(later.0);
        let joined = &mut *lock(&self.joined);
        earlier.join(later.1, |function, duration| {
            joined.entry((*thread, function)).or_default().record(duration)
        });
    }
}
