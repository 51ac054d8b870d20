//! Narrows tracks down to the calls that were asked for.
//!
//! Whether a run starts inside such a call depends on all the runs before it. So each run first
//! boils itself down to the few events that can change that, and applies those in its turn.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::category::Category;
use super::event::FrameEvent;
use super::matcher::Matcher;
use super::names::Names;
use super::run::{Position, Run};
use super::track::Track;
use crate::error::Result;
use crate::parallel::lock;

#[derive(Clone)]
pub enum Subjects {
    /// Each call of a function, with what it calls or jumps to.
    Calls(String),
    /// The same, for the calls that begin at these events.
    Chosen(BTreeSet<(Track, Position)>),
    /// From each call of the first function until the second returns, callers included.
    Between(String, String),
    /// The same in cut tracks, given the spans that the whole ones have.
    BetweenCut(String, String, BTreeMap<Track, Arc<[Span]>>),
    /// All that each track has at its times, which are in order and apart, callers included.
    During(BTreeMap<Track, Vec<RangeInclusive<u64>>>),
}

/// What [`Subjects::Between`] has let through once.
#[derive(Clone)]
pub struct Span {
    pub times: RangeInclusive<u64>,
    /// When the call whose return ends it began, and that call's depth.
    pub last_call: Option<(u64, usize)>,
}

enum Criterion<'a> {
    Calls(Matcher<'a>),
    Chosen(&'a BTreeSet<(Track, Position)>),
    Between(Matcher<'a>, Matcher<'a>, Option<&'a BTreeMap<Track, Arc<[Span]>>>),
    During(&'a BTreeMap<Track, Vec<RangeInclusive<u64>>>),
}

/// What a beginning means to the filter.
#[derive(Clone, Copy, Default, PartialEq)]
struct Role {
    starts: bool,
    stops: bool,
    /// It may be a cut's first, so only the known spans tell whether it is in one.
    resumes: bool,
}

/// A stretch of a track that is let through.
#[derive(Clone, Copy)]
struct Excerpt {
    /// The depth of its outermost slices.
    base: usize,
    /// The depth of the slice whose end is the excerpt's, once that has begun.
    last: Option<usize>,
}

#[derive(Clone, Copy, Default)]
struct State {
    excerpt: Option<Excerpt>,
    /// The last event ended an excerpt, so a tail call would go on with the same call.
    has_just_ended: bool,
    /// The time of the latest event.
    now: Option<u64>,
}

/// It needs `Needs::callers`.
pub struct CallFilter<'a> {
    criterion: Criterion<'a>,
    tracks: Mutex<FxHashMap<Track, State>>,
}

/// Goes through one run.
pub struct Cursor {
    state: State,
    shows_callers: bool,
    stack: Vec<FrameEvent>,
    /// By event.
    roles: Vec<Role>,
    /// The starts and ends of the times that are let through, the next one last. An event has
    /// passed an edge if it is stamped with the first time or later; the second is the edge's own.
    edges: Vec<(u64, u64)>,
    /// In order.
    spans: Option<Arc<[Span]>>,
}

impl<'a> CallFilter<'a> {
    pub fn new(subjects: &'a Subjects, names: &'a Names) -> Self {
        let matcher = |query: &'a str| Matcher::new(query, names);
        let criterion = match subjects {
            Subjects::Calls(function) => Criterion::Calls(matcher(function)),
            Subjects::Chosen(calls) => Criterion::Chosen(calls),
            Subjects::Between(start, stop) => {
                Criterion::Between(matcher(start), matcher(stop), None)
            }
            Subjects::BetweenCut(start, stop, spans) => {
                Criterion::Between(matcher(start), matcher(stop), Some(spans))
            }
            Subjects::During(times) => Criterion::During(times),
        };
        Self { criterion, tracks: Mutex::default() }
    }

    /// It must be called once for each run of a track, and may wait for the run before.
    pub fn enter(&self, run: &Run) -> Cursor {
        let mut cursor = Cursor {
            state: State::default(),
            shows_callers: matches!(self.criterion, Criterion::Between(..)),
            stack: run.stack.clone(),
            roles: self.roles(run),
            edges: Vec::new(),
            spans: match self.criterion {
                Criterion::Between(.., Some(spans)) => spans.get(&run.track).cloned(),
                _ => None,
            },
        };
        if let Criterion::During(times) = self.criterion {
            let times = times.get(&run.track).map_or(&[][..], Vec::as_slice);
            cursor.start_among(times, self.time_before(run), run);
            return cursor;
        }
        let decisive = decisive_events(&run.events, &cursor.roles);
        cursor.state = run.turn.take(|| {
            let at_start = lock(&self.tracks).get(&run.track).copied().unwrap_or_default();
            cursor.state = at_start;
            decisive.iter().for_each(|&(event, role)| cursor.step(event, role, |_| {}));
            lock(&self.tracks).insert(run.track, cursor.state);
            at_start
        });
        cursor.stack.clone_from(&run.stack);
        cursor
    }

    /// That of the track's last event before the run.
    fn time_before(&self, run: &Run) -> Option<u64> {
        run.turn.take(|| {
            let mut tracks = lock(&self.tracks);
            let now = &mut tracks.entry(run.track).or_default().now;
            std::mem::replace(now, run.events.last().map(|event| event.time).or(*now))
        })
    }

    fn roles(&self, run: &Run) -> Vec<Role> {
        let (starts, stops) = match &self.criterion {
            Criterion::Calls(function) => (function.find(&run.events), Vec::new()),
            Criterion::Between(start, stop, _) => (start.find(&run.events), stop.find(&run.events)),
            Criterion::Chosen(calls) => {
                let [first, end] = [0, run.events.len()].map(|at| (run.track, run.position(at)));
                (calls.range(first..end).map(|(_, at)| at.event as usize).collect(), Vec::new())
            }
            Criterion::During(_) => Default::default(),
        };
        let mut roles = vec![Role::default(); run.events.len()];
        starts.into_iter().for_each(|index| roles[index].starts = true);
        stops.into_iter().for_each(|index| roles[index].stops = true);
        if let Criterion::Between(.., Some(_)) = self.criterion {
            for (role, event) in roles.iter_mut().zip(&run.events) {
                if matches!(event.begins(), Some((_, Category::Inferred | Category::Context)))
                    && !event.is_seen_entry()
                {
                    *role = Role { resumes: true, ..Role::default() };
                }
            }
        }
        roles
    }

    /// Fails if a name matched nothing in the trace.
    pub fn check(&self) -> Result<()> {
        match &self.criterion {
            Criterion::Calls(function) => function.check(),
            Criterion::Between(start, stop, None) => start.check().and(stop.check()),
            Criterion::Chosen(_) | Criterion::During(_) | Criterion::Between(..) => Ok(()),
        }
    }
}

/// Leaves out the whole calls that have no role and hold none, which cannot change the state.
fn decisive_events(events: &[FrameEvent], roles: &[Role]) -> Vec<(FrameEvent, Role)> {
    let mut kept: Vec<(FrameEvent, Role)> = Vec::new();
    let mut remaining = events.iter().copied().zip(roles.iter().copied()).peekable();
    while let Some((event, role)) = remaining.next() {
        let ends_idle_call = event.is_end()
            && kept.last().is_some_and(|(last, role)| last.is_begin() && *role == Role::default());
        if !ends_idle_call {
            kept.push((event, role));
            continue;
        }
        // A tail call goes on in the same frame, so the beginning stands for it too.
        match remaining.next_if(|(next, _)| next.is_begin_of(Category::Tail)) {
            Some((_, role)) if role == Role::default() => {}
            Some(jump) => kept.extend([(event, role), jump]),
            None => drop(kept.pop()),
        }
    }
    kept
}

impl Cursor {
    pub fn is_inside(&self) -> bool {
        self.state.excerpt.is_some()
    }

    /// The depth of the call whose return ends what is being let through, once that has begun.
    pub fn last_depth(&self) -> Option<usize> {
        self.state.excerpt?.last
    }

    /// The open slices that were let through.
    pub fn shown_stack(&self) -> &[FrameEvent] {
        self.state.excerpt.and_then(|excerpt| self.stack.get(excerpt.base..)).unwrap_or_default()
    }

    /// Takes each of the run's events in order, and gives `show` what gets through.
    #[inline(always)]
    pub fn look(&mut self, index: usize, event: FrameEvent, mut show: impl FnMut(FrameEvent)) {
        while let Some((_, time)) = self.edges.pop_if(|(passed_at, _)| *passed_at <= event.time) {
            self.pass_edge(time, &mut show);
        }
        self.step(event, self.roles[index], show);
    }

    fn start_among(&mut self, times: &[RangeInclusive<u64>], before: Option<u64>, run: &Run) {
        let first = times.partition_point(|times| Some(*times.end()) < before);
        let until = run.events.last().map(|event| event.time).or(before);
        for times in times[first..].iter().take_while(|times| Some(*times.start()) <= until) {
            let (start, end) = times.clone().into_inner();
            if Some(start) <= before {
                self.state.excerpt = Some(Excerpt { base: 0, last: None });
            } else {
                self.edges.push((start, start));
            }
            self.edges.push((end.saturating_add(1), end));
        }
        self.edges.reverse();
    }

    fn pass_edge(&mut self, time: u64, show: &mut impl FnMut(FrameEvent)) {
        match self.state.excerpt.take() {
            Some(_) => self.stack.iter().for_each(|_| show(FrameEvent::cut(time))),
            None => self.start_with_callers(time, show),
        }
    }

    fn start_with_callers(&mut self, time: u64, show: &mut impl FnMut(FrameEvent)) {
        self.state.excerpt = Some(Excerpt { base: 0, last: None });
        for (name, category) in self.stack.iter().filter_map(|caller| caller.begins()) {
            show(FrameEvent::begin_unseen(time, name, category));
        }
    }

    /// Takes the state that the whole track has at `time`.
    #[cold]
    fn resume(&mut self, time: u64, show: &mut impl FnMut(FrameEvent)) {
        let spans = self.spans.as_deref().unwrap_or_default();
        let next = spans.get(spans.partition_point(|span| *span.times.end() < time));
        let last_call = next.filter(|span| span.times.contains(&time)).map(|span| span.last_call);
        if self.stack.is_empty() {
            self.state.excerpt = None;
        }
        let Some(last_call) = last_call else { return };
        if self.state.excerpt.is_none() {
            self.start_with_callers(time, show);
        }
        let last = last_call.filter(|&(start, _)| start <= time).map(|(_, depth)| depth);
        self.state.excerpt.iter_mut().for_each(|excerpt| excerpt.last = excerpt.last.or(last));
    }

    #[inline(always)]
    fn step(&mut self, event: FrameEvent, role: Role, mut show: impl FnMut(FrameEvent)) {
        let follows_excerpt = std::mem::take(&mut self.state.has_just_ended);
        if !event.is_begin() {
            return self.end(event, show);
        }
        if role.resumes {
            self.resume(event.time, &mut show);
        }
        let depth = self.stack.len();
        if self.state.excerpt.is_none() {
            if self.shows_callers && role.starts {
                self.start_with_callers(event.time, &mut show);
            } else if !self.shows_callers
                && (role.starts || (follows_excerpt && event.is_begin_of(Category::Tail)))
            {
                self.state.excerpt = Some(Excerpt { base: depth, last: Some(depth) });
            }
        }
        self.stack.push(event);
        if let Some(excerpt) = &mut self.state.excerpt {
            excerpt.last = excerpt.last.or(role.stops.then_some(depth));
            show(event);
        }
    }

    #[inline(always)]
    fn end(&mut self, event: FrameEvent, mut show: impl FnMut(FrameEvent)) {
        let (Some(_), Some(Excerpt { base, last })) = (self.stack.pop(), self.state.excerpt) else {
            return;
        };
        show(event);
        if last == Some(self.stack.len()) {
            (base..self.stack.len()).for_each(|_| show(FrameEvent::cut(event.time)));
            self.state = State { has_just_ended: true, ..State::default() };
        }
    }
}
