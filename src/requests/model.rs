//! What tasks and marked requests have in common, once they are read.

use std::ops::Range;
use std::sync::Arc;

use super::state_machine::Compiler;
use crate::calls::{Name, Position, Track};
use crate::image::SourceLine;

#[derive(Default)]
pub struct Requests {
    /// By start.
    pub list: Vec<Request>,
    /// By time.
    pub instants: Vec<Instant>,
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub struct Request {
    pub name: Arc<str>,
    /// The function that is polled. A marked request has none.
    pub function: Option<Name>,
    /// The marker's id, or the address of the task's state.
    pub id: u64,
    /// Its place among those of its name, from 0.
    pub number: u64,
    /// In order, and never empty.
    pub pieces: Vec<Piece>,
    /// Those with its id, while it was under way.
    pub instants: Vec<Instant>,
    /// Its beginning or its end was not seen.
    pub is_cut: bool,
    /// It began before the selected time.
    pub began_earlier: bool,
    /// Some of its pieces may be missing.
    pub has_gap: bool,
    /// The trace does not show that its last poll finished it, only that no other followed.
    pub is_end_inferred: bool,
}

/// A time during which one thread worked on a request.
#[derive(Clone)]
pub struct Piece {
    pub track: Track,
    pub times: Range<u64>,
    /// The events at which a poll begins and ends.
    pub events: Option<[Position; 2]>,
    /// No marker says when the thread took the request up, so its start is a guess.
    pub is_inferred: bool,
    /// It lies beyond the selected time, and only marks where a wait reaches the edge of that.
    pub is_outside: bool,
    /// Where the request waited before it. `None` for the first.
    pub waited_at: Option<Arc<Await>>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Await {
    /// In a task's code.
    At {
        /// The async functions that were waiting, from the task's own inwards.
        frames: Vec<Name>,
        /// The innermost of them whose line is known.
        function: Name,
        source: Option<SourceLine>,
        /// The compiler's number for the await, which tells awaits apart if there is no line.
        state: Option<u64>,
    },
    /// From a marker that suspends to one that resumes.
    Suspended,
    /// From a marker on one thread until another thread took the request up.
    HandedOver,
}

#[derive(Clone)]
pub struct Instant {
    pub name: Arc<str>,
    pub id: u64,
    pub track: Track,
    pub time: u64,
}

impl Request {
    pub fn new(name: Arc<str>, function: Option<Name>, id: u64, first: Piece) -> Self {
        let (pieces, instants) = (vec![first], Vec::new());
        let (is_cut, began_earlier, has_gap, is_end_inferred) = Default::default();
        Self {
            name,
            function,
            id,
            number: 0,
            pieces,
            instants,
            is_cut,
            began_earlier,
            has_gap,
            is_end_inferred,
        }
    }

    pub fn start(&self) -> u64 {
        self.pieces[0].times.start
    }

    pub fn end(&self) -> u64 {
        self.last().times.end.max(self.start())
    }

    pub fn duration(&self) -> u64 {
        self.end() - self.start()
    }

    pub fn last(&self) -> &Piece {
        &self.pieces[self.pieces.len() - 1]
    }

    pub fn selected_pieces(&self) -> impl Iterator<Item = &Piece> {
        self.pieces.iter().filter(|piece| !piece.is_outside)
    }

    pub fn is_whole(&self) -> bool {
        !self.is_cut && !self.has_gap
    }

    /// Whether it counts as whole, although it may have been dropped or still be waiting.
    pub fn may_be_unfinished(&self) -> bool {
        self.is_whole() && self.is_end_inferred
    }

    /// Whether what it ran before its first suspension was no poll.
    pub fn may_begin_late(&self) -> bool {
        self.function.is_some() && Compiler::of(&self.name) == Some(Compiler::Clang)
    }

    /// What a user calls it.
    pub fn noun(&self) -> &'static str {
        if self.function.is_some() { "task" } else { "request" }
    }

    /// An address is in hexadecimal.
    pub fn spell_id(&self) -> String {
        if self.function.is_some() { format!("{:#x}", self.id) } else { self.id.to_string() }
    }

    /// The times between its pieces.
    pub fn waits(&self) -> impl Iterator<Item = (&Await, Range<u64>)> {
        self.pieces.windows(2).filter_map(|pair| {
            let start = pair[0].times.end.min(pair[1].times.start);
            Some((pair[1].waited_at.as_deref()?, start..pair[1].times.start))
        })
    }

    pub fn waiting_time(&self) -> u64 {
        self.waits().map(|(_, times)| times.end - times.start).sum()
    }
}

impl Piece {
    pub fn duration(&self) -> u64 {
        self.times.end.saturating_sub(self.times.start)
    }
}

impl Await {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::At { .. } => "await",
            Self::Suspended => "suspended",
            Self::HandedOver => "handed_over",
        }
    }

    pub fn frames(&self) -> &[Name] {
        if let Self::At { frames, .. } = self { frames } else { &[] }
    }

    pub fn function(&self) -> Option<Name> {
        if let Self::At { function, .. } = self { Some(*function) } else { None }
    }

    pub fn source(&self) -> Option<&SourceLine> {
        if let Self::At { source, .. } = self { source.as_ref() } else { None }
    }

    /// In words, with each function as `spell` gives it.
    pub fn describe(&self, spell: impl Fn(Name) -> String) -> String {
        match self {
            Self::At { frames, function, source, state } => {
                let state = state.map_or(String::new(), |state| format!(" (state {state})"));
                let line = source.as_ref().map_or(state, |line| format!(", {line}"));
                let callee = frames.last().filter(|&last| last != function);
                let callee = callee.map_or(String::new(), |&name| format!(", for {}", spell(name)));
                format!("at an await in {}{line}{callee}", spell(*function))
            }
            Self::Suspended => "while suspended".into(),
            Self::HandedOver => "between threads".into(),
        }
    }
}
