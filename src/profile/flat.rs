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
    is_gap: bool,
}

/// The row for the frame around a level. A function's row is one above its id.
const AROUND: usize = 0;

struct Frame {
    /// The index of its beginning.
    begin: u32,
    caller_row: u32,
    spent_before: Spent,
}

/// The frames that a run has begun so far.
#[derive(Default)]
struct Stack {
    open: Vec<Frame>,
    /// The row of the innermost.
    top: usize,
    now: u64,
    spent: Spent,
    /// So many, outermost first, have a gap in them.
    gapped: usize,
    has_gap: bool,
}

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
        let mut stack = Stack { now: times.map_or(0, |(first, _)| first), ..Stack::default() };
        workspace.rows.resize_with(workspace.rows.len().max(1), Row::default);
        for call in run.parked_calls() {
            let key = (thread, self.functions.id_of(call.function));
            workspace.by_thread.entry(key).or_default().record_in_pieces(call.duration());
        }
        let (mut next, work) = (0, run.work.as_deref().unwrap_or_default());
        while let Some(index) =
            self.pass_whole_calls(&run.events, work, next, &mut stack, workspace)
        {
            let level = workspace.end_level(std::mem::take(&mut stack.has_gap), thread);
            part.closed.push((level, run.events[index], stack.spent));
            next = index + 1;
        }
        workspace.rows[stack.top].costs.own.instructions += run.trailing_work;
        stack.spent.instructions += run.trailing_work;
        let rows =
            stack.open.iter().skip(1).map(|frame| frame.caller_row as usize).chain([stack.top]);
        let open = stack.open.iter().zip(rows).map(|(frame, row)| OpenFrame {
            function: row - 1,
            begin: run.events[frame.begin as usize],
            spent_before: frame.spent_before,
        });
        let (last, open) = (workspace.end_level(stack.has_gap, thread), open.collect());
        PartialFlat { last, open, gapped: stack.gapped, spent: stack.spent, ..part }
    }

    /// Stops after the end of a frame from before the run, and gives its index.
    #[inline(never)]
    fn pass_whole_calls(
        &self,
        events: &[FrameEvent],
        work: &[u32],
        from: usize,
        stack: &mut Stack,
        Workspace { beginnings, rows, in_level, .. }: &mut Workspace,
    ) -> Option<usize> {
        // In locals, so that they stay in registers.
        let Stack { mut now, mut spent, mut top, .. } = *stack;
        let (work, mut outer_end) = (&work[..events.len()], None);
        for index in from..events.len() {
            let (event, work, row) = (events[index], u64::from(work[index]), &mut rows[top]);
            row.costs.own.time = row.costs.own.time.wrapping_add(event.time.saturating_sub(now));
            row.costs.own.instructions += work;
            spent.instructions += work;
            now = event.time;
            if event.is_begin() {
                let beginning = beginnings.get_or(event.key, || self.look_up(event, rows));
                let caller_row = std::mem::replace(&mut top, beginning.row as usize) as u32;
                stack.open.push(Frame { begin: index as u32, caller_row, spent_before: spent });
                let row = &mut rows[top];
                row.times_open += 1;
                row.costs.own.calls += u64::from(beginning.is_call);
                spent.calls += u64::from(beginning.is_call);
                if !row.is_in_level {
                    row.is_in_level = true;
                    in_level.push(top);
                }
                if beginning.is_gap {
                    (stack.gapped, stack.has_gap) = (stack.open.len(), true);
                }
            } else if let Some(Frame { begin, caller_row, spent_before }) = stack.open.pop() {
                let begin = events[begin as usize];
                let total = OpenFrame { function: top - 1, begin, spent_before }.total(now, spent);
                row.times_open -= 1;
                if row.times_open == 0 {
                    row.costs.total += total;
                }
                if stack.open.len() < stack.gapped {
                    stack.gapped = stack.open.len();
                } else if begin.is_seen_entry() & event.is_return() {
                    row.durations.record(total.time);
                }
                top = caller_row as usize;
            } else {
                outer_end = Some(index);
                break;
            }
        }
        (stack.now, stack.spent, stack.top) = (now, spent, top);
        outer_end
    }

    fn look_up(&self, event: FrameEvent, rows: &mut Vec<Row>) -> Beginning {
        let Some((name, category)) = event.begins() else { return Beginning::default() };
        let row = self.functions.id_of(name) + 1;
        rows.resize_with(rows.len().max(row + 1), Row::default);
        Beginning {
            row: row as u32,
            is_call: matches!(category, Category::Call | Category::Tail),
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

    fn wants_stints(&self) -> bool {
        true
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
