//! Losing the way, and finding it again at the next packet that names an address with code.

use super::state::{Aftermath, Pending, State, Walker};
use crate::flow::event::{Cause, Event};
use crate::flow::sink::FlowSink;
use crate::pt::Packet;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    pub(super) fn start_at(&mut self, ip: Option<u64>) {
        let at = ip.map(|ip| {
            self.block = self.find(ip);
            self.current().start
        });
        self.state = if at.is_some() { State::On } else { State::Off { filtered: false } };
        self.emit(Event::Sync { runner: self.runner(), at });
    }

    /// After damage, addresses that are compressed against earlier ones cannot be trusted, so the
    /// rest of the segment is dropped.
    #[cold]
    pub(super) fn lose(&mut self, cause: Cause) {
        let cause = self.blame(cause);
        self.count_guest_bytes(self.offset);
        let was_lost = matches!(self.state, State::Lost(..));
        if !was_lost || matches!(cause, Cause::Overflow | Cause::Damage) {
            self.report_gap(cause);
        }
        if !was_lost {
            self.state = State::Lost(self.offset, cause);
        }
        if cause == Cause::Damage {
            self.packets.offset = self.packets.bytes.len();
        }
        self.returns.clear();
        // At an overflow, the CPU forgets its calls too.
        self.aftermath =
            (cause != Cause::Overflow).then_some(Aftermath { cause, resumed_at: None });
        self.pending = Pending { mode: self.pending.mode, ..Pending::default() };
    }

    /// A mismatch between a TIP that ended a loss and the next address is a part of that loss: the
    /// TIP was probably deferred, and the outcomes that belong after it have been skipped.
    fn blame(&mut self, cause: Cause) -> Cause {
        let (Cause::Mismatch(_), Some(Aftermath { cause: earlier, resumed_at: Some(offset) })) =
            (cause, self.aftermath)
        else {
            return cause;
        };
        let mut since = self.packets.starting_at(offset).take_while(|&(_, end)| end < self.offset);
        if matches!(earlier, Cause::Mismatch(_)) || since.any(|(packet, _)| packet.ip().is_some()) {
            return cause;
        }
        self.has_deferred_tips = true;
        earlier
    }

    pub(super) fn overflow(&mut self) {
        self.lose(Cause::Overflow);
        self.last_ip = 0;
        self.has_deferred_tips = false;
        self.clock.is_in_guest = self.may_be_in_guest();
        if self.clock.is_in_guest || !matches!(self.packets.ahead().next(), Some(Packet::Fup(_))) {
            return;
        }
        self.pending.position = true;
        if self.errata.apl12() && self.turns_out_to_be_off() {
            self.recover_off();
        }
    }

    /// Whether the next packet to show if tracing is on, other than a FUP, shows that it is off.
    fn turns_out_to_be_off(&self) -> bool {
        let verdict = self.packets.ahead().find_map(|packet| match packet {
            Packet::TipPge(_) | Packet::TraceStop => Some(true),
            Packet::Tnt { .. } | Packet::Tip(_) | Packet::TipPgd(_) | Packet::Ovf => Some(false),
            _ => None,
        });
        verdict.unwrap_or(self.segment.next.as_ref().is_some_and(|next| next.psb.ip.is_none()))
    }

    /// A deferred TIP comes after the outcomes of later branches, which have been skipped by now.
    #[cold]
    pub(super) fn recover_at_target(&mut self, target: u64) {
        if !self.has_deferred_tips || self.pending.interrupted {
            self.recover_at(target);
            if let (State::On, Some(aftermath)) = (self.state, &mut self.aftermath) {
                aftermath.resumed_at = Some(self.offset).filter(|_| !self.pending.interrupted);
            }
        }
        self.pending = Pending { mode: self.pending.mode, ..Pending::default() };
    }

    pub(super) fn recover_at(&mut self, address: u64) {
        self.take_stamp();
        let block = self.find_for_any_thread(address);
        if self.graph.block(block).has_code() {
            self.resume(Some(address));
        }
    }

    /// If the walk is lost, notes that tracing is off, which is all there is to know.
    pub(super) fn recover_off(&mut self) {
        self.resume(None);
    }

    fn resume(&mut self, ip: Option<u64>) {
        if let State::Lost(since, cause) = self.state {
            self.tally.lose_bytes(cause, self.offset - since);
            self.take_stamp();
            self.start_at(ip);
        }
    }
}
