//! Picks the slices of the function that a user has named.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::event::FrameEvent;
use super::key_cache::KeyCache;
use super::name::{Label, Name, Subject};
use super::names::Names;
use crate::error::{Error, Result};
use crate::image::query::{closeness, unknown_function};
use crate::parallel::{Spares, lock};

impl Names<'_> {
    /// Whether a user who types `query` means this.
    pub fn is_named(&self, query: &str, name: Name) -> bool {
        let (text, images) = (self.of(name), self.images);
        match name.subject() {
            Subject::Function(start) => images.is_named(query, &text, start),
            Subject::Label(Label::Inlined(scope)) => {
                images.is_inlined_named(query, &text, images.scopes.get(scope).image)
            }
            Subject::Label(_) => closeness(query, &text).is_some(),
        }
    }
}

pub struct Matcher<'a> {
    names: &'a Names<'a>,
    query: &'a str,
    verdicts: Mutex<FxHashMap<Name, bool>>,
    caches: Spares<KeyCache<bool>>,
}

impl<'a> Matcher<'a> {
    pub fn new(query: &'a str, names: &'a Names) -> Self {
        Self { names, query, verdicts: Mutex::default(), caches: Spares::default() }
    }

    /// The indices of the events that begin a slice of the function.
    pub fn find(&self, events: &[FrameEvent]) -> Vec<usize> {
        self.caches.lend(|cache| {
            let is_match =
                |event: FrameEvent| event.begins().is_some_and(|(name, _)| self.matches(name));
            let mut found = Vec::new();
            for (index, &event) in events.iter().enumerate() {
                if cache.get_or(event.key, move || is_match(event)) {
                    found.push(index);
                }
            }
            found
        })
    }

    pub fn matches(&self, name: Name) -> bool {
        let known = lock(&self.verdicts).get(&name).copied();
        known.unwrap_or_else(|| {
            let verdict = self.names.is_named(self.query, name);
            lock(&self.verdicts).insert(name, verdict);
            verdict
        })
    }

    /// Fails, with suggestions, if nothing has matched.
    pub fn check(&self) -> Result<()> {
        let verdicts = lock(&self.verdicts);
        if verdicts.values().any(|&matches| matches) {
            return Ok(());
        }
        let seen = verdicts.keys().map(|&name| self.names.of(name).to_string());
        Err(Error::Selection(unknown_function(self.query, seen)))
    }
}
