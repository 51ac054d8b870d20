//! Goes through one thread's sketches in order, and gives each of their slices its whole stack.

use std::ops::Range;

use super::sketch::{Parent, Sketch, is_mark};
use super::stacks::{StackId, Stacks};
use crate::calls::{FrameEvent, Label, Name, Subject};
use crate::flow::Cause;

#[derive(Clone, Copy)]
pub(super) struct Episode {
    pub start: u64,
    pub end: u64,
    /// Around it.
    pub stack: StackId,
    /// Its end is that of the trace, or of the selection.
    pub is_cut: bool,
}

/// Each list is in time order.
#[derive(Default)]
pub(super) struct Life {
    pub times: Range<u64>,
    /// Each with whether the thread was preempted.
    pub absences: Vec<(Episode, bool)>,
    pub system_calls: Vec<Episode>,
    /// Each with whether the trace was off.
    pub gaps: Vec<(Range<u64>, bool)>,
}

struct Replay<'a, 'r> {
    stacks: &'a mut Stacks<'r>,
    life: Life,
    /// Each with its start.
    open: Vec<(StackId, u64)>,
    /// The entry of the frame that ended last.
    last_entry: Option<Name>,
}

impl Life {
    /// `None` for a thread that has no slices.
    pub fn of(sketches: Vec<Sketch>, stacks: &mut Stacks) -> Option<Self> {
        let start = sketches.iter().find_map(|sketch| sketch.times)?.0;
        let end = sketches.iter().rev().find_map(|sketch| sketch.times)?.1;
        let life = Self { times: start..end.max(start), ..Self::default() };
        let mut replay = Replay { stacks, life, open: Vec::new(), last_entry: None };
        sketches.into_iter().for_each(|sketch| replay.add(sketch));
        let mut life = replay.life;
        life.absences.sort_by_key(|(absence, _)| absence.start);
        life.system_calls.sort_by_key(|call| call.start);
        life.gaps.sort_by_key(|(gap, _)| gap.start);
        Some(life)
    }
}

impl Replay<'_, '_> {
    fn top(&self) -> StackId {
        self.open.last().map_or(StackId::EMPTY, |&(id, _)| id)
    }

    /// Frames that are as they were keep their entries, which a run's stack lacks.
    fn start_from(&mut self, stack: &[FrameEvent]) {
        let earlier = std::mem::take(&mut self.open);
        let frames = stack.iter().filter_map(|event| Some((event.begins()?.0, event.time)));
        for (depth, (name, start)) in frames.enumerate() {
            let (parent, old) = (self.top(), earlier.get(depth).map(|&(id, _)| self.stacks[id]));
            let same = old.filter(|old| (old.parent, old.name) == (parent, name));
            let id = self.stacks.child(parent, name, same.map_or(name, |old| old.entry));
            self.open.push((id, start));
        }
    }

    fn add(&mut self, sketch: Sketch) {
        sketch.stack.iter().for_each(|stack| self.start_from(stack));
        // After each number of ends: the innermost frame, and the entry of the one that has ended.
        let mut outer = vec![(self.top(), self.last_entry)];
        for end in &sketch.ends {
            let ended = self.open.pop();
            ended.into_iter().for_each(|(id, start)| self.note(id, start..end.time, end.is_cut()));
            outer.push((self.top(), ended.map(|(id, _)| self.stacks[id].entry)));
        }
        let mut ids = Vec::with_capacity(sketch.frames.len());
        for frame in &sketch.frames {
            let (parent, ended_entry) = match frame.parent {
                Parent::Frame(index) => (ids[index as usize], None),
                Parent::Outer(ends) => outer[ends as usize],
            };
            let entry = frame.entry.or(ended_entry).unwrap_or(frame.name);
            ids.push(self.stacks.child(parent, frame.name, entry));
        }
        for mark in &sketch.marks {
            self.note(ids[mark.frame as usize], mark.start..mark.end, mark.is_cut);
        }
        self.open.extend(sketch.open.iter().map(|&(frame, start)| (ids[frame as usize], start)));
        self.last_entry = sketch.last_entry.or(outer[sketch.ends.len()].1);
    }

    fn note(&mut self, id: StackId, times: Range<u64>, is_cut: bool) {
        let (node, life) = (&self.stacks[id], &mut self.life);
        let (start, end) = (times.start, times.end.max(times.start));
        let episode = Episode { start, end, stack: node.parent, is_cut };
        match node.name.subject() {
            _ if !is_mark(node.name) => {}
            Subject::Label(Label::Blocked) => life.absences.push((episode, false)),
            Subject::Label(Label::Preempted) => life.absences.push((episode, true)),
            Subject::Label(Label::SystemCall) => life.system_calls.push(episode),
            _ => life.gaps.push((start..end, node.name == Label::Gap(Cause::NotRecorded).into())),
        }
    }
}
