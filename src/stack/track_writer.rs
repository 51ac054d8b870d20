//! Adds pieces to one track's runs, as far as the cut shows them.

use serde::{Deserialize, Serialize};

use super::batch::Piece;
use super::cut::{Cut, Whereabouts};
use super::joiner::Order;
use super::outline::Outline;
use super::pending_run::PendingRun;
use super::queued::Placement;
use crate::calls::{FrameEvent, Item, Label, Remark, Run, RunId, Steps, Stint, Subject, Track};
use crate::flow::{Cause, Note};
use crate::image::ScopeId;
use crate::parallel::Turns;

/// The serialised part is that of the whole track, whatever the cut.
#[derive(Default, Serialize, Deserialize)]
pub struct TrackState {
    pub outline: Outline,
    pub at: Whereabouts,
    core_ratio: Option<u8>,
    /// The latest frequency note.
    frequency: Option<u8>,
    #[serde(skip)]
    has_shown_frequency: bool,
    /// The id of the run that is being added to, and its index among the batch's runs.
    #[serde(skip)]
    current: (RunId, Option<usize>),
    /// Instructions within the cut that came before any event within it.
    #[serde(skip)]
    early_work: u64,
    /// The same for steps.
    #[serde(skip)]
    early_steps: Vec<Steps>,
    /// Steps that lie among the events of the next piece.
    #[serde(skip)]
    steps_among_next: Option<Steps>,
    #[serde(skip)]
    turns: Turns,
}

/// What a batch turns into.
#[derive(Default)]
pub struct Output {
    pub batch: u32,
    pub runs: Vec<PendingRun>,
    /// The gaps that the selected time starts in. The walk counts only those that begin within it.
    pub gaps_at_start: Vec<Cause>,
}

pub struct TrackWriter<'a> {
    pub track: Track,
    pub state: &'a mut TrackState,
    pub cut: &'a Cut,
    pub output: &'a mut Output,
}

impl TrackWriter<'_> {
    fn is_shown(&self) -> bool {
        self.cut.shows(self.track, &self.state.at)
    }

    fn current(&mut self) -> &mut (RunId, Option<usize>) {
        if self.state.current.0.batch != self.output.batch {
            self.state.current = (RunId { batch: self.output.batch, within_batch: 0 }, None);
        }
        &mut self.state.current
    }

    pub fn run_id(&mut self) -> RunId {
        self.current().0
    }

    /// What follows goes into a new run.
    pub fn break_run(&mut self) {
        let (id, run) = self.current();
        id.within_batch += 1;
        *run = None;
    }

    pub fn start_run(&mut self, id: RunId, order: Order, stack: Vec<FrameEvent>) -> usize {
        let run = Run {
            stack,
            since: self.state.at.now,
            core_ratio: self.state.core_ratio,
            turn: self.state.turns.next(),
            ..Run::new(self.track, id)
        };
        self.output.runs.push(PendingRun::new(run, order));
        self.output.runs.len() - 1
    }

    /// Starts the run that the next pieces go into, unless there is one.
    pub fn ensure_run(&mut self, order: Order) -> usize {
        self.current().1.unwrap_or_else(|| {
            let id = self.run_id();
            let stack = if self.is_shown() { self.state.outline.stack() } else { &[] };
            let index = self.start_run(id, order, stack.to_vec());
            *self.current().1.insert(index)
        })
    }

    fn put(&mut self, piece: Piece) {
        let index = self.ensure_run(Order::Next);
        self.output.runs[index].push(piece);
    }

    pub fn add(&mut self, piece: Piece) {
        match piece {
            Piece::Event(event) => self.add_event(event),
            Piece::Settled(placement) => self.add_settled(placement),
            Piece::Work(0) => {}
            Piece::Steps(steps) if !steps.precede_all_events() => {
                self.state.steps_among_next = Some(steps)
            }
            Piece::Work(_) | Piece::Steps(_) if self.is_shown() => self.put(piece),
            // The walk counts only within the selection, so the cut is about to show the track.
            Piece::Work(instructions) => self.state.early_work += instructions,
            Piece::Steps(steps) => self.state.early_steps.push(steps),
            Piece::Remark(time, remark) => self.add_remark(time, remark),
            Piece::Stint(stint) => self.add_stint(stint),
        }
    }

    /// It keeps the calls that lie wholly within the selected time.
    fn add_stint(&mut self, mut stint: Stint) {
        let times = &self.cut.times;
        let at = Whereabouts { now: stint.times.start.max(*times.start()), ..self.state.at };
        if stint.times.end >= *times.start() && self.cut.shows(self.track, &at) {
            stint.returned.retain(|call| times.contains(&call.start) && times.contains(&call.end));
            self.put(Piece::Stint(stint));
        }
    }

    pub fn add_event(&mut self, event: FrameEvent) {
        if self.cut.next_edge(&self.state.at) <= event.time {
            self.cross_edges(event.time);
        }
        if self.is_shown() {
            let time = event.time.max(*self.cut.times.start());
            self.put(Piece::Event(FrameEvent { time, ..event }));
        }
        self.state.at.advance(event.time);
        self.state.outline.push(event);
    }

    fn add_settled(&mut self, placement: Placement) {
        let steps = self.state.steps_among_next.take();
        if self.cut.next_edge(&self.state.at) <= placement.last_time {
            return self.add_one_by_one(&placement, steps);
        }
        if let Some(steps) = steps {
            match self.is_shown() {
                true => self.put(Piece::Steps(steps)),
                false => self.state.early_steps.extend(steps.split().map(|(_, group)| group)),
            }
        }
        let run = self.is_shown().then(|| self.ensure_run(Order::Next));
        placement.lasting().for_each(|event| self.state.outline.push(event));
        self.state.at.advance(placement.last_time);
        if let Some(index) = run {
            self.output.runs[index].push(Piece::Settled(placement));
        }
    }

    /// For settled events that an edge of the cut falls among.
    fn add_one_by_one(&mut self, placement: &Placement, steps: Option<Steps>) {
        let mut run = Run { work: Some(Vec::new()), ..Run::new(self.track, RunId::default()) };
        placement.append_to(&mut run);
        let mut groups = steps.iter().flat_map(Steps::split).peekable();
        run.visit(|item| {
            if let Item::Event(index, event, work) = item {
                while let Some((_, group)) = groups.next_if(|&(at, _)| at <= index) {
                    self.add(Piece::Steps(group));
                }
                self.add(Piece::Work(work.into()));
                self.add_event(event);
            }
        });
        groups.for_each(|(_, group)| self.add(Piece::Steps(group)));
    }

    fn add_remark(&mut self, time: u64, remark: Remark) {
        if !remark.moves_track_on() {
            let at = Whereabouts { now: time, ..self.state.at };
            if self.cut.shows(self.track, &at) {
                self.show_frequency();
                self.put(Piece::Remark(time, remark));
            }
            if let Remark::Note(Note::CoreRatio(ratio)) = remark
                && time <= *self.cut.times.end()
            {
                self.state.frequency = Some(ratio);
            }
            return;
        }
        self.cross_edges(time);
        if self.is_shown() {
            self.put(Piece::Remark(time, remark));
        }
        self.state.at.advance(time);
        if let Remark::CoreRatio(ratio) = remark {
            self.state.core_ratio = Some(ratio);
        }
    }

    /// A frequency is noted only when it changes, so a cut starts with the one before it.
    fn show_frequency(&mut self) {
        let is_first = !std::mem::replace(&mut self.state.has_shown_frequency, true);
        if let Some(ratio) = self.state.frequency.filter(|_| is_first) {
            self.put(Piece::Remark(*self.cut.times.start(), Remark::Note(Note::CoreRatio(ratio))));
        }
    }

    /// Begins or ends the whole stack at each edge of the cut up to `time`.
    pub fn cross_edges(&mut self, time: u64) {
        while let edge = self.cut.next_edge(&self.state.at)
            && edge <= time
            && edge < u64::MAX
        {
            let mut beyond = self.state.at;
            beyond.advance(edge);
            match (self.is_shown(), self.cut.shows(self.track, &beyond)) {
                (false, true) => self.begin_stack(beyond.now),
                (true, false) => self.end_stack(beyond.now.min(*self.cut.times.end())),
                _ => {}
            }
            self.state.at = beyond;
        }
    }

    fn begin_stack(&mut self, time: u64) {
        self.show_frequency();
        for event in self.state.outline.stack().to_vec() {
            let Some((name, category)) = event.begins() else {
                self.put(Piece::Event(FrameEvent { time, ..event }));
                continue;
            };
            if let Subject::Label(Label::Gap(cause)) = name.subject()
                && time == *self.cut.times.start()
            {
                self.output.gaps_at_start.push(cause);
            }
            self.put(Piece::Event(FrameEvent::begin_unseen(time, name, category)));
        }
        if let instructions @ 1.. = std::mem::take(&mut self.state.early_work) {
            self.put(Piece::Work(instructions));
        }
        for steps in std::mem::take(&mut self.state.early_steps) {
            self.put(Piece::Steps(steps));
        }
        if let (Some(ratio), Some(index)) = (self.state.core_ratio, self.current().1) {
            self.output.runs[index].push(Piece::Remark(time, Remark::CoreRatio(ratio)));
        }
    }

    fn end_stack(&mut self, time: u64) {
        let stack = self.state.outline.stack();
        let frames = stack.iter().filter(|event| event.is_begin()).count();
        let has_move_outside = stack.first().is_some_and(|first| !first.is_begin());
        (0..frames).for_each(|_| self.put(Piece::Event(FrameEvent::cut(time))));
        if has_move_outside {
            self.put(Piece::Event(FrameEvent::move_to(time, ScopeId::NONE)));
        }
    }
}
