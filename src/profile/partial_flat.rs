//! The costs by function of some consecutive runs, made without knowing the stack that they start on.
//!
//! Like any sequence of parentheses, their events reduce to whole calls, an unmatched end, more
//! whole calls, and so on, and then the frames left open. Two neighbours join into the same form.
//!
//! ```text
//! f() g() )    h() )    f() main( parse(
//! `-level-'  `-level-'  `--- last level --'
//! ```

use rustc_hash::FxHashMap;

use super::functions::FunctionId;
use super::model::Costs;
use super::tree::Cost;
use crate::calls::FrameEvent;

/// What ran in one frame from before the runs.
#[derive(Default)]
pub struct Level {
    /// The totals are of calls that have ended, and that lie in no other of the same function.
    pub functions: FxHashMap<FunctionId, Costs>,
    /// The own cost of that frame.
    pub around: Cost,
    pub has_gap: bool,
}

/// Instructions and calls since the start of the runs.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub instructions: u64,
    pub calls: u64,
}

impl Spent {
    fn plus(self, later: Self) -> Self {
        Self {
            instructions: self.instructions + later.instructions,
            calls: self.calls + later.calls,
        }
    }
}

#[derive(Clone, Copy)]
pub struct OpenFrame {
    pub function: FunctionId,
    pub begin: FrameEvent,
    pub spent_before: Spent,
}

impl OpenFrame {
    #[inline(always)]
    pub fn total(&self, end: u64, spent: Spent) -> Cost {
        Cost {
            time: end.saturating_sub(self.begin.time),
            instructions: spent.instructions - self.spent_before.instructions,
            calls: spent.calls - self.spent_before.calls,
            events: 0,
        }
    }
}

#[derive(Default)]
pub struct PartialFlat {
    /// Each with the end of its frame, and what was spent by then.
    pub closed: Vec<(Level, FrameEvent, Spent)>,
    pub last: Level,
    pub open: Vec<OpenFrame>,
    /// How often each function is among those. Joining fills it in.
    pub times_open: FxHashMap<FunctionId, usize>,
    /// So many of the open frames, outermost first, have a gap in them.
    pub gapped: usize,
    pub spent: Spent,
    /// The times of the first event and the last.
    pub times: Option<(u64, u64)>,
}

impl PartialFlat {
    /// `timed` is told the duration of each call that this makes whole.
    pub fn join(&mut self, later: Self, mut timed: impl FnMut(FunctionId, u64)) {
        if let Some((first, last)) = later.times {
            let (start, now) = self.times.unwrap_or((first, first));
            self.charge_top(Cost { time: first.saturating_sub(now), ..Cost::default() });
            self.times = Some((start, last));
        }
        for (level, end, spent) in later.closed {
            self.add_level(level);
            self.end(end, self.spent.plus(spent), &mut timed);
        }
        self.add_level(later.last);
        if later.gapped > 0 {
            self.gapped = self.open.len() + later.gapped;
        }
        for frame in later.open {
            *self.times_open.entry(frame.function).or_default() += 1;
            self.open
                .push(OpenFrame { spent_before: self.spent.plus(frame.spent_before), ..frame });
        }
        self.spent = self.spent.plus(later.spent);
    }

    fn charge_top(&mut self, cost: Cost) {
        match self.open.last() {
            Some(top) => self.last.functions.entry(top.function).or_default().own += cost,
            None => self.last.around += cost,
        }
    }

    fn add_level(&mut self, level: Level) {
        self.charge_top(level.around);
        for (function, added) in level.functions {
            let costs = self.last.functions.entry(function).or_default();
            costs.own += added.own;
            if self.times_open.get(&function).is_none_or(|&times| times == 0) {
                costs.total += added.total;
            }
        }
        if level.has_gap {
            (self.gapped, self.last.has_gap) = (self.open.len(), true);
        }
    }

    fn end(&mut self, end: FrameEvent, spent: Spent, mut timed: impl FnMut(FunctionId, u64)) {
        let Some(frame) = self.open.pop() else {
            return self.closed.push((std::mem::take(&mut self.last), end, spent));
        };
        let total = frame.total(end.time, spent);
        let times_open = self.times_open.entry(frame.function).or_insert(1);
        *times_open -= 1;
        if *times_open == 0 {
            self.last.functions.entry(frame.function).or_default().total += total;
        }
        if self.open.len() < self.gapped {
            self.gapped = self.open.len();
        } else if frame.begin.is_seen_entry() && !end.is_cut() {
            timed(frame.function, total.time);
        }
    }
}
