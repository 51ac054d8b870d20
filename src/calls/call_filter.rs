//! Narrows tracks down to the calls that were asked for.
//!
//! Whether a run starts inside such a call depends on all the runs before it. So each run first
//! boils itself down to the few events that can change that, and applies those in its turn.

use std::collections::BTreeSet;
use std::sync::Mutex;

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
}

enum Criterion<'a> {
    Calls(Matcher<'a>),
    Chosen(&'a BTreeSet<(Track, Position)>),
    Between(Matcher<'a>, Matcher<'a>),
}

/// What a beginning means to the filter.
#[derive(Clone, Copy, Default, PartialEq)]
struct Role {
    starts: bool,
    stops: bool,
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
}

impl<'a> CallFilter<'a> {
    pub fn new(subjects: &'a Subjects, names: &'a Names) -> Self {
        let matcher = |query: &'a str| Matcher::new(query, names);
        let criterion = match subjects {
            Subjects::Calls(function) => Criterion::Calls(matcher(function)),
            Subjects::Chosen(calls) => Criterion::Chosen(calls),
            Subjects::Between(start, stop) => Criterion::Between(matcher(start), matcher(stop)),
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
        };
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

    fn roles(&self, run: &Run) -> Vec<Role> {
        let (starts, stops) = match &self.criterion {
            Criterion::Calls(function) => (function.find(&run.events), Vec::new()),
            Criterion::Between(start, stop) => (start.find(&run.events), stop.find(&run.events)),
            Criterion::Chosen(calls) => {
                let [first, end] = [0, run.events.len()].map(|at| (run.track, run.position(at)));
                (calls.range(first..end).map(|(_, at)| at.event as usize).collect(), Vec::new())
            }
        };
        let mut roles = vec![Role::default(); run.events.len()];
        starts.into_iter().for_each(|index| roles[index].starts = true);
        stops.into_iter().for_each(|index| roles[index].stops = true);
        roles
    }

    /// Fails if a name matched nothing in the trace.
    pub fn check(&self) -> Result<()> {
        match &self.criterion {
            Criterion::Calls(function) => function.check(),
            Criterion::Chosen(_) => Ok(()),
            Criterion::Between(start, stop) => start.check().and(stop.check()),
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

    /// The open slices that were let through.
    pub fn shown_stack(&self) -> &[FrameEvent] {
        self.state.excerpt.and_then(|excerpt| self.stack.get(excerpt.base..)).unwrap_or_default()
    }

    /// Takes each of the run's events in order, and gives `show` what gets through.
    #[inline(always)]
    pub fn look(&mut self, index: usize, event: FrameEvent, show: impl FnMut(FrameEvent)) {
        self.step(event, self.roles[index], show);
    }

    #[inline(always)]
    fn step(&mut self, event: FrameEvent, role: Role, mut show: impl FnMut(FrameEvent)) {
        let follows_excerpt = std::mem::take(&mut self.state.has_just_ended);
        if !event.is_begin() {
            return self.end(event, show);
        }
        let depth = self.stack.len();
        if self.state.excerpt.is_none() {
            if self.shows_callers && role.starts {
                self.state.excerpt = Some(Excerpt { base: 0, last: None });
                for (name, category) in self.stack.iter().filter_map(|caller| caller.begins()) {
                    show(FrameEvent::begin_unseen(event.time, name, category));
                }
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
            self.state = State { excerpt: None, has_just_ended: true };
        }
    }
}
