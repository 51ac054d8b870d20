//! A trace that the kernel pauses and resumes at breakpoints, as for `record --only-between`.
//!
//! No record says when. A pause looks like an interrupt that returns to another place. And whether
//! the trace is paused is kept for each CPU, so a thread may also run unseen after it has moved.

use super::Thread;
use super::state::{Gap, Presence};
use crate::calls::Label;
use crate::flow::{Place, TrapKind};
use crate::stack::frames::Kind;

impl Thread<'_, '_> {
    /// From when on the thread ran with its trace paused, given that it turns up at `to`.
    pub(super) fn first_paused(&self, cpu: Option<u32>, time: u64, to: Place) -> Option<u64> {
        let capture = self.common.capture;
        if !capture.parameters.is_gated {
            return None;
        }
        let top = match self.stack.presence {
            Presence::Followed => self.frames().last()?,
            // A traced kernel was seen to turn the trace off, and not for a switch.
            Presence::Lost(Gap { label: Label::Untraced, since }) => {
                return (self.explain_silence(since..time) == Label::Untraced).then_some(since);
            }
            Presence::Lost(_) | Presence::Unseen => return None,
        };
        let Kind::Trap { kind, .. } = top.kind else { return None };
        let left = self.now();
        let is_elsewhere = kind != TrapKind::SignalReturn && !top.resumes_at(to);
        if is_elsewhere && kind == TrapKind::Interrupt {
            return Some(left);
        }
        let stays = capture.history.schedule.stays_from(self.id, left);
        let mut during = stays.iter().take_while(|stay| stay.times.start < time);
        let first_cpu = during.next()?.cpu;
        let moved = during.find(|stay| cpu.is_some() && stay.cpu != first_cpu)?;
        (is_elsewhere || moved.times.end < time).then_some(moved.times.start)
    }
}
