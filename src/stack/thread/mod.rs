//! One thread's whole stack, and the rules that need more of it than a chunk has.

mod alignment;
mod fibers;
mod filters;
mod gaps;
mod kernel;
mod signals;
mod transactions;
mod unwind;

use std::ops::Range;

use rustc_hash::FxHashMap;

use self::gaps::{Gap, Hole, Layer};
use self::transactions::Checkpoint;
use super::batch::QueuedChunk;
use super::batch::{Batch, Part, Placement};
use super::chunk::Residue;
use super::frames::{Canvas, Frame, Frames, Kind, UNKNOWN};
use super::parked::Parked;
use crate::calls::Track;
use crate::calls::{Category, FrameEvent, Label, Name};
use crate::flow::{Note, Place, Transfer};
use crate::image::{Images, Location};
use crate::recording::{Capture, SpaceId, ThreadId};

#[derive(Clone, Copy, Default)]
enum Presence {
    #[default]
    Unseen,
    Followed,
    /// Its trace broke off, and what its stack is now will show later.
    Lost(Gap),
}

#[derive(Default)]
pub struct ThreadStack {
    frames: Frames,
    now: u64,
    presence: Presence,
    /// Set while the frames below the outermost one are unknown.
    hole: Option<Hole>,
    /// The stacks before each gap that is not closed yet, oldest first.
    layers: Vec<Layer>,
    space: Option<SpaceId>,
    /// Known to be on the stack that it began on, and not on a fiber's.
    is_on_own_stack: bool,
    checkpoint: Option<Checkpoint>,
    /// For a forked child that has not run yet: its parent's frames.
    inherited: Vec<Frame>,
    core_ratio: Option<u8>,
}

/// What all threads share.
pub struct Common<'a> {
    pub capture: &'a Capture,
    pub images: &'a Images,
    pub batch: Batch,
    parked: Parked,
    /// The offsets of the calls whose exceptions land at each place that was asked about.
    landing_pads: FxHashMap<Location, Vec<Range<u64>>>,
}

impl<'a> Common<'a> {
    pub fn new(capture: &'a Capture, images: &'a Images) -> Self {
        Self {
            capture,
            images,
            batch: Batch::default(),
            parked: Parked::default(),
            landing_pads: FxHashMap::default(),
        }
    }
}

struct Pen<'a> {
    track: Track,
    now: u64,
    batch: &'a mut Batch,
}

impl Canvas for Pen<'_> {
    fn now(&self) -> u64 {
        self.now
    }

    fn begin(&mut self, name: Name, category: Category) {
        self.batch.push(self.track, FrameEvent::begin(self.now, name, category));
    }

    fn end(&mut self) {
        self.batch.push(self.track, FrameEvent::end(self.now));
    }
}

/// A thread's stack, together with what is needed to change it.
pub struct Thread<'a, 'c> {
    pub id: ThreadId,
    pub stack: &'a mut ThreadStack,
    pub common: &'a mut Common<'c>,
}

impl Thread<'_, '_> {
    fn draw(&mut self) -> (&mut Frames, Pen<'_>) {
        let pen = Pen {
            track: Track::Thread(self.id),
            now: self.stack.now,
            batch: &mut self.common.batch,
        };
        (&mut self.stack.frames, pen)
    }

    fn frames(&self) -> &[Frame] {
        &self.stack.frames.0
    }

    fn top_kind(&self) -> Option<Kind> {
        self.frames().last().map(|top| top.kind)
    }

    fn push(&mut self, frame: Frame, category: Category) {
        let (frames, mut pen) = self.draw();
        frames.push(frame, category, &mut pen);
    }

    fn push_context(&mut self, kind: Kind, label: Label, return_to: u64) {
        self.push(Frame::new(kind, label, return_to), Category::Context);
    }

    /// Begins a frame that was not seen entered, now.
    fn reopen(&mut self, frame: Frame) {
        self.push(frame, frame.unseen_category());
    }

    fn pop(&mut self) -> Option<Frame> {
        let (frames, mut pen) = self.draw();
        frames.pop(&mut pen)
    }

    fn truncate(&mut self, length: usize) {
        while self.frames().len() > length {
            self.pop();
        }
    }

    fn is_running(&mut self, place: Place) -> bool {
        self.stack.frames.running().is_some_and(|frame| frame.name == place.function.into())
    }

    pub fn now(&self) -> u64 {
        self.stack.now
    }

    /// A thread's time never runs backwards, whichever CPU's clock it comes from.
    pub fn advance(&mut self, time: u64) {
        self.stack.now = self.now().max(time);
    }

    pub fn note(&mut self, note: Note) {
        self.common.batch.add(Track::Thread(self.id), Part::Note { time: self.now(), note });
    }

    pub fn run_at(&mut self, ratio: u8) {
        if self.stack.core_ratio.replace(ratio) != Some(ratio) {
            self.common.batch.add(Track::Thread(self.id), Part::Speed { time: self.now(), ratio });
        }
    }

    /// Takes over what a chunk has settled, and the frames that it left open.
    pub fn adopt(&mut self, chunk: &QueuedChunk, residue: &Residue) {
        if !residue.is_empty() {
            self.ensure_followed();
        }
        let floor = self.now();
        if let Some(last) = chunk.events.events[residue.events.clone()].last() {
            let placement =
                Placement { chunk: chunk.events.clone(), marks: residue.events.clone(), floor };
            self.common.batch.place(Track::Thread(self.id), placement);
            self.advance(last.time);
        }
        self.common.batch.add(Track::Thread(self.id), Part::Work(residue.work));
        let open = chunk.open[residue.open.clone()].iter();
        self.stack
            .frames
            .0
            .extend(open.map(|frame| Frame { start: frame.start.max(floor), ..*frame }));
    }

    pub fn transfer(&mut self, transfer: Transfer) {
        let (frames, mut pen) = self.draw();
        match frames.apply(transfer, &mut pen) {
            Some(Transfer::Return(to)) => self.return_to(to),
            Some(Transfer::Jump(to)) => self.jump(to),
            Some(Transfer::IndirectJump { to, leaves_function }) => {
                let running = self.stack.frames.running().map(|frame| frame.has_switched);
                if running == Some(true) || (leaves_function && !to.is_entry()) {
                    self.leap(to, false);
                } else if leaves_function {
                    self.jump(to);
                }
            }
            _ => {}
        }
    }

    fn jump(&mut self, to: Place) {
        let (frames, mut pen) = self.draw();
        if !frames.jump(to, &mut pen) {
            self.push(Frame::entering(to, UNKNOWN), Category::Tail);
        }
    }

    /// A return that the top of the stack does not simply match.
    fn return_to(&mut self, to: Place) {
        let Some(top) = self.stack.frames.running().copied() else { return self.find_caller(to) };
        let index = self.frames().iter().rposition(|frame| !frame.kind.is_landing()).unwrap_or(0);
        if top.has_switched || top.kind.is_context() {
            self.leap(to, true);
        } else if top.return_to == to.address {
            self.truncate(index);
            if top.kind == Kind::Setjmp {
                self.drop_anchor(to.address);
            }
        } else if to.is_kernel() && to.is_entry() {
            // A new thread's first return, or one that a tracer has hooked.
            self.jump(to);
        } else if top.return_to != UNKNOWN || (index == 0 && to.is_entry()) {
            self.leap(to, true);
        } else if index == 0 {
            self.find_caller(to);
        } else {
            self.truncate(index);
            self.after_handler(to);
        }
    }
}
