//! The consumer that counts the slow calls of one function apart from the usual ones.
//!
//! A call is an outermost one, and lasts until its frame returns, so it includes its tail calls.
//! Whether a run lies within a call shows only at the join, so each is counted whole as well.

use std::sync::Arc;

use super::counter::{Counted, Counter};
use super::tally::Tally;
use crate::calls::{Category, Consumer, FrameEvent, Matcher, Needs, Run};
use crate::flow::Watch;

/// Calls whose entries and returns were seen.
#[derive(Clone, Default)]
pub struct Group {
    pub calls: u64,
    pub time: u64,
    pub tally: Tally,
}

impl Group {
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.time = self.time.saturating_add(other.time);
        self.tally += &other.tally;
    }
}

/// What ran in one frame from before the runs.
#[derive(Default)]
pub struct Level {
    pub whole: Counted,
    /// The slow calls, and the usual ones.
    pub groups: [Group; 2],
}

impl Level {
    pub fn add_groups(&mut self, other: &Self) {
        self.groups.iter_mut().zip(&other.groups).for_each(|(group, other)| group.add(other));
    }
}

struct OpenCall {
    begin: FrameEvent,
    /// That of its frame.
    depth: usize,
    so_far: Counted,
}

#[derive(Default)]
pub struct SortedCalls {
    /// Each with the end of its frame.
    closed: Vec<(Level, FrameEvent)>,
    last: Level,
    /// How many frames are open above the last level's.
    depth: usize,
    open: Option<OpenCall>,
}

impl SortedCalls {
    pub fn into_levels(self) -> impl Iterator<Item = Level> {
        self.closed.into_iter().map(|(level, _)| level).chain([self.last])
    }
}

pub struct CallSorter<'a> {
    pub counter: Counter<'a>,
    pub function: Matcher<'a>,
    /// A call that takes longer is slow.
    pub limit: u64,
}

impl CallSorter<'_> {
    fn sort(&self, OpenCall { begin, so_far, .. }: OpenCall, end: FrameEvent, level: &mut Level) {
        if begin.is_seen_entry() && !end.is_cut() {
            let time = end.time.saturating_sub(begin.time);
            level.groups[usize::from(time <= self.limit)].add(&Group {
                calls: 1,
                time,
                tally: so_far.tally,
            });
        }
    }

    fn add_level(&self, calls: &mut SortedCalls, level: Level) {
        calls.last.whole.append(&level.whole);
        match &mut calls.open {
            Some(call) => call.so_far.append(&level.whole),
            None => calls.last.add_groups(&level),
        }
    }

    fn end_frame(&self, calls: &mut SortedCalls, end: FrameEvent) {
        if let Some(call) = calls.open.take_if(|call| call.depth == calls.depth) {
            self.sort(call, end, &mut calls.last);
        }
        match calls.depth.checked_sub(1) {
            Some(depth) => calls.depth = depth,
            None => calls.closed.push((std::mem::take(&mut calls.last), end)),
        }
    }
}

impl Consumer for CallSorter<'_> {
    type Part = SortedCalls;

    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn watch(&self) -> Option<&Arc<Watch>> {
        self.counter.watch()
    }

    fn map(&self, run: &Run) -> SortedCalls {
        let steps = Vec::from_iter(run.step_groups());
        let count = |events, places| self.counter.count_part(run, &steps, events, places);
        let mut entries = self.function.find(&run.events).into_iter().peekable();
        let mut calls = SortedCalls::default();
        let (mut level_start, mut entry, mut is_jump) = (0, 0, false);
        for (index, &event) in run.events.iter().enumerate() {
            if event.is_begin() {
                calls.depth += usize::from(!std::mem::take(&mut is_jump));
                if entries.next_if_eq(&index).is_some() && calls.open.is_none() {
                    calls.open = Some(OpenCall {
                        begin: event,
                        depth: calls.depth,
                        so_far: Counted::default(),
                    });
                    entry = index;
                }
                continue;
            }
            is_jump =
                run.events.get(index + 1).is_some_and(|next| next.is_begin_of(Category::Tail));
            if is_jump {
                continue;
            }
            if let Some(call) = calls.open.as_mut().filter(|call| call.depth == calls.depth) {
                // The steps just before the entry are the caller's.
                call.so_far = count(entry..index + 1, entry + 1..index + 1);
            }
            if calls.depth == 0 {
                let level = std::mem::replace(&mut level_start, index + 1)..index + 1;
                calls.last.whole = count(level.clone(), level);
            }
            self.end_frame(&mut calls, event);
        }
        let end = run.events.len();
        calls.open.iter_mut().for_each(|call| call.so_far = count(entry..end, entry + 1..end + 1));
        calls.last.whole = count(level_start..end, level_start..end + 1);
        calls
    }

    fn join(&self, earlier: &mut SortedCalls, later: SortedCalls) {
        for (level, end) in later.closed {
            self.add_level(earlier, level);
            self.end_frame(earlier, end);
        }
        self.add_level(earlier, later.last);
        let depth = earlier.depth;
        let entered = later.open.map(|call| OpenCall { depth: depth + call.depth, ..call });
        earlier.open = earlier.open.take().or(entered);
        earlier.depth += later.depth;
    }
}
