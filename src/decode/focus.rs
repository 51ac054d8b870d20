//! The calls that a user names.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::calls::Names;
use crate::calls::{Name, Track};
use crate::error::{Error, Result};
use crate::image::query::{closeness, unknown_function};
use crate::stack::Focus;

/// A call, by its track and its number among the outermost calls of its function there.
pub type CallId = (Track, u64);

#[derive(Clone)]
pub enum Subjects {
    /// Each call of a function.
    Calls(String),
    Chosen(String, FxHashSet<CallId>),
    /// From each call of the first function until the second returns.
    Between(String, String),
}

struct Matcher<'a> {
    names: &'a Names<'a>,
    query: &'a str,
    known: FxHashMap<Name, bool>,
}

impl Matcher<'_> {
    #[inline]
    fn matches(&mut self, name: Name) -> bool {
        *self
            .known
            .entry(name)
            .or_insert_with(|| closeness(self.query, &self.names.of(name)).is_some())
    }

    fn check(&self) -> Result<()> {
        if self.known.values().any(|&matches| matches) {
            return Ok(());
        }
        let seen = self.known.keys().map(|&name| self.names.of(name).to_string());
        Err(Error::Selection(unknown_function(self.query, seen)))
    }
}

pub struct NamedFocus<'a> {
    start: Matcher<'a>,
    stop: Option<Matcher<'a>>,
    chosen: Option<&'a FxHashSet<CallId>>,
}

impl<'a> NamedFocus<'a> {
    pub fn new(subjects: &'a Subjects, names: &'a Names) -> Self {
        let matcher = |query: &'a str| Matcher { names, query, known: FxHashMap::default() };
        match subjects {
            Subjects::Calls(function) => {
                Self { start: matcher(function), stop: None, chosen: None }
            }
            Subjects::Chosen(function, calls) => {
                Self { start: matcher(function), stop: None, chosen: Some(calls) }
            }
            Subjects::Between(start, stop) => {
                Self { start: matcher(start), stop: Some(matcher(stop)), chosen: None }
            }
        }
    }

    /// The functions that have opened a window.
    pub fn matched(&self) -> impl Iterator<Item = Arc<str>> {
        self.start
            .known
            .iter()
            .filter(|(_, matches)| **matches)
            .map(|(&name, _)| self.start.names.of(name))
    }

    /// Fails if a name matched nothing in the trace.
    pub fn check(&self) -> Result<()> {
        self.start.check()?;
        self.stop.as_ref().map_or(Ok(()), Matcher::check)
    }
}

impl Focus for NamedFocus<'_> {
    fn spans_calls(&self) -> bool {
        self.stop.is_some()
    }

    fn opens(&mut self, name: Name) -> bool {
        self.start.matches(name)
    }

    fn closes(&mut self, name: Name) -> bool {
        self.stop.as_mut().is_some_and(|stop| stop.matches(name))
    }

    fn shows(&self, track: Track, window: u64) -> bool {
        self.chosen.is_none_or(|chosen| chosen.contains(&(track, window)))
    }
}
