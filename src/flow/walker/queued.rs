//! Follows outcomes and targets, out of the queue or from a single packet.

use super::state::{State, Walk, Walker};
use crate::flow::event::Cause;
use crate::flow::sink::FlowSink;
use crate::flow::terminator::Terminator;
use crate::pt::{BranchQueue, Packet, QueuePosition};

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// Lets the fast loop go as far as it can, takes one outcome or target by the general walk, and
    /// so on to the end of the queue.
    pub(super) fn follow_queue(&mut self, queue: &BranchQueue) -> Walk {
        let (mut at, last_time) = (QueuePosition::default(), queue.time(queue.end()));
        while at != queue.end() {
            if !S::DETAILED && self.is_steady_until(last_time) {
                at = match S::STEPS {
                    true => self.follow_hops(queue, at),
                    false => self.follow_shortcuts(queue, at),
                };
                if at == queue.end() {
                    break;
                }
            }
            if queue.is_at_target(at) {
                let target = self.take_target(queue, &mut at);
                self.follow_target(target);
                continue;
            }
            let after = QueuePosition { outcomes: at.outcomes + 1, ..at };
            self.stamp = queue.time(after);
            self.offset = queue.outcome_offset(after, self.packets.bytes);
            if self.follow_outcome(queue.is_taken(at)) {
                at = after;
            } else if !queue.is_in_last_tnt(at) {
                self.lose(self.mismatch());
            } else if at.targets < queue.end().targets {
                self.has_deferred_tips = true;
                let target = self.take_target(queue, &mut at);
                self.pass_to_target(target);
            } else {
                self.read_deferred_tip()?;
            }
        }
        Ok(())
    }

    /// Follows a TNT packet that is not in the queue.
    pub(super) fn follow_tnt(&mut self, bits: u64, count: u8) -> Walk {
        for bit in (0..count).rev() {
            while !self.follow_outcome(bits >> bit & 1 == 1) {
                self.read_deferred_tip()?;
            }
        }
        Ok(())
    }

    /// Makes the next TIP the packet in hand, and gives its target.
    fn take_target(&mut self, queue: &BranchQueue, at: &mut QueuePosition) -> u64 {
        let target = queue.target(*at);
        at.targets += 1;
        (self.stamp, self.offset) = (queue.time(*at), queue.target_offset(*at, self.packets.bytes));
        target
    }

    /// Neither the mappings nor what is selected will change before `time`.
    fn is_steady_until(&self, time: u64) -> bool {
        self.state == State::On
            && self.phase.lasts_until(time, &self.trail.selected.times)
            && time < self.view.until
    }

    /// Runs up to the next branch that needs a packet, and gives its kind. `None` if the walk is lost.
    fn reach_branch(&mut self) -> Option<Terminator> {
        if self.state != State::On {
            return None;
        }
        let passed = self.pass_direct_blocks();
        self.report_scope();
        if passed.is_err() || !self.current().has_code() {
            self.lose(self.mismatch());
            return None;
        }
        Some(self.current().terminator)
    }

    /// False if the next branch needs a target, which leaves the outcome unused.
    #[inline(never)]
    fn follow_outcome(&mut self, is_taken: bool) -> bool {
        match self.reach_branch() {
            None => {}
            Some(Terminator::Conditional) => self.pass_conditional(is_taken.into()),
            Some(Terminator::Return) if self.trail.capture.parameters.compresses_returns => {
                if let Err(cause) = self.pass_compressed_return(is_taken.into()) {
                    self.lose(cause);
                }
            }
            Some(_) => return false,
        }
        true
    }

    #[inline(never)]
    pub(super) fn follow_target(&mut self, target: u64) {
        match self.reach_branch() {
            Some(Terminator::Conditional) => self.lose(self.mismatch()),
            Some(_) => return self.pass_to_target(target),
            None => {}
        }
        self.recover_at_target(target);
    }

    /// A CPU may hold a TIP back until it has filled the TNT packet that later branches go into.
    /// This passes the current branch by such a TIP, if one is the next packet, or else loses the way.
    #[cold]
    fn read_deferred_tip(&mut self) -> Walk {
        let next = self.packets.ahead().find(|packet| !matches!(packet, Packet::ModeExec(_)));
        if !matches!(next, Some(Packet::Tip(_))) {
            self.lose(self.mismatch());
            return Ok(());
        }
        self.has_deferred_tips = true;
        loop {
            match self.read_packet().or(Err(Cause::Damage))? {
                Packet::ModeExec(mode) => self.pending.mode = Some(mode),
                Packet::Tip(ip) => {
                    let target = ip.expand(&mut self.last_ip).ok_or(Cause::Damage)?;
                    self.pass_to_target(target);
                    return Ok(());
                }
                _ => {}
            }
        }
    }
}
