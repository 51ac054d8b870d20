//! A piece of one track, which any worker can understand by itself.

use super::event::FrameEvent;
use super::steps::Steps;
use super::stint::{ParkedCall, Stint};
use super::track::Track;
use crate::flow::{Note, Step};
use crate::parallel::Turn;

/// Rises along a track, and is the same in every pass over one selection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId {
    pub batch: u32,
    pub within_batch: u32,
}

/// Where an event is on its track, so that a later pass can find it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub run: RunId,
    pub event: u32,
}

/// What happens on a track besides calls.
#[derive(Clone, Copy)]
pub enum Remark {
    Note(Note),
    /// From here on the thread's core runs at this multiple of the bus's frequency.
    CoreRatio(u8),
}

impl Remark {
    /// Whether its time is the thread's. A core's notes can be ahead of the thread's events.
    pub fn moves_track_on(self) -> bool {
        !matches!(self, Self::Note(Note::CoreRatio(_) | Note::Sleep(_)))
    }
}

/// The stack at some moment, and the frame events that follow, in their true order.
pub struct Run {
    pub track: Track,
    pub id: RunId,
    /// The beginnings of the slices that are open at its start, outermost first. Whether they were
    /// seen entered is not kept. Without `Needs::callers`, outer ones may be missing.
    pub stack: Vec<FrameEvent>,
    /// The time of the last event before it, or of a later remark that moved the track on.
    pub since: u64,
    /// The time of its last event before any were filtered out, or 0 if none were.
    pub filtered_until: u64,
    /// The latest [`Remark::CoreRatio`] before it.
    pub core_ratio: Option<u8>,
    pub events: Vec<FrameEvent>,
    /// With `Needs::work`, the instructions that ran just before each event.
    pub work: Option<Vec<u32>>,
    /// The instructions that ran after the last event.
    pub trailing_work: u64,
    /// Each with the number of events before it, and its time.
    pub remarks: Vec<(usize, u64, Remark)>,
    /// With a watch, the blocks that ran, each after the number of events that their places start from.
    pub steps: Vec<(usize, Steps)>,
    /// The stints of fibers that have ended during it.
    pub stints: Vec<Stint>,
    /// With `Needs::callers`, this lets a consumer hand state from one run of a track to the next.
    pub turn: Turn,
}

pub enum Item {
    /// With its index, and the instructions that ran just before it.
    Event(usize, FrameEvent, u32),
    Remark(u64, Remark),
}

impl Run {
    pub fn new(track: Track, id: RunId) -> Self {
        Self {
            track,
            id,
            stack: Vec::new(),
            since: 0,
            filtered_until: 0,
            core_ratio: None,
            events: Vec::new(),
            work: None,
            trailing_work: 0,
            remarks: Vec::new(),
            steps: Vec::new(),
            stints: Vec::new(),
            turn: Turn::default(),
        }
    }

    /// An empty run that takes this one's place, for [`Self::copy_into`]. It has no stack yet.
    pub fn take_outset(&mut self) -> Self {
        Self {
            since: self.since,
            filtered_until: self.events.last().map_or(0, |event| event.time),
            core_ratio: self.core_ratio,
            events: Vec::with_capacity(self.events.len()),
            work: self.work.as_ref().map(|work| Vec::with_capacity(work.len())),
            stints: std::mem::take(&mut self.stints),
            turn: std::mem::take(&mut self.turn),
            ..Self::new(self.track, self.id)
        }
    }

    /// Copies the work, the steps and the remarks, while `put` pushes what each event becomes.
    #[inline(always)]
    pub fn copy_into(&self, copy: &mut Self, mut put: impl FnMut(&mut Self, FrameEvent)) {
        let pieces = self.steps.iter();
        let mut steps = pieces
            .flat_map(|(start, steps)| steps.split().map(move |(at, group)| (start + at, group)))
            .peekable();
        let has_steps = !self.steps.is_empty();
        self.visit(|item| match item {
            Item::Event(index, event, work) => {
                while has_steps && let Some((_, group)) = steps.next_if(|&(at, _)| at <= index) {
                    copy.push_steps(group);
                }
                copy.trailing_work += u64::from(work);
                put(copy, event);
            }
            Item::Remark(time, remark) => copy.push_remark(time, remark),
        });
        steps.for_each(|(_, group)| copy.push_steps(group));
        copy.trailing_work += self.trailing_work;
    }

    /// The calls from earlier stints that its stints complete.
    pub fn parked_calls(&self) -> impl Iterator<Item = &ParkedCall> {
        self.stints.iter().flat_map(|stint| &stint.returned)
    }

    pub fn position(&self, event: usize) -> Position {
        Position { run: self.id, event: event as u32 }
    }

    /// Appends an event, which takes the trailing work as its own.
    #[inline(always)]
    pub fn push(&mut self, event: FrameEvent) {
        self.events.push(event);
        if let Some(work) = &mut self.work {
            work.push(std::mem::take(&mut self.trailing_work).try_into().unwrap_or(u32::MAX));
        }
    }

    pub fn push_remark(&mut self, time: u64, remark: Remark) {
        self.remarks.push((self.events.len(), time, remark));
    }

    pub fn push_steps(&mut self, steps: Steps) {
        self.steps.push((self.events.len(), steps));
    }

    /// Steps with no event between them, after the number of events before them.
    pub fn step_groups(&self) -> impl Iterator<Item = (usize, &[Step])> {
        let pieces = self.steps.iter();
        pieces.flat_map(|(start, steps)| steps.iter().map(move |(at, group)| (start + at, group)))
    }

    /// Goes through the events and the remarks together.
    #[inline(always)]
    pub fn visit(&self, mut visit: impl FnMut(Item)) {
        let (work, mut start) = (self.work.as_deref().unwrap_or_default(), 0);
        for remark in self.remarks.iter().map(Some).chain([None]) {
            let end = remark.map_or(self.events.len(), |&(before, ..)| before);
            for (index, &event) in (start..).zip(&self.events[start..end]) {
                visit(Item::Event(index, event, work.get(index).copied().unwrap_or(0)));
            }
            if let Some(&(_, time, remark)) = remark {
                visit(Item::Remark(time, remark));
            }
            start = end;
        }
    }
}
