//! Losing the way, and finding it again at the next packet that names an address with code.

use super::state::{Pending, State, Walker};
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
        self.pending = Pending { mode: self.pending.mode, ..Pending::default() };
    }

    pub(super) fn overflow(&mut self) {
        self.lose(Cause::Overflow);
        self.last_ip = 0;
        self.has_deferred_tips = false;
        if !matches!(self.packets.ahead().next(), Some(Packet::Fup(_))) {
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
        verdict.unwrap_or(!self.is_on_at_next_psb)
    }

    /// A deferred TIP comes after the outcomes of later branches, which have been skipped by now.
    #[cold]
    pub(super) fn recover_at_target(&mut self, target: u64) {
        if !self.has_deferred_tips || self.pending.interrupted {
            self.recover_at(target);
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
