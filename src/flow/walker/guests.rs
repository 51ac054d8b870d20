//! KVM guests within a host's trace. Their code is not in the recording, so their packets are skipped.
//!
//! ```text
//! entry   VMRESUME          PIP(non-root) TIP
//! exit             FUP      PIP(root)     TIP
//! ```
//!
//! The clock keeps track of who runs, since it must ignore a guest's TSC.

use super::state::{Pending, State, Walk, Walker};
use crate::flow::event::{BranchKind, Cause, Event};
use crate::flow::sink::FlowSink;
use crate::flow::terminator::Terminator;
use crate::pt::{Mode, Packet, Psb};
use crate::recording::PSB;

impl<'code, S: FlowSink<'code>> Walker<'_, 'code, S> {
    /// A PIP has said that a guest runs: it has just been entered, or has changed its page tables.
    pub(super) fn enter_guest(&mut self) {
        match self.state {
            State::Guest(_) => return,
            State::On if !self.pending.interrupted => {
                if let Err(cause) = self.pass_vm_entry() {
                    self.lose(cause);
                }
            }
            _ => {}
        }
        let was_on = self.state == State::On;
        self.take_stamp();
        self.recover_off();
        if !was_on {
            self.catch_up_with_switches();
        }
        self.emit(Event::GuestEntry(self.runner()));
        (self.state, self.pending) = (State::Guest(self.offset), Pending::default());
    }

    fn pass_vm_entry(&mut self) -> Walk {
        self.pass_direct_blocks()?;
        if self.current().terminator != Terminator::VmEntry {
            return Err(self.mismatch());
        }
        self.take_stamp();
        self.execute_block(Some((BranchKind::Jump, None)));
        Ok(())
    }

    pub(super) fn exit_guest(&mut self) {
        self.count_guest_bytes(self.offset);
        self.take_stamp();
        let next = self.packets.ahead().find(|packet| !packet.is_state());
        let is_host_traced = matches!(next, Some(Packet::Tip(_) | Packet::TipPge(_)));
        if !is_host_traced {
            self.emit(Event::GuestExit);
        }
        self.state = State::Off { filtered: false };
        self.pending =
            Pending { mode: Some(Mode::Bits64), exits_guest: is_host_traced, ..Pending::default() };
    }

    /// If a guest has been running, notes that its trace ends at this offset.
    pub(super) fn count_guest_bytes(&mut self, end: usize) {
        if let State::Guest(since) = self.state {
            self.tally.skip_guest_bytes(end - since);
        }
    }

    pub(super) fn follow_in_guest(&mut self, packet: Packet) {
        packet.follow_ip(&mut self.last_ip);
        match packet {
            Packet::Ovf => self.overflow(),
            Packet::Psb => self.returns.clear(),
            _ => self.note_power(packet),
        }
    }

    /// A guest's PSB starts no segment. Any other that is met within one is damaged.
    pub(super) fn follow_inner_psb(&mut self) -> Walk {
        let bytes = &self.packets.bytes[self.offset - PSB.len()..];
        let psb = Psb::parse(bytes, self.errata, self.clock.clone());
        if self.state == State::On || !psb.is_some_and(|psb| psb.is_in_guest()) {
            return Err(Cause::Damage);
        }
        self.clock.is_in_guest = true;
        self.follow_in_guest(Packet::Psb);
        Ok(())
    }

    /// An overflow can swallow an entry or an exit. If a guest may be running, the walk must not
    /// take up any address before the next PIP.
    pub(super) fn may_be_in_guest(&self) -> bool {
        let mut follows_fup = false;
        for packet in self.packets.ahead() {
            match packet {
                Packet::Pip { non_root, .. } => return non_root || follows_fup,
                Packet::Ovf => return self.clock.is_in_guest,
                _ if packet.is_state() => {}
                _ => follows_fup = matches!(packet, Packet::Fup(_)),
            }
        }
        // The next segment starts in the host.
        self.clock.is_in_guest && self.segment.next.is_none()
    }
}
