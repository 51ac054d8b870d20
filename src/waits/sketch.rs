//! Reduces a run to its system calls, waits and gaps, and the frames around them.
//!
//! A sketch needs no callers, so any consumer can make one beside its own result.

use std::hint::select_unpredictable;

use rustc_hash::FxHashMap;

use crate::calls::{Category, FrameEvent, Label, Name, Run, Subject, Track};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Parent {
    Frame(u32),
    /// The innermost frame from before the run, once so many of those have ended.
    Outer(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub parent: Parent,
    pub name: Name,
    /// The function that was called, which may since have jumped to others. `None` if that was
    /// before the run.
    pub entry: Option<Name>,
}

/// A slice that begins and ends within the run.
pub(super) struct Mark {
    pub frame: u32,
    pub is_cut: bool,
    pub start: u64,
    pub end: u64,
}

#[derive(Default)]
pub struct Sketch {
    /// The whole stack at its start, if that is known.
    pub(super) stack: Option<Vec<FrameEvent>>,
    /// Each after its parent. Like ones are one.
    pub(super) frames: Vec<Frame>,
    pub(super) marks: Vec<Mark>,
    /// Of frames from before the run.
    pub(super) ends: Vec<FrameEvent>,
    /// The frames that are left open, with their starts.
    pub(super) open: Vec<(u32, u64)>,
    /// The entry of the frame that ended last, from which the next run may begin with a jump.
    pub(super) last_entry: Option<Name>,
    /// Of its first event and its last.
    pub(super) times: Option<(u64, u64)>,
}

/// Whether such a slice is kept.
pub(super) fn is_mark(name: Name) -> bool {
    matches!(
        name.subject(),
        Subject::Label(Label::SystemCall | Label::Blocked | Label::Preempted | Label::Gap(_))
    )
}

/// The indices of the events that began an open frame's slice, and its first slice.
#[derive(Clone, Copy)]
struct Slot {
    begin: u32,
    entry: u32,
}

const NO_SLOT: Slot = Slot { begin: u32::MAX, entry: u32::MAX };

struct Sketcher<'a> {
    events: &'a [FrameEvent],
    sketch: Sketch,
    /// By depth above the frames from before the run. There is always one above the top.
    slots: Vec<Slot>,
    depth: usize,
    ids: FxHashMap<Frame, u32>,
}

/// What a sketch is made of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Just the waits and the gaps, which costs next to nothing.
    WithoutFrames,
    WithFrames,
    /// And the run's whole stack, since the runs before it may be missing.
    WithCallers,
}

/// The beginnings and ends of waits and gaps, which have nothing within them.
fn waits_and_gaps(run: &Run) -> Vec<FrameEvent> {
    const STRIDE: usize = 64;
    let is_label = |event: &FrameEvent| {
        event.is_begin_of(Category::Context) | event.is_begin_of(Category::Gap)
    };
    let is_wanted = |event: &FrameEvent| {
        event.begins().is_some_and(|(name, _)| is_mark(name) && name != Label::SystemCall.into())
    };
    let mut found = Vec::from_iter(
        run.stack.last().filter(|&top| is_wanted(top)).and(run.events.first()).copied(),
    );
    for (first, events) in (0..).step_by(STRIDE).zip(run.events.chunks(STRIDE)) {
        // Without an early exit, so that it is vectorised.
        if events.iter().fold(false, |any, event| any | is_label(event)) {
            for (index, _) in (first..).zip(events).filter(|(_, event)| is_wanted(event)) {
                found.extend(run.events[index..].iter().take(2));
            }
        }
    }
    found
}

impl Sketch {
    /// `None` for a CPU's track.
    pub fn of(run: &Run, extent: Extent) -> Option<Self> {
        let Track::Thread(_) = run.track else { return None };
        let few = (extent == Extent::WithoutFrames).then(|| waits_and_gaps(run));
        let (all, events) = (&run.events, few.as_ref().unwrap_or(&run.events));
        let sketch = Self {
            stack: (extent == Extent::WithCallers).then(|| run.stack.clone()),
            times: all.first().zip(all.last()).map(|(first, last)| (first.time, last.time)),
            ..Self::default()
        };
        let (slots, ids) = (vec![NO_SLOT; 64], FxHashMap::default());
        let mut sketcher = Sketcher { events, sketch, slots, depth: 0, ids };
        let mut next = 0;
        while let Some(index) = sketcher.skip(next) {
            sketcher.take(events[index]);
            next = index + 1;
        }
        Some(sketcher.finish())
    }
}

impl Sketcher<'_> {
    /// Follows plain calls, and stops at an event that may change the sketch.
    #[inline(never)]
    fn skip(&mut self, from: usize) -> Option<usize> {
        let (slots, floor, mut depth) = (&mut self.slots[..], self.sketch.open.len(), self.depth);
        let room = slots.len() - floor;
        let stop = (from..).zip(&self.events[from..]).find(|&(index, event)| {
            // Beginnings and ends come in no order that can be predicted, so this has one branch.
            // An end writes to the free slot above the top.
            let (slot, is_jump) = (&mut slots[depth], event.is_begin_of(Category::Tail));
            let entry = select_unpredictable(is_jump, slot.entry, index as u32);
            *slot = Slot { begin: index as u32, entry };
            let next = (depth + 2 * usize::from(event.is_begin())).wrapping_sub(1);
            let matters = (next.wrapping_sub(floor) >= room)
                | event.is_begin_of(Category::Context)
                | event.is_begin_of(Category::Gap);
            depth = if matters { depth } else { next };
            matters
        });
        self.depth = depth;
        stop.map(|(index, _)| index)
    }

    fn take(&mut self, event: FrameEvent) {
        if let Some((name, _)) = event.begins() {
            self.depth += 1;
            self.slots.resize(self.slots.len().max(2 * self.depth), NO_SLOT);
            if is_mark(name) {
                self.keep_open_frames();
            }
        } else if let Some((frame, start)) = self.sketch.open.pop() {
            self.depth -= 1;
            if is_mark(self.sketch.frames[frame as usize].name) {
                let (is_cut, end) = (event.is_cut(), event.time);
                self.sketch.marks.push(Mark { frame, is_cut, start, end });
            }
        } else {
            self.sketch.ends.push(event);
        }
    }

    fn name_at(&self, index: u32) -> Option<Name> {
        Some(self.events.get(index as usize)?.begins()?.0)
    }

    fn keep_open_frames(&mut self) {
        for depth in self.sketch.open.len()..self.depth {
            let Slot { begin, entry } = self.slots[depth];
            let outer = Parent::Outer(self.sketch.ends.len() as u32);
            let frame = Frame {
                parent: self.sketch.open.last().map_or(outer, |&(id, _)| Parent::Frame(id)),
                name: self.name_at(begin).unwrap_or(Name::NONE),
                entry: self.name_at(entry),
            };
            let id = *self.ids.entry(frame).or_insert_with(|| {
                self.sketch.frames.push(frame);
                self.sketch.frames.len() as u32 - 1
            });
            self.sketch.open.push((id, self.events[begin as usize].time));
        }
    }

    fn finish(mut self) -> Sketch {
        self.keep_open_frames();
        self.sketch.marks.shrink_to_fit();
        Sketch { last_entry: self.name_at(self.slots[self.depth].entry), ..self.sketch }
    }
}
