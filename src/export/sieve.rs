//! Drops one track's short slices, and folds long runs of them into loops, without holding any back
//! for longer than they are open.

use crate::calls::{Category, FrameEvent, Name};

/// Fewer calls than this are no loop.
const MIN_LOOP_CALLS: u64 = 16;
const MAX_LOOP_FUNCTIONS: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub instructions: u64,
    pub cycles: f64,
}

/// Dropped calls that followed each other in one frame.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub start: u64,
    pub end: u64,
    pub calls: u64,
    pub functions: [Option<Name>; MAX_LOOP_FUNCTIONS],
}

/// What gets through.
pub enum Kept {
    Begin(FrameEvent),
    /// No threshold up to `rank` would drop it.
    End {
        time: u64,
        counts: Counts,
        rank: u64,
    },
    Loop(Run),
}

struct Frame {
    begin: FrameEvent,
    counts_before: Counts,
    /// It is a gap, or has a gap or an instant in it.
    is_essential: bool,
    run: Run,
}

pub struct Sieve {
    threshold: u64,
    open: Vec<Frame>,
    /// So many of the open frames are known to be kept.
    shown: usize,
    outermost_run: Run,
}

impl Sieve {
    pub fn new(threshold: u64) -> Self {
        Self { threshold, open: Vec::new(), shown: 0, outermost_run: Run::default() }
    }

    /// `counts` are the track's so far.
    #[inline(always)]
    pub fn add(&mut self, mark: FrameEvent, counts: Counts, keep: &mut impl FnMut(Kept)) {
        if let Some((_, category)) = mark.begins() {
            let is_essential = category == Category::Gap;
            return self.open.push(Frame {
                begin: mark,
                counts_before: counts,
                is_essential,
                run: Run::default(),
            });
        }
        let Some(&Frame { begin, counts_before, is_essential, .. }) = self.open.last() else {
            return;
        };
        let duration = mark.time.saturating_sub(begin.time);
        if duration < self.threshold && !is_essential && self.shown < self.open.len() {
            self.open.pop();
            return self.extend_run(begin, mark.time, keep);
        }
        self.show_open(keep);
        self.open.pop();
        self.shown -= 1;
        if let Some(caller) = self.open.last_mut() {
            caller.is_essential |= is_essential;
        }
        let counts = Counts {
            instructions: counts.instructions - counts_before.instructions,
            cycles: counts.cycles - counts_before.cycles,
        };
        keep(Kept::End {
            time: mark.time,
            counts,
            rank: if is_essential { u64::MAX } else { duration },
        });
    }

    /// Keeps the open slices, however short, so that an instant can go inside them.
    pub fn pin(&mut self, keep: &mut impl FnMut(Kept)) {
        self.show_open(keep);
        if let Some(top) = self.open.last_mut() {
            top.is_essential = true;
        }
    }

    /// Brings the output up to date. It must be called at the end of the track.
    pub fn show_open(&mut self, keep: &mut impl FnMut(Kept)) {
        for depth in self.shown..=self.open.len() {
            let run = std::mem::take(self.run_at(depth));
            if self.is_loop(&run) {
                keep(Kept::Loop(run));
            }
            if let Some(frame) = self.open.get(depth) {
                keep(Kept::Begin(frame.begin));
            }
        }
        self.shown = self.open.len();
    }

    fn run_at(&mut self, depth: usize) -> &mut Run {
        self.open[..depth].last_mut().map_or(&mut self.outermost_run, |frame| &mut frame.run)
    }

    fn is_loop(&self, run: &Run) -> bool {
        run.calls >= MIN_LOOP_CALLS && run.end.saturating_sub(run.start) >= self.threshold
    }

    #[inline(always)]
    fn extend_run(&mut self, begin: FrameEvent, end: u64, keep: &mut impl FnMut(Kept)) {
        let Some((name, Category::Call | Category::Tail)) = begin.begins() else { return };
        let depth = self.open.len();
        let functions = &self.run_at(depth).functions;
        let slot = functions.iter().position(|known| known.is_none_or(|known| known == name));
        if slot.is_none() {
            let run = *self.run_at(depth);
            if self.is_loop(&run) {
                self.show_open(keep);
            }
            *self.run_at(depth) = Run::default();
        }
        let run = self.run_at(depth);
        run.functions[slot.unwrap_or(0)] = Some(name);
        run.start = if run.calls == 0 { begin.time } else { run.start };
        (run.end, run.calls) = (end, run.calls + 1);
    }
}
