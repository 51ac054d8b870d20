//! Chooses which of a run's slices are drawn, by what they are and how deep, and adds the extras.

use std::borrow::Cow;

use super::counts::{CountedPart, Counter};
use super::edges::Edge;
use super::extra::Extra;
use super::shape::Shape;
use crate::calls::{CallFilter, Category, FrameEvent, Item, Remark, Run, Track};
use crate::flow::Note;

/// Perfetto nests 512 slices. One more level is left for a gap or a loop, and one for an instant.
pub const MAX_DEPTH: usize = 510;

/// How some events change the depth.
#[derive(Clone, Copy, Default)]
pub struct Nesting {
    pub begins: u64,
    net: i64,
    /// The greatest depth above that at their start, or a few more.
    pub peak: i64,
}

impl Nesting {
    fn of(events: &[FrameEvent]) -> Self {
        // Counting has no chain from one event to the next, and so is three times as fast.
        const STRIDE: usize = 16;
        let (mut net, mut peak) = (0_i64, 0);
        for events in events.chunks(STRIDE) {
            let begins = events.iter().filter(|event| event.is_begin()).count() as i64;
            peak = peak.max(net + begins);
            net += 2 * begins - events.len() as i64;
        }
        Self { begins: (events.len() as i64 + net) as u64 / 2, net, peak }
    }

    pub fn then(self, later: Self) -> Self {
        let peak = self.peak.max(self.net + later.peak);
        Self { begins: self.begins + later.begins, net: self.net + later.net, peak }
    }
}

struct DepthLimit {
    limit: usize,
    /// The limit is Perfetto's and not the user's, so it must not hide that trace was lost.
    shows_gaps: bool,
    depth: usize,
    is_in_gap: bool,
}

impl DepthLimit {
    #[inline(always)]
    fn allows(&mut self, event: FrameEvent) -> bool {
        let begins_gap = event.is_begin_of(Category::Gap);
        let is_gap = std::mem::replace(&mut self.is_in_gap, begins_gap) || begins_gap;
        let level = self.depth + usize::from(event.is_begin());
        self.depth = level.saturating_sub(usize::from(event.is_end()));
        level <= self.limit || (is_gap && self.shows_gaps)
    }
}

pub struct Drawing<'a> {
    pub events: Cow<'a, [FrameEvent]>,
    /// Of the run's own events, drawn or not.
    pub nesting: Nesting,
    /// Those drawn, instants included.
    pub slices: u64,
    /// The times at which the core's ratio changed, and to what.
    pub frequencies: Vec<(u64, u8)>,
    pub counts: CountedPart,
    /// With a filter: the times at which its outermost slices begin and end, in turn.
    pub edges: Vec<Edge>,
}

/// Unless `knows_callers`, the depth is not known, and it is for the caller to check it afterwards.
pub fn draw<'a>(
    run: &'a Run,
    shape: &Shape,
    filter: Option<&CallFilter>,
    knows_callers: bool,
) -> Drawing<'a> {
    let nesting = Nesting::of(&run.events);
    let limit = shape.max_depth.unwrap_or(MAX_DEPTH).min(MAX_DEPTH);
    let limit = if knows_callers { limit } else { usize::MAX };
    let mut cursor =
        filter.filter(|_| matches!(run.track, Track::Thread(_))).map(|filter| filter.enter(run));
    let mut counter = shape.counts.then(|| Counter::new(run));
    let mut drawing = Drawing {
        events: Cow::Borrowed(&run.events),
        nesting,
        slices: nesting.begins,
        frequencies: Vec::new(),
        counts: CountedPart::default(),
        edges: Vec::new(),
    };
    let is_shallow = run.stack.len() + nesting.peak as usize <= limit;
    if cursor.is_none() && counter.is_none() && run.remarks.is_empty() && is_shallow {
        return drawing;
    }

    let stack = cursor.as_ref().map_or(&run.stack[..], |cursor| cursor.shown_stack());
    let mut depth = DepthLimit {
        limit,
        shows_gaps: shape.max_depth.is_none_or(|asked| asked > MAX_DEPTH),
        depth: stack.len(),
        is_in_gap: stack.last().is_some_and(|top| top.is_begin_of(Category::Gap)),
    };
    let (mut drawn, mut slices) = (Vec::new(), 0);
    run.visit(|item| match item {
        Item::Event(index, event, work) => {
            if let Some(counter) = &mut counter {
                counter.add_work(work.into());
                counter.follow(event);
            }
            let mut show = |event: FrameEvent| {
                if filter.is_some() && depth.depth == usize::from(event.is_end()) {
                    drawing.edges.push(Edge { time: event.time, is_end: event.is_end() });
                }
                if depth.allows(event) {
                    counter.iter_mut().for_each(|counter| counter.draw(event, &mut drawn));
                    slices += u64::from(event.is_begin());
                    drawn.push(event);
                }
            };
            match &mut cursor {
                Some(cursor) => cursor.look(index, event, show),
                None => show(event),
            }
        }
        Item::Remark(time, remark) => {
            counter.iter_mut().for_each(|counter| counter.follow_remark(time, remark));
            let Remark::Note(note) = remark else { return };
            let extras: &[Extra] = match note {
                Note::CoreRatio(ratio) => return drawing.frequencies.push((time, ratio)),
                Note::Written(value) => {
                    &[Extra::WrittenHigh((value >> 32) as u32), Extra::Written(value as u32)]
                }
                Note::Abort => &[Extra::Abort],
                Note::Sleep(state) => &[Extra::Sleep(state)],
            };
            if cursor.as_ref().is_none_or(|cursor| cursor.is_inside()) {
                drawn.extend(extras.iter().map(|extra| extra.at(time)));
                slices += 1;
            }
        }
    });
    if let Some(mut counter) = counter {
        counter.add_work(run.trailing_work);
        drawing.counts = counter.part;
    }
    Drawing { events: drawn.into(), slices, ..drawing }
}
