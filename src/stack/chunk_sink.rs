//! How the walk, and its fast loop in particular, feeds a chunk's stacks.

use super::chunk::ChunkStacks;
use super::frames::{Frame, Kind};
use super::vec_end::VecEnd;
use crate::calls::{Category, FrameEvent};
use crate::flow::{Event, FastSink, FlowSink, Transfer};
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
    fn fast_sink(&mut self) -> Option<impl FastSink> {
        Some(FastStacks::new(self))
    }

    #[inline(always)]
    fn count(&mut self, instructions: u64) {
        self.canvas.work += instructions;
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

/// [`ChunkStacks`] with the ends of its vectors in registers. It has the commonest cases of the rules
/// in [`super::frames::Frames`], and leaves all others to those.
struct FastStacks<'a, const COUNTS: bool, const SCOPES: bool> {
    stacks: &'a mut ChunkStacks<COUNTS, SCOPES>,
    frames: VecEnd<Frame>,
    events: VecEnd<FrameEvent>,
    works: VecEnd<u32>,
    work: u64,
}

impl<'a, const COUNTS: bool, const SCOPES: bool> FastStacks<'a, COUNTS, SCOPES> {
    #[inline(always)]
    fn new(stacks: &'a mut ChunkStacks<COUNTS, SCOPES>) -> Self {
        Self {
            frames: VecEnd::of(&mut stacks.frames.0),
            events: VecEnd::of(&mut stacks.canvas.drawn.events),
            works: VecEnd::of(&mut stacks.canvas.drawn.work),
            work: stacks.canvas.work,
            stacks,
        }
    }

    /// Brings the stacks up to date.
    #[inline(always)]
    fn write_back(&mut self) {
        let ChunkStacks { frames, canvas, .. } = self.stacks;
        // SAFETY: these are the ends of these vectors, which nothing else has touched since.
        unsafe {
            self.frames.write_back(&mut frames.0);
            self.events.write_back(&mut canvas.drawn.events);
            if COUNTS {
                self.works.write_back(&mut canvas.drawn.work);
                canvas.work = self.work;
            }
        }
        if let Some(last) = canvas.drawn.events.last() {
            canvas.now = canvas.now.max(last.time);
        }
    }

    /// Lets `change` work on the stacks themselves.
    #[inline(always)]
    fn with_stacks(&mut self, change: impl FnOnce(&mut ChunkStacks<COUNTS, SCOPES>)) {
        self.write_back();
        change(self.stacks);
        let FastStacks { frames, events, works, work, .. } = FastStacks::new(self.stacks);
        (self.frames, self.events, self.works, self.work) = (frames, events, works, work);
    }

    #[inline(always)]
    fn push_frame(&mut self, frame: Frame) {
        // SAFETY: it is the end of this vector, which nothing else has touched since.
        unsafe { self.frames.push(frame, &mut self.stacks.frames.0) };
    }

    #[inline(always)]
    fn top(&mut self) -> Option<&mut Frame> {
        // SAFETY: it is the end of this vector, which nothing else has touched since.
        unsafe { self.frames.last(&mut self.stacks.frames.0) }
    }

    #[inline(always)]
    fn draw(&mut self, event: FrameEvent, scope: Option<ScopeId>) {
        let canvas = &mut self.stacks.canvas;
        // SAFETY: these are the ends of these vectors, which nothing else has touched since.
        unsafe {
            self.events.push(event, &mut canvas.drawn.events);
            if COUNTS {
                let work = std::mem::take(&mut self.work).try_into().unwrap_or(u32::MAX);
                self.works.push(work, &mut canvas.drawn.work);
            }
        }
        if SCOPES {
            canvas.scope = scope;
        }
    }
}

impl<const COUNTS: bool, const SCOPES: bool> FastSink for FastStacks<'_, COUNTS, SCOPES> {
    #[inline(always)]
    fn earliest(&self) -> u64 {
        self.stacks.canvas.now
    }

    #[inline(always)]
    fn call(&mut self, time: u64, function: Location, return_to: u64) {
        self.draw(FrameEvent::begin(time, function.into(), Category::Call), Some(ScopeId::NONE));
        self.push_frame(Frame { start: time, ..Frame::new(Kind::Function, function, return_to) });
    }

    #[inline(always)]
    fn call_stub(&mut self, time: u64, stub: Location, return_to: u64) {
        self.stacks.canvas.now = time;
        self.push_frame(Frame { start: time, ..Frame::new(Kind::Plumbing, stub, return_to) });
    }

    #[inline(always)]
    fn return_to(&mut self, time: u64, address: u64) -> bool {
        let is_plain = self.top().is_some_and(|top| {
            top.return_to == address && matches!(top.kind, Kind::Function) && !top.has_switched
        });
        if is_plain {
            // SAFETY: there is a top frame.
            unsafe { self.frames.pop() };
            self.draw(FrameEvent::end(time), None);
        }
        is_plain
    }

    #[inline(always)]
    fn tail_call(&mut self, time: u64, function: Location) -> bool {
        let Some(top) = self.top().filter(|top| top.is_ordinary()) else { return false };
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
        self.stacks.canvas.now = time;
        self.top().is_some_and(|top| top.is_ordinary())
    }

    #[inline(always)]
    fn transfer(&mut self, time: u64, transfer: Transfer) {
        self.with_stacks(
            #[inline(always)]
            |stacks| stacks.apply(time, transfer),
        );
    }

    #[inline(always)]
    fn count(&mut self, instructions: u64) {
        self.work = self.work.wrapping_add(instructions);
    }

    #[inline(always)]
    fn see_scope(&mut self, time: impl FnOnce() -> u64, scope: ScopeId) {
        if !self.stacks.is_in_scope(scope) {
            self.draw(FrameEvent::move_to(time(), scope), Some(scope));
        }
    }

    #[inline(always)]
    fn finish(mut self) {
        self.write_back();
    }
}
