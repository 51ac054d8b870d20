//! The kernel: traps into it and back, context switches, and forks.

use std::ops::Range;

use super::Thread;
use crate::calls::Track;
use crate::calls::{Category, FrameEvent, Label};
use crate::flow::{Exit, Place, Trap, TrapKind};
use crate::image::{Role, is_kernel_address};
use crate::stack::frames::{Canvas, Frame, Kind, UNKNOWN};

const INTERRUPT: Trap = Trap { kind: TrapKind::Interrupt, resume: UNKNOWN, at_entry: false };

fn trap_frame(trap: Trap, label: Label) -> Frame {
    let label = if trap.kind == TrapKind::Interrupt { label } else { Label::SystemCall };
    Frame::new(Kind::Trap { kind: trap.kind, at_entry: trap.at_entry }, label, trap.resume)
}

impl Thread<'_, '_> {
    /// The innermost trap that interrupted the kernel, or the one from user space.
    fn innermost_trap(&self, from_kernel: bool) -> Option<usize> {
        let is_wanted = |frame: &Frame| {
            matches!(frame.kind, Kind::Trap { .. })
                && is_kernel_address(frame.return_to) == from_kernel
        };
        self.frames().iter().rposition(is_wanted)
    }

    fn push_trap(&mut self, trap: Trap, label: Label) {
        let is_breakpoint = self.common.capture.history.breakpoints.contains(&trap.resume);
        let label = if is_breakpoint { Label::Breakpoint } else { label };
        self.push(trap_frame(trap, label), Category::Context);
    }

    pub fn trap(&mut self, trap: Trap, handler: Place) {
        let label = match handler.role {
            Role::SystemCallEntry => Label::SystemCall,
            Role::FaultEntry => Label::Fault,
            _ => Label::Interrupt,
        };
        self.push_trap(trap, label);
        self.push(Frame::entering(handler, UNKNOWN), Category::Call);
    }

    pub fn return_from_trap(&mut self, to: Place, from_system_call: bool) {
        if to.is_kernel() {
            return self.return_within_kernel(to);
        }
        // Only the frame of the trap can tell a signal's handler from the interrupted function.
        if to.is_entry() && self.innermost_trap(false).is_none() {
            self.resolve();
        }
        if let Some(index) = self.innermost_trap(false) {
            let trap = self.frames()[index];
            self.truncate(index);
            self.resume_user(trap, to);
        } else {
            self.find_trap(if from_system_call { Label::SystemCall } else { Label::Interrupt }, to);
        }
    }

    /// The trace began inside the trap that has just returned.
    fn find_trap(&mut self, label: Label, to: Place) {
        self.find(trap_frame(INTERRUPT, label));
        self.find_caller(to);
    }

    fn return_within_kernel(&mut self, to: Place) {
        let trap = self.innermost_trap(true);
        let is_expected = trap.is_some_and(|index| self.frames()[index].return_to == to.address);
        // The kernel also uses IRET to the next instruction, as a barrier.
        if !is_expected && self.is_running(to) {
            return;
        }
        match trap {
            Some(index) => self.truncate(index),
            None if self.innermost_trap(false).is_none() => {
                return self.find_trap(Label::Interrupt, to);
            }
            None => {}
        }
        if is_expected || self.is_running(to) {
            // It goes on where it was, or at a fix-up for a fault.
        } else if to.is_entry() {
            // A breakpoint has stood in for a call that is being patched.
            self.push(Frame::entering(to, UNKNOWN), Category::Call);
        } else {
            self.leap(to, false);
        }
    }

    pub fn leave(&mut self, exit: Exit) {
        match exit {
            // A traced kernel has turned tracing off, and will be somewhere else when it is on again.
            Exit::Trap(trap) if is_kernel_address(trap.resume) => self.lose(Label::Untraced),
            Exit::Trap(trap) => self.push_trap(trap, Label::Untraced),
            Exit::TrapReturn => {
                self.resolve();
                self.truncate(0);
                self.close_all();
                self.push(trap_frame(INTERRUPT, Label::Untraced), Category::Context);
            }
            Exit::Call { return_to } => {
                self.push_context(Kind::Filtered, Label::Filtered, return_to)
            }
            Exit::Branch => self.branch_out_of_filter(),
        }
    }

    /// Tracing has come on again for a thread whose stack is known.
    pub fn enter(&mut self, time: u64, to: Place) {
        let away_since = self.now();
        self.advance(time);
        // It left through a switch that was traced, and is back through one that was not.
        if self.top_kind() == Some(Kind::OffCpu) {
            self.pop();
            return self.skip_to(to);
        }
        if self.top_kind().is_some_and(Kind::is_context) {
            for event in self.off_cpu_events(away_since, self.now()) {
                self.common.batch.push(Track::Thread(self.id), event);
            }
        }
        let was_in_guest = self.exit_guest();
        match self.top_kind() {
            kind if was_in_guest && !kind.is_some_and(Kind::is_context) => self.resume_host(to),
            Some(Kind::Filtered) | None => self.enter_filter(to),
            Some(Kind::Trap { .. }) if !to.is_kernel() => self.return_from_trap(to, false),
            Some(Kind::Trap { .. }) if to.is_entry() => {
                self.pop();
                self.trap(INTERRUPT, to);
            }
            // A forked child whose trace begins in the kernel.
            Some(Kind::Trap { .. }) if self.frames().len() > 1 => self.reopen(Frame::around(to)),
            _ => self.skip_to(to),
        }
    }

    /// A kernel that traces a thread and not a CPU turns the trace off just after the record that
    /// says that the thread left, and on just before the one that says that it is back.
    pub(super) fn explain_silence(&self, times: Range<u64>) -> Label {
        const CLOCK_ERROR_NS: u64 = 25_000;
        let capture = self.common.capture;
        let is_switch = capture.parameters.traces_kernel && !times.is_empty();
        let absence = capture.history.schedule.absence(self.id, times, CLOCK_ERROR_NS);
        absence.filter(|_| is_switch).map_or(Label::Untraced, Label::off_cpu)
    }

    pub(super) fn off_cpu_events(&self, from: u64, to: u64) -> Vec<FrameEvent> {
        let stays = self.common.capture.history.schedule.stays_from(self.id, from);
        let absences =
            stays.windows(2).take_while(|pair| pair[0].times.end < to).flat_map(|pair| {
                let (label, left) = (Label::off_cpu(pair[0].preempted), pair[0].times.end);
                [
                    FrameEvent::begin(left, label.into(), label.category()),
                    FrameEvent::end(pair[1].times.start.clamp(left, to)),
                ]
            });
        absences.collect()
    }

    /// The frame that switches is left by one thread and returned from by the next, so it stays on
    /// the stack, without a slice, until this thread is that next one.
    pub fn switch_out(&mut self) {
        let (frames, mut canvas) = self.draw();
        if let Some(top) = frames.0.last_mut().filter(|top| top.kind.is_function()) {
            top.kind = Kind::Plumbing;
            canvas.end();
        }
        let preempted = self.common.capture.history.schedule.was_preempted(self.id, self.now());
        self.push_context(Kind::OffCpu, Label::off_cpu(preempted), UNKNOWN);
    }

    pub fn switch_in(&mut self, time: u64, to: Place) {
        self.advance(time);
        if self.top_kind() == Some(Kind::OffCpu) {
            self.pop();
        }
        self.jump(to);
    }

    /// The frames that a child forked now starts with, up to that of the system call.
    pub fn bequeath(&mut self) -> Vec<Frame> {
        if self.is_lost() {
            return Vec::new();
        }
        self.resolve();
        self.innermost_trap(false).map_or_else(Vec::new, |index| self.frames()[..=index].to_vec())
    }

    pub fn inherit(&mut self, frames: Vec<Frame>, time: u64) {
        self.stack.inherited = frames;
        self.stack.space = Some(self.common.capture.history.tasks.space_at(self.id, time).0);
        self.advance(time);
    }

    /// The child may have run unseen, so its parent's frames say nothing about it any more.
    pub fn disinherit(&mut self) {
        self.stack.inherited.clear();
    }

    /// Sets up the stack of a thread that is seen for the first time. False if it is unknown.
    pub(super) fn begin_unseen(&mut self, to: Place) -> bool {
        self.stack.is_on_own_stack = !self.common.capture.parameters.is_snapshot;
        let inherited = std::mem::take(&mut self.stack.inherited);
        let is_filtered_call = to.is_entry()
            && self.common.capture.parameters.filters.iter().any(|filter| !filter.stops);
        if is_filtered_call {
            return true;
        }
        for &frame in &inherited {
            self.reopen(frame);
        }
        !inherited.is_empty()
    }
}
