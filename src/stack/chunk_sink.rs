//! How the walk, and its fast loop in particular, feeds a chunk's stacks.

use super::chunk::ChunkStacks;
use super::frames::{Frame, Kind};
use super::vec_end::VecEnd;
use crate::calls::{Category, FrameEvent};
use crate::flow::{Event, FastSink, FlowSink};
use crate::image::{Location, ScopeId};

impl<const COUNTS: bool, const SCOPES: bool> FlowSink<'_> for ChunkStacks<COUNTS, SCOPES> {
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
    fn fast_sink(&mut self, now: u64) -> Option<impl FastSink> {
        let canvas = &mut self.canvas;
        // Damaged timestamps can make a segment start before the last one ended.
        (canvas.now <= now).then_some(FastStacks::<COUNTS, SCOPES> {
            frames: VecEnd::of(&mut self.frames.0),
            events: VecEnd::of(&mut canvas.drawn.events),
            works: VecEnd::of(&mut canvas.drawn.work),
            work: &mut canvas.work,
            scope: &mut canvas.scope,
            now: &mut canvas.now,
        })
    }

    #[inline(always)]
    fn count(&mut self, instructions: u64) {
        self.canvas.work = self.canvas.work.wrapping_add(instructions);
    }

    #[inline(always)]
    fn event(&mut self, time: u64, event: Event) {
        if let Event::Transfer(transfer) = event {
            return self.apply(time, transfer);
        }
        self.canvas.now = self.canvas.now.max(time);
        self.leave_to_stitch(Some(event));
    }
}

/// [`ChunkStacks`] with the ends of its vectors in registers. It has the commonest cases of the
/// rules in [`super::frames::Frames`]. It declines all others, and any that a vector must grow for.
struct FastStacks<'a, const COUNTS: bool, const SCOPES: bool> {
    frames: VecEnd<'a, Frame>,
    events: VecEnd<'a, FrameEvent>,
    works: VecEnd<'a, u32>,
    work: &'a mut u64,
    scope: &'a mut Option<ScopeId>,
    /// Only transfers that draw nothing keep it up to date. The last event does the rest.
    now: &'a mut u64,
}

impl<const COUNTS: bool, const SCOPES: bool> FastStacks<'_, COUNTS, SCOPES> {
    #[inline(always)]
    fn can_draw(&self, events: usize) -> bool {
        self.events.has_room_for(events) && (!COUNTS || self.works.has_room_for(events))
    }

    #[inline(always)]
    fn draw(&mut self, event: FrameEvent, scope: Option<ScopeId>) {
        self.events.push(event);
        if COUNTS {
            self.works.push(std::mem::take(self.work).try_into().unwrap_or(u32::MAX));
        }
        if SCOPES {
            *self.scope = scope;
        }
    }

    /// Pushes a frame that has no slice.
    #[inline(always)]
    fn push_hidden(&mut self, time: u64, frame: Frame) -> bool {
        *self.now = time;
        let has_room = self.frames.has_room_for(1);
        self.frames.push(Frame { start: time, ..frame });
        has_room
    }
}

impl<const COUNTS: bool, const SCOPES: bool> FastSink for FastStacks<'_, COUNTS, SCOPES> {
    #[inline(always)]
    fn call(&mut self, time: u64, function: Location, return_to: u64) -> bool {
        if !self.can_draw(1) || !self.frames.has_room_for(1) {
            return false;
        }
        self.draw(FrameEvent::begin(time, function.into(), Category::Call), Some(ScopeId::NONE));
        self.frames.push(Frame { start: time, ..Frame::new(Kind::Function, function, return_to) });
        true
    }

    #[inline(always)]
    fn call_stub(&mut self, time: u64, stub: Location, return_to: u64) -> bool {
        self.push_hidden(time, Frame::new(Kind::Plumbing, stub, return_to))
    }

    #[inline(always)]
    fn call_redirect(&mut self, time: u64, thunk: Location, return_to: u64) -> bool {
        self.push_hidden(time, Frame::new(Kind::Redirect, thunk, return_to))
    }

    #[inline(always)]
    fn return_to(&mut self, time: u64, address: u64) -> bool {
        let Some([top]) = self.frames.last() else { return false };
        let is_plain =
            top.return_to == address && matches!(top.kind, Kind::Function) && !top.has_switched;
        if !is_plain || !self.can_draw(1) {
            return false;
        }
        self.frames.pop();
        self.draw(FrameEvent::end(time), None);
        true
    }

    #[inline(always)]
    fn return_into(&mut self, time: u64, function: Location) -> bool {
        let Some([below, top]) = self.frames.last() else { return false };
        if !matches!(top.kind, Kind::Redirect) || !below.is_ordinary() || !self.can_draw(2) {
            return false;
        }
        self.frames.pop();
        self.tail_call(time, function)
    }

    #[inline(always)]
    fn tail_call(&mut self, time: u64, function: Location) -> bool {
        let can_draw = self.can_draw(2);
        let Some([top]) = self.frames.last() else { return false };
        if !top.is_ordinary() || !can_draw {
            return false;
        }
        let had_slice = matches!(top.kind, Kind::Function);
        (top.kind, top.name, top.start) = (Kind::Function, function.into(), time);
        if had_slice {
            self.draw(FrameEvent::end(time), None);
        }
        let category = if had_slice { Category::Tail } else { Category::Call };
        self.draw(FrameEvent::begin(time, function.into(), category), Some(ScopeId::NONE));
        true
    }

    #[inline(always)]
    fn jump_to_stub(&mut self, time: u64) -> bool {
        *self.now = time;
        matches!(self.frames.last(), Some([top]) if top.is_ordinary())
    }

    #[inline(always)]
    fn count(&mut self, instructions: u64) {
        *self.work = self.work.wrapping_add(instructions);
    }

    #[inline(always)]
    fn see_scope(&mut self, time: u64, scope: ScopeId) -> bool {
        if *self.scope == Some(scope) || scope == ScopeId::CALLERS {
            return true;
        }
        let can_draw = self.can_draw(1);
        if can_draw {
            self.draw(FrameEvent::move_to(time, scope), Some(scope));
        }
        can_draw
    }
}

impl<const COUNTS: bool, const SCOPES: bool> Drop for FastStacks<'_, COUNTS, SCOPES> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some([last]) = self.events.last() {
            *self.now = last.time.max(*self.now);
        }
    }
}
