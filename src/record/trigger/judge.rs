//! Decides which breakpoint hits fire.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::probes::Purposes;
use crate::record::trigger_notice::TriggerTally;
use crate::recording::SpanKind;
use crate::recording::write::SampleId;

/// How long a slow call waits for the timed call around it, which an exception may have ended unseen.
const PATIENCE: Duration = Duration::from_secs(1);
/// Of one thread. Beyond it, the innermost calls are not timed.
const MAX_OPEN_CALLS: usize = 4096;

/// One pass of a thread through a breakpoint.
#[derive(Clone, Copy, Default)]
pub(super) struct Pass {
    pub id: SampleId,
    pub probe: usize,
    pub address: u64,
    pub arguments: [u64; 2],
    pub stack_pointer: u64,
    /// The word that the stack pointer points at, if the kernel could read it.
    pub stack_top: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub kind: SpanKind,
    pub start: Pass,
    /// What the hits from its start on, and before its end, have cost.
    pub breakpoint_time: Duration,
    /// Without that cost.
    pub duration: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct Fired {
    pub pass: Pass,
    pub span: Option<Span>,
}

impl Fired {
    /// The pass whose place and arguments stand for it. At a return, the arguments are long gone.
    pub fn shown(&self) -> Pass {
        self.span.filter(|span| span.kind != SpanKind::Between).map_or(self.pass, |span| span.start)
    }
}

struct Open {
    start: Pass,
    /// The thread's `breakpoint_time` before that hit.
    breakpoint_time: Duration,
    /// A slow call within it has given up waiting for it.
    is_overdue: bool,
}

/// Exists only while the thread has something open.
#[derive(Default)]
struct Thread {
    /// A start with no stop is replaced by the next.
    span: Option<Open>,
    /// By the address of their return address, so outer calls come last.
    calls: BTreeMap<u64, Open>,
    breakpoint_time: Duration,
    last_hit: u64,
}

#[derive(Default)]
pub(super) struct Judge {
    pub limit: Duration,
    pub tally: TriggerTally,
    threads: FxHashMap<u32, Thread>,
    /// For each thread, a slow call that waits for an outer one to take its place, and since when.
    held: FxHashMap<u32, (Fired, Instant)>,
}

impl Thread {
    fn open(&self, start: Pass) -> Open {
        Open { start, breakpoint_time: self.breakpoint_time, is_overdue: false }
    }

    fn close(&self, open: &Open, kind: SpanKind, end: Pass) -> Span {
        let whole = Duration::from_nanos(end.id.time.saturating_sub(open.start.id.time));
        let breakpoint_time = (self.breakpoint_time - open.breakpoint_time).min(whole);
        Span { kind, start: open.start, breakpoint_time, duration: whole - breakpoint_time }
    }

    /// Ends the call that keeps `return_address` at `slot`. Another one there was left unseen.
    fn end_call(
        &mut self,
        slot: u64,
        return_address: Option<u64>,
        kind: SpanKind,
        end: Pass,
    ) -> Option<Span> {
        let open = self.calls.remove(&slot)?;
        is_same(open.start.stack_top, return_address).then(|| self.close(&open, kind, end))
    }

    /// False if it only continues a call.
    fn enter(&mut self, pass: Pass, may_continue: bool) -> bool {
        let known = self.calls.get(&pass.stack_pointer);
        if may_continue && known.is_some_and(|open| is_same(open.start.stack_top, pass.stack_top)) {
            return false;
        }
        self.calls.insert(pass.stack_pointer, self.open(pass));
        if self.calls.len() > MAX_OPEN_CALLS {
            self.calls.pop_first();
        }
        true
    }

    fn is_within_a_call(&self, span: &Span) -> bool {
        span.kind != SpanKind::Between
            && self
                .calls
                .range(span.start.stack_pointer..)
                .any(|(_, open)| !open.is_overdue && open.start.id.time < span.start.id.time)
    }
}

fn is_same(word: Option<u64>, other: Option<u64>) -> bool {
    word.zip(other).is_none_or(|(word, other)| word == other)
}

impl Judge {
    pub fn new(limit: Duration) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Adds what fires to `fired`. Each thread's passes must come in order of time.
    pub fn judge(
        &mut self,
        pass: Pass,
        purposes: Purposes,
        cost: Duration,
        fired: &mut Vec<Fired>,
    ) {
        let tid = pass.id.tid;
        let mut thread = self.threads.remove(&tid).unwrap_or_default();
        // One instruction may follow a call, be a function's first and be its last, in that order.
        let (mut before, mut after) = (None, None);
        if purposes.follows_call {
            let slot = pass.stack_pointer.wrapping_sub(size_of::<u64>() as u64);
            before = thread.end_call(slot, Some(pass.address), SpanKind::Call, pass);
        }
        if purposes.enters {
            self.tally.begun += u64::from(thread.enter(pass, purposes.is_reentered));
        }
        if purposes.returns || purposes.leaves {
            let kind = if purposes.returns { SpanKind::Call } else { SpanKind::CallUntilTail };
            after = thread.end_call(pass.stack_pointer, pass.stack_top, kind, pass);
        }
        if let Some(open) = thread.span.take_if(|_| purposes.stops_span) {
            before = Some(thread.close(&open, SpanKind::Between, pass));
        }
        if purposes.starts_span {
            self.tally.begun += 1;
            thread.span = Some(thread.open(pass));
        }

        let already_fired = fired.len();
        for span in before.into_iter().chain(after) {
            let matters = span.duration > self.limit.min(self.tally.longest);
            if !(matters && self.has_later_start(&span)) {
                fired.extend(self.weigh(span, pass, thread.is_within_a_call(&span)));
            }
        }
        if purposes.fires && fired.len() == already_fired {
            fired.push(Fired { pass, span: None });
        }
        if thread.span.is_some() || !thread.calls.is_empty() {
            thread.breakpoint_time += cost;
            thread.last_hit = pass.id.time;
            self.threads.insert(tid, thread);
        }
    }

    /// Whether the return is that of a later call on the same stack, which began on another thread.
    /// The fiber has then moved twice, and the earlier call has ended unseen.
    fn has_later_start(&self, Span { kind, start, .. }: &Span) -> bool {
        let mut others =
            self.threads.values().filter_map(|other| other.calls.get(&start.stack_pointer));
        *kind != SpanKind::Between
            && others
                .any(|open| open.start.id.pid == start.id.pid && open.start.id.time > start.id.time)
    }

    /// Of calls within each other only the outermost fires, so that its snapshot has all of it.
    fn weigh(&mut self, span: Span, end: Pass, is_nested: bool) -> Option<Fired> {
        self.tally.ended += 1;
        self.tally.ended_at_tail_call += u64::from(span.kind == SpanKind::CallUntilTail);
        self.tally.longest = self.tally.longest.max(span.duration);
        if span.duration <= self.limit {
            return None;
        }
        let (fired, mut since) = (Fired { pass: end, span: Some(span) }, Instant::now());
        if let Some((earlier, waiting_since)) = self.held.remove(&end.id.tid)
            && earlier.pass.id.time < span.start.id.time
        {
            // The two are side by side, so the longer stands for both.
            since = waiting_since;
            if earlier.span.is_some_and(|earlier| earlier.duration > span.duration) {
                self.held.insert(end.id.tid, (earlier, since));
                return (!is_nested).then_some(fired);
            }
        }
        if is_nested {
            self.held.insert(end.id.tid, (fired, since));
        }
        (!is_nested).then_some(fired)
    }

    /// When [`Judge::release`] will have something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.held.values().map(|&(_, since)| since + PATIENCE).min()
    }

    /// Fires the nested calls that have waited long enough by `now`, or all if there is no time.
    pub fn release(&mut self, now: Option<Instant>, fired: &mut Vec<Fired>) {
        let is_due =
            |_: &u32, (_, since): &mut (_, Instant)| now.is_none_or(|now| now >= *since + PATIENCE);
        for (tid, (held, _)) in self.held.extract_if(is_due) {
            fired.extend(held.span.filter(|span| span.duration > self.limit).map(|_| held));
            let calls = self.threads.get_mut(&tid).into_iter().flat_map(|thread| &mut thread.calls);
            calls.for_each(|(_, open)| open.is_overdue = true);
        }
    }

    /// After missed hits, an open start may belong to an earlier request and fake a slow one.
    /// Says how many there were.
    pub fn forget_open_spans(&mut self) -> u64 {
        let open = |(_, it): (_, Thread)| it.calls.len() as u64 + u64::from(it.span.is_some());
        self.threads.drain().map(open).sum()
    }

    /// A later thread may have the same id, and may have been seen already.
    pub fn forget_thread(&mut self, tid: u32, ended: u64) {
        if self.threads.get(&tid).is_some_and(|thread| thread.last_hit <= ended) {
            self.threads.remove(&tid);
        }
    }

    pub fn retain_threads(&mut self, is_alive: impl Fn(u32) -> bool) {
        self.threads.retain(|&tid, _| is_alive(tid));
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A purpose, a thread, a time, the stack pointer, and the word that it points at.
    type Step = (&'static str, u32, u64, u64, u64);

    fn judge_with_limit() -> Judge {
        Judge::new(Duration::from_nanos(50))
    }

    fn ends_and_lengths(fired: &[Fired]) -> Vec<(u64, u128)> {
        fired
            .iter()
            .map(|fired| (fired.pass.id.time, fired.span.unwrap().duration.as_nanos()))
            .collect()
    }

    fn run(judge: &mut Judge, cost: u64, steps: &[Step]) -> Vec<(u64, u128)> {
        let mut fired = Vec::new();
        for &(purpose, tid, time, stack_pointer, top) in steps {
            let purposes = Purposes {
                starts_span: purpose.contains("start"),
                stops_span: purpose.contains("stop"),
                enters: purpose.contains("enter"),
                is_reentered: purpose == "reenter",
                returns: purpose == "return",
                follows_call: purpose == "after",
                ..Purposes::default()
            };
            let id = SampleId { tid, time, ..SampleId::default() };
            let pass =
                Pass { id, stack_pointer, stack_top: Some(top), address: top, ..Pass::default() };
            judge.judge(pass, purposes, Duration::from_nanos(cost), &mut fired);
        }
        ends_and_lengths(&fired)
    }

    fn spans(passes: &[(&'static str, u32, u64)]) -> Vec<(u64, u128)> {
        let steps = passes.iter().map(|&(purpose, tid, time)| (purpose, tid, time, 0, 0));
        run(&mut judge_with_limit(), 0, &Vec::from_iter(steps))
    }

    fn calls(steps: &[Step]) -> Vec<(u64, u128)> {
        run(&mut judge_with_limit(), 0, steps)
    }

    const RECURSION: [Step; 4] = [
        ("enter", 1, 0, 800, 1),
        ("enter", 1, 10, 700, 2),
        ("return", 1, 90, 700, 2),
        ("return", 1, 100, 800, 1),
    ];

    #[test]
    fn spans_pair_up_within_a_thread() {
        let interleaved = [("start", 1, 0), ("start", 2, 60), ("stop", 2, 70), ("stop", 1, 80)];
        assert_eq!(spans(&interleaved), [(80, 80)]);
        let unpaired = [
            ("stop", 1, 99),
            ("start", 1, 100),
            ("start", 1, 200),
            ("stop", 1, 250),
            ("stop", 1, 400),
        ];
        assert_eq!(spans(&unpaired), []);
    }

    #[test]
    fn one_place_as_both_ends_times_a_loop() {
        assert_eq!(spans(&[100, 140, 200].map(|time| ("start, stop", 1, time))), [(200, 60)]);
    }

    #[test]
    fn only_the_outermost_call_fires_and_without_the_cost_of_the_hits() {
        assert_eq!(calls(&RECURSION), [(100, 100)]);
        assert_eq!(run(&mut judge_with_limit(), 5, &RECURSION), [(100, 85)]);
    }

    #[test]
    fn a_call_ends_only_where_its_own_return_address_is_used() {
        let entry = ("enter", 1, 0, 800, 1);
        // The function that it calls last, it also calls earlier.
        assert_eq!(
            calls(&[entry, ("return", 1, 60, 700, 2), ("return", 1, 70, 800, 1)]),
            [(70, 70)]
        );
        assert_eq!(calls(&[entry, ("after", 1, 70, 808, 1)]), [(70, 70)]);
        // An exception has ended it, and another call uses its part of the stack.
        assert_eq!(calls(&[entry, ("return", 1, 60, 800, 2), ("return", 1, 70, 800, 1)]), []);
    }

    #[test]
    fn a_fiber_that_changes_threads_fakes_no_slow_call() {
        let moves = [("enter", 1, 0), ("return", 2, 10), ("enter", 2, 90), ("return", 1, 100)];
        assert_eq!(calls(&moves.map(|(purpose, tid, time)| (purpose, tid, time, 800, 1))), []);
    }

    #[test]
    fn a_second_entry_continues_a_call_only_if_a_tail_call_leads_there() {
        let with = |again| {
            calls(&[(again, 1, 0, 800, 1), (again, 1, 40, 800, 1), ("return", 1, 70, 800, 1)])
        };
        assert_eq!((with("reenter"), with("enter")), (vec![(70, 70)], vec![]));
    }

    #[test]
    fn an_outer_call_that_never_ends_delays_one_slow_call_and_no_more() {
        let (mut judge, mut fired) = (judge_with_limit(), Vec::new());
        assert_eq!(run(&mut judge, 0, &RECURSION[..3]), []);
        judge.release(judge.deadline(), &mut fired);
        assert_eq!(ends_and_lengths(&fired), [(90, 80)]);
        assert_eq!(
            run(&mut judge, 0, &[("enter", 1, 200, 700, 2), ("return", 1, 260, 700, 2)]),
            [(260, 60)]
        );
    }

    #[test]
    fn nothing_is_kept_of_a_thread_that_is_idle_or_dead() {
        let mut judge = judge_with_limit();
        run(&mut judge, 0, &RECURSION);
        run(&mut judge, 0, &[("start", 2, 200, 0, 0), ("start", 3, 300, 0, 0)]);
        judge.forget_thread(2, 250);
        judge.forget_thread(3, 250);
        assert_eq!((Vec::from_iter(judge.threads.keys()), judge.held.len()), (vec![&3], 0));
    }
}
