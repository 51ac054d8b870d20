//! A settled chunk as the stitch takes it.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Residue, SettledChunk, SettledEvents};
use super::frames::Frame;
use super::merge::Timed;
use super::stepped::SettledSteps;
use crate::calls::{FrameEvent, PackedEvents, Run, Steps};
use crate::flow::Event;
use crate::image::ScopeId;

enum Events {
    Plain(Vec<FrameEvent>),
    Packed(PackedEvents),
}

/// The part of a chunk that the stitch only passes on.
pub struct ChunkEvents {
    events: Events,
    work: Vec<u32>,
    /// For each residue in turn, the beginnings and moves that its events leave in force.
    lasting: Vec<FrameEvent>,
}

/// A residue's events, with what the stitch has learnt about them.
pub struct Placement {
    chunk: Arc<ChunkEvents>,
    events: Range<usize>,
    lasting: Range<usize>,
    /// Earlier times are raised to this one.
    floor: u64,
    first_time: u64,
    pub last_time: u64,
}

struct Extent {
    lasting: Range<usize>,
    first_time: u64,
    last_time: u64,
}

pub struct QueuedChunk {
    /// Its place in the plan.
    pub(super) number: usize,
    /// The chunk before it in its stream was not decoded.
    pub(super) follows_skip: bool,
    /// When the next chunk of its span starts.
    pub(super) end_time: Option<u64>,
    pub(super) open: Vec<Frame>,
    pub(super) residue: Vec<Residue>,
    extents: Vec<Extent>,
    events: Arc<ChunkEvents>,
    steps: Option<SettledSteps>,
}

impl Timed for QueuedChunk {
    fn time_of(&self, index: usize) -> Option<u64> {
        self.residue.get(index).map(|residue| residue.time)
    }
}

impl QueuedChunk {
    /// `has_moves` says that it follows inlined functions. `will_wait` packs its events, because a
    /// chunk of every stream is held until the stitch has got past it.
    pub fn new(chunk: SettledChunk, number: usize, has_moves: bool, will_wait: bool) -> Self {
        let SettledChunk { settled: SettledEvents { events, mut work }, mut open, mut residue } =
            chunk;
        let mut lasting = Vec::new();
        let extent = |residue: &Residue| {
            let (events, start) = (&events[residue.events.clone()], lasting.len());
            if has_moves {
                find_lasting(events, &mut lasting);
            } else {
                let frames = open[residue.open.clone()].iter().filter(|frame| frame.has_slice());
                lasting.extend(frames.map(|frame| {
                    FrameEvent::begin_unseen(frame.start, frame.name, frame.unseen_category())
                }));
            }
            let [first_time, last_time] =
                [events.first(), events.last()].map(|event| event.map_or(0, |event| event.time));
            Extent { lasting: start..lasting.len(), first_time, last_time }
        };
        let extents = residue.iter().map(extent).collect();
        let events = if will_wait {
            work = work.to_vec();
            open = open.to_vec();
            residue = Vec::from_iter(residue.drain(..));
            Events::Packed(PackedEvents::pack(&events))
        } else {
            Events::Plain(events)
        };
        let events = Arc::new(ChunkEvents { events, work, lasting });
        Self {
            number,
            follows_skip: false,
            end_time: None,
            open,
            residue,
            extents,
            events,
            steps: None,
        }
    }

    pub fn with_steps(self, steps: SettledSteps) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// The steps among a residue's events.
    #[inline]
    pub(super) fn steps(&self, index: usize) -> Option<Steps> {
        self.steps.as_ref()?.before(index, self.residue[index].events.start)
    }

    /// Says how it lies in its stream.
    pub fn between(self, follows_skip: bool, end_time: Option<u64>) -> Self {
        Self { follows_skip, end_time, ..self }
    }

    /// `None` if the residue has no events.
    pub(super) fn placement(&self, index: usize, floor: u64) -> Option<Placement> {
        let (events, extent) = (self.residue[index].events.clone(), &self.extents[index]);
        (!events.is_empty()).then(|| Placement {
            chunk: self.events.clone(),
            events,
            lasting: extent.lasting.clone(),
            floor,
            first_time: extent.first_time.max(floor),
            last_time: extent.last_time.max(floor),
        })
    }

    /// When the code began to run that leads up to a residue. `None` if none ran.
    pub(super) fn running_since(&self, index: usize) -> Option<u64> {
        let mut before = self.residue[..index].iter().rev();
        match before.find(|residue| !matches!(residue.event, Some(Event::Note(_))))?.event? {
            Event::Leave(_) | Event::Gap(_) | Event::Sync { at: None, .. } => None,
            _ => Some(self.residue[index - 1].time),
        }
    }
}

/// Appends the beginnings that `events` leave open, and the last move in each open frame.
fn find_lasting(events: &[FrameEvent], lasting: &mut Vec<FrameEvent>) {
    let (start, mut unmatched_ends, mut has_move) = (lasting.len(), 0_usize, false);
    for &event in events.iter().rev() {
        if unmatched_ends > 0 || event.is_end() {
            unmatched_ends += usize::from(event.is_end());
            unmatched_ends -= usize::from(event.is_begin());
        } else if event.is_begin() || !has_move {
            has_move = !event.is_begin();
            lasting.push(event);
        }
    }
    lasting[start..].reverse();
}

impl Placement {
    pub(super) fn len(&self) -> usize {
        self.events.len()
    }

    /// The few events that would leave the same stack as all of them do.
    pub(super) fn lasting(&self) -> impl Iterator<Item = FrameEvent> {
        let raise = |&event: &FrameEvent| FrameEvent { time: event.time.max(self.floor), ..event };
        self.chunk.lasting[self.lasting.clone()].iter().map(raise)
    }

    /// Those, between two moves that mark its first and last times.
    pub(super) fn outline(&self) -> impl Iterator<Item = FrameEvent> {
        let mark = |time| FrameEvent::move_to(time, ScopeId::NONE);
        [mark(self.first_time)].into_iter().chain(self.lasting()).chain([mark(self.last_time)])
    }

    pub(super) fn append_to(&self, run: &mut Run) {
        let start = run.events.len();
        match &self.chunk.events {
            Events::Plain(events) => run.events.extend_from_slice(&events[self.events.clone()]),
            Events::Packed(packed) => packed.unpack(self.events.clone(), &mut run.events),
        }
        let early = run.events[start..].iter_mut().take_while(|event| event.time < self.floor);
        early.for_each(|event| event.time = self.floor);
        if let (Some(work), Some(own)) = (&mut run.work, self.chunk.work.get(self.events.clone())) {
            work.extend_from_slice(own);
            let first = u64::from(work[start]) + std::mem::take(&mut run.trailing_work);
            work[start] = first.try_into().unwrap_or(u32::MAX);
        }
    }
}
