//! The basic changes to a thread's stack, each of which also puts out its frame events.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::state::ThreadStack;
use crate::calls::{Category, FrameEvent, Label, Name, Remark, Track};
use crate::flow::{Note, Place};
use crate::image::{Images, Location};
use crate::recording::{Capture, ThreadId};
use crate::stack::batch::{Batch, Entry, Piece};
use crate::stack::frames::{Canvas, Frame, Frames, Kind};
use crate::stack::lineage::Lineage;
use crate::stack::parked::Parked;
use crate::stack::queued::QueuedChunk;

/// What all threads share.
pub struct Common<'a> {
    pub capture: &'a Capture,
    pub images: &'a Images,
    pub batch: Batch,
    pub parked: Parked,
    pub lineage: Lineage,
    pub wants_stints: bool,
    /// A fiber was parked while no stints were wanted.
    pub lacks_lineage: bool,
    /// The offsets of the calls whose exceptions land at each place that was asked about.
    pub(super) landing_pads: FxHashMap<Location, Vec<Range<u64>>>,
}

impl<'a> Common<'a> {
    pub fn new(capture: &'a Capture, images: &'a Images) -> Self {
        Self {
            capture,
            images,
            batch: Batch::default(),
            parked: Parked::default(),
            lineage: Lineage::default(),
            wants_stints: false,
            lacks_lineage: false,
            landing_pads: FxHashMap::default(),
        }
    }
}

pub(super) struct TrackCanvas<'a> {
    track: Track,
    now: u64,
    batch: &'a mut Batch,
}

impl Canvas for TrackCanvas<'_> {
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
    pub(super) fn draw(&mut self) -> (&mut Frames, TrackCanvas<'_>) {
        let canvas = TrackCanvas {
            track: Track::Thread(self.id),
            now: self.stack.now,
            batch: &mut self.common.batch,
        };
        (&mut self.stack.frames, canvas)
    }

    pub(in crate::stack) fn frames(&self) -> &[Frame] {
        &self.stack.frames.0
    }

    pub(super) fn top_kind(&self) -> Option<Kind> {
        self.frames().last().map(|top| top.kind)
    }

    pub(in crate::stack) fn push(&mut self, frame: Frame, category: Category) {
        let (frames, mut canvas) = self.draw();
        frames.push(frame, category, &mut canvas);
    }

    pub(super) fn push_context(&mut self, kind: Kind, label: Label, return_to: u64) {
        self.push(Frame::new(kind, label, return_to), Category::Context);
    }

    /// Begins a frame that was not seen entered, now.
    pub(in crate::stack) fn reopen(&mut self, frame: Frame) {
        self.stack.seen_since = self.now();
        self.push(frame, frame.unseen_category());
    }

    pub(in crate::stack) fn pop(&mut self) -> Option<Frame> {
        let (frames, mut canvas) = self.draw();
        frames.pop(&mut canvas)
    }

    pub(super) fn truncate(&mut self, length: usize) {
        while self.frames().len() > length {
            self.pop();
        }
    }

    pub(super) fn is_running(&mut self, place: Place) -> bool {
        self.stack.frames.running().is_some_and(|frame| frame.name == place.function.into())
    }

    pub fn now(&self) -> u64 {
        self.stack.now
    }

    /// A thread's time never runs backwards, whichever CPU's clock it comes from.
    pub fn advance(&mut self, time: u64) {
        self.stack.now = self.now().max(time);
    }

    fn put(&mut self, piece: Piece) {
        self.common.batch.add_piece(Track::Thread(self.id), piece);
    }

    pub fn note(&mut self, note: Note) {
        self.put(Piece::Remark(self.now(), Remark::Note(note)));
    }

    pub fn run_at(&mut self, ratio: u8) {
        if self.stack.core_ratio.replace(ratio) != Some(ratio) {
            self.put(Piece::Remark(self.now(), Remark::CoreRatio(ratio)));
        }
    }

    pub fn run_on(&mut self, cpu: u32, time: u64) {
        if self.stack.cpu.replace(cpu) != Some(cpu) {
            self.common.batch.add(Track::Thread(self.id), Entry::Migration { time, cpu });
        }
    }

    /// Takes over what a chunk has settled before a residue, and the frames that it left open.
    pub fn adopt(&mut self, chunk: &QueuedChunk, index: usize) {
        let residue = &chunk.residue[index];
        if !residue.is_empty() {
            self.ensure_followed();
        }
        if let Some(steps) = chunk.steps(index) {
            self.common.batch.add_steps(Track::Thread(self.id), steps);
        }
        let floor = self.now();
        if let Some(placement) = chunk.placement(index, floor) {
            self.advance(placement.last_time);
            self.put(Piece::Settled(placement));
        }
        if residue.work > 0 {
            self.common.batch.add_work(Track::Thread(self.id), residue.work);
        }
        let open = chunk.open[residue.open.clone()].iter();
        self.stack
            .frames
            .0
            .extend(open.map(|frame| Frame { start: frame.start.max(floor), ..*frame }));
    }
}
