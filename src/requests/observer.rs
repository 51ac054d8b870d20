//! The consumer that collects each thread's written values, polls and gaps.

use std::ops::Range;
use std::sync::Arc;

use super::polls::{Happening, PollFollower, Polled};
use crate::calls::{Category, Consumer, FrameEvent, Item, Needs, Remark, Run, Subject, Track};
use crate::flow::{Note, Watch};
use crate::image::Location;

#[derive(Default)]
pub struct Observed {
    /// Each value with its time. `None` stands for a gap.
    pub writes: Vec<Option<(u64, u64)>>,
    pub first_time: Option<u64>,
    /// Starts and ends in turn.
    gap_edges: Vec<u64>,
    pub follower: PollFollower,
    /// Not followed yet, since that must be done in order.
    happenings: Vec<Happening>,
}

impl Observed {
    pub fn gaps(&self) -> impl Iterator<Item = Range<u64>> {
        self.gap_edges.chunks(2).map(|pair| pair[0]..pair.get(1).copied().unwrap_or(u64::MAX))
    }

    pub fn catch_up(&mut self, polled: &Polled) {
        self.happenings.drain(..).for_each(|happening| self.follower.follow(happening, polled));
    }
}

pub struct Observer<'a>(pub &'a Polled<'a>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Frame {
    Poll,
    Inlined,
    Gap,
    Other,
}

/// The open slices of a run.
#[derive(Default)]
struct Stack {
    frames: Vec<Frame>,
    depth: usize,
    polls: usize,
}

impl Stack {
    fn push(&mut self, frame: Frame) {
        self.frames.push(frame);
        self.depth += usize::from(frame != Frame::Inlined);
        self.polls += usize::from(frame == Frame::Poll);
    }

    fn pop(&mut self) -> Option<Frame> {
        let frame = self.frames.pop()?;
        self.depth -= usize::from(frame != Frame::Inlined);
        self.polls -= usize::from(frame == Frame::Poll);
        Some(frame)
    }
}

fn function_of(begin: FrameEvent) -> Option<Location> {
    let Subject::Function(start) = begin.begins().filter(|it| it.0.is_function())?.0.subject()
    else {
        return None;
    };
    Some(start)
}

impl Observer<'_> {
    fn frame(&self, begin: FrameEvent) -> Frame {
        let is_polled = |function| self.0.machines.contains_key(&function);
        match () {
            () if begin.is_begin_of(Category::Gap) => Frame::Gap,
            () if begin.is_begin_of(Category::Inline) => Frame::Inlined,
            () if function_of(begin).is_some_and(is_polled) => Frame::Poll,
            () => Frame::Other,
        }
    }

    fn pass(&self, run: &Run, index: usize, stack: &mut Stack, seen: &mut Observed) {
        let (event, position) = (run.events[index], run.position(index));
        let (time, depth) = (event.time, stack.depth);
        if event.is_begin() {
            let frame = self.frame(event);
            if frame == Frame::Gap {
                seen.gap_edges.push(time);
                seen.writes.push(None);
                seen.happenings.push(Happening::Gap);
            }
            let entered = function_of(event).filter(|_| event.is_seen_entry());
            seen.happenings.extend(self.transfer(entered.filter(|_| stack.polls > 0), depth));
            if let Some(function) = entered.filter(|_| frame == Frame::Poll) {
                seen.happenings.push(Happening::Enter {
                    function,
                    depth: depth + 1,
                    time,
                    position,
                });
            }
            return stack.push(frame);
        }
        match stack.pop() {
            Some(Frame::Gap) => seen.gap_edges.push(time),
            Some(Frame::Poll) => {
                let jump =
                    run.events.get(index + 1).filter(|next| next.is_begin_of(Category::Tail));
                seen.happenings.extend(self.transfer(jump.and_then(|&it| function_of(it)), depth));
                let is_cut = event.is_cut();
                seen.happenings.push(Happening::Leave { depth, time, position, is_cut });
            }
            _ => {}
        }
    }

    fn transfer(&self, to: Option<Location>, depth: usize) -> Option<Happening> {
        let to = to.filter(|&function| self.0.watch.covers(function, self.0.images))?;
        Some(Happening::Transfer { to, depth })
    }
}

impl Consumer for Observer<'_> {
    type Part = Observed;

    fn needs(&self) -> Needs {
        Needs { callers: true, work: false }
    }

    fn watch(&self) -> Option<&Arc<Watch>> {
        Some(&self.0.watch).filter(|_| !self.0.machines.is_empty())
    }

    fn map(&self, run: &Run) -> Observed {
        let (mut seen, mut stack) = (Observed::default(), Stack::default());
        if matches!(run.track, Track::Cpu(_)) {
            return seen;
        }
        seen.first_time = run.events.first().map(|event| event.time);
        run.stack.iter().for_each(|&begin| stack.push(self.frame(begin)));
        let mut groups = run.step_groups().peekable();
        let mut step_until = |index: usize, stack: &Stack, seen: &mut Observed| {
            while let Some((_, steps)) = groups.next_if(|&(place, _)| place <= index) {
                let (steps, depth) = (if stack.polls > 0 { steps } else { &[] }, stack.depth);
                seen.happenings
                    .extend(steps.iter().map(|it| Happening::Step { edge: it.edge, depth }));
            }
        };
        run.visit(|item| match item {
            Item::Event(index, ..) => {
                step_until(index, &stack, &mut seen);
                self.pass(run, index, &mut stack, &mut seen);
            }
            Item::Remark(time, Remark::Note(Note::Written(value))) => {
                seen.writes.push(Some((time, value)));
            }
            Item::Remark(..) => {}
        });
        step_until(usize::MAX, &stack, &mut seen);
        seen
    }

    fn join(&self, earlier: &mut Observed, mut later: Observed) {
        earlier.first_time = earlier.first_time.or(later.first_time);
        earlier.writes.append(&mut later.writes);
        earlier.gap_edges.append(&mut later.gap_edges);
        earlier.happenings.append(&mut later.happenings);
        earlier.catch_up(self.0);
    }
}
