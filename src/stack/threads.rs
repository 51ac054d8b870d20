//! Gives each stream's residue to the thread that it belongs to.

use serde::{Deserialize, Serialize};

use super::batch::Piece;
use super::coverage::Coverage;
use super::queued::QueuedChunk;
use super::thread::{Common, Thread, ThreadStack};
use crate::calls::{Label, Remark, Track};
use crate::flow::{Cause, Event, Note, Place, Runner};
use crate::image::Images;
use crate::recording::{Capture, Source, ThreadId};

#[derive(Clone, Copy, Serialize, Deserialize)]
struct StreamState {
    cpu: Option<u32>,
    /// The thread whose trace it is. On a CPU there is none while tracing is off.
    thread: Option<ThreadId>,
    /// Set from a gap, or the start, until the walk says where it is.
    lost: Option<Cause>,
    core_ratio: Option<u8>,
}

#[derive(Serialize, Deserialize)]
struct State {
    stacks: Vec<ThreadStack>,
    streams: Vec<StreamState>,
    /// How many of the recording's forks have happened.
    forks: usize,
}

pub struct Threads<'a> {
    pub common: Common<'a>,
    pub coverage: &'a Coverage,
    state: State,
}

impl<'a> Threads<'a> {
    pub fn new(capture: &'a Capture, images: &'a Images, coverage: &'a Coverage) -> Self {
        let streams = capture.streams.iter().map(|stream| StreamState {
            cpu: stream.cpu(),
            thread: None,
            lost: Some(Cause::NotRecorded),
            core_ratio: None,
        });
        let stacks = capture.history.tasks.ids().map(|_| ThreadStack::default()).collect();
        let state = State { stacks, streams: streams.collect(), forks: 0 };
        Self { common: Common::new(capture, images), coverage, state }
    }

    pub fn save(&self) -> postcard::Result<Vec<u8>> {
        postcard::to_stdvec(&(&self.state, &self.common.parked, &self.common.lineage))
    }

    pub fn restore(&mut self, saved: &[u8]) -> postcard::Result<()> {
        (self.state, self.common.parked, self.common.lineage) = postcard::from_bytes(saved)?;
        Ok(())
    }

    pub fn thread(&mut self, id: ThreadId) -> Thread<'_, 'a> {
        Thread { id, stack: &mut self.state.stacks[id.0 as usize], common: &mut self.common }
    }

    pub fn apply(&mut self, stream: usize, chunk: &QueuedChunk, index: usize) {
        let residue = &chunk.residue[index];
        if index == 0 && chunk.follows_skip {
            self.follow(stream, 0, Event::Gap(Cause::NotRecorded));
        }
        let forks = &self.common.capture.history.tasks.forks[self.state.forks..];
        for fork in forks.iter().take_while(|fork| fork.time < residue.time) {
            let mut frames = self.thread(fork.parent).bequeath();
            if self.common.capture.history.pauses.contains(fork.time) {
                frames.clear();
            }
            self.thread(fork.child).inherit(frames, fork.time);
            self.state.forks += 1;
        }
        if let Some(thread) = self.state.streams[stream].thread {
            self.thread(thread).adopt(chunk, index);
        }
        if let Some(event) = residue.event {
            self.follow(stream, residue.time, event);
        }
        if let StreamState { thread: Some(thread), core_ratio: Some(ratio), .. } =
            self.state.streams[stream]
        {
            self.thread(thread).run_at(ratio);
        }
    }

    fn follow(&mut self, stream: usize, time: u64, event: Event) {
        let StreamState { cpu, thread: current, lost, .. } = self.state.streams[stream];
        match event {
            Event::Sync { runner, at } => {
                let Some(cause) = lost else { return };
                self.state.streams[stream].thread = current.filter(|_| cpu.is_none());
                self.state.streams[stream].lost = None;
                if let Some(at) = at {
                    self.reappear(stream, time, runner, at, Label::Gap(cause));
                }
            }
            Event::Gap(cause) => {
                self.state.streams[stream].lost = Some(cause);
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
            Event::GuestEntry(runner) => {
                self.state.streams[stream].thread = Some(runner.thread);
                if let Some(mut thread) = self.running(stream, time) {
                    cpu.inspect(|&cpu| thread.run_on(cpu, time));
                    thread.enter_guest();
                }
            }
            Event::WrittenBy(runner, value) => {
                let mut thread = self.thread(runner.thread);
                cpu.inspect(|&cpu| thread.run_on(cpu, time));
                thread.advance(time);
                thread.note(Note::Written(value));
            }
            Event::Note(note) => self.note(stream, time, note),
            Event::WriteBegins => current.into_iter().for_each(|id| self.thread(id).begin_write()),
            Event::WrittenBit(bit) => {
                current.into_iter().for_each(|id| self.thread(id).write_bit(time, bit));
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
                if matches!(event, Event::Leave(_) | Event::GuestExit) && cpu.is_some() {
                    self.state.streams[stream].thread = None;
                }
            }
        }
    }

    /// What concerns the core goes on the CPU's track, if the stream is a CPU's.
    fn note(&mut self, stream: usize, time: u64, note: Note) {
        let state = &mut self.state.streams[stream];
        if matches!(note, Note::CoreRatio(ratio) if state.core_ratio.replace(ratio) == Some(ratio))
        {
            return;
        }
        let remark = Piece::Remark(time, Remark::Note(note));
        match (note, self.common.capture.streams[stream].source, state.thread) {
            (Note::CoreRatio(_) | Note::Sleep(_), Source::Cpu(cpu), _) => {
                self.common.batch.add_piece(Track::Cpu(cpu), remark)
            }
            (Note::CoreRatio(_) | Note::Sleep(_), Source::Thread(thread), _) => {
                self.common.batch.add_piece(Track::Thread(thread), remark)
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
        let mut thread = self.thread(self.state.streams[stream].thread?);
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
        self.state.streams[stream].thread = Some(runner.thread);
        let (cpu, coverage, schedule) =
            (self.state.streams[stream].cpu, self.coverage, &self.common.capture.history.schedule);
        let mut thread = self.thread(runner.thread);
        cpu.inspect(|&cpu| thread.run_on(cpu, time));
        if let Some(cause) =
            cpu.and_then(|cpu| coverage.missed(schedule, runner.thread, cpu, thread.now(), time))
        {
            thread.disinherit();
            thread.lose(Label::Gap(cause));
        } else {
            thread.pass_pauses(cpu, time, to);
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
        Event::GuestExit => drop(thread.exit_guest()),
        Event::TransactionBegin => thread.begin_transaction(),
        Event::TransactionAbort(to) => {
            thread.note(Note::Abort);
            thread.abort_transaction(to);
        }
        _ => {}
    }
    thread.note_ended_frames();
}
