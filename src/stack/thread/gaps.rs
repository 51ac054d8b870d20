//! Holes in a thread's history: its start, lost trace, and the frames that later returns reveal.
//!
//! What a hole hides is known only later, so its marks are written late. Each hole reserves a
//! nanosecond for them: all that follows it is stamped later.

use super::{Presence, Thread};
use crate::calls::Track;
use crate::calls::{FrameEvent, Label};
use crate::flow::{Cause, Place, Runner};
use crate::stack::batch::Part;
use crate::stack::frames::{Frame, count_slices};
use crate::stack::parked::Resumption;

/// Gaps that returns have not bridged after this many more are given up on.
const MAX_LAYERS: usize = 32;

#[derive(Clone, Copy)]
pub struct Gap {
    pub label: Label,
    pub since: u64,
}

pub struct Hole {
    /// When the trace took up again.
    pub time: u64,
    pub gap: Option<Gap>,
    /// How many slices from before the gap are known to have ended in it.
    ended: usize,
    /// The frames that were open at `time`, innermost first, as far as returns have shown them.
    /// The last is at the bottom of the stack. Their beginnings are not written yet.
    pub found: Vec<Frame>,
    pub resumption: Option<Resumption>,
}

/// A stack as it was when a gap began. Its slices are still open.
pub struct Layer {
    pub frames: Vec<Frame>,
    pub hole: Option<Hole>,
}

impl Thread<'_, '_> {
    /// The thread's trace breaks off now.
    pub fn lose(&mut self, label: Label) {
        match self.stack.presence {
            Presence::Unseen => return,
            Presence::Lost(gap)
                if gap.label == label || gap.label == Label::Gap(Cause::NotRecorded) =>
            {
                return;
            }
            _ => self.ensure_followed(),
        }
        if label == Label::Gap(Cause::NotRecorded) {
            self.close_all();
        }
        self.stack.checkpoint = None;
        self.stack.presence = Presence::Lost(Gap { label, since: self.now() });
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.stack.presence, Presence::Lost(_))
    }

    /// The thread is seen at `to`. True if its stack is known, and it is for the caller to say what
    /// going there means.
    pub fn arrive(&mut self, time: u64, runner: Runner, to: Place) -> bool {
        let has_execed = !to.is_kernel()
            && self.stack.space.replace(runner.space).is_some_and(|old| old != runner.space);
        if has_execed {
            self.advance(time);
            if self.is_lost() {
                self.ensure_followed();
            }
            self.close_all();
            self.disinherit();
            self.stack.presence = Presence::Unseen;
        }
        if matches!(self.stack.presence, Presence::Followed) {
            return true;
        }
        self.advance(time);
        if matches!(self.stack.presence, Presence::Unseen) && self.begin_unseen(to) {
            self.stack.presence = Presence::Followed;
            return true;
        }
        self.ensure_followed();
        self.find(Frame::around(to));
        false
    }

    /// Ends any gap now, with nothing known yet about the stack after it.
    pub fn ensure_followed(&mut self) {
        match std::mem::replace(&mut self.stack.presence, Presence::Followed) {
            Presence::Followed => {}
            Presence::Unseen => self.open_hole(None),
            Presence::Lost(gap) => {
                self.resolve();
                let stack = &mut *self.stack;
                let frames = std::mem::take(&mut stack.frames.0);
                stack.layers.push(Layer { frames, hole: stack.hole.take() });
                self.open_hole(Some(gap));
                if self.stack.layers.len() > MAX_LAYERS {
                    self.give_up_layer(0);
                }
            }
        }
    }

    pub(super) fn open_hole(&mut self, gap: Option<Gap>) {
        let now = self.now();
        self.stack.hole =
            Some(Hole { time: now, gap, ended: 0, found: Vec::new(), resumption: None });
        self.common.batch.add(Track::Thread(self.id), Part::Hole { time: now });
        self.stack.now += 1;
    }

    /// The outermost frame has returned to `to`.
    pub(super) fn find_caller(&mut self, to: Place) {
        self.note_return(to.address);
        self.find(Frame::around(to));
    }

    pub(super) fn note_return(&mut self, address: u64) {
        if let Some(returned) = self.stack.hole.as_mut().and_then(|hole| hole.found.last_mut()) {
            returned.return_to = address;
        }
    }

    /// Ends every frame, and goes on in one that has been below them since the hole opened.
    pub(super) fn find(&mut self, frame: Frame) {
        self.truncate(0);
        if self.stack.hole.is_none() {
            self.open_hole(None);
        }
        self.find_below(frame);
        self.narrow_fiber();
    }

    /// Puts a frame under the stack, as having been there since the hole opened.
    pub(super) fn find_below(&mut self, frame: Frame) {
        let Some(hole) = &mut self.stack.hole else { return };
        let frame = Frame { start: hole.time, ..frame };
        hole.found.push(frame);
        self.stack.frames.0.insert(0, frame);
    }

    /// Fills in the frames below the outermost one, from what is known by now.
    pub(super) fn resolve(&mut self) {
        self.resolve_fiber();
        self.bridge_gap();
    }

    /// Ends all of a layer's frames in the gap after it, and writes its hole.
    pub(super) fn give_up_layer(&mut self, index: usize) {
        let layer = self.stack.layers.remove(index);
        self.end_in_gap(index, &layer.frames);
        if let Some(hole) = layer.hole {
            self.write_hole(&hole);
        }
    }

    /// Notes that `frames` ended in the gap before the layer at `next`, or before the current stack.
    pub(super) fn end_in_gap(&mut self, next: usize, frames: &[Frame]) {
        let stack = &mut *self.stack;
        let ended = count_slices(frames);
        if let Some(hole) =
            stack.layers.get_mut(next).map_or(&mut stack.hole, |layer| &mut layer.hole)
        {
            hole.ended += ended;
        }
    }

    pub(super) fn write_hole(&mut self, hole: &Hole) {
        let mut marks = Vec::new();
        if let Some(Gap { label, since }) = hole.gap {
            marks.resize(hole.ended, FrameEvent::cut(since));
            marks.push(FrameEvent::begin(since, label.into(), label.category()));
            if label == Label::Untraced {
                marks.extend(self.off_cpu_marks(since, hole.time));
            }
            marks.push(FrameEvent::end(hole.time));
        }
        let found = hole.found.iter().rev().filter(|frame| frame.has_slice());
        let found =
            found.map(|frame| FrameEvent::begin(hole.time, frame.name, frame.unseen_category()));
        self.common.batch.fill_hole(
            Track::Thread(self.id),
            hole.time,
            marks.into_iter().chain(found),
        );
    }

    /// Ends every slice now, and writes what was held back.
    pub(super) fn close_all(&mut self) {
        self.resolve();
        for _ in self.stack.frames.0.drain(..).filter(|frame| frame.has_slice()) {
            self.common.batch.push(Track::Thread(self.id), FrameEvent::cut(self.stack.now));
        }
        while !self.stack.layers.is_empty() {
            self.give_up_layer(0);
        }
        if let Some(hole) = self.stack.hole.take() {
            self.write_hole(&hole);
        }
        self.stack.checkpoint = None;
    }

    /// The trace is over. A loss at its very end is still drawn.
    pub fn finish(&mut self) {
        if matches!(self.stack.presence, Presence::Lost(Gap { label: Label::Gap(cause), .. }) if cause != Cause::NotRecorded)
        {
            self.ensure_followed();
        }
        self.close_all();
    }
}
