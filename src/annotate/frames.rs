//! Charges the time that a frame spends away to the edge by which control left it.
//!
//! A frame learns its function from its first step, so a frame that is not watched needs no look-up,
//! and one that began before the events at hand is like any other. When a frame ends within another
//! of its function, its time is taken back from that one's call, so that recursion counts once.
//!
//! A frame whose entry was not seen has no edge until a callee returns to it. Its charges are held
//! till then, and go before its first step.

use rustc_hash::FxHashMap;

use super::tally::{Away, EdgeCost, Elsewhere, Tally};
use crate::flow::EdgeId;
use crate::image::Location;

pub trait Charges {
    fn cost(&mut self, edge: EdgeId) -> &mut EdgeCost;
}

impl Charges for Tally {
    fn cost(&mut self, edge: EdgeId) -> &mut EdgeCost {
        self.0.entry(edge).or_default()
    }
}

#[derive(Clone, Copy, Default)]
struct Frame {
    start: u64,
    /// What its own time is to the frames below.
    place: Elsewhere,
    has_stepped: bool,
    /// In the frames above it that have ended.
    away: Away,
}

/// What is known of a frame once it has taken a step, or has begun unseen.
#[derive(Clone, Copy)]
struct Stepped {
    function: Location,
    /// Its first and its latest.
    edges: Option<[EdgeId; 2]>,
    /// What was charged while it had none.
    held: Away,
    /// The frame's time away before its first step.
    away_before: Away,
    /// The index of the next one down with the same function.
    outer: Option<usize>,
}

impl Stepped {
    #[inline(always)]
    fn charge(&mut self, time: Away, charges: &mut impl Charges) {
        match self.edges {
            Some([_, last]) => charges.cost(last).away += time,
            None => self.held += time,
        }
    }
}

/// What happened in a frame that began earlier.
#[derive(Clone)]
struct Level {
    away: Away,
    stepped: Option<Stepped>,
    /// The time in each function that had no frame below to take it back from.
    outermost: FxHashMap<Location, Away>,
}

/// Any string of beginnings and ends, reduced: ends of earlier frames, and then frames left open.
#[derive(Clone, Default)]
pub struct Frames {
    closed: Vec<(Level, u64)>,
    /// The innermost frame. With none in `below`, it began earlier.
    top: Frame,
    below: Vec<Frame>,
    /// For those of them that have stepped, in the same order.
    stepped: Vec<Stepped>,
    /// By function, an index into `stepped`.
    innermost: FxHashMap<Location, Option<usize>>,
    outermost: FxHashMap<Location, Away>,
}

impl Frames {
    #[inline(always)]
    pub fn begin(&mut self, start: u64, place: Elsewhere) {
        let frame = Frame { start, place, ..Frame::default() };
        self.below.push(std::mem::replace(&mut self.top, frame));
    }

    /// The first and the last of some steps of the innermost frame, or none if it has begun unseen.
    #[inline]
    pub fn step(&mut self, edges: Option<[EdgeId; 2]>, function: Location) {
        if let Some(stepped) = self.top_stepped() {
            let both = stepped.edges.zip(edges).map(|([first, _], [_, last])| [first, last]);
            stepped.edges = both.or(edges).or(stepped.edges);
            return;
        }
        let outer = self.innermost.entry(function).or_default().replace(self.stepped.len());
        let (held, away_before) = (Away::default(), self.top.away);
        self.stepped.push(Stepped { function, edges, held, away_before, outer });
        self.top.has_stepped = true;
    }

    #[inline(always)]
    pub fn end(&mut self, time: u64, charges: &mut impl Charges) {
        let Some(caller) = self.below.pop() else { return self.end_level(time) };
        let frame = std::mem::replace(&mut self.top, caller);
        let total = frame.away.filled_to(time.wrapping_sub(frame.start), frame.place);
        if frame.has_stepped
            && let Some(Stepped { function, edges, held, away_before, outer }) = self.stepped.pop()
        {
            self.innermost.insert(function, outer);
            let mut on_no_line = away_before;
            match edges {
                Some([first, _]) => charges.cost(first).away_before += held,
                None => on_no_line = total - (frame.away - held),
            }
            self.take_back(function, outer, total - on_no_line, charges);
        }
        self.add_away(total, charges);
    }

    #[inline(always)]
    fn top_stepped(&mut self) -> Option<&mut Stepped> {
        self.top.has_stepped.then(|| self.stepped.last_mut())?
    }

    #[inline(always)]
    fn add_away(&mut self, time: Away, charges: &mut impl Charges) {
        self.top.away += time;
        if let Some(stepped) = self.top_stepped() {
            stepped.charge(time, charges);
        }
    }

    fn take_back(
        &mut self,
        function: Location,
        outer: Option<usize>,
        time: Away,
        charges: &mut impl Charges,
    ) {
        match outer {
            Some(outer) => self.stepped[outer].charge(-time, charges),
            None => *self.outermost.entry(function).or_default() += time,
        }
    }

    #[inline(never)]
    fn end_level(&mut self, time: u64) {
        let (away, stepped) = (std::mem::take(&mut self.top).away, self.stepped.pop());
        if let Some(stepped) = stepped {
            self.innermost.insert(stepped.function, None);
        }
        self.closed
            .push((Level { away, stepped, outermost: std::mem::take(&mut self.outermost) }, time));
    }

    /// The innermost frame goes on as `level` says.
    fn go_on(&mut self, level: &Level, charges: &mut impl Charges) {
        for (&function, &time) in &level.outermost {
            self.take_back(
                function,
                self.innermost.get(&function).copied().flatten(),
                time,
                charges,
            );
        }
        let Some(stepped) = level.stepped else { return self.add_away(level.away, charges) };
        self.add_away(stepped.away_before, charges);
        self.step(stepped.edges, stepped.function);
        self.top_stepped().into_iter().for_each(|top| top.held += stepped.held);
        self.top.away += level.away - stepped.away_before;
    }

    pub fn append(&mut self, later: &Self, charges: &mut impl Charges) {
        for (level, time) in &later.closed {
            self.go_on(level, charges);
            self.end(*time, charges);
        }
        let (mut stepped, mut outermost) = (later.stepped.iter().copied(), later.outermost.clone());
        for (depth, frame) in later.below.iter().chain([&later.top]).enumerate() {
            if depth > 0 {
                self.begin(frame.start, frame.place);
            }
            let stepped = frame.has_stepped.then(|| stepped.next()).flatten();
            self.go_on(
                &Level { away: frame.away, stepped, outermost: std::mem::take(&mut outermost) },
                charges,
            );
        }
    }
}
