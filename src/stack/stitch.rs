//! Joins the chunks: takes their residue in time order, and applies it to the threads' stacks.

use std::collections::BTreeSet;

use super::batch::{Batch, Part, QueuedChunk};
use super::chunk::{Residue, SettledChunk};
use super::coverage::Coverage;
use super::merge::{Merge, Timed, Turn};
use super::thread::{Common, Thread, ThreadStack};
use crate::calls::Track;
use crate::calls::{FrameEvent, Label};
use crate::flow::{Cause, Event, Note, Place, Runner, Selected};
use crate::image::Images;
use crate::recording::{Capture, Fork, Source, ThreadId};

struct Queued {
    chunk: QueuedChunk,
    follows_skip: bool,
}

impl Timed for Queued {
    fn time_of(&self, index: usize) -> Option<u64> {
        self.chunk.residue.get(index).map(|residue| residue.time)
    }
}

#[derive(Clone, Copy)]
struct StreamState {
    cpu: Option<u32>,
    /// The thread whose trace it is. On a CPU there is none while tracing is off.
    thread: Option<ThreadId>,
    /// Set from a gap, or the start, until the walk says where it is.
    lost: Option<Cause>,
    core_ratio: Option<u8>,
    /// The bits so far of an emulated PTWRITE's value, and how many they are.
    writing: Option<(u64, u32)>,
}

struct Threads<'a> {
    common: Common<'a>,
    coverage: &'a Coverage,
    stacks: Vec<ThreadStack>,
    streams: Vec<StreamState>,
    forks: &'a [Fork],
}

pub struct Stitch<'a> {
    queue: Merge<Queued>,
    threads: Threads<'a>,
    scope: &'a Selected,
    /// The tracks that have had marks.
    pub tracks: BTreeSet<Track>,
}

impl<'a> Stitch<'a> {
    pub fn new(
        capture: &'a Capture,
        images: &'a Images,
        coverage: &'a Coverage,
        scope: &'a Selected,
    ) -> Self {
        let streams = capture.streams.iter().map(|stream| StreamState {
            cpu: stream.cpu(),
            thread: None,
            lost: Some(Cause::NotRecorded),
            core_ratio: None,
            writing: None,
        });
        let tasks = &capture.history.tasks;
        let threads = Threads {
            common: Common::new(capture, images),
            coverage,
            stacks: tasks.ids().map(|_| ThreadStack::default()).collect(),
            streams: streams.collect(),
            forks: &tasks.forks,
        };
        Self { queue: Merge::new(capture.streams.len()), threads, scope, tracks: BTreeSet::new() }
    }

    /// `follows_skip` says that the chunk before it in its stream was not decoded.
    pub fn push(&mut self, stream: usize, chunk: SettledChunk, follows_skip: bool) {
        let SettledChunk { settled, open, residue } = chunk;
        let chunk = QueuedChunk { events: settled.into(), open, residue };
        self.queue.push(stream, Queued { chunk, follows_skip });
    }

    /// Stitches all that comes before `limit`, the turn of the next chunk.
    pub fn advance(&mut self, limit: Turn, deliver: &mut impl FnMut(Batch)) {
        while self
            .queue
            .next(limit, |stream, queued, index| self.threads.apply(stream, queued, index))
            .is_some()
        {
            if self.threads.common.batch.is_full() {
                self.flush(deliver);
            }
        }
        self.flush(deliver);
    }

    pub fn finish(&mut self, deliver: &mut impl FnMut(Batch)) {
        for id in self.threads.common.capture.history.tasks.ids() {
            self.threads.thread(id).finish();
            if self.threads.common.batch.is_full() {
                self.flush(deliver);
            }
        }
        self.flush(deliver);
    }

    /// Adds a track per CPU that shows which thread ran, as far as that CPU's trace reaches.
    pub fn draw_cpus(&mut self, deliver: &mut impl FnMut(Batch)) {
        let history = &self.threads.common.capture.history;
        for (&cpu, stretches) in &self.threads.coverage.0 {
            for (thread, times) in stretches
                .iter()
                .flat_map(|covered| history.schedule.occupants(cpu, covered.times.clone()))
            {
                if self.scope.threads[thread.0 as usize] && history.tasks[thread].idle_on.is_none()
                {
                    let label = Label::Thread(thread);
                    self.threads.common.batch.push(
                        Track::Cpu(cpu),
                        FrameEvent::begin(times.start, label.into(), label.category()),
                    );
                    self.threads.common.batch.push(Track::Cpu(cpu), FrameEvent::end(times.end));
                }
            }
            self.flush(deliver);
        }
    }

    fn flush(&mut self, deliver: &mut impl FnMut(Batch)) {
        let mut batch = std::mem::take(&mut self.threads.common.batch);
        batch.retain(|track| {
            let is_wanted =
                !matches!(track, Track::Thread(thread) if !self.scope.threads[thread.0 as usize]);
            self.tracks.extend(is_wanted.then_some(track));
            is_wanted
        });
        if !batch.is_empty() {
            deliver(batch);
        }
    }
}

impl<'a> Threads<'a> {
    fn thread(&mut self, id: ThreadId) -> Thread<'_, 'a> {
        Thread { id, stack: &mut self.stacks[id.0 as usize], common: &mut self.common }
    }

    fn apply(&mut self, stream: usize, queued: &Queued, index: usize) {
        let residue: &Residue = &queued.chunk.residue[index];
        if index == 0 && queued.follows_skip {
            self.follow(stream, 0, Event::Gap(Cause::NotRecorded));
        }
        while let [fork, later @ ..] = self.forks
            && fork.time < residue.time
        {
            let frames = self.thread(fork.parent).bequeath();
            self.thread(fork.child).inherit(frames, fork.time);
            self.forks = later;
        }
        if let Some(thread) = self.streams[stream].thread {
            self.thread(thread).adopt(&queued.chunk, residue);
        }
        if let Some(event) = residue.event {
            self.follow(stream, residue.time, event);
        }
        if let StreamState { thread: Some(thread), core_ratio: Some(ratio), .. } =
            self.streams[stream]
        {
            self.thread(thread).run_at(ratio);
        }
    }

    fn follow(&mut self, stream: usize, time: u64, event: Event) {
        let StreamState { cpu, thread: current, lost, writing, .. } = self.streams[stream];
        match event {
            Event::Sync { runner, at } => {
                let Some(cause) = lost else { return };
                self.streams[stream].thread = current.filter(|_| cpu.is_none());
                self.streams[stream].lost = None;
                if let Some(at) = at {
                    self.reappear(stream, time, runner, at, Label::Gap(cause));
                }
            }
            Event::Gap(cause) => {
                self.streams[stream].lost = Some(cause);
                self.streams[stream].writing = None;
                if let Some(mut thread) = current.map(|id| self.thread(id)) {
                    thread.advance(time);
                    thread.lose(Label::Gap(cause));
                }
            }
            Event::Enter { runner, to } => {
                if self.take_over(stream, time, runner, to) {
                    self.thread(runner.thread).enter(time, to);
                }
            }
            Event::Switch { runner, to } => {
                if let Some(mut old) = self.running(stream, time) {
                    old.switch_out();
                }
                if self.take_over(stream, time, runner, to) {
                    self.thread(runner.thread).switch_in(time, to);
                }
            }
            Event::Note(note) => self.note(stream, time, note),
            Event::WriteBegins => self.streams[stream].writing = Some((0, 0)),
            Event::WrittenBit(bit) => {
                let Some((value, bits)) = writing else { return };
                let (value, bits) = (value << 1 | u64::from(bit), bits + 1);
                self.streams[stream].writing = (bits < u64::BITS).then_some((value, bits));
                if bits == u64::BITS {
                    self.note(stream, time, Note::Written(value));
                }
            }
            // The switch to this thread was not seen.
            Event::TrapReturn { runner, to, .. }
                if current != Some(runner.thread) && !to.is_kernel() =>
            {
                if let Some(mut old) = self.running(stream, time) {
                    old.lose(Label::Untraced);
                }
                self.reappear(stream, time, runner, to, Label::Untraced);
            }
            _ => {
                if let Some(thread) = self.running(stream, time) {
                    continue_thread(thread, time, event);
                }
                if matches!(event, Event::Leave(_)) && cpu.is_some() {
                    self.streams[stream].thread = None;
                }
            }
        }
    }

    /// What concerns the core goes on the CPU's track, if the stream is a CPU's.
    fn note(&mut self, stream: usize, time: u64, note: Note) {
        let state = &mut self.streams[stream];
        if matches!(note, Note::CoreRatio(ratio) if state.core_ratio.replace(ratio) == Some(ratio))
        {
            return;
        }
        match (note, self.common.capture.streams[stream].source, state.thread) {
            (Note::CoreRatio(_) | Note::Sleep(_), Source::Cpu(cpu), _) => {
                self.common.batch.add(Track::Cpu(cpu), Part::Note { time, note })
            }
            (Note::CoreRatio(_) | Note::Sleep(_), Source::Thread(thread), _) => {
                self.common.batch.add(Track::Thread(thread), Part::Note { time, note })
            }
            (_, _, Some(thread)) => {
                let mut thread = self.thread(thread);
                thread.advance(time);
                thread.note(note);
            }
            (_, _, None) => {}
        }
    }

    fn running(&mut self, stream: usize, time: u64) -> Option<Thread<'_, 'a>> {
        let mut thread = self.thread(self.streams[stream].thread?);
        thread.advance(time);
        thread.ensure_followed();
        Some(thread)
    }

    /// A thread turns up in the middle of its work.
    fn reappear(&mut self, stream: usize, time: u64, runner: Runner, at: Place, label: Label) {
        let mut thread = self.thread(runner.thread);
        thread.disinherit();
        if !thread.is_lost() {
            thread.lose(label);
        }
        self.take_over(stream, time, runner, at);
    }

    /// Makes the stream this thread's. True if its stack is still what it was when it was last seen.
    fn take_over(&mut self, stream: usize, time: u64, runner: Runner, to: Place) -> bool {
        self.streams[stream].thread = Some(runner.thread);
        let (cpu, coverage, schedule) =
            (self.streams[stream].cpu, self.coverage, &self.common.capture.history.schedule);
        let mut thread = self.thread(runner.thread);
        if let Some(cause) =
            cpu.and_then(|cpu| coverage.missed(schedule, runner.thread, cpu, thread.now(), time))
        {
            thread.disinherit();
            thread.lose(Label::Gap(cause));
        }
        thread.arrive(time, runner, to)
    }
}

/// The events that concern only the running thread.
fn continue_thread(mut thread: Thread, time: u64, event: Event) {
    match event {
        Event::Transfer(transfer) => thread.transfer(transfer),
        Event::Leave(exit) => thread.leave(exit),
        Event::Trap { trap, to } => thread.trap(trap, to),
        Event::TrapReturn { runner, to, from_system_call } if thread.arrive(time, runner, to) => {
            thread.return_from_trap(to, from_system_call);
        }
        Event::TransactionBegin => thread.begin_transaction(),
        Event::TransactionAbort(to) => {
            thread.note(Note::Abort);
            thread.abort_transaction(to);
        }
        _ => {}
    }
}
