//! The consumer that times each outermost call of one function.
//!
//! It counts frames, and a tail call goes on in the same frame. A call lasts from where its frame
//! enters the function until that frame returns.

use super::call::Call;
use super::ranking::{Keeper, Quota, Ranking};
use crate::calls::{Category, Consumer, FrameEvent, Matcher, Needs, Position, Run, Track};

/// What ran in one frame from before the runs. If that turns out to lie in a call of the function,
/// these calls are not outermost after all.
#[derive(Default)]
struct Level {
    calls: Ranking,
    has_gap: bool,
}

/// The calls in some consecutive runs.
#[derive(Default)]
pub struct FoundCalls {
    /// Each with the end of its frame.
    closed: Vec<(Level, FrameEvent, Position)>,
    last: Level,
    /// Those that were parked, and returned here. Each is known to be outermost.
    parked: Ranking,
    /// How many frames are open above the last level's.
    depth: usize,
    /// The call that is under way, and the depth of its frame.
    open: Option<(Call, usize)>,
}

impl FoundCalls {
    pub fn into_rankings(self) -> [Ranking; 2] {
        [self.last.calls, self.parked]
    }

    fn note_gap(&mut self) {
        self.last.has_gap = true;
        self.open.iter_mut().for_each(|(call, _)| call.has_gap = true);
    }

    fn add_level(&mut self, level: Level, quota: Quota) {
        if level.has_gap {
            self.note_gap();
        }
        if self.open.is_none() {
            self.last.calls.append(level.calls, quota);
        }
    }

    fn end_frame(&mut self, end: FrameEvent, position: Position, quota: Quota) {
        if let Some((call, _)) = self.open.take_if(|(_, depth)| *depth == self.depth) {
            if end.is_park() {
                self.last.calls.add_first_piece(&call);
            } else {
                let is_cut = call.is_cut || end.is_cut();
                self.last.calls.add(Call { is_cut, ..call.ended(position, end.time) }, quota);
            }
        }
        match self.depth.checked_sub(1) {
            Some(depth) => self.depth = depth,
            None => self.closed.push((std::mem::take(&mut self.last), end, position)),
        }
    }

    /// The top frame enters the function at this event of `run`.
    fn enter(&mut self, run: &Run, index: usize) {
        let begin = run.events[index];
        let Some((function, category)) = begin.begins().filter(|_| self.open.is_none()) else {
            return;
        };
        let is_cut =
            matches!(category, Category::Inferred | Category::Context) && !begin.is_seen_entry();
        let call =
            Call { function, is_cut, ..Call::begun(run.track, run.position(index), begin.time) };
        self.open = Some((call, self.depth));
    }

    /// Passes events that neither begin a gap nor end a frame that matters, and says how many.
    #[inline(never)]
    fn skip(&mut self, events: &[FrameEvent]) -> usize {
        let floor = self.open.map_or(0, |(_, depth)| depth);
        let mut depth = self.depth;
        let stop = events.iter().position(|event| {
            // Beginnings and ends come in no order that can be predicted, so this has one branch.
            let next = (depth + 2 * usize::from(event.is_begin())).wrapping_sub(1);
            let matters = ((next as isize) < floor as isize) | event.is_begin_of(Category::Gap);
            depth = if matters { depth } else { next };
            matters
        });
        self.depth = depth;
        stop.unwrap_or(events.len())
    }
}

pub struct CallFinder<'a> {
    pub function: Matcher<'a>,
    pub keeper: &'a Keeper<'a>,
}

impl Consumer for CallFinder<'_> {
    type Part = FoundCalls;

    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn wants_stints(&self) -> bool {
        true
    }

    fn map(&self, run: &Run) -> FoundCalls {
        let (mut found, quota) = (FoundCalls::default(), self.keeper.quota(0));
        if matches!(run.track, Track::Cpu(_)) {
            return found;
        }
        for stint in &run.stints {
            for call in &stint.returned {
                if call.is_outermost && self.function.matches(call.function) {
                    found.parked.add(Call::of_parked(call, stint, run.track), quota);
                }
            }
        }
        let mut entries = self.function.find(&run.events).into_iter().peekable();
        let (mut index, mut is_jump) = (0, false);
        loop {
            if !is_jump {
                index += found
                    .skip(&run.events[index..entries.peek().copied().unwrap_or(run.events.len())]);
            }
            let Some(&event) = run.events.get(index) else { return found };
            if event.is_begin() {
                found.depth += usize::from(!std::mem::take(&mut is_jump));
                if event.is_begin_of(Category::Gap) {
                    found.note_gap();
                }
                if entries.next_if_eq(&index).is_some() {
                    found.enter(run, index);
                }
            } else {
                is_jump =
                    run.events.get(index + 1).is_some_and(|next| next.is_begin_of(Category::Tail));
                if !is_jump {
                    found.end_frame(event, run.position(index), quota);
                }
            }
            index += 1;
        }
    }

    fn join(&self, earlier: &mut FoundCalls, later: FoundCalls) {
        let quota = self.keeper.quota(later.last.calls.whole + later.parked.whole);
        earlier.parked.append(later.parked, quota);
        for (level, end, position) in later.closed {
            earlier.add_level(level, quota);
            earlier.end_frame(end, position, quota);
        }
        earlier.add_level(later.last, quota);
        earlier.open =
            earlier.open.or(later.open.map(|(call, depth)| (call, earlier.depth + depth)));
        earlier.depth += later.depth;
    }
}
