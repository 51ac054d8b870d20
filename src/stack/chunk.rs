//! Frames within a chunk, which does not know the stack that it starts on.
//!
//! It settles every call whose return it sees. All else is residue: an event for the stitch, with
//! the frames that were open when it came.

use std::ops::Range;

use super::frames::{Canvas, Frame, Frames};
use crate::calls::{Category, FrameEvent, Name};
use crate::flow::{Event, Note, Transfer};
use crate::image::ScopeId;

/// Frame events that need nothing from the stack below them, and what interrupted them.
pub struct Residue {
    pub events: Range<usize>,
    /// The frames that those events leave open.
    pub open: Range<usize>,
    /// Instructions that ran after those events, if they are counted.
    pub work: u64,
    pub time: u64,
    /// `None` at the end of the chunk.
    pub event: Option<Event>,
}

impl Residue {
    /// No frame began or ended before its event.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.open.is_empty()
    }
}

#[derive(Default)]
pub struct SettledEvents {
    pub events: Vec<FrameEvent>,
    /// The instructions that ran just before each event. Empty unless they are counted.
    pub work: Vec<u32>,
}

pub struct SettledChunk {
    pub settled: SettledEvents,
    pub open: Vec<Frame>,
    pub residue: Vec<Residue>,
}

pub(super) struct EventCanvas<const COUNTS: bool, const SCOPES: bool> {
    pub drawn: SettledEvents,
    pub work: u64,
    pub now: u64,
    /// The inlined function that the innermost frame is known to be in.
    pub scope: Option<ScopeId>,
}

impl<const COUNTS: bool, const SCOPES: bool> EventCanvas<COUNTS, SCOPES> {
    #[inline(always)]
    pub fn push(&mut self, event: FrameEvent) {
        self.drawn.events.push(event);
        if COUNTS {
            self.drawn.work.push(std::mem::take(&mut self.work).try_into().unwrap_or(u32::MAX));
        }
    }
}

impl<const COUNTS: bool, const SCOPES: bool> Canvas for EventCanvas<COUNTS, SCOPES> {
    #[inline(always)]
    fn now(&self) -> u64 {
        self.now
    }

    #[inline(always)]
    fn begin(&mut self, name: Name, category: Category) {
        self.push(FrameEvent::begin(self.now, name, category));
        if SCOPES {
            self.scope = Some(ScopeId::NONE);
        }
    }

    #[inline(always)]
    fn end(&mut self) {
        self.push(FrameEvent::end(self.now));
        if SCOPES {
            self.scope = None;
        }
    }
}

/// `COUNTS` asks for instruction counts, and `SCOPES` for inlined functions.
pub struct ChunkStacks<const COUNTS: bool, const SCOPES: bool> {
    pub(super) frames: Frames,
    pub(super) canvas: EventCanvas<COUNTS, SCOPES>,
    open: Vec<Frame>,
    pub(super) residue: Vec<Residue>,
    /// The walk has said where it is, and has not been lost since.
    is_synced: bool,
    core_ratio: Option<u8>,
}

impl<const COUNTS: bool, const SCOPES: bool> ChunkStacks<COUNTS, SCOPES> {
    pub fn new(expected_events: usize) -> Self {
        Self {
            frames: Frames::default(),
            canvas: EventCanvas {
                drawn: SettledEvents {
                    events: Vec::with_capacity(expected_events),
                    work: Vec::with_capacity(if COUNTS { expected_events } else { 0 }),
                },
                work: 0,
                now: 0,
                scope: None,
            },
            open: Vec::new(),
            residue: Vec::new(),
            is_synced: false,
            core_ratio: None,
        }
    }

    #[inline(never)]
    pub(super) fn leave_to_stitch(&mut self, event: Option<Event>) {
        match event {
            Some(Event::Sync { .. }) if self.is_synced => return,
            Some(Event::Sync { .. }) => self.is_synced = true,
            Some(Event::Gap(_)) => self.is_synced = false,
            Some(Event::Note(Note::CoreRatio(ratio))) if self.core_ratio == Some(ratio) => return,
            Some(Event::Note(Note::CoreRatio(ratio))) => self.core_ratio = Some(ratio),
            _ => {}
        }
        let first_open = self.open.len();
        self.open.append(&mut self.frames.0);
        self.residue.push(Residue {
            events: self.residue.last().map_or(0, |last| last.events.end)
                ..self.canvas.drawn.events.len(),
            open: first_open..self.open.len(),
            work: std::mem::take(&mut self.canvas.work),
            time: self.canvas.now,
            event,
        });
        self.canvas.scope = None;
    }

    #[inline(never)]
    pub(super) fn apply(&mut self, time: u64, transfer: Transfer) {
        self.canvas.now = self.canvas.now.max(time);
        if let Some(rest) = self.frames.apply(transfer, &mut self.canvas) {
            self.leave_to_stitch(Some(Event::Transfer(rest)));
        }
    }

    pub fn finish(mut self) -> SettledChunk {
        self.leave_to_stitch(None);
        SettledChunk { settled: self.canvas.drawn, open: self.open, residue: self.residue }
    }
}
