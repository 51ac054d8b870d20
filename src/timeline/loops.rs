//! Sums up neighbouring calls that were dropped, so that a loop of them can be drawn as one slice.

use super::extra::Extra;
use crate::calls::{Category, FrameEvent, Name};

/// Fewer calls than this are no loop.
pub const MIN_LOOP_CALLS: u32 = 16;
const MAX_LOOP_FUNCTIONS: usize = 4;

/// The calls that were dropped between two kept slices, or the edges of their caller.
#[derive(Clone, Copy)]
pub struct DroppedCalls {
    pub start: u64,
    pub end: u64,
    pub calls: u64,
    functions: [Name; MAX_LOOP_FUNCTIONS],
    /// More than there is room for means that it is no loop.
    distinct: usize,
}

impl DroppedCalls {
    pub const NONE: Self = Self {
        start: 0,
        end: 0,
        calls: 0,
        functions: [Name::NONE; MAX_LOOP_FUNCTIONS],
        distinct: 0,
    };

    /// Empty if there were too many.
    pub fn functions(&self) -> &[Name] {
        self.functions.get(..self.distinct).unwrap_or_default()
    }

    pub fn is_loop(&self) -> bool {
        self.calls >= MIN_LOOP_CALLS.into() && self.may_be_loop()
    }

    #[inline(always)]
    pub fn may_be_loop(&self) -> bool {
        self.distinct <= MAX_LOOP_FUNCTIONS
    }

    /// Takes a dropped slice. Only calls count.
    #[inline(always)]
    pub fn add(&mut self, begin: FrameEvent, end: u64) {
        if self.may_be_loop()
            && let Some((name, Category::Call | Category::Tail)) = begin.begins()
        {
            self.add_calls(begin.time, end, 1);
            self.add_function(name);
        }
    }

    /// Takes what [`Self::write`] wrote: an [`Extra::Dropped`], and the beginnings after it.
    pub fn read(&mut self, start: u64, calls: u64, beginnings: &[FrameEvent]) {
        self.add_calls(start, beginnings.first().map_or(start, |first| first.time), calls);
        for (name, _) in beginnings.iter().filter_map(|event| event.begins()) {
            self.add_function(name);
        }
        if beginnings.is_empty() {
            self.distinct = MAX_LOOP_FUNCTIONS + 1;
        }
    }

    /// Keeps them among the events, since their neighbours may be dropped later.
    pub fn write(&self, events: &mut Vec<FrameEvent>) {
        // What is no loop needs no count, and a constant key packs better.
        let functions = self.functions();
        let calls = if functions.is_empty() { 1 } else { self.calls };
        events.push(Extra::Dropped { calls, functions: functions.len() as u8 }.at(self.start));
        let beginning = |&name| FrameEvent::begin(self.end, name, Category::Call);
        events.extend(functions.iter().map(beginning));
    }

    #[inline(always)]
    fn add_calls(&mut self, start: u64, end: u64, calls: u64) {
        self.start = if self.calls == 0 { start } else { self.start };
        (self.end, self.calls) = (end, self.calls + calls);
    }

    #[inline(always)]
    fn add_function(&mut self, name: Name) {
        // Without short cuts, since which function comes next is hard to predict.
        let is_known =
            self.functions.iter().fold(false, |is_known, &known| is_known | (known == name));
        let slot = &mut self.functions[self.distinct.min(MAX_LOOP_FUNCTIONS - 1)];
        *slot = if is_known { *slot } else { name };
        self.distinct += usize::from(!is_known);
    }
}
