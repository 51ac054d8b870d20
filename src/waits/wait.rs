//! One wait.

use std::ops::Range;

use super::purpose::WaitKind;
use super::stacks::StackId;
use crate::recording::ThreadId;

/// Whoever ended a wait, or had the CPU during one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Party {
    /// One that has a track.
    Thread(ThreadId),
    /// With its tid.
    Untraced(u32),
    Timer,
    Interrupt,
    Idle,
    Unknown,
}

impl Party {
    pub fn thread(self) -> Option<ThreadId> {
        if let Self::Thread(thread) = self { Some(thread) } else { None }
    }

    /// Its name in JSON.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Thread(_) => "thread",
            Self::Untraced(_) => "untraced",
            Self::Timer => "timer",
            Self::Interrupt => "interrupt",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Evidence {
    /// The kernel reported it.
    Seen,
    /// It is deduced from the trace.
    Likely,
}

impl Evidence {
    pub fn name(self) -> &'static str {
        match self {
            Self::Seen => "seen",
            Self::Likely => "likely",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Wakeup {
    /// Within the wait.
    pub time: u64,
    /// It came before or after the selected time, whose edge `time` is.
    pub is_outside: bool,
    pub waker: Party,
    pub evidence: Evidence,
    /// The waker's, in the system call that did it.
    pub stack: Option<StackId>,
}

/// It has the times of its `[off-CPU: …]` slice.
///
/// ```text
/// start          wakeup.time             end
///   |--- blocked ---|------ runnable ------|
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub thread: ThreadId,
    pub start: u64,
    pub end: u64,
    pub kind: WaitKind,
    pub stack: StackId,
    /// `None` if the thread was preempted, or if nothing tells who woke it.
    pub wakeup: Option<Wakeup>,
}

impl Wait {
    fn runnable_since(&self) -> u64 {
        match self.kind {
            WaitKind::Preempted => self.start,
            _ => self.wakeup.map_or(self.end, |wakeup| wakeup.time),
        }
    }

    pub fn blocked(&self) -> Range<u64> {
        self.start..self.runnable_since()
    }

    pub fn runnable(&self) -> Range<u64> {
        self.runnable_since()..self.end
    }

    /// The part during `times`, which it overlaps. A wakeup after those is no part of it.
    pub fn within(&self, times: &Range<u64>) -> Self {
        let (start, end) = (self.start.max(times.start), self.end.min(times.end));
        let wakeup = self.wakeup.filter(|wakeup| wakeup.time <= end);
        let wakeup = wakeup.map(|wakeup| Wakeup { time: wakeup.time.max(start), ..wakeup });
        Self { start, end, wakeup, ..*self }
    }

    pub fn duration(&self) -> u64 {
        self.end - self.start
    }
}
