//! Frames within a chunk, which does not know the stack that it starts on.
//!
//! It settles every call whose return it sees. All else is residue: an event for the stitch, with
//! the frames that were open when it came.

use std::ops::Range;

use super::frames::{Canvas, Frame, Frames, Kind};
use crate::calls::{Category, FrameEvent, Name};
use crate::flow::{Event, FlowSink, Note};
use crate::image::{Location, ScopeId};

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

struct EventCanvas<const COUNTS: bool, const SCOPES: bool> {
    drawn: SettledEvents,
    work: u64,
    now: u64,
    /// The inlined function that the innermost frame is known to be in.
    scope: Option<ScopeId>,
}

impl<const COUNTS: bool, const SCOPES: bool> EventCanvas<COUNTS, SCOPES> {
    #[inline(always)]
    fn push(&mut self, event: FrameEvent) {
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
    frames: Frames,
    canvas: EventCanvas<COUNTS, SCOPES>,
    open: Vec<Frame>,
    residue: Vec<Residue>,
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
    fn leave_to_stitch(&mut self, event: Option<Event>) {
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

    pub fn finish(mut self) -> SettledChunk {
        self.leave_to_stitch(None);
        SettledChunk { settled: self.canvas.drawn, open: self.open, residue: self.residue }
    }
}

impl<const COUNTS: bool, const SCOPES: bool> FlowSink<'_> for ChunkStacks<COUNTS, SCOPES> {
    const TAKES_PLAIN_CALLS: bool = true;
    const COUNTS: bool = COUNTS;
    const SCOPES: bool = SCOPES;

    #[inline(always)]
    fn is_in_scope(&self, scope: ScopeId) -> bool {
        self.canvas.scope == Some(scope) || scope == ScopeId::CALLERS
    }

    #[inline(always)]
    fn enter_scope(&mut self, time: u64, scope: ScopeId) {
        self.canvas.now = self.canvas.now.max(time);
        self.canvas.push(FrameEvent::move_to(self.canvas.now, scope));
        self.canvas.scope = Some(scope);
    }

    #[inline(always)]
    fn plain_call(&mut self, time: u64, function: Location, return_to: u64) {
        self.canvas.now = self.canvas.now.max(time);
        self.frames.push(
            Frame::new(Kind::Function, function, return_to),
            Category::Call,
            &mut self.canvas,
        );
    }

    #[inline(always)]
    fn expects_return_to(&self, address: u64) -> bool {
        self.frames.expects_return_to(address)
    }

    #[inline(always)]
    fn plain_return(&mut self, time: u64) {
        self.canvas.now = self.canvas.now.max(time);
        self.frames.pop(&mut self.canvas);
    }

    #[inline(always)]
    fn count(&mut self, instructions: u64) {
        self.canvas.work += instructions;
    }

    #[inline(always)]
    fn event(&mut self, time: u64, event: Event) {
        self.canvas.now = self.canvas.now.max(time);
        match event {
            Event::Transfer(transfer) => {
                if let Some(rest) = self.frames.apply(transfer, &mut self.canvas) {
                    self.leave_to_stitch(Some(Event::Transfer(rest)));
                }
            }
            _ => self.leave_to_stitch(Some(event)),
        }
    }
}
