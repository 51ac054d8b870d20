//! Where a thread's trace starts or breaks off, and the callers that later returns reveal.
//!
//! Those callers' events are put out late, as the filling of a hole. Each hole reserves a
//! nanosecond for them: all that follows it is stamped later, so sorting by time finds their place.

use super::Thread;
use super::state::{Gap, Layer, Presence, Unknowing, UnknownCallers};
use crate::calls::{Category, FrameEvent, Label, Track};
use crate::flow::{Cause, Place, Runner};
use crate::recording::History;
use crate::stack::batch::Entry;
use crate::stack::frames::{Frame, UNKNOWN, count_slices};

/// Gaps that returns have not bridged after this many more are given up on.
const MAX_LAYERS: usize = 32;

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
        self.end_stint(&mut []);
        if matches!(label, Label::Gap(_)) {
            self.common.lineage.note_gap();
        }
        if label == Label::Gap(Cause::NotRecorded) {
            self.close_all();
        }
        self.stack.transaction = None;
        self.stack.writing.clear();
        self.stack.presence = Presence::Lost(Gap { label, since: self.now() });
    }

    /// The thread turns up on `cpu` at `time`, and may have run while the recorder was not tracing.
    pub fn pass_pauses(&mut self, cpu: Option<u32>, time: u64, to: Place) {
        let History { pauses, schedule, .. } = &self.common.capture.history;
        let last_seen = self.now();
        let stopped = pauses.first_unrecorded(schedule, self.id, cpu, last_seen..time);
        let Some(since) = stopped.into_iter().chain(self.first_paused(cpu, time, to)).min() else {
            return;
        };
        self.disinherit();
        match self.stack.presence {
            Presence::Followed if self.top_kind().is_some_and(|kind| kind.is_context()) => {
                for event in self.off_cpu_events(last_seen, since) {
                    self.common.batch.push(Track::Thread(self.id), event);
                }
            }
            // A traced kernel was seen to turn the trace off.
            Presence::Lost(Gap { label: Label::Untraced, since: off }) if off == since => {
                self.stack.presence = Presence::Followed;
            }
            Presence::Followed | Presence::Lost(Gap { label: Label::Untraced, .. }) => {}
            _ => return,
        }
        self.advance(since);
        self.lose(Label::Gap(Cause::NotRecorded));
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.stack.presence, Presence::Lost(_))
    }

    /// The thread is seen at `to`. True if its stack is known, and it is for the caller to say what
    /// going there means.
    pub fn arrive(&mut self, time: u64, runner: Runner, to: Place) -> bool {
        let is_new_space = !to.is_kernel() && self.stack.space != Some(runner.space);
        if is_new_space && self.common.images.is_entry_point(to.location) {
            self.common.lineage.note_program_start(runner.space);
        }
        if is_new_space && self.stack.space.replace(runner.space).is_some() {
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
        if self.common.capture.parameters.is_gated && to.is_entry() && !to.is_kernel() {
            // The trace resumes at a function's first instruction, so the whole call is seen.
            self.push(Frame::entering(to, UNKNOWN), Category::Call);
        } else {
            self.find(Frame::around(to));
        }
        false
    }

    /// Ends any gap now, with nothing known yet about the stack after it.
    pub fn ensure_followed(&mut self) {
        match std::mem::replace(&mut self.stack.presence, Presence::Followed) {
            Presence::Followed => {}
            Presence::Unseen => self.open_hole(None),
            Presence::Lost(gap) => self.set_stack_aside(Some(gap)),
        }
    }

    /// An exception has been caught in some frame, and later returns will show which.
    pub(in crate::stack) fn unwind_in_hindsight(&mut self) {
        self.end_stint(&mut []);
        self.set_stack_aside(None);
        self.stack.hole.iter_mut().for_each(|hole| hole.cause = Unknowing::Thrown);
    }

    pub(super) fn set_stack_aside(&mut self, gap: Option<Gap>) {
        self.resolve();
        let stack = &mut *self.stack;
        let frames = std::mem::take(&mut stack.frames.0);
        stack.layers.push(Layer { frames, hole: stack.hole.take() });
        self.open_hole(gap);
        if self.stack.layers.len() > MAX_LAYERS && !self.merge_deoptimised_layers(0) {
            self.give_up_layer(0);
        }
    }

    pub(super) fn open_hole(&mut self, gap: Option<Gap>) {
        let now = self.now();
        self.stack.seen_since = now;
        self.stack.hole = Some(UnknownCallers {
            time: now,
            gap,
            ended: 0,
            cause: Unknowing::Unseen,
            found: Vec::new(),
            resumption: None,
        });
        self.common.batch.add(
            Track::Thread(self.id),
            Entry::Hole { time: now, since: gap.map_or(now, |gap| gap.since) },
        );
        self.stack.now += 1;
    }

    /// The outermost frame has returned to `to`.
    pub(in crate::stack) fn find_caller(&mut self, to: Place) {
        self.note_return(to.address);
        self.find(Frame::around(to));
    }

    pub(super) fn note_return(&mut self, address: u64) {
        if let Some(returned) = self.stack.hole.as_mut().and_then(|hole| hole.found.last_mut()) {
            returned.return_to = address;
        }
        if self.stack.resumed_at.is_some() {
            self.common.lineage.note_return(self.id, address);
        }
    }

    /// Ends every frame, and goes on in one that has been below them since the hole opened.
    pub(in crate::stack) fn find(&mut self, frame: Frame) {
        self.truncate(0);
        self.note_ended_frames();
        if self.stack.hole.is_none() {
            self.open_hole(None);
        }
        self.find_below(frame);
        self.narrow_fiber();
        self.find_catcher();
    }

    /// Puts a frame under the stack, as having been there since the hole opened.
    pub(super) fn find_below(&mut self, frame: Frame) {
        let Some(hole) = &mut self.stack.hole else { return };
        let frame = Frame { start: hole.time, ..frame };
        hole.found.push(frame);
        self.stack.frames.0.insert(0, frame);
        if self.stack.resumed_at.is_some() && frame.kind.is_function() {
            self.common.lineage.find(self.id, frame);
        }
    }

    /// Fills in the frames below the outermost one, from what is known by now.
    pub(super) fn resolve(&mut self) {
        self.resolve_fiber();
        self.bridge_gap();
    }

    /// Ends all of a layer's frames in the gap after it, and fills its hole.
    pub(super) fn give_up_layer(&mut self, index: usize) {
        let layer = self.stack.layers.remove(index);
        self.end_in_gap(index, &layer.frames);
        if let Some(hole) = layer.hole {
            self.fill_hole(&hole);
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

    pub(super) fn fill_hole(&mut self, hole: &UnknownCallers) {
        let mut events = Vec::new();
        if let Some(Gap { label, since }) = hole.gap {
            let label = if label == Label::Untraced {
                self.explain_silence(since..hole.time)
            } else {
                label
            };
            events.resize(hole.ended, FrameEvent::cut(since));
            events.push(FrameEvent::begin(since, label.into(), label.category()));
            if label == Label::Untraced {
                events.extend(self.off_cpu_events(since, hole.time));
            }
            events.push(FrameEvent::end(hole.time));
        } else {
            let end =
                if hole.cause == Unknowing::Caught { FrameEvent::end } else { FrameEvent::cut };
            events.resize(hole.ended, end(hole.time));
        }
        let begin = |frame: &Frame| match hole.cause {
            Unknowing::Deoptimised => FrameEvent::begin(hole.time, frame.name, Category::Call),
            _ => FrameEvent::begin_unseen(hole.time, frame.name, frame.unseen_category()),
        };
        events.extend(hole.found.iter().rev().filter(|frame| frame.has_slice()).map(begin));
        self.common.batch.add(Track::Thread(self.id), Entry::Filling { hole: hole.time, events });
    }

    /// Ends every slice now, and writes what was held back.
    pub(super) fn close_all(&mut self) {
        self.resolve();
        self.end_stint(&mut []);
        self.end_all(FrameEvent::cut(self.now()));
    }

    /// The same with any kind of end, for a stack that has been resolved.
    pub(super) fn end_all(&mut self, end: FrameEvent) {
        self.merge_deoptimised_layers(0);
        self.stop_expecting_inlined_frames();
        for _ in self.stack.frames.0.drain(..).filter(|frame| frame.has_slice()) {
            self.common.batch.push(Track::Thread(self.id), end);
        }
        while !self.stack.layers.is_empty() {
            self.give_up_layer(0);
        }
        if let Some(hole) = self.stack.hole.take() {
            self.fill_hole(&hole);
        }
        self.stack.transaction = None;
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
